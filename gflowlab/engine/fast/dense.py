"""Matrix products whose gradients use XLA's fastest kernel.

The gradient of a kernel is `inputs.T @ output_gradient`. XLA's CPU backend runs a product with a
transposed left operand on another thread, and up to seven times as slowly as other products. The
transpose is therefore computed explicitly, for the narrower operand.
"""

from typing import Any

import tensorflow as tf

from gflowlab.engine.fast.barriers import add_barrier

#: The element count of a matrix above which its explicit transpose is slower, from cache misses.
MAX_TRANSPOSED_SIZE = 2**16


def compute_kernel_gradient(inputs: tf.Tensor, output_gradient: tf.Tensor) -> tf.Tensor:
    """Return `inputs.T @ output_gradient`, for shapes [..., n, in] and [..., n, out]."""
    # A size is None if a custom environment's features have no static shape.
    input_size = inputs.shape[-2:].num_elements()
    output_size = output_gradient.shape[-2:].num_elements()
    if None in (input_size, output_size) or min(input_size, output_size) > MAX_TRANSPOSED_SIZE:
        return tf.matmul(inputs, output_gradient, transpose_a=True)
    if input_size <= output_size:
        return tf.matmul(add_barrier(tf.linalg.matrix_transpose(inputs)), output_gradient)
    transposed_gradient = compute_kernel_gradient(output_gradient, inputs)
    return tf.linalg.matrix_transpose(add_barrier(transposed_gradient))


def apply_kernel(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Return `inputs @ kernel`, for shapes [..., n, in] and [..., in, out]."""

    @tf.custom_gradient
    def multiply_matrices(inputs: tf.Tensor, kernel: tf.Tensor) -> Any:
        def compute_gradients(output_gradient: tf.Tensor) -> Any:
            input_gradient = tf.matmul(output_gradient, kernel, transpose_b=True)
            return input_gradient, compute_kernel_gradient(inputs, output_gradient)

        return tf.matmul(inputs, kernel), compute_gradients

    return multiply_matrices(inputs, tf.convert_to_tensor(kernel))
