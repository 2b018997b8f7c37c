"""Derivatives of the likelihood in the linear reward weights, under a soft-optimal policy.

Shared arguments: `policy` is [(time,) action, state], `features` is [(action,) state, k], and
`state_counts` [time, state] is the number of decisions per state, in one row for an infinite
horizon. An information matrix is [k, k].
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gflowlab.irl.data.action_counts import ActionCounts
from gflowlab.irl.max_entropy.likelihood import Evaluation, gather_log_probs
from gflowlab.irl.max_entropy.soft_planning import MIN_PROBABILITY, Planner


def compute_action_information(
    planner: Planner,
    policy: np.ndarray,
    features: np.ndarray,
    state_counts: np.ndarray,
    lapse: float = 0.0,
) -> np.ndarray:
    """Return the Fisher information (the expected negative Hessian) of recorded actions."""
    feature_count = features.shape[-1]
    information_matrix = np.zeros((feature_count, feature_count))
    lapse_probs = lapse / planner.action_mask.sum(axis=0) + MIN_PROBABILITY
    for time_step, step_policy, scores in _iterate_scores(planner, policy, features):
        intended_probs = (1 - lapse) * step_policy
        action_probs = intended_probs + lapse_probs
        weights = state_counts[time_step] * intended_probs**2 / action_probs
        weighted_scores = (np.sqrt(weights)[..., None] * scores).reshape(-1, feature_count)
        information_matrix += weighted_scores.T @ weighted_scores
    return information_matrix


def compute_observed_derivatives(
    planner: Planner, evaluation: Evaluation, features: np.ndarray, counts: ActionCounts
) -> tuple[np.ndarray, np.ndarray]:
    """Return the negative Hessian of the log-likelihood, and the scores [observation, k].

    If the intended actions were known, the negative Hessian would be the covariance of the scores
    under the policy, weighted by `evaluation.occupancy`. Otherwise their covariance under the
    posterior over the intended action is subtracted.
    """
    feature_count = features.shape[-1]
    log_probs = gather_log_probs(evaluation.plan, counts)
    _, posterior_counts = counts.with_lapse(evaluation.lapse).infer_actions(log_probs)
    posterior_probs = posterior_counts.T / counts.count
    has_latent_actions = evaluation.lapse > 0 or not counts.has_actions
    # The observations are sorted by time step.
    time_offsets = np.searchsorted(counts.time, np.arange(len(evaluation.occupancy) + 1))

    information_matrix = np.zeros((feature_count, feature_count))
    observation_scores = np.empty((len(counts.count), feature_count))
    for time_step, policy, scores in _iterate_scores(planner, evaluation.plan.policy, features):
        information_matrix += _sum_outer_products(scores, evaluation.occupancy[time_step] * policy)
        time_slice = slice(time_offsets[time_step], time_offsets[time_step + 1])
        action_scores = scores[:, counts.state[time_slice]]
        observation_scores[time_slice] = np.einsum(
            "ao,aok->ok", posterior_probs[:, time_slice], action_scores
        )
        if has_latent_actions:
            deviations = action_scores - observation_scores[time_slice]
            information_matrix -= _sum_outer_products(deviations, posterior_counts[time_slice].T)
    return information_matrix, observation_scores


def compute_score_gram_matrix(
    planner: Planner, policy: np.ndarray, features: np.ndarray, state_mask: np.ndarray
) -> np.ndarray:
    """Return the mean outer product of the scores of the actions in `state_mask` [time, state].

    If no transition leaves `state_mask`, the null space does not depend on `policy`: it consists
    of the weights whose reward is potential-based shaping on those states.
    """
    feature_count = features.shape[-1]
    gram_matrix = np.zeros((feature_count, feature_count))
    row_count = 0
    for time_step, _, scores in _iterate_scores(planner, policy, features):
        score_rows = scores[planner.action_mask & state_mask[time_step] & ~planner.terminal]
        gram_matrix += score_rows.T @ score_rows
        row_count += len(score_rows)
    return gram_matrix / max(row_count, 1)


def compute_action_scores(planner: Planner, policy: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return d log pi / d weights [action, state, k], for an infinite horizon."""
    _, _, scores = next(_iterate_scores(planner, policy, features))
    return scores


def _sum_outer_products(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the sum [k, k] of the outer products of `vectors` [..., k], times `weights` [...]."""
    flat_vectors = vectors.reshape(-1, vectors.shape[-1])
    return (flat_vectors.T * weights.ravel()) @ flat_vectors


def _iterate_scores(
    planner: Planner, policy: np.ndarray, features: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield (time, policy, d log pi / d weights [action, state, k]), in reverse time order."""
    n_actions, n_states, feature_count = planner.n_actions, planner.n_states, features.shape[-1]
    if policy.ndim == 2:
        expected_features = (policy[..., None] * features).sum(axis=0)
        value_gradient = planner.factorize_bellman_matrix(policy).solve(expected_features)
        policy = policy[None]
    elif features.ndim == 2:
        value_gradient = features
    else:
        value_gradient = np.zeros((n_states, feature_count))
    for time_step in reversed(range(len(policy))):
        next_value_gradient = planner.discounted_transitions @ value_gradient
        q_gradient = next_value_gradient.reshape(n_actions, n_states, feature_count)
        q_gradient += features
        value_gradient = np.einsum("as,ask->sk", policy[time_step], q_gradient)
        scores = np.subtract(q_gradient, value_gradient, out=q_gradient)
        yield time_step, policy[time_step], scores
