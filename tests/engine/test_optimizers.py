"""`RelativeStepAdam`, against its update rule in NumPy and through `train`."""

import numpy as np
import pytest

import gflowlab as gfl
from gflowlab.engine.optimizers import RelativeStepAdam
from tests import toys


def test_updates_match_adam_with_scaled_learning_rates():
    env = gfl.Subsets(range(3), reward=len)
    model = toys.build_plain_network(gfl.GFNAgent(env, hidden=(4,))).model
    rng, optimizer = np.random.default_rng(0), RelativeStepAdam(model)
    optimizer.learning_rate = 0.01
    for variable in model.trainable_weights:
        # The magnitudes range from the minimum learning-rate scale to above the maximum.
        variable.assign(
            rng.normal(size=variable.shape) * 10 ** rng.uniform(-5, 0.5, variable.shape)
        )
    expected_weights = [variable.numpy().astype(float) for variable in model.trainable_weights]
    momenta, velocities = ([0 * weight for weight in expected_weights] for _ in range(2))
    first_layer, *_, skip_kernel = expected_weights

    for step in range(1, 4):
        gradients = [np.float32(rng.normal(size=weight.shape)) for weight in expected_weights]
        optimizer.apply(gradients, model.trainable_weights)
        lr_scales = [1] * len(gradients)
        lr_scales[0] = 0.002 + 20 * np.linalg.norm(first_layer, axis=1, keepdims=True) / 2
        lr_scales[-1] = 0.002 + 20 * np.abs(skip_kernel)
        for i, gradient in enumerate(gradients):
            momenta[i] = 0.9 * momenta[i] + 0.1 * gradient
            velocities[i] = 0.95 * velocities[i] + 0.05 * gradient**2
            update = momenta[i] / (1 - 0.9**step) / np.sqrt(velocities[i] / (1 - 0.95**step))
            expected_weights[i] -= 0.01 * np.minimum(lr_scales[i], 10) * update

    for variable, expected in zip(model.trainable_weights, expected_weights, strict=True):
        np.testing.assert_allclose(variable.numpy(), expected, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.training)])
@pytest.mark.parametrize(("anneal", "expected_step"), [(False, 0.01), (True, 0.01 * 0.002)])
def test_only_annealed_training_scales_learning_rates(anneal, expected_step, compiled):
    """Adam's first step has the size of its learning rate. The skip kernel starts at 0."""
    env = gfl.Subsets(range(6), log_reward=sum)
    agent = gfl.GFNAgent(env, "db")
    agent.train(1, lr=0.01, anneal=anneal, compiled=compiled)
    skip_kernel = toys.get_model_weights(agent)[-1]
    assert np.abs(skip_kernel).max() == pytest.approx(expected_step, rel=1e-3)
