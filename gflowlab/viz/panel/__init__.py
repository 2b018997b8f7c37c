"""Interactive panels: controls above a figure that a function redraws when they change."""
