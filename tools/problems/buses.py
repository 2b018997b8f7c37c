"""The reward features of Rust's (1987) bus engine replacement model."""

import numpy as np


def make_bus_features():
    """Return the replacement and maintenance cost features, each [mileage, action]."""
    return {"RC": np.tile([0, -1], (90, 1)), "theta": np.outer(-0.001 * np.arange(90), [1, 0])}
