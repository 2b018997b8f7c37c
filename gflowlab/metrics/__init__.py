"""Evaluating a sampler: its exact distribution, its modes, and its convergence."""
