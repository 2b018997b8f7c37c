"""Pack the distinct states of a batch into blocks, so that the model runs once on each.

XLA needs static shapes, so the blocks have one size, and a loop runs over as many as are filled.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf


class StateBlocks(NamedTuple):
    """The distinct states among the selected rows of an array [n, D]."""

    states: tf.Tensor  #: The whole array, [n, D].
    #: The index of the row that represents each row and its duplicates, [n].
    representative_indices: tf.Tensor
    indices: tf.Tensor  #: The row index stored in each slot, [blocks, block_size].
    is_filled: tf.Tensor  #: 1 for an occupied slot and 0 for padding, float32 [blocks, block_size].
    n_filled_blocks: tf.Tensor
    slots: tf.Tensor  #: The flat slot index of each selected row's representative, [n].

    def reduce_blocks(self, function: Callable[..., Any], initial_accumulator: Any) -> Any:
        """Apply `accumulator = function(accumulator, block_index, states)` to each filled block."""

        def process_block(i: tf.Tensor, accumulator: Any) -> Any:
            block_states = tf.gather(self.states, tf.gather(self.indices, i))
            return i + 1, function(accumulator, i, block_states)

        return tf.while_loop(
            lambda i, _: i < self.n_filled_blocks, process_block, (0, initial_accumulator)
        )[1]


def pack_distinct_states(states: tf.Tensor, mask: tf.Tensor, block_size: int) -> StateBlocks:
    """Assign a slot to each distinct state among the rows of `states` [n, D] where `mask` holds."""
    n_states = mask.shape[0]
    n_slots = -(-n_states // block_size) * block_size
    representative_indices = _find_duplicate_indices(states, mask)
    is_representative = mask & (representative_indices == tf.range(n_states))
    cumulative_counts = tf.cumsum(tf.cast(is_representative, tf.int32))
    # The other rows are scattered to the extra slot `n_slots`.
    destination_indices = tf.where(is_representative, cumulative_counts - 1, n_slots)
    indices = tf.tensor_scatter_nd_update(
        tf.zeros(n_slots + 1, tf.int32), destination_indices[:, None], tf.range(n_states)
    )
    is_filled = tf.cast(tf.range(n_slots) < cumulative_counts[-1], tf.float32)
    return StateBlocks(
        states=states,
        representative_indices=representative_indices,
        indices=tf.reshape(indices[:-1], [-1, block_size]),
        is_filled=tf.reshape(is_filled, [-1, block_size]),
        n_filled_blocks=(cumulative_counts[-1] + block_size - 1) // block_size,
        slots=tf.gather(tf.maximum(cumulative_counts - 1, 0), representative_indices),
    )


def _find_duplicate_indices(states: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Return, for each of `states` [n, D], the index of one representative of its duplicates."""
    n_states, state_size = states.shape
    indices = tf.range(n_states)
    n_buckets = 2 ** (4 * n_states).bit_length()
    odd_multipliers = np.random.RandomState(0).randint(2**30, size=state_size, dtype=np.int32)
    odd_multipliers = odd_multipliers * 2 + 1
    hash_buckets = tf.bitwise.bitwise_and(
        tf.reduce_sum(states * odd_multipliers, axis=1), n_buckets - 1
    )
    bucket_indices = tf.math.unsorted_segment_max(
        tf.where(mask, indices, 0), hash_buckets, n_buckets
    )
    candidate_indices = tf.gather(bucket_indices, hash_buckets)
    is_duplicate = mask & tf.reduce_all(tf.gather(states, candidate_indices) == states, axis=1)
    # On a hash collision, a state keeps its own index.
    return tf.where(is_duplicate, candidate_indices, indices)
