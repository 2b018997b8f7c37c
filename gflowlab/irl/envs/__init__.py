"""Environments for inverse RL: finite MDPs, gridworlds, Gymnasium simulators and rollouts."""
