"""An environment defined by plain Python: an initial state, `children` and `reward`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from gflowlab._utils import dataframes
from gflowlab._utils.validation import format_value
from gflowlab.envs import features as feature_inputs
from gflowlab.envs.arrays import compute_log
from gflowlab.envs.enumerable import EnumerableEnv, make_read_only, require_positive_reward
from gflowlab.envs.graph_rewards import RewardTable, ScoreFunction, score_graph
from gflowlab.envs.graph_search import ChildrenFunction, enumerate_graph
from gflowlab.envs.graph_transitions import build_action_names, build_transition_tables
from gflowlab.envs.reward_check import get_function_name


class GraphEnv(EnumerableEnv):
    """Enumerates a state graph once, and implements the tensor operations as table lookups.

    A state is encoded as its index in `states`, so D = 1.

    Args:
        start: The initial state. States may be any hashable values.
        children: Maps a state to `{action: next_state}`, or to `{}` if it has no children.
        reward: Maps a state to a number of at least 0, or to None if it is not terminal. A state
            of reward 0 is terminal, and the agent learns not to stop there.
        log_reward: Replaces `reward`, for likelihoods that would underflow.
        features: Maps a state to a fixed-length sequence of numbers from which the network can
            generalise. Any scale works, and states may have equal features. By default, states
            are one-hot encoded.

    Attributes:
        states: Every state, in topological order.
        terminals: The terminal states, in the order of `rewards` and `target`.
    """

    has_float64_rewards = True

    def __init__(
        self,
        start: Hashable,
        children: ChildrenFunction,
        reward: ScoreFunction | None = None,
        *,
        log_reward: ScoreFunction | None = None,
        features: Callable[[Any], Any] | None = None,
    ) -> None:
        if (reward is None) == (log_reward is None):
            raise TypeError("Give exactly one of reward and log_reward, as a function of a state.")
        is_log = reward is None
        _require_callable("children", children)
        reward_function = _require_callable(
            get_function_name(is_log), log_reward if is_log else reward
        )
        if features is not None:
            _require_callable("features", features)

        self.start = start
        self._graph = enumerate_graph(start, children)
        self.states = self._graph.states
        self.n_states = len(self.states)
        self.max_steps = self._graph.max_steps
        self._state_indices = {state: index for index, state in enumerate(self.states)}
        self._state_array = np.fromiter(self.states, object, self.n_states)

        scores = score_graph(self._graph, reward_function, is_log=is_log)
        self.reward_calls = self.n_states
        self._is_terminal = ~np.isnan(scores)
        self._terminal_indices = np.cumsum(self._is_terminal) - 1
        self.terminals = self._state_array[self._is_terminal].tolist()
        self.n_terminals = len(self.terminals)
        self._reward_table = RewardTable(
            self.terminals, scores[self._is_terminal], reward_function, is_log=is_log
        )

        transition_tables = build_transition_tables(self._graph)
        transition_tables["forward_mask"] = np.column_stack(
            [transition_tables["child"] >= 0, self._is_terminal]
        )
        self.n_actions = transition_tables["forward_mask"].shape[1]
        self.n_back_actions = transition_tables["parent"].shape[1]
        if features is None:
            self.n_features = self.n_states
        else:
            raw_features = feature_inputs.tabulate_features(features, self.states)
            transition_tables["features"], _, _ = feature_inputs.rescale_features(raw_features)
            transition_tables["tags"], self._tag_width = feature_inputs.build_tags(
                transition_tables["features"]
            )
            self.n_features = raw_features.shape[1] + self._tag_width
        table_shapes = [(name, table.shape) for name, table in transition_tables.items()]
        self.signature = ("graph", self.max_steps, self.n_features, *table_shapes)
        self.tensors = {name: tf.constant(table) for name, table in transition_tables.items()}
        self._update_reward_tensor()

    # Tensor operations, which run in compiled code.

    def encode(self, states: tf.Tensor) -> tf.Tensor:
        if "features" not in self.tensors:
            return states
        features = tf.gather(self.tensors["features"], states[:, 0])
        if self._tag_width == 0:
            return features
        one_hot_tags = tf.one_hot(tf.gather(self.tensors["tags"], states[:, 0]), self._tag_width)
        return tf.concat([features, tf.reduce_sum(one_hot_tags, axis=1)], axis=1)

    def forward_mask(self, states: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.tensors["forward_mask"], states[:, 0])

    def backward_mask(self, states: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.tensors["parent"], states[:, 0]) >= 0

    def step(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        return self._gather_entries("child", states, actions)[:, None]

    def step_back(self, states: tf.Tensor, back_actions: tf.Tensor) -> tf.Tensor:
        return self._gather_entries("parent", states, back_actions)[:, None]

    def undo(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        return self._gather_entries("undo", states, actions)

    def redo(self, states: tf.Tensor, back_actions: tf.Tensor) -> tf.Tensor:
        return self._gather_entries("redo", states, back_actions)

    def log_reward(self, states: tf.Tensor) -> tf.Tensor:
        return tf.cast(self.compute_float64_log_reward(states), tf.float32)

    def compute_float64_log_reward(self, states: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.tensors["log_reward"], states[:, 0])

    def index(self, states: tf.Tensor) -> tf.Tensor:
        """Return the index in `all_rows()` of each state [n, 1], int32 [n]."""
        return states[:, 0]

    def _gather_entries(self, table_name: str, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """Read a transition table. An illegal action gives 0, which is a valid index."""
        indices = tf.stack([states[:, 0], actions], axis=1)
        return tf.maximum(tf.gather_nd(self.tensors[table_name], indices), 0)

    # The state graph, in NumPy.

    @cached_property
    def edges(self) -> list[tuple[Any, Any, Any]]:
        """Every transition, as (state, action, next state)."""
        return [
            (state, action, self.states[child])
            for state, edges in zip(self.states, self._graph.outgoing_edges, strict=True)
            for action, child in edges
        ]

    @property
    def start_state(self) -> np.ndarray:
        return np.zeros(1, np.int32)

    def all_rows(self) -> np.ndarray:
        return np.arange(self.n_states, dtype=np.int32)[:, None]

    def get_successors(self) -> np.ndarray:
        return self.tensors["child"].numpy()

    def get_terminal_indices(self, rows: np.ndarray) -> np.ndarray:
        return self._terminal_indices[rows[:, 0]]

    def can_stop(self, rows: np.ndarray) -> np.ndarray:
        return self._is_terminal[rows[:, 0]]

    def get_fingerprint(self) -> dict[str, np.ndarray]:
        fingerprint = super().get_fingerprint() | {
            "moves": self.get_successors(),
            "stops": self._is_terminal,
            "rewards": self.log_rewards,
        }
        if "features" in self.tensors:
            fingerprint["features"] = self.tensors["features"].numpy()
        return fingerprint

    def __repr__(self) -> str:
        return f"GraphEnv({self.n_states:,} states, {self.n_terminals:,} of them terminal)"

    # Rewards, in NumPy.

    @cached_property
    def log_rewards(self) -> np.ndarray:  # type: ignore[override]
        """log R of every terminal state."""
        scores = self._get_scores()
        return make_read_only(scores if self._reward_table.is_log else compute_log(scores))

    @cached_property
    def rewards(self) -> np.ndarray:  # type: ignore[override]
        """R of every terminal state."""
        scores = self._get_scores()
        with np.errstate(over="ignore"):
            return make_read_only(np.exp(scores) if self._reward_table.is_log else scores)

    @property
    def max_log_reward(self) -> float:  # type: ignore[override]
        return float(self.log_rewards.max())

    @property
    def has_cached_rewards(self) -> bool:
        return True

    def compute_log_rewards(self, rows: np.ndarray) -> np.ndarray:
        return self.log_rewards[self.get_terminal_indices(rows)]

    def compute_rewards(self, rows: np.ndarray) -> np.ndarray:
        return self.rewards[self.get_terminal_indices(rows)]

    def get_cached_log_rewards(self, rows: np.ndarray) -> np.ndarray:
        if self._reward_table.is_noisy:
            return np.full(len(rows), np.nan)
        return self.compute_log_rewards(rows)

    def verify_reward(self, rows: np.ndarray | None = None) -> bool:
        """Extend `Environment.verify_reward` to rescore all terminal states after a change."""
        reward_table = self._reward_table
        indices = None if rows is None else self.get_terminal_indices(rows)
        try:
            return reward_table.verify_scores(indices)
        finally:
            vars(self)["reward_calls"] = self.n_states + reward_table.rescore_count
            if self._reward_version != reward_table.version:
                self._clear_derived_rewards()
                if not reward_table.is_noisy:
                    self._update_reward_tensor()

    def with_log_rewards(self, log_rewards: np.ndarray) -> GraphEnv:
        env = copy.copy(self)
        scores = np.array(log_rewards, float)
        vars(env)["_reward_table"] = RewardTable(self.terminals, scores, None, is_log=True)
        env._clear_derived_rewards()
        env._update_reward_tensor()
        return env

    def _get_scores(self) -> np.ndarray:
        if self._reward_table.is_noisy:
            # `verify_reward` raises `NoisyRewardError` if the reward function is still noisy.
            self.verify_reward()
        return self._reward_table.scores

    def _update_reward_tensor(self) -> None:
        require_positive_reward(self.log_rewards)
        log_rewards_by_state = np.zeros(self.n_states)
        log_rewards_by_state[self._is_terminal] = self.log_rewards
        self.tensors = self.tensors | {"log_reward": tf.constant(log_rewards_by_state)}
        vars(self)["_reward_version"] = self._reward_table.version

    # Conversion between the user's states and encoded states.

    def read_states(self, states: Any, name: str = "states") -> np.ndarray:
        if isinstance(states, str) or not isinstance(states, Iterable):
            raise TypeError(f"{name}={format_value(states)}: give a list of states, even for one.")
        if isinstance(states, pd.DataFrame):
            states = self._read_frame(states)
        elif getattr(states, "ndim", 1) == 2:  # `states` is a two-dimensional array or tensor.
            states = self._read_matrix(states)
        indices = []
        for state in states:
            hashable_state = tuple(state) if isinstance(state, list) else state
            try:
                indices.append(self._state_indices[hashable_state])
            except (KeyError, TypeError):
                raise ValueError(
                    f"{name} contains {format_value(state)}, which is not a state of this graph. "
                    f"Give a list of states such as {format_value(self.terminals[-1])}; env.states "
                    "has them all."
                ) from None
        return np.array(indices, np.int32)[:, None]

    def _read_frame(self, frame: pd.DataFrame) -> Iterable[Any]:
        """Read the column `state`, a named tuple's fields, x, y and z, or else every column."""
        columns = {
            dataframes.normalize_column_name(label): values.tolist()
            for label, values in dataframes.get_columns(frame)
        }
        example_state = self.terminals[-1]
        field_names = getattr(example_state, "_fields", ())
        if "state" in columns and "state" not in field_names:
            return columns["state"]
        if isinstance(example_state, tuple):
            field_labels = [dataframes.normalize_column_name(name) for name in field_names]
            for labels in (field_labels, dataframes.get_axis_names(len(example_state))):
                if labels and columns.keys() >= set(labels):
                    return zip(*(columns[label] for label in labels), strict=True)
        return self._read_matrix(frame)

    def _read_matrix(self, matrix: Any) -> list[Any]:
        """Read each row as a tuple, unless the matrix is a single column of whole states."""
        matrix_rows = np.asarray(matrix, object).tolist()
        is_single_column = len(matrix_rows) > 0 and len(matrix_rows[0]) == 1
        if is_single_column and tuple(matrix_rows[0]) not in self._state_indices:
            return [matrix_row[0] for matrix_row in matrix_rows]
        return matrix_rows

    def decode_states(self, rows: np.ndarray) -> np.ndarray:
        return self._state_array[rows[..., 0]]

    def decode_actions(self, rows: np.ndarray, actions: np.ndarray) -> list[Any]:
        state_action_pairs = zip(rows[:, 0].tolist(), actions.tolist(), strict=True)
        return [self._action_names[state_action_pair] for state_action_pair in state_action_pairs]

    @cached_property
    def _action_names(self) -> dict[tuple[int, int], Any]:
        return build_action_names(self._graph)


def _require_callable(name: str, function: Any) -> Callable[[Any], Any]:
    if not callable(function):
        raise TypeError(f"{name}={format_value(function)}: give a function of one state.")
    return function
