"""Training infrastructure: configuration, schedules, compilation and checkpoints."""
