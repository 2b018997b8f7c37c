import io

import numpy as np
import pandas as pd
import pytest

from gflowlab._utils import dataframes

REWARD_GRID = np.arange(6.0).reshape(2, 3)
LONG_FRAME = pd.DataFrame(
    [(x, y, REWARD_GRID[x, y]) for x, y in np.ndindex(REWARD_GRID.shape)],
    columns=["x", "y", "reward"],
)
SHUFFLED_FRAME = LONG_FRAME.sample(frac=1, random_state=0)


def pivot_rewards(data, shape=None):
    return dataframes.pivot_to_array("rewards", data, "reward", shape).tolist()


def test_long_frame_is_pivoted_in_any_row_and_column_order():
    frame = SHUFFLED_FRAME[["reward", "y", "x"]].assign(note="a")
    assert pivot_rewards(frame) == REWARD_GRID.tolist()
    assert pivot_rewards(frame.rename(columns={"reward": "R"})) == REWARD_GRID.tolist()
    assert pivot_rewards(LONG_FRAME.set_axis([0, 1, "reward"], axis=1)) == REWARD_GRID.tolist()
    rewards_by_state = pd.DataFrame({"state": range(6), "reward": range(6)})[::-1]
    assert pivot_rewards(rewards_by_state, REWARD_GRID.shape) == REWARD_GRID.tolist()


@pytest.mark.parametrize("shape", [None, REWARD_GRID.shape])
@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame(REWARD_GRID),
        pd.DataFrame(REWARD_GRID).iloc[::-1, ::-1],
        pd.read_csv(io.StringIO(pd.DataFrame(REWARD_GRID)[::-1].to_csv())),
        LONG_FRAME.pivot(index="y", columns="x", values="reward"),
        SHUFFLED_FRAME.set_index(["y", "x"]),
        SHUFFLED_FRAME.set_index(["y", "x"])["reward"],
        SHUFFLED_FRAME.set_index(["x", "y"]).rename_axis([None, None])["reward"],
    ],
)
def test_wide_and_cell_indexed_data_is_aligned(data, shape):
    assert pivot_rewards(data, shape) == REWARD_GRID.tolist()


def test_series_is_aligned_by_state():
    rewards = SHUFFLED_FRAME["reward"]
    assert pivot_rewards(rewards, REWARD_GRID.shape) == REWARD_GRID.tolist()
    assert (
        pivot_rewards(pd.read_csv(io.StringIO(rewards.to_csv())), REWARD_GRID.shape)
        == REWARD_GRID.tolist()
    )
    assert pivot_rewards(rewards) == REWARD_GRID.ravel().tolist()


def test_state_action_frame_is_aligned_on_both_axes():
    assert pivot_rewards(pd.DataFrame(REWARD_GRID).iloc[::-1, ::-1], (2,)) == REWARD_GRID.tolist()


def test_single_cell_is_ordered_by_axis_name():
    assert pivot_rewards(pd.Series({"y": 2, "x": 1}), REWARD_GRID.shape) == [1, 2]


@pytest.mark.parametrize(
    ("data", "shape", "message"),
    [
        (LONG_FRAME[1:], None, "5 rows .* each of the 6 cells"),
        (LONG_FRAME.iloc[[0, 0, 2, 3, 4, 5]], None, "6 rows for 5 cells"),
        (LONG_FRAME.assign(x=LONG_FRAME.x - 1), None, r"cell \[-1.0, 0.0\]"),
        (LONG_FRAME.rename(columns={"reward": "a"}).assign(b=1), None, "name the one"),
        (pd.Series(0.0, index=range(1, 7)), (6,), "subtract 1"),
        (pd.DataFrame(REWARD_GRID, columns=[1, 2, 3]), REWARD_GRID.shape, "subtract 1"),
    ],
)
def test_missing_or_duplicate_cells_are_rejected(data, shape, message):
    with pytest.raises(ValueError, match=message):
        pivot_rewards(data, shape)
