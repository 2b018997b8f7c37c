"""Compute the MLP's first layer as a prefix sum, for an `AutoregressiveEnv` that only appends.

The first layer adds one row of weights for each 1 in the encoded state. An action adds one token,
so the rows for (position, token) pairs accumulate along the trajectory, and the cost of a step does
not grow with the length.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from gflowlab.engine.fast.dense import apply_kernel
from gflowlab.envs.autoregressive import AutoregressiveEnv
from gflowlab.network import (
    Heads,
    Network,
    PositionalMLP,
    compute_exclusive_cdf,
    mix_with_uniform,
    sample_categorical,
    sample_uniform,
)
from gflowlab.trajectories import TrajectoryBatch, replay_actions

#: Merging equal prefixes copies them, which pays only if at most this fraction remains.
MAX_DISTINCT_FRACTION = 0.9


class _Embeddings(NamedTuple):
    """The first layer's kernel, split by the groups of features in `AutoregressiveEnv.encode`."""

    token: tf.Tensor  #: The embedding of each (position, token) pair.
    summary: tf.Tensor  #: The embedding of each summary feature.
    length: tf.Tensor  #: The embedding of each sequence length, with the bias added.
    context: tf.Tensor  #: The embedding of each n-gram of the last `env.context` tokens.


@dataclass
class IncrementalNetwork(Network):
    env: AutoregressiveEnv
    #: If False, the heads are 0 at the maximum length, where only the log-flow has any effect.
    needs_flows: bool = True

    def _split_first_layer(self) -> _Embeddings:
        env = self.env
        feature_group_sizes = [
            env.length * env.n_tokens,
            env.n_summary_features,
            env.length + 1,
            -1,
        ]
        embeddings = _Embeddings(*tf.split(self.model.kernels[0], feature_group_sizes))
        length_embeddings = embeddings.length + self.model.biases[0]
        # With `context=0`, `embeddings.context` has one row, which acts as a bias.
        if not env.context:
            length_embeddings += embeddings.context
        return embeddings._replace(length=length_embeddings)

    def _run_hidden_layers(
        self, states: tf.Tensor, prefix_terms: tf.Tensor, embeddings: _Embeddings
    ) -> tf.Tensor:
        """Return the last hidden layer at `states` [n, D], given the token and length terms."""
        if self.env.n_summary_features:
            summary = self.env.encode_summary(states)
            prefix_terms += apply_kernel(summary, embeddings.summary)
            if isinstance(self.model, PositionalMLP):
                prefix_terms += self.model.embed_summary_bins(states, summary)
        if self.env.context:
            prefix_terms += tf.gather(embeddings.context, self.env.compute_context_index(states))
        return self.model.apply_remaining_layers(prefix_terms, apply_kernel)[-2]

    def _merge_output_kernels(self) -> tf.Tensor:
        """Return the output kernel of a `PositionalMLP` at each step, [T, hidden, outputs]."""
        shared_kernel = tf.tile(self.model.kernels[-1][None], [self.env.max_steps, 1, 1])
        return self.model.add_token_logits(shared_kernel, self.model.position_kernel)

    def _compute_skip_embeddings(self) -> tf.Tensor:
        """Return what each (position, token) pair adds to the token logits, [pairs, T * tokens]."""
        pair_positions = np.arange(self.env.length).repeat(self.env.n_tokens)
        causal_mask = pair_positions < np.arange(self.env.max_steps)[:, None]
        skip_kernel = tf.where(causal_mask[:, :, None], self.model.skip_kernel, 0.0)
        return tf.reshape(tf.transpose(skip_kernel, [1, 0, 2]), [len(pair_positions), -1])

    def compute_heads(self, states: tf.Tensor, step_mask: tf.Tensor) -> Heads:
        if states.shape.rank != 3:  # The prefix sum requires complete trajectories, [B, T, D].
            return super().compute_heads(states, step_mask)
        batch_size, max_steps, length = states.shape
        n_steps = max_steps if self.needs_flows else length
        embeddings, n_tokens = self._split_first_layer(), self.env.n_tokens
        one_hot_tokens = tf.one_hot(states[:, -1] - 1, n_tokens)

        def shift_to_next_step(values: tf.Tensor) -> tf.Tensor:
            return tf.pad(values[: n_steps - 1], [[1, 0], [0, 0], [0, 0]])

        # The following tensors are time-major. Step t adds the token at position t - 1.
        token_terms = apply_kernel(
            shift_to_next_step(tf.transpose(one_hot_tokens, [1, 0, 2])),
            shift_to_next_step(tf.reshape(embeddings.token, [length, n_tokens, -1])),
        )
        prefix_terms = _compute_prefix_sums(token_terms) + embeddings.length[:n_steps, None]
        prefixes = tf.transpose(states[:, :n_steps], [1, 0, 2])
        if isinstance(self.model, PositionalMLP):
            outputs = self._run_positional_model(prefixes, prefix_terms, one_hot_tokens, embeddings)
        else:
            prefix_mask = tf.transpose(step_mask[:, :n_steps])
            outputs = self._run_plain_model(prefixes, prefix_terms, prefix_mask, embeddings)
        outputs += self.model.biases[-1]
        outputs = tf.pad(outputs, [[0, max_steps - n_steps], [0, 0], [0, 0]])
        return self.split_heads(tf.transpose(outputs, [1, 0, 2]))

    def _run_plain_model(
        self, prefixes: tf.Tensor, prefix_terms: tf.Tensor, mask: tf.Tensor, embeddings: _Embeddings
    ) -> tf.Tensor:
        """Return the outputs at `prefixes` [T, B, D] without the last bias, where `mask` holds."""
        indices, slots = _index_distinct_prefixes(prefixes, mask, self.env.n_tokens)
        states, terms = _merge_leading_axes(prefixes), _merge_leading_axes(prefix_terms)
        is_deduplicated = indices.shape[0] <= MAX_DISTINCT_FRACTION * states.shape[0]
        if is_deduplicated:
            states, terms = tf.gather(states, indices), tf.gather(terms, indices)
        activations = self._run_hidden_layers(states, terms, embeddings)
        outputs = apply_kernel(activations, self.model.kernels[-1])
        if is_deduplicated:
            return tf.gather(outputs, slots)
        return tf.reshape(outputs, [*mask.shape, -1])

    def _run_positional_model(
        self,
        prefixes: tf.Tensor,
        prefix_terms: tf.Tensor,
        one_hot_tokens: tf.Tensor,
        embeddings: _Embeddings,
    ) -> tf.Tensor:
        """Return the outputs at `prefixes` [T, B, D] without the last bias."""
        n_steps, batch_size, _ = prefixes.shape
        activations = self._run_hidden_layers(
            _merge_leading_axes(prefixes), _merge_leading_axes(prefix_terms), embeddings
        )
        activations = tf.reshape(activations, [n_steps, batch_size, -1])
        outputs = apply_kernel(activations, self._merge_output_kernels()[:n_steps])
        token_features = tf.reshape(one_hot_tokens, [batch_size, -1])
        skip_logits = apply_kernel(token_features, self._compute_skip_embeddings())
        skip_logits = tf.reshape(skip_logits, [batch_size, -1, self.env.n_tokens])[:, :n_steps]
        return self.model.add_token_logits(outputs, tf.transpose(skip_logits, [1, 0, 2]))

    def sample_trajectories(
        self, batch_size: int, explore: tf.Tensor, seed: tf.Tensor
    ) -> TrajectoryBatch:
        """Return the same trajectories as `sample_forward_trajectories`."""
        env, embeddings = self.env, self._split_first_layer()
        uniform_samples = sample_uniform([env.max_steps, batch_size], seed)
        # Each table has one row per (position, token) pair, and the loop sums the sampled rows.
        tables = {"prefix": embeddings.token}
        if is_positional := isinstance(self.model, PositionalMLP):
            output_kernels = self._merge_output_kernels()
            tables["skip"] = self._compute_skip_embeddings()

        def should_continue(t: tf.Tensor, is_active: tf.Tensor, *_: Any) -> tf.Tensor:
            # At the maximum length only the stop action is legal, so the last step is skipped.
            return (t < env.length) & tf.reduce_any(is_active)

        def compute_logits(t: tf.Tensor, states: tf.Tensor, sums: Any) -> tf.Tensor:
            prefix_terms = sums["prefix"] + tf.gather(embeddings.length, t)
            activations = self._run_hidden_layers(states, prefix_terms, embeddings)
            kernel = tf.gather(output_kernels, t) if is_positional else self.model.kernels[-1]
            outputs = tf.matmul(activations, kernel) + self.model.biases[-1]
            if is_positional:
                skip_logits = tf.slice(sums["skip"], [0, t * env.n_tokens], [-1, env.n_tokens])
                outputs = self.model.add_token_logits(outputs, skip_logits)
            return self.split_heads(outputs).forward_logits

        def append_token(t: tf.Tensor, is_active: Any, states: Any, sums: Any) -> Any:
            mask = env.forward_mask(states)
            probabilities = mix_with_uniform(compute_logits(t, states, sums), mask, explore)
            cdf = compute_exclusive_cdf(probabilities, mask)
            actions = sample_categorical(cdf, tf.gather(uniform_samples, t))
            is_active &= actions < env.n_tokens
            tokens = tf.minimum(actions + 1, env.n_tokens)
            is_updated = is_active[:, None] & (tf.range(env.length) == t)
            states = tf.where(is_updated, tokens[:, None], states)
            pair_indices = t * env.n_tokens + tokens - 1
            sums = {name: sums[name] + tf.gather(tables[name], pair_indices) for name in tables}
            return t + 1, is_active, states, sums

        initial_loop_variables = (
            tf.constant(0),
            tf.ones(batch_size, tf.bool),
            tf.zeros([batch_size, env.length], tf.int32),
            {name: tf.zeros([batch_size, table.shape[1]]) for name, table in tables.items()},
        )
        *_, terminals, _ = tf.while_loop(should_continue, append_token, initial_loop_variables)
        return replay_actions(env, env.get_unique_actions(terminals), terminals)


