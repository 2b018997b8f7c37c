import io

import numpy as np
import pandas as pd
import pytest

from gflowlab._utils import dataframes

XY_SCHEMAS = [("x", "y")]
NON_STATE_COLUMNS = {
    "name": ["a", "b"],
    "date": pd.to_datetime(["2020-01-01", "2020-01-02"]),
    "utc_date": pd.to_datetime(["2020-01-01", "2020-01-02"], utc=True),
    "action": pd.array([1, None], dtype="Int64"),
    "Unnamed: 7": [np.nan, np.nan],
}


@pytest.mark.parametrize(
    "states",
    [
        pd.DataFrame({" Y": [2, 4], "speed": [9, 9], "X": ["1", "3"], **NON_STATE_COLUMNS}),
        pd.DataFrame({**NON_STATE_COLUMNS, "east": [1, 3], "north": [2, 4]}),
        pd.DataFrame({"y": [2, 4], "east": [1, 3]}),
        pd.read_csv(io.StringIO(",y,x,\n0,2,1,\n1,4,3,\n")),
        pd.Series([(1, 2), (3, 4)], index=[7, 5]),
        zip([1, 3], [2, 4], strict=True),
        {(1, 2): 0, (3, 4): 0}.keys(),
    ],
)
def test_read_coordinates_accepts_frames_and_iterables(states):
    assert dataframes.read_coordinates("states", states, XY_SCHEMAS).tolist() == [[1, 2], [3, 4]]


def test_read_coordinates_matches_names_with_four_dimensions():
    frame = pd.DataFrame([[2, 3, 1, 0]], columns=["z", "w", "y", "x"])
    schemas = [dataframes.get_axis_names(4)]
    assert dataframes.read_coordinates("states", frame, schemas).tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"x": [1, 2], "y": ["3", "4,5"]}), r"states\['y'\] holds '4,5' in row 1"),
        (pd.DataFrame({"a": [1, 2], "b": [1, None], "c": [1, 2]}), r"named \(x, y\)"),
        (pd.DataFrame({"x": [1], "z": [1]}), r"named \(x, y\)"),
        (pd.DataFrame({"x": [1], "X": [2], "y": [1]}), "one each"),
    ],
)
def test_read_coordinates_rejects_ambiguous_columns(frame, message):
    with pytest.raises(ValueError, match=message):
        dataframes.read_coordinates("states", frame, XY_SCHEMAS)
