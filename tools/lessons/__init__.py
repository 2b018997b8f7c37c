"""Build, lint and run the lessons."""
