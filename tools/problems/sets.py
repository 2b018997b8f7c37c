"""Sets with exact answers: independent items, a knapsack, and variable selection."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import expit, logsumexp

from tools.problems import exact
from tools.problems.base import ReferenceProblem


def make_independent_items(item_count: int = 40, seed: int = 0) -> ReferenceProblem:
    """Return sets whose log R has one term per item."""
    item_scores = (1.5 * np.random.default_rng(seed).normal(size=item_count)).tolist()

    def compute_log_reward(items: frozenset[int]) -> float:
        return sum(item_scores[item] for item in items)

    log_z = float(np.logaddexp(0, item_scores).sum())
    marginals = dict(enumerate(expit(item_scores).tolist()))
    return ReferenceProblem("Subsets", range(item_count), compute_log_reward, log_z, marginals)


def make_knapsack(item_count: int = 30, seed: int = 0) -> ReferenceProblem:
    """Return sets of at most a third of the total weight, whose log R is their total value."""
    rng = np.random.default_rng(seed)
    weights = rng.integers(1, 20, item_count).tolist()
    values = rng.uniform(1, 10, item_count).tolist()
    capacity = sum(weights) // 3

    def compute_log_reward(items: frozenset[int]) -> float:
        return sum(values[item] for item in items)

    log_z, marginals = exact.solve_knapsack(values, weights, capacity)
    return ReferenceProblem(
        "Subsets",
        range(item_count),
        compute_log_reward,
        log_z,
        dict(enumerate(marginals)),
        constraints={"weights": weights, "capacity": capacity},
    )


def make_variable_selection(
    column_count: int = 20, row_count: int = 100, seed: int = 0
) -> ReferenceProblem:
    """Return sets of correlated regressors, scored by the Bayes factor of Zellner's g-prior.

    Columns i and j have correlation 0.8 ** |i - j|, a quarter have an effect, and g is `row_count`.
    """
    rng, column_indices = np.random.default_rng(seed), np.arange(column_count)
    covariance = 0.8 ** np.abs(column_indices[:, None] - column_indices)
    inputs = rng.normal(size=(row_count, column_count)) @ np.linalg.cholesky(covariance).T
    coefficients = np.zeros(column_count)
    active_columns = rng.choice(column_count, column_count // 4, replace=False)
    coefficients[active_columns] = rng.choice([-0.7, 0.7], len(active_columns))
    outputs = inputs @ coefficients + rng.normal(size=row_count)
    inputs, outputs = inputs - inputs.mean(axis=0), outputs - outputs.mean()
    gram_matrix, cross_products = inputs.T @ inputs, inputs.T @ outputs
    total_sum_of_squares = outputs @ outputs

    def compute_log_bayes_factor(size: Any, residual_sum: Any) -> Any:
        size_term = (row_count - 1 - size) / 2 * math.log1p(row_count)
        return size_term - (row_count - 1) / 2 * np.log1p(
            row_count * residual_sum / total_sum_of_squares
        )

    def compute_log_reward(selected_columns: frozenset[int]) -> float:
        indices = sorted(selected_columns)
        fitted_coefficients = np.linalg.solve(
            gram_matrix[indices][:, indices], cross_products[indices]
        )
        residual_sum = total_sum_of_squares - cross_products[indices] @ fitted_coefficients
        return float(compute_log_bayes_factor(len(indices), residual_sum))

    bitmasks = np.arange(2**column_count)
    log_rewards = compute_log_bayes_factor(
        np.bitwise_count(bitmasks).astype(int), exact.compute_all_residual_sums(inputs, outputs)
    )
    log_z = float(logsumexp(log_rewards))
    probabilities = np.exp(log_rewards - log_z)
    marginals = {
        column_index: float(probabilities @ (bitmasks >> column_index & 1))
        for column_index in range(column_count)
    }
    return ReferenceProblem("Subsets", range(column_count), compute_log_reward, log_z, marginals)
