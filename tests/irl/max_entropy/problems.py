"""Environments, demonstrations and numerical derivatives for the maximum-entropy tests."""

from functools import partial

import numpy as np
import pytest

from gflowlab import irl

TRUE_WEIGHTS = np.array([1.0, -2.0, 0.5])
TERRAIN_COSTS = np.array([2.0, 3.0, 5.0])
ACTION_MASK = np.array([[1, 1, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1], [1, 1, 0], [0, 1, 0]] * 2, bool)
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))]


def make_random_env(discount, terminal=(), has_action_features=False, is_masked=False):
    """Return a 12-state environment with 3 actions, and features [state, (action,) 3]."""
    n_states = 12
    rng = np.random.default_rng(0)
    transitions = np.eye(n_states)[rng.integers(n_states, size=(3, n_states, 3))].mean(axis=2)
    features = rng.random((n_states, 3, 3) if has_action_features else (n_states, 3))
    action_mask = ACTION_MASK if is_masked else None
    mdp = irl.MDP(transitions, discount, features @ TRUE_WEIGHTS, terminal, action_mask=action_mask)
    return irl.TableWorld(mdp, horizon=30), features


def compute_numerical_jacobian(function, arguments, step_size=1e-5):
    """Return the central differences [..., coordinate] of `function` at `arguments`."""
    differences = [
        np.subtract(function(arguments + perturbation), function(arguments - perturbation))
        for perturbation in step_size * np.eye(len(arguments))
    ]
    return np.stack(differences, axis=-1) / (2 * step_size)


def compute_numerical_hessian(function, arguments, step_size=1e-3):
    """Return the second central differences [coordinate, coordinate] of a scalar `function`."""
    compute_gradient = partial(compute_numerical_jacobian, function, step_size=step_size)
    return compute_numerical_jacobian(compute_gradient, arguments, step_size)


def make_terrain_env(seed, noise=0.1, discount=1, start=None):
    """Return an 8 x 8 grid that terminates in state 63, and negated one-hot terrain features."""
    features = -np.eye(3)[np.random.default_rng(seed).integers(3, size=64)]
    transitions = irl.gridworld(8, noise).transitions
    mdp = irl.MDP(transitions, discount, features @ TERRAIN_COSTS, terminal=[63], shape=(8, 8))
    return irl.TableWorld(mdp, start, horizon=1000), features


def sample_truncated_demos(env, episode_count=300, horizon=None):
    """Sample the soft-optimal policy, with a different time limit per episode."""
    step_limits = 1 + np.arange(episode_count) % (horizon or 30)
    policy = env.mdp.soft_solve(horizon=horizon).policy
    return irl.rollout(env, policy, episode_count, steps=step_limits)


def sample_demos(env, episode_count=200, seed=0):
    """Sample the soft-optimal policy."""
    return irl.rollout(env, env.mdp.soft_solve().policy, episode_count, seed)
