"""Inverse RL by linear programming."""

from gflowlab.irl.lp.program import LinearProgram, SolverError, hinge

__all__ = ["LinearProgram", "SolverError", "hinge"]
