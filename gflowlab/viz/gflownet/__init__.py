"""Plots of GFlowNet environments, agents and training runs."""
