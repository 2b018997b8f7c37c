"""The policy network, action masking, and sampling an action."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from gflowlab.envs.arrays import map_over_states
from gflowlab.envs.autoregressive import AutoregressiveEnv
from gflowlab.envs.base import Environment
from gflowlab.record import LOG_ZERO

#: A function that maps states [n, D] to the `cdf` [n, actions] of `sample_categorical`.
PolicyCDF = Callable[[tf.Tensor], tf.Tensor]

PHILOX_ALGORITHM = 1  #: TensorFlow's identifier of the Philox generator


def masked_policy(logits: tf.Tensor, mask: tf.Tensor) -> tfp.distributions.Categorical:
    """Return the softmax distribution over the legal actions.

    Args:
        logits: float32 [..., actions].
        mask: bool [..., actions], True for the legal actions.
    """
    return tfp.distributions.Categorical(logits=tf.where(mask, logits, LOG_ZERO))


def mix_with_uniform(logits: tf.Tensor, mask: tf.Tensor, explore: tf.Tensor) -> tf.Tensor:
    """Return (1 - explore) * masked policy + explore * uniform over legal actions, [n, actions]."""
    float_mask = tf.cast(mask, tf.float32)
    uniform_probs = float_mask / tf.reduce_sum(float_mask, axis=1, keepdims=True)
    return (1 - explore) * masked_policy(logits, mask).probs_parameter() + explore * uniform_probs


def compute_exclusive_cdf(probabilities: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Return the total probability of the actions before each one, or inf where `mask` is False."""
    return tf.where(mask, tf.cumsum(probabilities, axis=1, exclusive=True), np.inf)


def sample_uniform(shape: list[int], seed: tf.Tensor) -> tf.Tensor:
    """Sample float32 values in [0, 1) from `seed` [2], a stream identifier and a step number.

    The values are built from integer bits, because TensorFlow's stateless floats differ under XLA.
    """
    stream_id, step = tf.unstack(tf.cast(seed, tf.uint64))
    random_bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=shape, key=[stream_id], counter=[0, step], alg=PHILOX_ALGORITHM, dtype=tf.uint32
    )
    # The float32 significand has 24 bits.
    return tf.cast(tf.bitwise.right_shift(random_bits, 8), tf.float32) / 2**24


def sample_categorical(cdf: tf.Tensor, uniform_samples: tf.Tensor) -> tf.Tensor:
    """Sample action indices [n] by inverse CDF from `uniform_samples` [n].

    `cdf` [n, actions] is infinite at illegal actions, so no rounding error can select one.
    """
    actions = tf.range(cdf.shape[1])
    return tf.reduce_max(tf.where(cdf > uniform_samples[:, None], 0, actions), axis=1)


class Heads(NamedTuple):
    """The network's unmasked outputs for a batch of states."""

    forward_logits: tf.Tensor  #: The logits of P_F, [..., actions].
    backward_logits: tf.Tensor  #: The logits of P_B, [..., backward actions].
    relative_log_flow: tf.Tensor  #: The log state flow relative to Z, log F(s) - log Z, [...].


def count_outputs(env: Environment) -> int:
    """Return the width of a model's output, which is the three heads concatenated."""
    return env.n_actions + env.n_back_actions + 1


@dataclass
class Network:
    """The parameters of a GFlowNet: one Keras model of the state, and the scalar log Z."""

    env: Environment
    #: An `MLP` or a custom model, which maps features [n, env.n_features] to [n, outputs].
    model: keras.Model
    log_z: keras.Variable
    learn_backward: bool  #: If False, P_B is uniform over the parents.

    def run_model(self, states: tf.Tensor) -> tf.Tensor:
        """Run the model on `states` [n, D], always in inference mode: without dropout."""
        features = self.env.encode(states)
        # Integer `features` are one-hot indices.
        if features.dtype.is_integer and not isinstance(self.model, MLP):
            features = tf.reduce_sum(tf.one_hot(features, self.env.n_features), axis=1)
        return self.model(features)

    def split_heads(self, outputs: tf.Tensor) -> Heads:
        """Split the model's `outputs` [..., outputs] into its three heads."""
        forward_logits, backward_logits, relative_log_flow = tf.split(
            outputs, [self.env.n_actions, -1, 1], axis=-1
        )
        if not self.learn_backward:
            backward_logits = tf.zeros_like(backward_logits)
        return Heads(forward_logits, backward_logits, tf.squeeze(relative_log_flow, -1))

    def compute_heads(self, states: tf.Tensor, step_mask: tf.Tensor) -> Heads:
        """Return the heads at `states` [..., D]. Subclasses may skip where `step_mask` is False."""
        return self.split_heads(map_over_states(self.run_model, states))

    def make_forward_policy(self, explore: tf.Tensor) -> PolicyCDF:
        """Return P_F, mixed with a uniformly random legal action with probability `explore`."""

        def compute_cdf(states: tf.Tensor) -> tf.Tensor:
            logits = self.split_heads(self.run_model(states)).forward_logits
            mask = self.env.forward_mask(states)
            return compute_exclusive_cdf(mix_with_uniform(logits, mask, explore), mask)

        return compute_cdf

    def make_backward_policy(self, greedy: tf.Tensor) -> PolicyCDF:
        """Return P_B or, if `greedy`, the policy that always takes its most probable action."""

        def compute_cdf(states: tf.Tensor) -> tf.Tensor:
            mask = self.env.backward_mask(states)
            if self.env.n_back_actions == 1:  # Each state has at most one parent.
                return compute_exclusive_cdf(tf.ones(mask.shape), mask)
            policy = masked_policy(self.split_heads(self.run_model(states)).backward_logits, mask)
            greedy_probs = tf.one_hot(policy.mode(), mask.shape[1])
            return compute_exclusive_cdf(
                tf.where(greedy, greedy_probs, policy.probs_parameter()), mask
            )

        return compute_cdf


