import numpy as np
import pytest

from gflowlab import irl


def test_reward_accepts_non_numeric_states():
    reward = irl.Reward(lambda state: -1 if state == "mud" else 0, (-1, 0))
    assert reward("mud") == -1
    assert reward.at(["road", "mud"]).tolist() == [0, -1]
    assert irl.Bases([reward, reward]).combine([1, 2])("mud") == -3


def test_combine_bounds_cover_overlapping_bases_and_negative_weights():
    constant_reward = irl.Reward(lambda state: -1, (-1, 0))
    linear_reward = irl.Reward(lambda state: state, (0, 2))
    combined_reward = irl.Bases([constant_reward, constant_reward, linear_reward]).combine(
        [1, 2, -1]
    )
    assert combined_reward.bounds == (-5, 0)
    assert combined_reward(2) == -5


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: irl.Reward(abs, (1, 0)), r"bounds=\(1, 0\)"),
        (lambda: irl.Reward(3, (0, 1)), "fn=3"),
        (lambda: irl.Reward(abs, (0, 1))(-2), "returned 2, outside"),
        (lambda: irl.Reward(lambda state: np.nan, (0, 1))(0), "nan"),
        (lambda: irl.Reward(lambda state: state, (0, 1))([0, 1]), "one number per state"),
        (lambda: irl.Bases([]), "at least one"),
        (lambda: irl.Bases([abs]), r"irl.Reward\(fn, bounds\)"),
        (lambda: irl.indicators(4).combine([1]), "each of 4 bases"),
    ],
)
def test_reward_and_bases_reject_invalid_arguments(invalid_call, message):
    with pytest.raises(ValueError, match=message):
        invalid_call()
