"""Posteriors over Bayesian networks, with exact answers by inclusion-exclusion."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tools.problems import exact
from tools.problems.base import ReferenceProblem
from tools.problems.exact import LocalScore

#: Read directly, because `benchmarks.time_to_error` also runs on releases without `load_sachs`.
SACHS_PATH = Path(__file__).parents[2] / "gflowlab" / "data" / "sachs.tsv"


def make_dag_posterior(
    variables: Sequence[Hashable], compute_local_score: LocalScore, max_parents: int | None = None
) -> ReferenceProblem:
    """Return DAGs whose log R is the sum of each variable's local score, which is cached."""
    get_local_score = cache(compute_local_score)
    variable_indices: Mapping[Any, int] = {name: index for index, name in enumerate(variables)}

    def compute_log_reward(edges: frozenset[tuple[Any, Any]]) -> float:
        parent_sets: list[list[int]] = [[] for _ in variables]
        for parent, child in edges:
            parent_sets[variable_indices[child]].append(variable_indices[parent])
        return sum(
            get_local_score(child, tuple(sorted(parents)))
            for child, parents in enumerate(parent_sets)
        )

    # Call `compute_local_score` instead of `get_local_score`, so that the cache is empty when a
    # sampler is timed.
    def compute_constrained_score(child: int, parents: tuple[int, ...]) -> float:
        if max_parents is not None and len(parents) > max_parents:
            return -math.inf
        return compute_local_score(child, parents)

    log_z, marginals = exact.solve_dag_posterior(len(variables), compute_constrained_score)
    return ReferenceProblem(
        "DAGs",
        variables,
        compute_log_reward,
        log_z,
        {(variables[i], variables[j]): marginal for (i, j), marginal in marginals.items()},
        constraints={"max_parents": max_parents},
    )


def make_bic_score(variable_count: int, row_count: int = 140, seed: int = 0) -> LocalScore:
    """Return the local BIC score for data from a random linear Gaussian network."""
    rng, observations = np.random.default_rng(seed), np.zeros((row_count, variable_count))
    for child in range(variable_count):
        weights = rng.normal(size=child) * (rng.random(child) < 2.5 / variable_count)
        observations[:, child] = observations[:, :child] @ weights + rng.normal(size=row_count)

    def compute_bic(child: int, parents: tuple[int, ...]) -> float:
        inputs, outputs = observations[:, list(parents)], observations[:, child]
        variance = np.mean((outputs - inputs @ np.linalg.lstsq(inputs, outputs)[0]) ** 2)
        log_likelihood = -row_count / 2 * math.log(2 * math.pi * math.e * variance)
        return log_likelihood - len(parents) / 2 * math.log(row_count)

    return compute_bic


def make_bge_score(frame: pd.DataFrame) -> LocalScore:
    """Return the local BGe score of standardised columns (Kuipers et al. 2014, arXiv:1402.6863).

    The terms that depend only on the number of rows are omitted.
    """
    observations = ((frame - frame.mean()) / frame.std()).to_numpy()
    row_count, variable_count = observations.shape
    scatter_matrix = np.eye(variable_count) / 2 + observations.T @ observations

    def compute_log_determinant(indices: list[int]) -> float:
        return float(np.linalg.slogdet(scatter_matrix[indices][:, indices]).logabsdet)

    def compute_bge(child: int, parents: tuple[int, ...]) -> float:
        prior_degrees = len(parents) + 2
        posterior_degrees = row_count + prior_degrees
        return (
            math.lgamma((posterior_degrees + 1) / 2)
            - math.lgamma((prior_degrees + 1) / 2)
            + (prior_degrees + len(parents) + 1) / 2 * math.log(1 / 2)
            + posterior_degrees / 2 * compute_log_determinant([*parents])
            - (posterior_degrees + 1) / 2 * compute_log_determinant([*parents, child])
        )

    return compute_bge


def make_bayesian_networks(
    variable_count: int = 5, row_count: int = 140, seed: int = 0, max_parents: int | None = None
) -> ReferenceProblem:
    """Return DAGs scored by BIC on data from a random linear Gaussian network."""
    compute_bic = make_bic_score(variable_count, row_count, seed)
    return make_dag_posterior(range(variable_count), compute_bic, max_parents)


def make_sachs_posterior(observational_only: bool) -> ReferenceProblem:
    """Return DAGs on the 11 molecules of Sachs et al., scored by BGe."""
    frame = pd.read_csv(SACHS_PATH, sep="\t", nrows=853 if observational_only else None)
    return make_dag_posterior(frame.columns.tolist(), make_bge_score(frame))
