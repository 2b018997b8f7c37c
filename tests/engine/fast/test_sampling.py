"""Sampling with one policy run per distinct state gives the reference sampler's trajectories."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf

import gflowlab as gfl
from gflowlab.engine.fast.sampling import BLOCK_SIZE, sample_with_distinct_states
from gflowlab.trajectories import sample_forward_trajectories
from tests import toys

BATCH_SIZE = 3 * BLOCK_SIZE + 5
SEED = tf.constant([1, 2], tf.int64)


def make_random_policy(env):
    return toys.build_plain_network(toys.make_random_agent(env)).make_forward_policy(0.3)


@pytest.mark.parametrize(
    "make_env",
    [
        partial(gfl.Sequences, "ABC", 6, reward=len),
        partial(gfl.Sequences, "ABC", max_length=6, min_length=0, both_ends=True, reward=len),
        partial(gfl.Subsets, range(9), weights=range(9), capacity=14, order="any", reward=len),
        partial(gfl.DAGs, "wxyz", order="any", reward=len),
    ],
)
@pytest.mark.parametrize("requested_count", [1, BATCH_SIZE])
def test_requested_trajectories_match_reference(make_env, requested_count):
    env = make_env()
    policy = make_random_policy(env)
    expected_batch = sample_forward_trajectories(env, policy, BATCH_SIZE, SEED)
    batch = sample_with_distinct_states(env, policy, tf.range(BATCH_SIZE) < requested_count, SEED)
    for actual, expected in zip(batch, expected_batch, strict=True):
        np.testing.assert_array_equal(actual[:requested_count], expected[:requested_count])


def test_truncated_trajectory_has_length_above_max_steps():
    env = toys.Bits(6)
    policy = make_random_policy(env)
    env.max_steps = 3
    expected_lengths = sample_forward_trajectories(env, policy, BATCH_SIZE, SEED).lengths
    lengths = sample_with_distinct_states(env, policy, tf.ones(BATCH_SIZE, bool), SEED).lengths
    np.testing.assert_array_equal(lengths, expected_lengths)
    assert np.max(lengths) == 4


def test_policy_runs_on_one_block_per_decision_if_few_states_are_distinct():
    env = gfl.Sequences("AB", 4, reward=len)
    policy = make_random_policy(env)
    input_counts = []

    def record_call(states):
        input_counts.append(len(states))
        return policy(states)

    sample_with_distinct_states(env, record_call, tf.ones(BATCH_SIZE, bool), SEED)
    assert input_counts == [BLOCK_SIZE] * 4
