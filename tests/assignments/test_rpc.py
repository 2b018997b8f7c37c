"""Serialization of RPC values between the grader and a submission."""

import numpy as np
import pandas as pd
import pytest

from gflowlab.assignments import rpc
from gflowlab.assignments.marks import AnswerError

STRINGS = ["AC", "GT"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (pd.Series(STRINGS), STRINGS),
        (pd.Index(STRINGS), STRINGS),
        (pd.Series(STRINGS).unique(), STRINGS),
        (pd.DataFrame({"mask": [True, False], "weight": [0.5, 2]}), [[1, 0.5], [0, 2]]),
        (dict.fromkeys(STRINGS).keys(), STRINGS),
        (iter(STRINGS), STRINGS),
        ({"AC"}, ["AC"]),
        (np.array([-np.inf, 1]), [-np.inf, 1]),
    ],
)
def test_rpc_round_trip_preserves_collections(value, expected):
    actual = rpc.deserialize_message(rpc.serialize_message(value, []), print)
    assert np.asarray(actual).tolist() == expected


def test_serialize_message_rejects_unsupported_objects():
    with pytest.raises(AnswerError, match="got a object"):
        rpc.serialize_message(pd.Series([object()]), [])
