"""Directed acyclic graphs, built by one decision per pair of variables, or edge by edge."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any

import networkx as nx
import numpy as np
import tensorflow as tf

from gflowlab._utils.validation import format_value, validate_integer
from gflowlab.envs.components import validate_components
from gflowlab.envs.fixed_order import SKIP_TOKEN, ComponentSetEnv, FixedOrderEnv

MAX_VARIABLES = 30  #: A bitmask of the variables must fit in an int32.
FLOAT32_SIGNIFICAND_BITS = 24
FLIP, REVERSE = range(2)  # The edit types, which are stored in column 0 of `edits`.


class DAGs(ComponentSetEnv):
    """Terminal states are acyclic frozensets of edges (parent, child) among `variables`.

    In any order, a state is encoded as a bitmask of each variable's parents, followed by a bitmask
    of each variable's ancestors.

    Args:
        variables: An iterable of 2 to 30 distinct, hashable names.
        reward: Maps a terminal state to a finite number of at least 0.
        log_reward: Maps a terminal state to log R, with -inf for zero. Replaces `reward`.
        batched: Whether the function maps a list of states to one number per state.
        max_parents: The maximum number of parents of one variable.
        order: "fixed", the default, decides on each pair of variables in turn, which is far easier
            to learn. "any" adds edges in any order, as in Deleu et al. 2022 (arXiv:2202.13903).
    """

    def __init__(
        self,
        variables: Iterable,
        reward: Callable | None = None,
        *,
        log_reward: Callable | None = None,
        batched: bool = False,
        max_parents: int | None = None,
        order: str | None = None,
    ) -> None:
        self.take_reward(reward, log_reward, batched)
        self.components = validate_components("variables", variables, MAX_VARIABLES)
        self.variables = self.components
        self.n_variables = n_variables = len(self.variables)
        if n_variables < 2:
            raise ValueError(f"variables={format_value(self.variables)}: give at least two.")
        if max_parents is None:
            self.max_parents = n_variables - 1
        else:
            self.max_parents = min(validate_integer("max_parents", max_parents), n_variables - 1)
        self.is_constrained = self.max_parents < n_variables - 1
        self._variable_bits = 1 << np.arange(n_variables, dtype=np.int32)

        self.start = (0,) * (2 * n_variables)
        self.max_steps = sum(min(index, self.max_parents) for index in range(n_variables)) + 1
        # Action `n_variables * child + parent` adds the edge (parent, child). The last index
        # corresponds to a self-loop, so it is reused for the stop action.
        self.n_actions = self.n_back_actions = n_variables**2
        self.n_features = 2 * n_variables**2
        self.storage_dtype = np.min_scalar_type(-(2**n_variables)).type
        self.max_state_count = self.max_terminal_count = _count_dags(n_variables)
        self._apply_order(order, FixedOrderDAGs)
        self._validate_trajectory_size(f"{n_variables} variables")

    def _compute_ancestors(self, parents: Any) -> Any:
        """Return the transitive closure of an array or tensor, by Warshall's algorithm."""
        ancestor_masks = parents
        for index, bit in enumerate(self._variable_bits):
            is_descendant = (ancestor_masks & bit) // bit
            ancestor_masks = ancestor_masks | (ancestor_masks[:, index : index + 1] * is_descendant)
        return ancestor_masks

    # Tensor operations, which run in compiled code.

    def _unpack_bits(self, bitmasks: tf.Tensor) -> tf.Tensor:
        """Convert `bitmasks` [n, k] to bool [n, k * n_variables]."""
        is_set = (bitmasks[:, :, None] & self._variable_bits) != 0
        return tf.reshape(is_set, [-1, bitmasks.shape[1] * self.n_variables])

    def _get_edge_bits(self, actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the bit of each action's child and the bit of its parent, each [n, 1]."""
        child_bits = tf.gather(self._variable_bits, actions[:, None] // self.n_variables)
        parent_bits = tf.gather(self._variable_bits, actions[:, None] % self.n_variables)
        return child_bits, parent_bits

    def encode(self, states: tf.Tensor) -> tf.Tensor:
        """Return the flattened adjacency matrix and its transitive closure."""
        return tf.cast(self._unpack_bits(states), tf.float32)

    def forward_mask(self, states: tf.Tensor) -> tf.Tensor:
        parents, ancestors = tf.split(states, 2, axis=1)
        variable_bits = self._variable_bits
        # The masks have shape [n, child, parent]. An edge creates a cycle if its child equals its
        # parent or is an ancestor of its parent.
        closes_cycle = (ancestors | variable_bits)[:, None, :] & variable_bits[:, None]
        is_present = parents[:, :, None] & variable_bits
        can_add = (closes_cycle | is_present) == 0
        if self.is_constrained:
            can_add &= tf.raw_ops.PopulationCount(x=parents)[:, :, None] < self.max_parents
        is_stop_action = np.arange(self.n_actions) == self.n_actions - 1
        return tf.reshape(can_add, [-1, self.n_actions]) | is_stop_action

    def backward_mask(self, states: tf.Tensor) -> tf.Tensor:
        return self._unpack_bits(states[:, : self.n_variables])

    def step(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        parents, ancestors = tf.split(states, 2, axis=1)
        child_bits, parent_bits = self._get_edge_bits(actions)
        variable_bits = self._variable_bits
        parents |= tf.where(child_bits == variable_bits, parent_bits, 0)
        # The child and its descendants gain the parent and the parent's ancestors as ancestors.
        inclusive_ancestors = ancestors | variable_bits
        new_ancestors = tf.reduce_sum(
            tf.where(parent_bits == variable_bits, inclusive_ancestors, 0), axis=1, keepdims=True
        )
        ancestors |= tf.where((inclusive_ancestors & child_bits) != 0, new_ancestors, 0)
        return tf.concat([parents, ancestors], axis=1)

    def step_back(self, states: tf.Tensor, back_actions: tf.Tensor) -> tf.Tensor:
        child_bits, parent_bits = self._get_edge_bits(back_actions)
        removed_bits = tf.where(child_bits == self._variable_bits, parent_bits, 0)
        parents = states[:, : self.n_variables] ^ removed_bits
        return tf.concat([parents, self._compute_ancestors(parents)], axis=1)

    # NumPy methods, which run outside compiled code.

    def decode_objects(self, rows: np.ndarray) -> list[Any]:
        all_edges = np.fromiter(self.get_action_names(), object)
        row_indices, edge_indices = np.nonzero(self.compute_indicators(rows))
        edges = all_edges[edge_indices].tolist()
        offsets = np.searchsorted(row_indices, np.arange(len(rows) + 1)).tolist()
        return [frozenset(edges[start:stop]) for start, stop in itertools.pairwise(offsets)]

    def encode_object(self, state: Any) -> list[int]:
        encoded_state = [0] * (2 * self.n_variables)
        edges = state.edges() if isinstance(state, nx.Graph) else state
        for parent, child in edges:
            encoded_state[self._component_indices[child]] |= 1 << self._component_indices[parent]
        return encoded_state

    def fill_derived_columns(self, rows: np.ndarray) -> np.ndarray:
        parents = rows[:, : self.n_variables]
        return np.hstack([parents, self._compute_ancestors(parents)])

    def get_action_names(self) -> list[Any]:
        return [(parent, child) for child in self.variables for parent in self.variables]

    @property
    def indicator_columns(self) -> dict[Any, int]:
        column_by_edge = super().indicator_columns
        return {edge: column_by_edge[edge] for edge in itertools.permutations(self.variables, 2)}

    def compute_indicators(self, rows: np.ndarray) -> np.ndarray:
        adjacency = rows[:, : self.n_variables, None] & self._variable_bits
        return adjacency.reshape(len(rows), self.n_variables**2) != 0

    def encode_indicators(self, indicators: np.ndarray) -> np.ndarray:
        adjacency = indicators.reshape(-1, self.n_variables, self.n_variables)
        return self.fill_derived_columns(adjacency @ self._variable_bits)

    def is_feasible(self, rows: np.ndarray) -> np.ndarray:
        parents, ancestors = rows[:, : self.n_variables], rows[:, self.n_variables :]
        is_own_ancestor = (ancestors & self._variable_bits) != 0
        exceeds_max_parents = np.bitwise_count(parents) > self.max_parents
        return ~(is_own_ancestor | exceeds_max_parents).any(axis=1)

    @cached_property
    def edits(self) -> np.ndarray:  # type: ignore[override]
        """(type, parent, child). `FLIP` adds or removes an edge, and `REVERSE` reverses it."""
        variable_pairs = np.argwhere(~np.eye(self.n_variables, dtype=bool))
        flip_edits = np.insert(variable_pairs, 0, FLIP, axis=1)
        reversal_edits = np.insert(variable_pairs, 0, REVERSE, axis=1)
        return np.concatenate([flip_edits, reversal_edits])

    def apply_edits(self, rows: np.ndarray, edits: np.ndarray) -> np.ndarray:
        edit_types, parents, children = edits.T
        parent_bits, child_bits = self._variable_bits[parents], self._variable_bits[children]
        row_indices = np.arange(len(rows))
        has_edge = (rows[row_indices, children] & parent_bits) != 0
        has_opposite_edge = (rows[row_indices, parents] & child_bits) != 0
        is_reversed = (edit_types == REVERSE) & (has_edge | has_opposite_edge)

        edited_rows = rows.copy()
        toggles_edge = is_reversed | (edit_types == FLIP)
        edited_rows[row_indices, children] ^= np.where(toggles_edge, parent_bits, 0)
        edited_rows[row_indices, parents] ^= np.where(is_reversed, child_bits, 0)
        edited_rows = self.fill_derived_columns(edited_rows)
        return np.where(self.is_feasible(edited_rows)[:, None], edited_rows, rows)

    def __repr__(self) -> str:
        constraint_text = f", max_parents={self.max_parents}" if self.is_constrained else ""
        order_text = ", order='any'" if self.order == "any" else ""
        return f"DAGs({self.n_variables} variables{constraint_text}{order_text})"


class FixedOrderDAGs(FixedOrderEnv, DAGs):
    """Each position is a pair of variables (a, b), and chooses no edge, a -> b or b -> a."""

    n_summary_features = 0

    def _list_options(self) -> np.ndarray:
        variable_pairs = np.column_stack(np.triu_indices(self.n_variables, k=1))
        return self.n_variables * variable_pairs[:, ::-1] + variable_pairs

    @property
    def signature(self) -> Any:  # type: ignore[override]
        return super().signature, self.max_parents

    def get_fingerprint(self) -> dict[str, np.ndarray]:
        return super().get_fingerprint() | {"max_parents": np.array(self.max_parents)}

    def encode_summary(self, states: tf.Tensor) -> tf.Tensor:
        return tf.zeros([tf.shape(states)[0], 0])

    def _compute_parents(self, states: tf.Tensor) -> tf.Tensor:
        """Return the bitmask of each variable's parents, int32 [n, n_variables]."""
        # The sum of the parents' bits is a matrix product, which XLA runs faster than a reduction.
        dtype = np.float32 if self.n_variables <= FLOAT32_SIGNIFICAND_BITS else np.float64
        parent_masks = tf.constant(0, dtype)
        for token, edges in enumerate(self.options.T, start=SKIP_TOKEN + 1):
            children, parents = np.divmod(edges, self.n_variables)
            parent_bits = np.zeros((self.length, self.n_variables), dtype)
            parent_bits[np.arange(self.length), children] = self._variable_bits[parents]
            parent_masks += tf.matmul(tf.cast(states == token, dtype), parent_bits)
        return tf.cast(parent_masks, tf.int32)

    def _compute_token_mask(self, states: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        parents = self._compute_parents(states)
        edges = tf.gather(self.options, positions)
        child_indices, parent_indices = edges // self.n_variables, edges % self.n_variables
        # An edge creates a cycle if its child is an ancestor of its parent.
        ancestors = tf.gather(self._compute_ancestors(parents), parent_indices, batch_dims=1)
        can_add = (ancestors & tf.gather(self._variable_bits, child_indices)) == 0
        if self.is_constrained:
            existing_parents = tf.gather(parents, child_indices, batch_dims=1)
            can_add &= tf.raw_ops.PopulationCount(x=existing_parents) < self.max_parents
        return tf.pad(can_add, [[0, 0], [1, 0]], constant_values=True)


@cache
def _count_dags(node_count: int) -> int:
    """Count the labelled DAGs, by inclusion-exclusion over the set of nodes without parents."""
    if node_count == 0:
        return 1
    dag_count = 0
    for root_count in range(1, node_count + 1):
        non_root_count = node_count - root_count
        sign = 1 if root_count % 2 else -1
        edge_set_count = 2 ** (root_count * non_root_count)
        dag_count += (
            sign * math.comb(node_count, root_count) * edge_set_count * _count_dags(non_root_count)
        )
    return dag_count
