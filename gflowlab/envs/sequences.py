"""Sequences over any alphabet, built one token at a time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from gflowlab._utils.validation import format_value, validate_bool, validate_integer
from gflowlab.envs.autoregressive import AutoregressiveEnv
from gflowlab.envs.components import validate_components
from gflowlab.envs.defaults import TrainingDefaults, make_positional_string_defaults
from gflowlab.envs.token_rule import TokenRule, compute_masks_in_graph

MAX_TOKENS = 1000
MAX_LENGTH = 1000
#: The number of final tokens that are also encoded by their offset from the end.
N_RECENT_TOKENS = 3
MAX_CONTEXT_FEATURES = 1024  #: The limit on n_tokens ** context.
#: The maximum `context`. Only a one-token alphabet could exceed it within `MAX_CONTEXT_FEATURES`.
MAX_CONTEXT = 10
#: Maximum number of states to enumerate with `allowed_tokens`, which is called once per state.
MAX_ENUMERATED_PREFIXES = 200_000
#: `positional` is False by default if `PositionalMLP.skip_kernel` would have more weights.
MAX_DEFAULT_SKIP_WEIGHTS = 500_000
REPLACE, INSERT, DELETE, SWAP = range(4)  # The edit types, which are stored in column 0 of `edits`.


class Sequences(AutoregressiveEnv):
    """Terminal states are strings if `alphabet` is a string, and otherwise tuples of its tokens.

    Args:
        alphabet: A string, or an iterable of up to 1,000 distinct, hashable tokens.
        length: The length of every terminal state. Give either this or `max_length`.
        reward: Maps a terminal state to a finite number of at least 0.
        log_reward: Maps a terminal state to log R, with -inf for zero. Replaces `reward`.
        batched: Whether the function maps a list of states to one number per state.
        max_length: The maximum length of a terminal state.
        min_length: The minimum length, with `max_length`. The default is 1.
        both_ends: Whether an action may also prepend, so that many trajectories reach one state.
        context: The network gets a one-hot encoding of the n-gram of this many final tokens. That
            lets it memorise an irregular reward table, so the default is the largest allowed
            value if the states are enumerable, and otherwise 0.
        allowed_tokens: Maps a prefix to the tokens that may follow it, with `gfl.STOP` if the
            sequence may end there. It is also called on complete sequences. With `length`,
            a function may omit `gfl.STOP` throughout.
        positional: Whether the default model has weights for each position, as it has for sets in
            a fixed order. They learn interactions between distant tokens far sooner. None means
            True, unless the states are enumerable or `length * len(alphabet)` is above about 700.
    """

    def __init__(
        self,
        alphabet: Iterable,
        length: int | None = None,
        reward: Callable | None = None,
        *,
        log_reward: Callable | None = None,
        batched: bool = False,
        max_length: int | None = None,
        min_length: int | None = None,
        both_ends: bool = False,
        context: int | None = None,
        allowed_tokens: Callable[[Any], Iterable] | None = None,
        positional: bool | None = None,
    ) -> None:
        is_fixed_length = length is not None
        has_length_bounds = max_length is not None or min_length is not None
        if (is_fixed_length and has_length_bounds) or (length is None and max_length is None):
            raise TypeError(
                f"length={length}, max_length={max_length}, min_length={min_length}: give either "
                "length alone, or max_length and optionally min_length."
            )
        self.take_reward(reward, log_reward, batched)
        self.components = validate_components("alphabet", alphabet, MAX_TOKENS)
        self.alphabet = alphabet if isinstance(alphabet, str) else tuple(self.components)
        self.n_tokens = len(self.components)
        if is_fixed_length:
            self.length = self.min_length = validate_integer("length", length, 1, MAX_LENGTH)
        else:
            self.length = validate_integer("max_length", max_length, 1, MAX_LENGTH)
            min_length = 1 if min_length is None else min_length
            self.min_length = validate_integer("min_length", min_length, 0, self.length)
        self.both_ends = validate_bool("both_ends", both_ends)

        if self.both_ends and allowed_tokens is not None:
            raise ValueError("allowed_tokens takes a prefix, so it requires both_ends=False.")
        self.has_python_masks = self.is_constrained = allowed_tokens is not None
        self._token_rule = None if allowed_tokens is None else TokenRule(allowed_tokens, self)
        self.tensors = {"min_length": tf.constant(self.min_length)}
        self.n_summary_features = N_RECENT_TOKENS * self.n_tokens
        # With `both_ends`, backward action 0 removes the last token and backward action 1 the
        # first. The forward actions are `n_tokens` appends, `n_tokens` prepends and the stop
        # action.
        self._init_sizes(n_back_actions=2 if self.both_ends else 1)
        counts_by_length = [
            self.n_tokens**sequence_length for sequence_length in range(self.length + 1)
        ]
        self.max_state_count = sum(counts_by_length)
        self.max_terminal_count = sum(counts_by_length[self.min_length :])

        length_name = "length" if is_fixed_length else "max_length"
        size_description = f"{length_name}={self.length}, with {self.n_tokens} tokens"
        self._validate_trajectory_size(size_description)
        self.context = self._resolve_context(context)
        self._init_sizes(self.n_back_actions)
        self.positional = self._resolve_positional(positional)

    def _resolve_context(self, context: int | None) -> int:
        context_lengths = range(min(self.length, MAX_CONTEXT + 1))
        max_context = max(
            context_length
            for context_length in context_lengths
            if self.n_tokens**context_length <= MAX_CONTEXT_FEATURES
        )
        if context is None:
            return max_context if self.is_enumerable else 0
        return validate_integer("context", context, 0, max_context)

    def _resolve_positional(self, positional: bool | None) -> bool:
        # `PositionalMLP` relies on the layout of `encode`, which a subclass may change.
        is_supported = type(self) is Sequences and not self.both_ends
        if positional is None:
            n_skip_weights = self.max_steps * self.length * self.n_tokens**2
            is_small = n_skip_weights <= MAX_DEFAULT_SKIP_WEIGHTS
            return is_supported and is_small and not self.is_enumerable
        if validate_bool("positional", positional) and not is_supported:
            raise ValueError(
                "positional=True supports neither both_ends=True nor a subclass of Sequences: "
                "omit it."
            )
        return bool(positional)

    @property
    def training_defaults(self) -> TrainingDefaults:
        defaults = super().training_defaults
        return make_positional_string_defaults(defaults) if self.positional else defaults

    # Tensor operations, which run in compiled code.

    def encode_summary(self, states: tf.Tensor) -> tf.Tensor:
        """One-hot encode the last tokens by their offset from the end."""
        recent_tokens = self.gather_last_tokens(states, N_RECENT_TOKENS)
        recent_features = tf.one_hot(recent_tokens - 1, self.n_tokens)
        return tf.reshape(recent_features, [-1, self.n_summary_features])

    def forward_mask(self, states: tf.Tensor) -> tf.Tensor:
        if self._token_rule and tf.executing_eagerly():
            return tf.constant(self._token_rule.compute_masks(np.asarray(states)))
        if self._token_rule:
            rule_id = self.tensors.get("rule_id", self._token_rule.register_id())
            return compute_masks_in_graph(rule_id, states, self.n_actions)
        lengths = self.count_tokens(states)[:, None]
        adds_token = tf.range(self.n_actions) < self.n_actions - 1
        return tf.where(adds_token, lengths < self.length, lengths >= self.tensors["min_length"])

    def step(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        appended_states = super().step(states, actions)
        if not self.both_ends:
            return appended_states
        prepended_states = tf.concat([actions[:, None] % self.n_tokens + 1, states[:, :-1]], axis=1)
        return tf.where(actions[:, None] < self.n_tokens, appended_states, prepended_states)

    def step_back(self, states: tf.Tensor, back_actions: tf.Tensor) -> tf.Tensor:
        last_token_removed_states = super().step_back(states, back_actions)
        first_token_removed_states = tf.pad(states[:, 1:], [[0, 0], [0, 1]])
        return tf.where(
            back_actions[:, None] == 0, last_token_removed_states, first_token_removed_states
        )

    def redo(self, states: tf.Tensor, back_actions: tf.Tensor) -> tf.Tensor:
        prepend_actions = self.n_tokens + tf.maximum(states[:, 0] - 1, 0)
        return tf.where(back_actions == 0, super().redo(states, back_actions), prepend_actions)

    # Support for `allowed_tokens`.

    def get_tensors(self) -> dict[str, tf.Tensor]:
        tensors = super().get_tensors()
        if self._token_rule:
            tensors["rule_id"] = tf.constant(self._token_rule.register_id(), tf.int64)
        return tensors

    @property
    def signature(self) -> Any:  # type: ignore[override]
        return super().signature, self.has_python_masks, self.positional

    @property
    def _max_enumerable_states(self) -> int:
        max_state_count = super()._max_enumerable_states
        return (
            min(max_state_count, MAX_ENUMERATED_PREFIXES) if self._token_rule else max_state_count
        )

    def verify_masks(self) -> None:
        if self._token_rule:
            self._token_rule.verify_cache()

    def raise_pending_error(self) -> None:
        if self._token_rule:
            self._token_rule.raise_pending_error()

    def is_feasible(self, rows: np.ndarray) -> np.ndarray:
        return (
            self._token_rule.is_legal_prefix(rows)
            if self._token_rule
            else super().is_feasible(rows)
        )

    def get_fingerprint(self) -> dict[str, np.ndarray]:
        fingerprint = super().get_fingerprint()
        if self._token_rule:
            fingerprint["allowed_tokens"] = self._token_rule.sample_masks()
        if self.positional:
            fingerprint["positional"] = np.array(True)
        return fingerprint

    # NumPy methods, which run outside compiled code.

    def decode_objects(self, rows: np.ndarray) -> list[Any]:
        if isinstance(self.alphabet, str) and "\0" not in self.alphabet:
            code_points = np.array([0, *map(ord, self.alphabet)], np.uint32)[rows]
            # NumPy's fixed-width strings drop the trailing zeros, which are the padding.
            return code_points.view(f"U{self.length}")[:, 0].tolist()
        join_tokens = "".join if isinstance(self.alphabet, str) else tuple
        return [
            join_tokens([self.components[token - 1] for token in row if token])
            for row in rows.tolist()
        ]

    def encode_object(self, state: Any) -> list[int]:
        tokens = [self._component_indices[token] + 1 for token in state]
        return tokens + [0] * (self.length - len(tokens))

    def get_action_names(self) -> list[Any]:
        if not self.both_ends:
            return self.components
        return [
            (operation_name, token)
            for operation_name in ("append", "prepend")
            for token in self.components
        ]

    @property
    def indicator_columns(self) -> dict[Any, int]:
        position_token_pairs = itertools.product(range(self.length), self.components)
        return {
            position_token_pair: column_index
            for column_index, position_token_pair in enumerate(position_token_pairs)
        }

    def compute_indicators(self, rows: np.ndarray) -> np.ndarray:
        return (rows[:, :, None] == np.arange(1, self.n_tokens + 1)).reshape(len(rows), -1)

    @cached_property
    def edits(self) -> np.ndarray:  # type: ignore[override]
        """(type, position, token), or (`SWAP`, position, position).

        Deletions include the token, for a symmetric proposal. `allowed_tokens` adds swaps, since
        no other edit of a permutation is legal.
        """
        edit_types = [REPLACE] if self.min_length == self.length else [REPLACE, INSERT, DELETE]
        positions, tokens = range(self.length), range(1, self.n_tokens + 1)
        edits = list(itertools.product(edit_types, positions, tokens))
        if self._token_rule:
            edits += [
                (SWAP, *position_pair) for position_pair in itertools.combinations(positions, 2)
            ]
        return np.array(edits)

    def apply_edits(self, rows: np.ndarray, edits: np.ndarray) -> np.ndarray:
        # Each of the three unpacked arrays has shape [n or 1, 1].
        edit_types, edit_positions, tokens = edits.T[:, :, None]
        is_insertion, is_deletion = edit_types == INSERT, edit_types == DELETE
        positions = np.arange(self.length)
        is_edit_position = positions == edit_positions

        # At positions from `edit_positions` onward, a deletion shifts the tokens left, and an
        # insertion shifts them right.
        position_shifts = is_deletion.astype(int) - is_insertion
        source_positions = np.where(
            positions >= edit_positions, positions + position_shifts, positions
        )
        padded_rows = np.concatenate([rows, np.zeros_like(rows[:, :1])], axis=1)
        shifted_rows = padded_rows[np.arange(len(rows))[:, None], source_positions]
        edited_rows = np.where(is_edit_position & ~is_deletion, tokens, shifted_rows)

        lengths = (rows > 0).sum(axis=1, keepdims=True)
        has_token = (is_edit_position & (rows == tokens)).any(axis=1, keepdims=True)
        can_replace = edit_positions < lengths
        can_insert = (edit_positions <= lengths) & (lengths < self.length)
        can_delete = has_token & (lengths > self.min_length)
        is_valid = np.where(
            is_insertion, can_insert, np.where(is_deletion, can_delete, can_replace)
        )
        edited_rows = np.where(is_valid & (edit_types != SWAP), edited_rows, rows)
        if self._token_rule:
            edited_rows = _apply_swaps(edited_rows, np.broadcast_to(edits, (len(rows), 3)))
            is_legal = self._token_rule.is_legal_prefix(edited_rows)
            is_legal[is_legal] = self._token_rule.compute_masks(edited_rows[is_legal])[:, -1]
            edited_rows = np.where(is_legal[:, None], edited_rows, rows)
        return edited_rows

    def __repr__(self) -> str:
        arguments = [format_value(self.alphabet)]
        if self.min_length == self.length:
            arguments.append(str(self.length))
        else:
            arguments.append(f"min_length={self.min_length}, max_length={self.length}")
        if self.both_ends:
            arguments.append("both_ends=True")
        if self._token_rule:
            arguments.append("allowed_tokens=...")
        if self.positional != self._resolve_positional(None):
            arguments.append(f"positional={self.positional}")
        return f"Sequences({', '.join(arguments)})"


def _apply_swaps(rows: np.ndarray, edits: np.ndarray) -> np.ndarray:
    """Apply those of `edits` [n, 3] that swap two tokens of `rows` [n, length]."""
    is_swap = (edits[:, 0] == SWAP) & (edits[:, 2] < np.count_nonzero(rows, axis=1))
    row_indices, position_pairs = np.flatnonzero(is_swap)[:, None], edits[is_swap, 1:]
    swapped_rows = rows.copy()
    swapped_rows[row_indices, position_pairs] = rows[row_indices, position_pairs[:, ::-1]]
    return swapped_rows
