"""Array operations on batches of encoded states and rewards."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf


def map_over_states(
    operation: Callable[..., tf.Tensor], states: tf.Tensor, *actions: tf.Tensor
) -> tf.Tensor:
    """Apply an operation on states [n, D] and actions [n] to states [..., D] and actions [...]."""
    flat_states = tf.reshape(states, [-1, states.shape[-1]])
    flat_actions = [tf.reshape(tensor, [-1]) for tensor in actions]
    result = operation(flat_states, *flat_actions)
    return tf.reshape(result, [*states.shape[:-1], *result.shape[1:]])


def compute_log(rewards: np.ndarray) -> np.ndarray:
    """Return the logarithm of `rewards`, with -inf for 0 and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(rewards)


def compute_row_keys(rows: np.ndarray) -> np.ndarray:
    """View each row of `rows` [n, D] as one byte string [n], for fast sorting and hashing."""
    return np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]


def find_first_unique_indices(rows: np.ndarray) -> np.ndarray:
    """Return the index of the first occurrence of each distinct row of `rows` [n, D], ascending."""
    _, first_indices = np.unique(compute_row_keys(rows), return_index=True)
    return np.sort(first_indices)
