"""Subsets of any items, built by one decision per item, or by adding items in any order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import tensorflow as tf

from gflowlab._utils.validation import (
    format_value,
    validate_array,
    validate_integer,
    validate_positive,
)
from gflowlab.envs.components import validate_components
from gflowlab.envs.fixed_order import SKIP_TOKEN, ComponentSetEnv, FixedOrderEnv

MAX_ITEMS = 2000
#: With at most this number of items, the default `order` is "fixed".
MAX_ALWAYS_FIXED_ITEMS = 100
#: Above `MAX_ALWAYS_FIXED_ITEMS`, the default `order` is "any" if `max_size` is at most this
#: fraction of the item count.
SPARSE_FRACTION = 0.1
#: Above this item count, the default `order` is "any", to stay within `MAX_TRAJECTORY_SIZE`.
MAX_FIXED_ITEMS = 900
CAPACITY_FEATURE_COUNT = 16  #: The width of the thermometer encoding of the remaining capacity.
CAPACITY_BINS_PER_FEATURE = 8  #: The resolution of `compute_summary_bins` within that encoding.
#: The relative tolerance of `capacity`, so that weights 0.1 and 0.2 fit a capacity of 0.3.
CAPACITY_TOLERANCE = 1e-12
FLIP, SWAP = range(2)  # The edit types, which are stored in column 0 of `edits`.


class Subsets(ComponentSetEnv):
    """Terminal states are frozensets of `items`. By default, every subset is terminal.

    In any order, a state is encoded as a 0/1 membership vector.

    Args:
        items: An iterable of up to 2,000 distinct, hashable items.
        size: The size of every terminal state.
        reward: Maps a terminal state to a finite number of at least 0.
        log_reward: Maps a terminal state to log R, with -inf for zero. Replaces `reward`.
        batched: Whether the function maps a list of states to one number per state.
        max_size: Replaces `size`. Every set up to this size is terminal, including the empty set.
        weights: Non-negative item weights: a dict, a Series, or a list in the order of `items`.
        capacity: The maximum total weight of a set.
        conflicts: Pairs of items that may not both be in a set, or a NetworkX graph of such pairs.
        order: "fixed" decides on each item in turn, which is far easier to learn. "any" adds items
            in any order. None means "fixed", unless there are over 100 items and a set holds at
            most a tenth of them, so that nearly every decision would be a skip, or over 900 items.
    """

    def __init__(
        self,
        items: Iterable,
        size: int | None = None,
        reward: Callable | None = None,
        *,
        log_reward: Callable | None = None,
        batched: bool = False,
        max_size: int | None = None,
        weights: Any = None,
        capacity: float | None = None,
        conflicts: Any = None,
        order: str | None = None,
    ) -> None:
        if size is not None and max_size is not None:
            raise TypeError(f"size={size} and max_size={max_size}: give only one of them.")
        self.components = self.items = validate_components("items", items, MAX_ITEMS)
        item_count = len(self.items)
        self.size = None if size is None else validate_integer("size", size, 1, item_count)
        size_limit = self.size or item_count
        if max_size is not None:
            size_limit = min(validate_integer("max_size", max_size), item_count)
        self.take_reward(reward, log_reward, batched)

        #: `weights` is stored as fractions of `capacity`.
        self.weights, self.capacity = self._validate_knapsack(weights, capacity)
        self.conflicts = None if conflicts is None else self._build_conflict_matrix(conflicts)
        self.is_constrained = self.weights is not None or self.conflicts is not None

        self.tensors = {"min_size": tf.constant(self.size or 0)}
        feature_count = item_count + 1
        if self.is_constrained:
            feature_count += item_count
        if self.weights is not None:
            self.tensors["weights"] = tf.constant(self.weights)
            feature_count += CAPACITY_FEATURE_COUNT
            max_fitting_count = int((np.sort(self.weights).cumsum() <= 1).sum())
            size_limit = min(size_limit, max(max_fitting_count, 1))
        if self.conflicts is not None:
            self.tensors["conflicts"] = tf.constant(self.conflicts)

        self.max_size = size_limit
        self.start = (0,) * item_count
        self.max_steps = size_limit + 1
        self.n_actions = item_count + 1
        self.n_back_actions = item_count
        self.n_features = feature_count
        self.storage_dtype = np.int8
        counts_by_size = [
            math.comb(item_count, subset_size) for subset_size in range(size_limit + 1)
        ]
        self.max_state_count = sum(counts_by_size)
        self.max_terminal_count = counts_by_size[-1] if self.size else self.max_state_count
        is_sparse = (
            item_count > MAX_ALWAYS_FIXED_ITEMS and size_limit <= SPARSE_FRACTION * item_count
        )
        self._apply_order(
            order,
            FixedOrderSubsets,
            default="any" if is_sparse or item_count > MAX_FIXED_ITEMS else "fixed",
        )
        self._validate_trajectory_size(
            f"{item_count:,} items, with up to {size_limit:,} per set and order={self.order!r}"
        )

    def _validate_knapsack(self, weights: Any, capacity: Any) -> tuple[Any, float | None]:
        """Return the weights as fractions of the capacity, and the capacity."""
        if weights is None and capacity is None:
            return None, None
        if weights is None or capacity is None:
            raise TypeError(
                f"weights={format_value(weights)}, capacity={capacity}: give both or neither."
            )
        if isinstance(weights, Mapping | pd.Series):
            missing_items = [item for item in self.items if item not in weights]
            if missing_items:
                raise ValueError(
                    f"weights has no entry for {format_value(missing_items[0])}: give one per "
                    "item, or a list in the order of items."
                )
            weights = [weights[item] for item in self.items]
        weights = validate_array("weights", weights)
        if weights.shape != (len(self.items),) or weights.min() < 0:
            raise ValueError(
                f"weights={format_value(weights.tolist())}: give {len(self.items)} numbers of at "
                "least 0."
            )
        capacity = validate_positive("capacity", capacity)
        capacity_fractions = weights / (capacity * (1 + CAPACITY_TOLERANCE))
        if self.size and np.sort(capacity_fractions)[: self.size].sum() > 1:
            raise ValueError(f"No {self.size} items fit in capacity={capacity:g}: reduce size.")
        return capacity_fractions, capacity

    def _build_conflict_matrix(self, conflicts: Any) -> np.ndarray:
        """Return the symmetric 0/1 adjacency matrix of `conflicts`, float32 [items, items]."""
        if self.size:
            raise ValueError(
                f"size={self.size} with conflicts could leave a trajectory with no legal action. "
                f"Use max_size={self.size}, and a reward of 0 for smaller sets."
            )
        adjacency = np.zeros((len(self.items), len(self.items)), np.float32)
        conflict_pairs = conflicts.edges() if isinstance(conflicts, nx.Graph) else conflicts
        for conflict_pair in conflict_pairs:
            try:
                row_index, column_index = (self._component_indices[item] for item in conflict_pair)
            except (KeyError, TypeError, ValueError):
                raise ValueError(
                    f"conflicts contains {format_value(conflict_pair)}: give pairs of items."
                ) from None
            if row_index != column_index:
                adjacency[row_index, column_index] = adjacency[column_index, row_index] = 1
        return adjacency

    # Tensor operations, which run in compiled code.

    def encode(self, states: tf.Tensor) -> tf.Tensor:
        """Encode membership and size, and any constraints' mask and remaining capacity."""
        membership = tf.cast(states, tf.float32)
        features = [membership, tf.reduce_sum(membership, axis=1, keepdims=True) / self.max_size]
        if self.is_constrained:
            features.append(tf.cast(self.forward_mask(states)[:, :-1], tf.float32))
        if self.weights is not None:
            features.append(_encode_thermometer(1 - self._sum_weights(states)))
        return tf.concat(features, axis=1)

    def forward_mask(self, states: tf.Tensor) -> tf.Tensor:
        subset_sizes = tf.reduce_sum(states, axis=1, keepdims=True)
        can_add = (states == 0) & (subset_sizes < self.max_size)
        if self.conflicts is not None:
            can_add &= tf.matmul(tf.cast(states, tf.float32), self.tensors["conflicts"]) == 0
        if self.weights is not None:
            can_add &= (
                self._sum_weights(states) + self._compute_min_added_weight(states, subset_sizes)
                <= 1
            )
        return tf.concat([can_add, subset_sizes >= self.tensors["min_size"]], axis=1)

    def _sum_weights(self, states: tf.Tensor) -> tf.Tensor:
        """Return the fraction of the capacity that each state uses, [n, 1]."""
        return tf.reduce_sum(tf.where(states > 0, self.tensors["weights"], 0), 1, keepdims=True)

    def _compute_min_added_weight(self, states: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
        """Return each item's weight plus the smallest weights needed to reach `size`."""
        weights = self.tensors["weights"]
        if not self.size:
            return weights
        sorted_indices = tf.argsort(weights)
        sorted_weights = tf.gather(weights, sorted_indices)
        is_absent = 1 - tf.gather(states, sorted_indices, axis=1)
        # The subset size after each absent item is added, in ascending order of weight.
        cumulative_sizes = tf.where(
            is_absent > 0, sizes + tf.cumsum(is_absent, axis=1), self.size + 1
        )

        def sum_smallest_weights(final_size: int) -> tf.Tensor:
            added_weights = tf.where(cumulative_sizes <= final_size, sorted_weights, 0)
            return tf.reduce_sum(added_weights, axis=1, keepdims=True)

        # The second argument applies to an item that the first sum would count twice.
        return tf.maximum(
            weights + sum_smallest_weights(self.size - 1), sum_smallest_weights(self.size)
        )

    def backward_mask(self, states: tf.Tensor) -> tf.Tensor:
        return states > 0

    def step(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        return states + tf.one_hot(actions, len(self.items), dtype=tf.int32)

    def step_back(self, states: tf.Tensor, back_actions: tf.Tensor) -> tf.Tensor:
        return states - tf.one_hot(back_actions, len(self.items), dtype=tf.int32)

    # NumPy methods, which run outside compiled code.

    @property
    def signature(self) -> Any:  # type: ignore[override]
        return super().signature, self.size

    def decode_objects(self, rows: np.ndarray) -> list[Any]:
        return [frozenset(itertools.compress(self.items, row)) for row in rows.tolist()]

    def encode_object(self, state: Any) -> np.ndarray:
        indices = [self._component_indices[item] for item in state]
        return np.bincount(np.array(indices, int), minlength=len(self.items))

    def get_action_names(self) -> list[Any]:
        return self.items

    def compute_indicators(self, rows: np.ndarray) -> np.ndarray:
        return rows > 0

    def encode_indicators(self, indicators: np.ndarray) -> np.ndarray:
        return indicators.astype(np.int32)

    def is_feasible(self, rows: np.ndarray) -> np.ndarray:
        is_feasible = (rows.sum(axis=1) <= self.max_size) & (rows.max(axis=1) <= 1)
        if self.weights is not None:
            is_feasible &= rows @ self.weights <= 1
        if self.conflicts is not None:
            is_feasible &= ~((rows.astype(np.float32) @ self.conflicts) * rows).any(axis=1)
        return is_feasible

    @cached_property
    def edits(self) -> np.ndarray:  # type: ignore[override]
        """(type, item, item). `FLIP` toggles one membership, and `SWAP` exchanges two."""
        item_count = len(self.items)
        # If `item_count` is 1, swap the item with itself, so that `edits` is not empty.
        item_pairs = np.column_stack(np.triu_indices(item_count, k=1 if item_count > 1 else 0))
        swap_edits = np.insert(item_pairs, 0, SWAP, axis=1)
        if self.size:
            return swap_edits
        # Repeat the `FLIP` edits, so that `FLIP` and `SWAP` are equally likely.
        flipped_items = np.resize(np.arange(item_count), max(len(swap_edits), item_count))
        flip_edits = np.insert(np.column_stack([flipped_items, flipped_items]), 0, FLIP, axis=1)
        return np.concatenate([swap_edits, flip_edits])

    def apply_edits(self, rows: np.ndarray, edits: np.ndarray) -> np.ndarray:
        edit_types, first_items, second_items = edits.T
        row_indices = np.arange(len(rows))
        first_values = rows[row_indices, first_items]
        edited_rows = rows.copy()
        edited_rows[row_indices, first_items] = rows[row_indices, second_items]
        edited_rows[row_indices, second_items] = np.where(
            edit_types == FLIP, 1 - first_values, first_values
        )
        return np.where(self.is_feasible(edited_rows)[:, None], edited_rows, rows)

    def __repr__(self) -> str:
        repr_fields = [f"{len(self.items)} items"]
        if self.size:
            repr_fields.append(f"size={self.size}")
        elif self.max_size < len(self.items):
            repr_fields.append(f"max_size={self.max_size}")
        if self.capacity is not None:
            repr_fields.append(f"capacity={self.capacity:g}")
        if self.conflicts is not None:
            repr_fields.append(f"{int(self.conflicts.sum()) // 2} conflicts")
        if self.order == "any":
            repr_fields.append("order='any'")
        return f"Subsets({', '.join(repr_fields)})"


class FixedOrderSubsets(FixedOrderEnv, Subsets):
    """Each position decides whether to skip or add one item.

    The items are in their given order or, in a knapsack, from heaviest to lightest. The light items
    then make each decision a smooth function of the remaining capacity.
    """

    def _list_options(self) -> np.ndarray:
        if self.weights is None:
            return np.arange(len(self.items))[:, None]
        return np.argsort(-self.weights, kind="stable")[:, None]

    def _init_decisions(self, any_order_env: ComponentSetEnv) -> None:
        super()._init_decisions(any_order_env)
        item_indices = self.options[:, 0]
        # Copy `tensors` before reordering by position, because `any_order_env` shares the dict.
        self.tensors = dict(self.tensors)
        if self.weights is not None:
            self.tensors["weights"] = tf.constant(self.weights[item_indices])
        if self.conflicts is not None:
            self.tensors["conflicts"] = tf.constant(self.conflicts[item_indices][:, item_indices])

    @property
    def n_summary_features(self) -> int:  # type: ignore[override]
        n_limits = (self.max_size < len(self.items)) + (self.weights is not None)
        return 1 + n_limits * CAPACITY_FEATURE_COUNT

    @property
    def n_summary_bins(self) -> int:  # type: ignore[override]
        if self.weights is not None:
            return CAPACITY_FEATURE_COUNT * CAPACITY_BINS_PER_FEATURE + 1
        return self.length + 1 if self.max_size < len(self.items) else 0

    @property
    def signature(self) -> Any:  # type: ignore[override]
        return super().signature, self.max_size

    def get_fingerprint(self) -> dict[str, np.ndarray]:
        return super().get_fingerprint() | {
            "max_size": np.array(self.max_size),
            "options": self.options,
        }

    def encode_summary(self, states: tf.Tensor) -> tf.Tensor:
        """Encode the subset size, and the remaining capacity under any size or weight limit."""
        membership = tf.cast(states > SKIP_TOKEN, tf.int32)
        size_fraction = tf.reduce_sum(membership, axis=1, keepdims=True) / self.max_size
        features = [tf.cast(size_fraction, tf.float32)]
        if self.max_size < len(self.items):
            features.append(_encode_thermometer(1 - size_fraction))
        if self.weights is not None:
            features.append(_encode_thermometer(1 - self._sum_weights(membership)))
        return tf.concat(features, axis=1)

    def compute_summary_bins(self, states: tf.Tensor, summary: tf.Tensor) -> tf.Tensor:
        """Quantise a knapsack's remaining capacity. Otherwise, identify the last added item."""
        if self.weights is None:
            # A small set's members are many positions apart, so a position's own weights cannot
            # select the previous member as they select the previous token of a string.
            return tf.reduce_max(tf.where(states > SKIP_TOKEN, tf.range(self.length) + 1, 0), 1)
        # The thermometer encoding of the remaining capacity ends `summary`.
        thermometer_level = tf.reduce_sum(summary[:, -CAPACITY_FEATURE_COUNT:], axis=1)
        return tf.cast(CAPACITY_BINS_PER_FEATURE * thermometer_level, tf.int32)

    def _compute_token_mask(self, states: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        membership = tf.cast(states > SKIP_TOKEN, tf.int32)
        subset_sizes = tf.reduce_sum(membership, axis=1)
        required_item_count = tf.maximum(self.tensors["min_size"] - subset_sizes, 0)
        can_add, can_skip = (
            subset_sizes < self.max_size,
            required_item_count < self.length - positions,
        )
        if self.conflicts is not None:
            conflicts = tf.gather(self.tensors["conflicts"], positions)
            can_add &= ~tf.reduce_any((conflicts > 0) & (membership > 0), axis=1)
        if self.weights is not None:
            free_capacity = 1 - self._sum_weights(membership)[:, 0]
            item_weights = tf.gather(self.tensors["weights"], positions)
            reserved_weights = self._compute_reserved_weights(required_item_count - 1)
            can_add &= item_weights + reserved_weights <= free_capacity
            can_skip &= self._compute_reserved_weights(required_item_count) <= free_capacity
        # Allow skipping whenever `can_add` is False, so that rounding errors in the weight sums
        # cannot mask both tokens.
        return tf.stack([can_skip | ~can_add, can_add], axis=1)

    def _compute_reserved_weights(self, counts: tf.Tensor) -> tf.Tensor:
        """Return the total weight [n] of the `counts` [n] minimum-weight items, ordered last."""
        if not self.size:
            return tf.zeros_like(counts, tf.float64)
        lightest_weights = self.tensors["weights"][::-1][: self.size]
        cumulative_weights = tf.pad(tf.cumsum(lightest_weights), [[1, 0]])
        return tf.gather(cumulative_weights, tf.maximum(counts, 0))


def _encode_thermometer(fractions: tf.Tensor) -> tf.Tensor:
    """Encode remaining capacity `fractions` [n, 1] as float32 [n, CAPACITY_FEATURE_COUNT]."""
    # The square root gives the finest resolution near a remaining capacity of 0, where the action
    # mask is most sensitive to the capacity.
    thermometer_levels = CAPACITY_FEATURE_COUNT * tf.sqrt(
        tf.maximum(tf.cast(fractions, tf.float32), 0)
    )
    return tf.clip_by_value(thermometer_levels - np.arange(CAPACITY_FEATURE_COUNT), 0, 1)
