"""Property tests of sampling and scoring, run eagerly to avoid compiling for each shape."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import gflowlab as gfl
from gflowlab import losses
from gflowlab.metrics import exact
from gflowlab.trajectories import sample_forward_trajectories
from tests import toys

hypothesis_settings = settings(max_examples=20, deadline=None, derandomize=True, database=None)
shape_strategy = st.lists(st.integers(1, 4), min_size=1, max_size=3)
grid_strategy = shape_strategy.map(lambda shape: gfl.HyperGrid.from_rewards(np.ones(shape)))


@st.composite
def generate_graphs(draw):
    last_state, positive_floats = draw(st.integers(2, 8)), st.floats(0.01, 100)
    children = [
        draw(
            st.dictionaries(
                st.sampled_from("abc"), st.integers(state + 1, last_state), min_size=int(state == 0)
            )
        )
        for state in range(last_state)
    ] + [{}]
    rewards = [
        draw(st.none() | positive_floats if edges else positive_floats) for edges in children
    ]
    return gfl.GraphEnv(0, children.__getitem__, rewards.__getitem__)


def make_grid_graph(shape):
    def get_children(cell):
        axes = [axis for axis in range(len(cell)) if cell[axis] + 1 < shape[axis]]
        return {axis: (*cell[:axis], cell[axis] + 1, *cell[axis + 1 :]) for axis in axes}

    return gfl.GraphEnv((0,) * len(shape), get_children, lambda cell: 1 + sum(cell) % 3)


def sample_eagerly(agent):
    """Return a batch of sampled trajectories, and P_F at every state."""
    env, network = agent.env, toys.build_plain_network(agent)
    policy = network.make_forward_policy(0.3)
    batch = sample_forward_trajectories(env, policy, 20, tf.constant([0, 0]))
    states = tf.constant(env.all_rows())
    logits = network.compute_heads(states, None).forward_logits
    forward_probs = gfl.masked_policy(logits, env.forward_mask(states)).probs_parameter()
    trajectories = gfl.Paths(env, *(field.numpy() for field in batch[1:]))
    return trajectories, forward_probs.numpy().astype(float)


@hypothesis_settings
@given(grid_strategy | generate_graphs(), st.integers(0, 99))
def test_transitions_are_legal_and_distribution_sums_to_one(env, seed):
    trajectories, forward_probs = sample_eagerly(toys.make_random_agent(env, seed, hidden=8))
    for trajectory in trajectories:
        states = trajectory.states
        if isinstance(env, gfl.GraphEnv):
            edges = zip(states, trajectory.actions, states[1:], strict=False)
            assert set(edges) <= set(env.edges) and states[-1] in env.terminals
        else:
            assert (states < env.shape).all()
    assert exact.end_distribution(env, forward_probs).sum() == pytest.approx(1, abs=1e-5)


@hypothesis_settings
@given(generate_graphs() | shape_strategy.map(make_grid_graph))
def test_true_flows_give_zero_loss_and_target_distribution(env):
    agent = toys.make_optimal_agent(env)
    trajectories, forward_probs = sample_eagerly(agent)
    record = agent.record(trajectories)
    assert all(float(loss(record)) < 1e-8 for loss in losses.LOSSES_BY_NAME.values())
    np.testing.assert_allclose(exact.end_distribution(env, forward_probs), env.target, atol=1e-5)
