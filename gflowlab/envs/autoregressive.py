"""Objects that are built by one masked categorical decision per position.

Strings built by appending, and sets and DAGs built in a fixed order, are all sequences of such
decisions. Their state graph is a tree, so P_B is 1 and each terminal state has one trajectory.
"""

from __future__ import annotations

from abc import abstractmethod

import numpy as np
import tensorflow as tf

from gflowlab.envs.compositional import CompositionalEnv


class AutoregressiveEnv(CompositionalEnv):
    """A state holds one token per position, counted from 1, and 0 at the undecided positions.

    Action k appends token k + 1.
    """

    length: int  #: The number of positions.
    n_tokens: int
    n_summary_features: int  #: The width of the result of `encode_summary`.
    n_summary_bins: int = 0  #: The number of distinct results of `compute_summary_bins`.
    context: int = 0  #: The length of the final n-gram that `compute_context_index` identifies.

    def _init_sizes(self, n_back_actions: int = 1) -> None:
        """Derive the sizes of the `Environment` interface from `length` and `n_tokens`."""
        n_token_features = self.length * self.n_tokens
        n_context_features = self.n_tokens**self.context
        vars(self).update(
            start=(0,) * self.length,
            max_steps=self.length + 1,
            n_back_actions=n_back_actions,
            n_actions=self.n_tokens * n_back_actions + 1,
            n_features=(
                n_token_features + self.n_summary_features + self.length + 1 + n_context_features
            ),
            storage_dtype=np.int8 if self.n_tokens <= np.iinfo(np.int8).max else np.int16,
        )

    @abstractmethod
    def encode_summary(self, states: tf.Tensor) -> tf.Tensor:
        """Return summary features of the token prefix, float32 [n, n_summary_features]."""

    def compute_summary_bins(self, states: tf.Tensor, summary: tf.Tensor) -> tf.Tensor:
        """Return a category of each prefix, int32 [n]. Required with `n_summary_bins`.

        `summary` is the result of `encode_summary`. This method must not read `tensors`, because
        all environments with one `signature` share a model, which calls it on the first of them.
        """
        raise NotImplementedError

    def list_zero_initialized_features(self) -> np.ndarray:
        """Return the indices of the features whose weights start at 0 in a `PositionalMLP`.

        With random weights, every earlier token would add noise that training has to cancel.
        """
        return np.arange(self.length * self.n_tokens)

    def compute_context_index(self, states: tf.Tensor) -> tf.Tensor:
        """Return the index of the n-gram of the last `context` tokens, int32 [n]."""
        digits = tf.maximum(self.gather_last_tokens(states, self.context) - 1, 0)
        return tf.reduce_sum(digits * self.n_tokens ** np.arange(self.context), axis=1)

    def count_tokens(self, states: tf.Tensor) -> tf.Tensor:
        """Return the number of decided positions, which is also the next position, int32 [n]."""
        return tf.reduce_sum(tf.minimum(states, 1), axis=-1)

    def gather_last_tokens(self, states: tf.Tensor, count: int) -> tf.Tensor:
        """Return the last `count` tokens in reverse order, padded with 0, int32 [n, count]."""
        positions = self.count_tokens(states)[:, None] - 1 - tf.range(count)
        tokens = tf.gather(states, tf.maximum(positions, 0), batch_dims=1)
        return tf.where(positions >= 0, tokens, 0)

    def encode(self, states: tf.Tensor) -> tf.Tensor:
        """Concatenate the one-hot tokens, the summary, the one-hot length and the final n-gram."""
        token_features = tf.one_hot(states - 1, self.n_tokens)
        feature_groups = [
            tf.reshape(token_features, [-1, self.length * self.n_tokens]),
            self.encode_summary(states),
            tf.one_hot(self.count_tokens(states), self.length + 1),
            tf.one_hot(self.compute_context_index(states), self.n_tokens**self.context),
        ]
        return tf.concat(feature_groups, axis=1)

    def backward_mask(self, states: tf.Tensor) -> tf.Tensor:
        return tf.tile(states[:, :1] > 0, [1, self.n_back_actions])

    def step(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        is_next_position = tf.range(self.length) == self.count_tokens(states)[:, None]
        return tf.where(is_next_position, actions[:, None] + 1, states)

    def step_back(self, states: tf.Tensor, back_actions: tf.Tensor) -> tf.Tensor:
        is_last_position = tf.range(self.length) == self.count_tokens(states)[:, None] - 1
        return tf.where(is_last_position, 0, states)

    def undo(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        return actions // self.n_tokens

    def redo(self, states: tf.Tensor, back_actions: tf.Tensor) -> tf.Tensor:
        return tf.maximum(self.gather_last_tokens(states, 1)[:, 0] - 1, 0)

    def get_unique_actions(self, terminal_states: tf.Tensor) -> tf.Tensor | None:
        if self.n_back_actions > 1:
            return None
        tokens = tf.pad(terminal_states, [[0, 0], [0, 1]])
        return tf.where(tokens > 0, tokens - 1, self.n_actions - 1)

    def replay_states(self, actions: tf.Tensor, terminal_states: tf.Tensor) -> tf.Tensor:
        if self.n_back_actions > 1:
            return super().replay_states(actions, terminal_states)
        is_in_prefix = tf.range(self.length) < tf.range(self.max_steps)[:, None]
        return tf.where(is_in_prefix, terminal_states[:, None], 0)
