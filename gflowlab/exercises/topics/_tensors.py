"""Tensor construction for the test cases of the TensorFlow exercises."""

from typing import Any

import numpy as np
import tensorflow as tf


def to_tensor(values: Any) -> tf.Tensor:
    """Convert a number, a nested list or an array to a float32 tensor."""
    return tf.constant(np.asarray(values), tf.float32)


def to_tensors(*values: Any) -> tuple[tf.Tensor, ...]:
    """Convert each argument to a float32 tensor."""
    return tuple(map(to_tensor, values))
