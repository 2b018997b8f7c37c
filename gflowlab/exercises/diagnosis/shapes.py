"""Diagnose a single wrong result from its type, keys, shape or non-finite values."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gflowlab.exercises.comparison import to_float_array


def describe_mismatch(actual: Any, expected: Any) -> str:
    """Describe a type, key, shape or finiteness mismatch of `actual` and `expected`, or ""."""
    if actual is None and expected is not None:
        return "Your function returned nothing. Does it end with `return`?"
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        return _describe_mapping_mismatch(actual, expected)
    actual, expected = to_float_array(actual), to_float_array(expected)
    if actual is None or expected is None:
        return ""
    if actual.shape == expected.shape:
        if np.isnan(actual).any() and not np.isnan(expected).any():
            return "NaN often comes from 0 * inf, inf - inf, 0 / 0 or the log of a negative number."
        if np.isinf(actual).any() and not np.isinf(expected).any():
            return "An infinity comes from log 0, from dividing by 0, or from an overflow."
        return ""
    if actual.ndim > expected.ndim:
        if actual.size == expected.size:
            return "Your result has an extra axis of length 1. Look for keepdims or extra brackets."
        if expected.ndim == 0:
            return (
                "A reduction is missing: your result is an array, and should be one number. Look "
                "for a mean or a sum that is left out."
            )
        return "An axis is left over: a sum or a mean is missing, or two arrays were broadcast."
    if actual.ndim < expected.ndim:
        return "An axis is lost: a sum or a maximum may need `axis=`, or only one row is returned."
    if actual.ndim == 2 and len(actual) == len(expected):
        extra_column_count = actual.shape[1] - expected.shape[1]
        if extra_column_count == -1:
            return "A column is missing."
        if extra_column_count == 1:
            return "There is a column too many."
    return ""


def get_extra_axes_size(actual: Any, expected: Any) -> int | None:
    """Return the size of the axes that `actual` has beyond `expected`, or None if it has none.

    For dicts, this is the size for the first entry that has extra axes.
    """
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        extra_axes_sizes = (get_extra_axes_size(actual.get(key), expected[key]) for key in expected)
        return next((size for size in extra_axes_sizes if size is not None), None)
    actual, expected = to_float_array(actual), to_float_array(expected)
    if actual is None or expected is None or actual.ndim <= expected.ndim:
        return None
    return actual.size // max(expected.size, 1)


def _describe_mapping_mismatch(actual: Mapping, expected: Mapping) -> str:
    missing_keys = expected.keys() - actual.keys()
    if missing_keys:
        return f"Your result lacks the key {min(missing_keys, key=repr)!r}."
    unexpected_keys = actual.keys() - expected.keys()
    if unexpected_keys:
        return f"Your result should not have the key {min(unexpected_keys, key=repr)!r}."
    for key in expected:
        description = describe_mismatch(actual[key], expected[key])
        if description:
            return description
    return ""
