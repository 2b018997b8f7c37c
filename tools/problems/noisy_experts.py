"""Imperfect demonstrators for continuous environments."""

import numpy as np

from gflowlab import irl


def make_noisy_expert(env, epsilon, seed):
    """Return `env.expert`, with a uniformly random action at probability `epsilon`."""
    rng = np.random.default_rng(seed)

    def select_actions(states):
        random_actions = rng.integers(env.n_actions, size=len(states))
        is_random = rng.random(len(states)) < epsilon
        return np.where(is_random, random_actions, env.expert.act(states))

    return irl.Policy(select_actions)
