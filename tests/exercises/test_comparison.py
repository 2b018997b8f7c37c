"""Tests of result conversion and comparison in `exercises.comparison`."""

import numpy as np
import pytest

from gflowlab.exercises import comparison


def test_convert_like_casts_only_when_lossless():
    assert comparison.convert_like([1.0, 0.0], np.array([True])).dtype == bool
    assert comparison.convert_like([0.5], np.array([1])).tolist() == [0.5]
    assert comparison.convert_like([0.1], np.float32([1])).tolist() == [0.1]


@pytest.mark.parametrize(
    ("actual", "expected", "is_equal"),
    [
        ([-np.inf, 0], np.array([-np.inf, 1e-6]), True),
        ([-1e9, 0], [-np.inf, 0], False),
        ([1, 0], np.array([True, False]), True),
        ([1], 1, False),
        (([1, 2], 3), (np.array([1, 2]), 3.00001), True),
        ({"a": 1}, {"a": 1, "b": 2}, False),
        ({0: frozenset("ab")}, {0: frozenset("ba")}, True),
        (np.array(["a", "b"]), "a", False),
        ("1", 1, False),
    ],
)
def test_is_close_compares_nested_values(actual, expected, is_equal):
    assert comparison.is_close(actual, expected, 1e-4) is is_equal
