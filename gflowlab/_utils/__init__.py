"""Internal utilities: argument validation, data frames, atomic writes and the progress bar."""
