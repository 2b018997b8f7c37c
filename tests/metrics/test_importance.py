"""Truncation of importance weights, against values worked by hand."""

import numpy as np
import pytest

from gflowlab.metrics.importance import truncate_weights


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([], []),
        ([0.05, 0.08, 0.01], [0.05, 0.08, 0.01]),
        ([0.01, 0.5, 0.02], [0.01, 0.1, 0.02]),
        ([0.3, 0.5, 0.02], [0.1, 0.1, 0.02]),
        ([0.2, 0.2, 0.2, 0.3], [0.2, 0.2, 0.2, 0.2]),
    ],
)
def test_truncate_weights_lowers_at_most_two_weights_to_the_limit(weights, expected):
    np.testing.assert_allclose(truncate_weights(np.array(weights), n_samples=100), expected)
