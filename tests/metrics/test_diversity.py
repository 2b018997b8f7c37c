"""Tests of `top_k` and its distance functions against known results."""

import numpy as np
import pytest

import gflowlab as gfl
from tests import toys

STRINGS = ["AAB", "BBA", "BBB", "AAB", "ABBBB", "A", "BBBBB"]


@pytest.fixture
def env():
    return gfl.Sequences("AB", max_length=40, reward=lambda state: state.count("B"))


def test_top_k_returns_best_distinct_states(env):
    result = gfl.top_k(env, STRINGS, 3)
    assert list(result.terminals) == ["BBBBB", "ABBBB", "BBB"]
    assert result.log_rewards == pytest.approx(np.log([5, 4, 3]))
    assert result.diversity == pytest.approx((1 + 2 + 2) / 3)


def test_top_k_skips_states_within_distance(env):
    assert list(gfl.top_k(env, STRINGS, 3, distance=1).terminals) == ["BBBBB", "BBB", "AAB"]


@pytest.mark.parametrize("distance", [None, 0])
def test_top_k_returns_all_states_if_fewer_than_k(env, distance):
    assert len(gfl.top_k(env, STRINGS, 100, distance=distance).terminals) == 6
    assert len(gfl.top_k(env, [], 3, distance=distance).terminals) == 0


def test_default_distance_is_symmetric_difference_or_l1():
    subsets_env = gfl.Subsets("abcde", reward=len)
    assert gfl.top_k(subsets_env, ["abc", "cd", "e"]).diversity == pytest.approx((3 + 4 + 3) / 3)
    assert gfl.top_k(gfl.HyperGrid(), [[1, 1], [6, 0]]).diversity == 6


def test_top_k_requires_metric_for_integer_states():
    env = toys.make_arithmetic_graph()
    assert (
        gfl.top_k(
            env, [0, 5], metric=lambda first_state, second_state: abs(first_state - second_state)
        ).diversity
        == 5
    )
    with pytest.raises(TypeError, match="give metric="):
        gfl.top_k(env, [0, 5])
