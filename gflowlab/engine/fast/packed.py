"""Optimise large state spaces: reuse sampling activations, and skip padding and duplicates.

The gradient of the MLP is written by hand, as a loop over the blocks of `blocks.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from gflowlab.engine.fast.barriers import add_barrier, add_gradient_barrier
from gflowlab.engine.fast.blocks import pack_distinct_states
from gflowlab.engine.fast.dense import compute_kernel_gradient
from gflowlab.network import MLP, Heads, Network, PolicyCDF

#: A larger block has more empty slots, and a smaller one reads the weights more often.
BLOCK_SIZE = 96


class ActivationCache:
    """Storage for every layer's activations, written one block at a time from inside a loop."""

    def __init__(self, model: MLP, n_blocks: int, block_size: int) -> None:
        shapes = [[n_blocks, block_size, *bias.shape] for bias in model.biases]
        # Use variables, which XLA neither clears nor copies between iterations.
        with tf.init_scope():
            self.layers = [tf.Variable(tf.zeros(shape), trainable=False) for shape in shapes]
            self.write_index = tf.Variable(0, trainable=False)

    def reset_write_index(self) -> None:
        self.write_index.assign(0)

    def write_block(self, activations: list[tf.Tensor]) -> None:
        for layer, values in zip(self.layers, activations, strict=True):
            # Without the barrier, XLA would compute `values` again for this write.
            layer.scatter_nd_update(tf.reshape(self.write_index, [1, 1]), add_barrier(values)[None])
        self.write_index.assign_add(1)

    def read_layers(self) -> list[tf.Tensor]:
        return [tf.reshape(layer, [-1, layer.shape[-1]]) for layer in self.layers]


#: A function of (n_blocks, block_size) that returns the program's `ActivationCache` of that shape.
ActivationCacheFactory = Callable[[int, int], ActivationCache]


@dataclass
class PackedNetwork(Network):
    batch_size: int
    get_activation_cache: ActivationCacheFactory
    #: The activations from sampling, if every trajectory of the batch was sampled forward.
    sampling_cache: ActivationCache | None = None

    def run_model(self, states: tf.Tensor) -> tf.Tensor:
        activations = self.model.compute_activations(self.env.encode(states))
        if self.sampling_cache:
            self.sampling_cache.write_block(activations)
        return activations[-1]

    def make_forward_policy(self, explore: tf.Tensor) -> PolicyCDF:
        self.sampling_cache = self.get_activation_cache(self.env.max_steps, self.batch_size)
        self.sampling_cache.reset_write_index()
        return super().make_forward_policy(explore)

    def make_backward_policy(self, greedy: tf.Tensor) -> PolicyCDF:
        self.sampling_cache = None
        return super().make_backward_policy(greedy)

    def compute_heads(self, states: tf.Tensor, step_mask: tf.Tensor) -> Heads:
        has_parent_axis = states.shape.rank > 3
        if self.sampling_cache is None or has_parent_axis:
            return self.split_heads(self._run_packed(states, step_mask, None))
        time_major_states = tf.transpose(states, [1, 0, 2])
        outputs = self._run_packed(time_major_states, tf.transpose(step_mask), self.sampling_cache)
        return self.split_heads(tf.transpose(outputs, [1, 0, 2]))

    def split_heads(self, outputs: tf.Tensor) -> Heads:
        # Without barriers, XLA fuses the gradients of all heads into one slow loop.
        return Heads(*map(add_gradient_barrier, super().split_heads(outputs)))

    def _run_packed(
        self, states: tf.Tensor, mask: tf.Tensor, sampling_cache: ActivationCache | None
    ) -> tf.Tensor:
        """Return the model's outputs where `mask` is True, and 0 elsewhere."""
        batch_shape = mask.shape
        weights = [tf.identity(weight) for weight in self.model.weights]
        states, mask = tf.reshape(states, [-1, states.shape[-1]]), tf.reshape(mask, [-1])
        blocks = pack_distinct_states(states, mask, BLOCK_SIZE)

        if sampling_cache:  # The cached activations have the same indices as `states`.
            activations = sampling_cache.read_layers()
            outputs = activations[-1]
        else:  # The recomputed activations are indexed by slot.
            block_cache = self.get_activation_cache(*blocks.indices.shape)
            block_cache.reset_write_index()

            def cache_block(_: Any, i: tf.Tensor, block_states: tf.Tensor) -> tf.Tensor:
                features = self.env.encode(block_states)
                block_cache.write_block(self.model.compute_activations(features))
                return i

            blocks.reduce_blocks(cache_block, 0)
            activations = block_cache.read_layers()
            outputs = tf.gather(activations[-1], blocks.slots)
        outputs = tf.stop_gradient(tf.where(mask[:, None], outputs, 0.0))

        @tf.custom_gradient
        def attach_gradient(*weights: tf.Tensor) -> Any:
            def compute_gradients(upstream_gradient: tf.Tensor) -> Any:
                summed_gradient = tf.math.unsorted_segment_sum(
                    upstream_gradient, blocks.representative_indices, mask.shape[0]
                )

                def add_block(gradients: Any, i: tf.Tensor, block_states: tf.Tensor) -> Any:
                    indices = tf.gather(blocks.indices, i)
                    slot_indices = (
                        indices if sampling_cache else i * BLOCK_SIZE + tf.range(BLOCK_SIZE)
                    )
                    layer_inputs = [
                        self.env.encode(block_states),
                        *(tf.gather(layer, slot_indices) for layer in activations),
                    ]
                    is_filled = tf.gather(blocks.is_filled, i)[:, None]
                    output_gradient = tf.gather(summed_gradient, indices) * is_filled
                    return _accumulate_gradients(
                        gradients, weights[::2], layer_inputs, output_gradient
                    )

                return blocks.reduce_blocks(
                    add_block, [tf.zeros_like(weight) for weight in weights]
                )

            return tf.identity(outputs), compute_gradients

        return tf.reshape(attach_gradient(*weights), [*batch_shape, -1])


def _accumulate_gradients(
    gradients: Any,
    kernels: Any,
    layer_activations: list[tf.Tensor],
    output_gradient: tf.Tensor,
) -> Any:
    """Back-propagate the `output_gradient` of one block, and add to `gradients`.

    `gradients` alternates kernels and biases. `layer_activations` has the model's input, followed
    by each layer's output.
    """
    gradients = list(gradients)
    for i in reversed(range(len(layer_activations) - 1)):
        layer_inputs = layer_activations[i]
        gradients[2 * i + 1] += tf.reduce_sum(output_gradient, axis=0)
        if layer_inputs.dtype.is_integer:  # Integer inputs are one-hot indices.
            for column in tf.unstack(layer_inputs, axis=1):
                gradients[2 * i] = tf.tensor_scatter_nd_add(
                    gradients[2 * i], column[:, None], output_gradient
                )
        else:
            gradients[2 * i] += compute_kernel_gradient(layer_inputs, output_gradient)
        if i > 0:
            # Apply the derivative of the ReLU.
            output_gradient = tf.where(
                layer_inputs > 0, tf.matmul(output_gradient, kernels[i], transpose_b=True), 0.0
            )
    return gradients
