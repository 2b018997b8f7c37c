"""Optimisation barriers, for operations that XLA would otherwise fuse into slower code."""

from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.python.ops import control_flow_util


def add_barrier(values: tf.Tensor) -> tf.Tensor:
    """Prevent XLA from merging the operation that produces `values` with those that read it."""
    if not control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph()):
        return values
    return xla.optimization_barrier(values)[0]


@tf.custom_gradient
def add_gradient_barrier(values: tf.Tensor) -> Any:
    """Return `values`, and apply `add_barrier` to their gradient."""
    return tf.identity(values), add_barrier
