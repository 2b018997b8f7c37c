"""The `gflowlab` command: argument parsing, syncing lesson copies, and launching JupyterLab."""

from gflowlab.cli.commands import main
from gflowlab.cli.launcher import TOUR_FILENAME

__all__ = ["TOUR_FILENAME", "main"]