class MLP(keras.Model):
    """The default model: ReLU layers of the widths `hidden`, then a linear layer."""

    def __init__(self, n_inputs: int, hidden: tuple[int, ...], n_outputs: int) -> None:
        super().__init__()
        self.kernels, self.biases = [], []
        for fan_in, fan_out in itertools.pairwise([n_inputs, *hidden, n_outputs]):
            # The initial values are unused, because an agent's weights are assigned before each
            # use.
            self.kernels.append(self.add_weight((fan_in, fan_out), "zeros"))
            self.biases.append(self.add_weight((fan_out,), "zeros"))
        self.built = True

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return self.compute_activations(features)[-1]

    def compute_activations(
        self, features: tf.Tensor, matmul: Callable = tf.matmul
    ) -> list[tf.Tensor]:
        """Return every layer's output for floats [n, n_inputs], or for one-hot indices [n, k]."""
        if features.dtype.is_integer:
            matrix_product = tf.add_n(
                tf.unstack(tf.gather(self.kernels[0], tf.transpose(features)))
            )
        else:
            matrix_product = matmul(features, self.kernels[0])
        return self.apply_remaining_layers(matrix_product + self.biases[0], matmul)

    def apply_remaining_layers(
        self, first_preactivation: tf.Tensor, matmul: Callable
    ) -> list[tf.Tensor]:
        """Return every layer's output, given the first layer's `first_preactivation`."""
        activations = [first_preactivation]
        for kernel, bias in zip(self.kernels[1:], self.biases[1:], strict=True):
            activations[-1] = tf.nn.relu(activations[-1])
            activations.append(matmul(activations[-1], kernel) + bias)
        return activations


class PositionalMLP(MLP):
    """The default model of a fixed order and of `positional` strings.

    Each position adds two terms of its own to the MLP's token logits: a linear function of the last
    hidden layer, and a linear skip connection from the earlier tokens. The first layer also
    adds an embedding of `env.compute_summary_bins`, such as a knapsack's remaining capacity.
    """

    def __init__(self, env: AutoregressiveEnv, hidden: tuple[int, ...]) -> None:
        super().__init__(env.n_features, hidden, count_outputs(env))
        self.n_token_features = env.length * env.n_tokens
        self.position_offset = self.n_token_features + env.n_summary_features
        self.compute_summary_bins = env.compute_summary_bins
        position_shape, skip_shape, *bin_shapes = self.get_extra_shapes(env, hidden)
        self.position_kernel = self.add_weight(position_shape, "zeros")
        self.skip_kernel = self.add_weight(skip_shape, "zeros")
        self.bin_embeddings = self.add_weight(bin_shapes[0], "zeros") if bin_shapes else None

    @staticmethod
    def get_extra_shapes(env: AutoregressiveEnv, hidden: tuple[int, ...]) -> list[tuple[int, ...]]:
        """Return the shapes of `position_kernel`, `skip_kernel` and any `bin_embeddings`."""
        input_widths = hidden[-1], env.length * env.n_tokens
        shapes: list[tuple[int, ...]] = [
            (env.max_steps, width, env.n_tokens) for width in input_widths
        ]
        if env.n_summary_bins:
            shapes.append((env.n_summary_bins, hidden[0]))
        return shapes

    def embed_summary_bins(self, states: tf.Tensor, summary: tf.Tensor) -> tf.Tensor:
        """Return the first layer's extra term for `states` [n, D] and their `summary`, or 0."""
        if self.bin_embeddings is None:
            return tf.constant(0.0)
        return tf.gather(self.bin_embeddings, self.compute_summary_bins(states, summary))

    def call(self, features: tf.Tensor) -> tf.Tensor:
        summary = features[:, self.n_token_features : self.position_offset]
        first_preactivation = tf.matmul(features, self.kernels[0]) + self.biases[0]
        first_preactivation += self.embed_summary_bins(self._decode_tokens(features), summary)
        *_, last_hidden_activations, outputs = self.apply_remaining_layers(
            first_preactivation, tf.matmul
        )
        inputs = tf.concat([last_hidden_activations, features[:, : self.n_token_features]], axis=1)
        kernel = tf.concat([self.position_kernel, self.skip_kernel], axis=1)
        positions = features[:, self.position_offset : self.position_offset + kernel.shape[0]]
        logits_by_position = tf.einsum("ni,tik->ntk", inputs, kernel)
        token_logits = tf.reduce_sum(positions[:, :, None] * logits_by_position, axis=1)
        return self.add_token_logits(outputs, token_logits)

    def _decode_tokens(self, features: tf.Tensor) -> tf.Tensor:
        """Return the states [n, D] whose one-hot tokens begin `features` [n, env.n_features]."""
        max_steps, _, n_tokens = self.position_kernel.shape
        one_hot = tf.reshape(features[:, : self.n_token_features], [-1, max_steps - 1, n_tokens])
        return tf.reduce_sum(tf.cast(one_hot, tf.int32) * tf.range(1, n_tokens + 1), axis=2)

    def add_token_logits(self, outputs: tf.Tensor, token_logits: tf.Tensor) -> tf.Tensor:
        """Add `token_logits` [..., tokens] to the leading entries of `outputs` [..., outputs]."""
        other_outputs = tf.zeros_like(outputs[..., token_logits.shape[-1] :])
        return outputs + tf.concat([token_logits, other_outputs], axis=-1)
