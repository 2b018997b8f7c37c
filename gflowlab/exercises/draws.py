"""Sample inputs for random test cases, rounded so that results can be verified manually.

Every function takes the `numpy.random.Generator` to sample from as its first argument, `rng`.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

Rng = np.random.Generator

INTEGER_ARRAY_PROBABILITY = 0.2


def pick(rng: Rng, *options: Any) -> Any:
    """Sample one of `options` uniformly. Unlike ``rng.choice``, preserve the option's type."""
    return options[rng.integers(len(options))]


def shuffle_items(rng: Rng, items: Iterable) -> list:
    """Return `items` as a list in random order, to detect order-dependent answers."""
    items = list(items)
    return [items[index] for index in rng.permutation(len(items))]


def numbers(rng: Rng, shape: Any, low: float = -3, high: float = 3) -> np.ndarray:
    """Sample a float array of `shape` uniformly from [`low`, `high`], rounded to two decimals."""
    return np.asarray(rng.uniform(low, high, shape)).round(2)


def amounts(rng: Rng, shape: Any, low: float = -3, high: float = 3) -> np.ndarray:
    """Sample like `numbers`, but cast to int with probability `INTEGER_ARRAY_PROBABILITY`."""
    values = numbers(rng, shape, low, high)
    if rng.random() < INTEGER_ARRAY_PROBABILITY:
        return values.round().astype(int)
    return values


def sample_float(rng: Rng, low: float = -3, high: float = 3) -> float:
    """Sample one float uniformly from [`low`, `high`], rounded to two decimals."""
    return float(numbers(rng, (), low, high))


def sample_mask(rng: Rng, shape: Any, true_probability: float = 0.6) -> np.ndarray:
    """Sample a boolean array of `shape` with at least one True along the last axis.

    Apart from that constraint, each entry is True with probability `true_probability`.
    """
    uniform_samples = rng.random(shape)
    is_row_minimum = uniform_samples == uniform_samples.min(axis=-1, keepdims=True)
    return (uniform_samples < true_probability) | is_row_minimum


def sample_distributions(rng: Rng, support: np.ndarray) -> np.ndarray:
    """Sample distributions along the last axis that are positive only where `support` is True."""
    weights = rng.integers(1, 10, support.shape) * support
    return weights / weights.sum(axis=-1, keepdims=True)


def sample_grid_states(rng: Rng, n: int, shape: tuple[int, ...]) -> np.ndarray:
    """Sample `n` states of a grid of `shape`, as int32 [n, len(shape)]."""
    return rng.integers(0, shape, (n, len(shape)), dtype=np.int32)