def _merge_leading_axes(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1, values.shape[-1]])


def _index_distinct_prefixes(
    prefixes: tf.Tensor, mask: tf.Tensor, n_tokens: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Merge equal `prefixes` [T, B, D] at each step t with fewer than B possible prefixes.

    Returns:
        The flat index of one prefix for each slot, [slots], and the slot of each prefix, [T, B].
        Only prefixes where `mask` [T, B] is True are represented.
    """
    n_steps, batch_size, length = prefixes.shape
    slot_counts = np.array([min(n_tokens**step, batch_size) for step in range(n_steps)], np.int32)
    # While n_tokens ** t is below B, a prefix's slot is its value as a number in base `n_tokens`.
    prefix_values = tf.reduce_sum(tf.maximum(prefixes - 1, 0) * slot_counts[:length], axis=2)
    slots = tf.where(slot_counts[:, None] < batch_size, prefix_values, tf.range(batch_size))
    slots += (slot_counts.cumsum() - slot_counts)[:, None]
    flat_indices = tf.where(mask, np.arange(n_steps * batch_size).reshape(n_steps, -1), 0)
    indices = tf.math.unsorted_segment_max(flat_indices, slots, slot_counts.sum())
    return tf.maximum(indices, 0), slots  # An unused slot has a negative index.


@tf.custom_gradient
def _compute_prefix_sums(terms: tf.Tensor) -> Any:
    """Return `tf.cumsum(terms)`, by a loop that XLA runs about ten times as fast."""
    return tf.scan(tf.add, terms), lambda upstream_gradient: tf.scan(
        tf.add, upstream_gradient, reverse=True
    )
