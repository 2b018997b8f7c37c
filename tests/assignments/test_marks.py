"""Tests of partial credit in `marks`, and of `unaided`, which rejects calls to gflowlab."""

import contextlib

import numpy as np
import pytest

from gflowlab import irl
from gflowlab.assignments import marks


@pytest.mark.parametrize(
    ("error", "expected_fraction"), [(-1, 1), (0.01, 1), (0.1, 0.5), (1, 0), (np.inf, 0)]
)
def test_scale_interpolates_in_log_error(error, expected_fraction):
    assert marks.scale("Error", error, full=0.01, none=1).share == pytest.approx(expected_fraction)


def test_unaided_rejects_aliased_library_call_even_if_caught():
    solve_mdp = irl.MDP(np.ones((1, 1, 1)), 0.5).solve

    def call_library():
        with contextlib.suppress(Exception):
            solve_mdp([1.0])

    with pytest.raises(marks.AnswerError, match="must be your own.*mdp.py"):
        marks.unaided(call_library)()
    assert marks.unaided(np.median)([1, 2, 6]) == 2


def test_unaided_allows_tensorflow_logging():
    import tensorflow as tf

    def log_and_increment():
        tf.get_logger().warning("retracing")
        return float(tf.add(1.0, 2.0))

    assert marks.unaided(log_and_increment)() == 3
