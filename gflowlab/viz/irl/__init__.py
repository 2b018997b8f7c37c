"""Plots of inverse RL environments, rewards and linear programs."""
