"""Importance-weight an agent's samples, and evaluate functions on the weighted states."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp

from gflowlab._utils.validation import format_value
from gflowlab.engine import evaluation, inference
from gflowlab.engine.model import ModelConfig
from gflowlab.engine.state import AgentState
from gflowlab.envs.arrays import compute_row_keys
from gflowlab.envs.base import Environment
from gflowlab.envs.compositional import CompositionalEnv
from gflowlab.metrics.convergence import ImportanceWeights
from gflowlab.metrics.importance import WeightedStates, truncate_weights

INDICATOR_BATCH_SIZE = 1024


def sample_weighted_states(
    model_config: ModelConfig, state: AgentState, temperature: float, n: int, seed: list[int]
) -> WeightedStates:
    """Combine `n` new samples with the archive, whose states need no sampling.

    An archived state has the exact weight R. Any other state has the sum of its samples' importance
    weights R P_B / P_F, divided by `n`. Before `truncate_weights`, the total is an unbiased
    estimate of Z.
    """
    model_config = model_config.with_program_cache()
    trajectories = inference.sample_forward(model_config, state.train_state, n, 0.0, seed)
    log_ratios = inference.compute_log_ratios(model_config, state.train_state, trajectories)
    sample_weights = ImportanceWeights(trajectories.log_rewards / temperature - log_ratios)
    if sample_weights.zero_reward_share == 1:
        raise ValueError(f"All {n:,} samples have reward 0: call agent.train(), or use a larger n.")

    archived_terminals, archived_log_rewards, _ = state.archive.estimate_masses()
    sampled_terminals = trajectories.encoded_terminals
    is_included = sample_weights.log_weights > -np.inf
    is_included &= ~np.isin(
        compute_row_keys(sampled_terminals), compute_row_keys(archived_terminals)
    )
    terminals = np.concatenate([archived_terminals, sampled_terminals[is_included]])
    log_weights = np.concatenate(
        [archived_log_rewards, sample_weights.log_weights[is_included] - np.log(n)]
    )
    log_z = float(logsumexp(log_weights))
    weights = np.exp(log_weights - log_z)
    is_sampled = np.arange(len(weights)) >= len(archived_terminals)
    truncated_weights = weights.copy()
    truncated_weights[is_sampled] = truncate_weights(weights[is_sampled], n)
    retained_mass = truncated_weights.sum()

    _, first_indices, inverse_indices = np.unique(
        compute_row_keys(terminals), return_index=True, return_inverse=True
    )
    scored_states = evaluation.score_archive(model_config, state, log_z, seed)
    log_missing_mass = scored_states.estimate_log_missing_mass(log_z)
    return WeightedStates(
        terminals=terminals[first_indices],
        weights=np.bincount(inverse_indices, truncated_weights) / retained_mass,
        squared_weights=np.bincount(inverse_indices, is_sampled * weights**2),
        log_z=log_z + float(np.log(retained_mass)),
        ess=sample_weights.ess,
        n_samples=n,
        missing_share=float(np.exp(min(log_missing_mass - log_z, 0))),
    )


def evaluate_function(function: Callable, env: Environment, terminals: np.ndarray) -> np.ndarray:
    """Return the validated results of a user's `function` on `terminals` [k, D], [k, ...]."""
    states, results = env.decode_states(terminals), []
    for state in states:
        try:
            results.append(function(state))
        except Exception as error:
            error.add_note(f"This happened in function({format_value(state)}).")
            raise
    for state, result in zip(states, results, strict=True):
        value = np.asarray(result)
        is_numeric = value.dtype.kind in "fiub" and np.isfinite(value).all()
        if not is_numeric or value.shape != np.shape(results[0]):
            raise ValueError(
                f"function({format_value(state)}) returned {format_value(result)}: return a finite "
                "number, or an array of the same shape, for every terminal state."
            )
    return np.array(results, float)


def compute_marginals(env: CompositionalEnv, states: WeightedStates) -> dict[Any, float]:
    """Return the total weight of the states that contain each item, edge or token."""
    component_weights: Any = 0.0
    for start_index in range(0, len(states.weights), INDICATOR_BATCH_SIZE):
        batch = slice(start_index, start_index + INDICATOR_BATCH_SIZE)
        component_weights += states.weights[batch] @ env.compute_indicators(states.terminals[batch])
    return {
        name: min(float(component_weights[column_index]), 1.0)
        for name, column_index in env.indicator_columns.items()
    }
