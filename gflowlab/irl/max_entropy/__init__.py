"""Maximum-entropy inverse RL: soft planning, the likelihood, its optimiser and identification."""
