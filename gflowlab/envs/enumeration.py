"""Breadth-first enumeration of a compositional environment's state graph."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from gflowlab.envs.arrays import compute_row_keys
from gflowlab.envs.base import Environment
from gflowlab.envs.enumerable import make_read_only


class Enumeration(NamedTuple):
    """The state graph of an enumerable compositional environment."""

    rows: np.ndarray  #: Every encoded state, ordered by its depth.
    successors: np.ndarray  #: The result of `get_successors`.
    terminal_rows: np.ndarray


def enumerate_states(env: Environment, max_state_count: float) -> Enumeration | None:
    """Return the state graph, or None if it has more than `max_state_count` states.

    All trajectories to a state must have the same length. A finite `max_state_count` requires a
    tree, or a graph in which a state at depth k has k parents.
    """
    frontier = env.start_state[None]
    layers, successor_tables, stop_masks = [frontier], [], []
    state_count = 1
    while len(frontier):
        mask = np.asarray(env.forward_mask(tf.constant(frontier)))
        parent_indices, actions = np.nonzero(mask[:, :-1])
        parents_per_child = min(len(layers), env.n_back_actions)
        if state_count + len(parent_indices) // parents_per_child > max_state_count:
            return None
        children = np.asarray(
            env.step(tf.constant(frontier[parent_indices]), tf.constant(actions, tf.int32))
        )
        _, first_indices, inverse_indices = np.unique(
            compute_sortable_keys(env, children), return_index=True, return_inverse=True
        )
        successors = np.full(mask[:, :-1].shape, -1, np.int32)
        successors[parent_indices, actions] = state_count + inverse_indices
        successor_tables.append(successors)
        stop_masks.append(mask[:, -1])
        frontier = children[first_indices]
        layers.append(frontier)
        state_count += len(frontier)
    encoded_states = np.concatenate(layers)
    return Enumeration(
        terminal_rows=make_read_only(encoded_states[np.concatenate(stop_masks)]),
        rows=make_read_only(encoded_states),
        successors=make_read_only(np.concatenate(successor_tables)),
    )


def compute_sortable_keys(env: Environment, rows: np.ndarray) -> np.ndarray:
    """Return big-endian keys, whose byte order is the lexicographic order of `rows` [n, D]."""
    return compute_row_keys(rows.astype(np.dtype(env.storage_dtype).newbyteorder(">")))
