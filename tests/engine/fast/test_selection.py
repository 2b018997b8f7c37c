"""Each optimised network implementation matches the reference network."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf

import gflowlab as gfl
from gflowlab import losses
from gflowlab.engine.fast.incremental import IncrementalNetwork
from gflowlab.engine.fast.selection import select_network
from gflowlab.trajectories import sample_forward_trajectories, score_trajectories
from tests import toys

slow, training = pytest.mark.slow, pytest.mark.training


def make_subsets_with_features():
    return toys.make_subsets(9, 4, features=lambda items: [i in items for i in range(9)])


@pytest.mark.parametrize(
    ("make_env", "loss", "options"),
    [
        (gfl.HyperGrid, "tb", {}),  # The first three cases select `TabulatedNetwork`.
        pytest.param(toys.make_arithmetic_graph, "fm", {"replay": 0.5}, marks=slow),
        pytest.param(lambda: gfl.HyperGrid(5, 3), "subtb", {"batch_size": 80}, marks=slow),
        # The remaining cases select `PackedNetwork`.
        pytest.param(lambda: gfl.HyperGrid(6, 3), "fm", {}, marks=training),
        pytest.param(make_subsets_with_features, "db", {"replay": 0.5}, marks=slow),
        pytest.param(make_subsets_with_features, "fm", {}, marks=slow),
        pytest.param(
            make_subsets_with_features,
            "tb",
            {"terminals": make_subsets_with_features().terminals[:40]},
            marks=training,
        ),
        pytest.param(toys.Bits, "tb", {}, marks=training),  # `Bits` enables archive replay.
    ],
)
def test_eager_and_compiled_steps_agree(make_env, loss, options):
    def train_agent(compiled):
        agent = toys.make_random_agent(make_env(), loss=loss, hidden=(32, 32))
        if "terminals" in options:
            agent.fit(epochs=1, lr=1e-3, compiled=compiled, **options)
        else:
            agent.train(4, lr=1e-3, explore=0.5, compiled=compiled, **options)
        return agent

    eager_agent, compiled_agent = train_agent(False), train_agent(True)
    assert np.array_equal(eager_agent.history.terminals, compiled_agent.history.terminals)
    for name in ("loss", "log_z", "temperature", "path_length"):
        actual, expected = getattr(compiled_agent.history, name), getattr(eager_agent.history, name)
        np.testing.assert_allclose(actual, expected, rtol=1e-3)
    momenta = (agent.state.train_state.momenta.model for agent in (compiled_agent, eager_agent))
    for actual, expected in zip(*momenta, strict=True):
        assert np.abs(expected).max() > 0
        np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize(
    "make_env",
    [
        partial(gfl.Sequences, "ABC", 5, context=0),
        partial(gfl.Sequences, "ABC", max_length=5, min_length=0),
        partial(gfl.Sequences, "ABC", 1),
        partial(gfl.Sequences, "ABC", max_length=5, min_length=0, positional=True),
        # The next case is too long to merge equal prefixes.
        partial(gfl.Sequences, "ABCDEFGH", max_length=30, positional=False),
        partial(gfl.Sequences, "()[]", max_length=8, allowed_tokens=toys.allow_balanced_brackets),
        partial(gfl.Subsets, range(6), 3, weights=range(6), capacity=8),
        partial(gfl.Subsets, range(6), max_size=3),
        partial(gfl.DAGs, "wxyz", max_parents=2),
    ],
)
@pytest.mark.parametrize(
    ("hidden", "loss"), [((16,), losses.trajectory_balance), ((16, 8), losses.detailed_balance)]
)
def test_incremental_network_matches_reference_samples_and_gradients(make_env, hidden, loss):
    env = make_env(reward=len)
    reference_network = toys.build_plain_network(toys.make_random_agent(env, hidden=hidden))
    needs_flows, seed = losses.get_loss_traits(loss).uses_flows, tf.constant([1, 2], tf.int64)
    incremental_network = select_network(reference_network, env, 50, needs_flows=needs_flows)
    assert isinstance(incremental_network, IncrementalNetwork)
    batch = sample_forward_trajectories(env, reference_network.make_forward_policy(0.3), 50, seed)
    incremental_batch = incremental_network.sample_trajectories(50, 0.3, seed)
    tf.nest.map_structure(np.testing.assert_array_equal, incremental_batch, batch)

    def compute_gradients(network):
        with tf.GradientTape() as tape:
            loss_value = loss(score_trajectories(network, batch, tf.ones(50)))
        gradients = tape.gradient(loss_value, [weight.value for weight in network.model.weights])
        return [tf.convert_to_tensor(gradient) for gradient in gradients]

    for actual, expected in zip(
        compute_gradients(incremental_network), compute_gradients(reference_network), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


@training
def test_string_model_without_hidden_layer_has_equal_eager_and_compiled_gradients():
    def compute_momenta(compiled):
        env = gfl.Sequences("ABC", max_length=5, reward=len)
        agent = toys.make_random_agent(env, loss="db", hidden=())
        agent.fit(env.terminals[::9], epochs=1, lr=1e-3, compiled=compiled)
        return agent.state.train_state.momenta.model

    for actual, expected in zip(compute_momenta(True), compute_momenta(False), strict=True):
        assert np.abs(expected).max() > 0
        np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())
