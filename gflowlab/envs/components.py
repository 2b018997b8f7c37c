"""Validate the components of a compositional environment: its tokens, items or variables."""

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from gflowlab._utils.validation import format_value
from gflowlab.envs.enumerable import get_sort_key


def validate_components(name: str, values: Any, max_count: int) -> list[Any]:
    """Return from 1 to `max_count` distinct, hashable `values` as a list. A set is sorted."""
    if not isinstance(values, Iterable):
        raise TypeError(f"{name}={format_value(values)}: give a list, or range(n).")
    if isinstance(values, set | frozenset):
        values = sorted(values, key=get_sort_key)
    components = [
        value.item() if isinstance(value, np.generic) else value
        for value in itertools.islice(values, max_count + 1)
    ]
    if not 0 < len(components) <= max_count:
        raise ValueError(f"{name}={format_value(values)}: give from 1 to {max_count:,} values.")
    try:
        component, n_repeats = Counter(components).most_common(1)[0]
    except TypeError:
        raise TypeError(
            f"{name}={format_value(values)} contains an unhashable value: use strings, numbers or "
            "tuples."
        ) from None
    if n_repeats > 1:
        raise ValueError(
            f"{name} contains {format_value(component)} {n_repeats} times: give each value once."
        )
    return components
