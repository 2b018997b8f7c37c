"""`apply_kernel` has the value and the gradients of a matrix product."""

import numpy as np
import pytest
import tensorflow as tf

from gflowlab.engine.fast.dense import MAX_TRANSPOSED_SIZE, apply_kernel


@pytest.mark.parametrize("uses_xla", [False, True])
@pytest.mark.parametrize(
    ("input_shape", "output_width"),
    [((7, 3), 5), ((7, 5), 3), ((2, 7, 5), 3), ((MAX_TRANSPOSED_SIZE, 3), 2)],
)
def test_apply_kernel_matches_numpy(input_shape, output_width, uses_xla):
    rng, (*batch_shape, row_count, input_width) = np.random.default_rng(0), input_shape
    inputs = rng.normal(size=input_shape)
    kernel = rng.normal(size=(*batch_shape, input_width, output_width))
    output_gradient = rng.normal(size=(*batch_shape, row_count, output_width))

    @tf.function(jit_compile=uses_xla, autograph=False)
    def compute_results(inputs, kernel, output_gradient):
        outputs = apply_kernel(inputs, kernel)
        return outputs, *tf.gradients(outputs, [inputs, kernel], output_gradient)

    expected_results = inputs @ kernel, output_gradient @ kernel.mT, inputs.mT @ output_gradient
    results = compute_results(inputs, kernel, output_gradient)
    for actual, expected in zip(results, expected_results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-9)
