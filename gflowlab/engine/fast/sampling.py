"""Sample trajectories with one run of the policy per distinct state that needs a decision."""

from typing import Any

import tensorflow as tf

from gflowlab.engine.fast.blocks import pack_distinct_states
from gflowlab.envs.base import Environment
from gflowlab.network import PolicyCDF, sample_categorical, sample_uniform
from gflowlab.trajectories import TrajectoryBatch, replay_actions

BLOCK_SIZE = 64  #: The maximum number of states per run of the policy.


def sample_with_distinct_states(
    env: Environment, policy: PolicyCDF, is_requested: tf.Tensor, seed: tf.Tensor
) -> TrajectoryBatch:
    """Return the result of `sample_forward_trajectories` where `is_requested` [B] is True."""
    batch_size, stop_action = is_requested.shape[0], env.n_actions - 1
    uniform_samples = sample_uniform([env.max_steps, batch_size], seed)

    def should_continue(t: tf.Tensor, is_active: tf.Tensor, *_: Any) -> tf.Tensor:
        return (t < env.max_steps) & tf.reduce_any(is_active)

    def take_step(t: tf.Tensor, is_active: Any, states: Any, all_actions: Any) -> Any:
        # Where only the stop action is legal, the policy is not needed.
        is_stop_action = tf.range(env.n_actions) == stop_action
        is_active &= tf.reduce_any(env.forward_mask(states) != is_stop_action, axis=1)
        cdf = _apply_to_distinct_states(env, policy, states, is_active)
        actions = sample_categorical(cdf, tf.gather(uniform_samples, t))
        is_active &= actions != stop_action
        children = env.step(states, tf.minimum(actions, stop_action - 1))
        states = tf.where(is_active[:, None], children, states)
        actions = tf.where(is_active, actions, stop_action)
        return t + 1, is_active, states, _write_row(all_actions, t, actions)

    initial_loop_variables = (
        tf.constant(0),
        is_requested,
        tf.tile(env.start_state[None], [batch_size, 1]),
        tf.fill([env.max_steps, batch_size], stop_action),
    )
    *_, terminals, actions = tf.while_loop(should_continue, take_step, initial_loop_variables)
    return replay_actions(env, tf.transpose(actions), terminals)


def _apply_to_distinct_states(
    env: Environment, policy: PolicyCDF, states: tf.Tensor, mask: tf.Tensor
) -> tf.Tensor:
    """Return `policy(states)` where `mask` [n] is True, and arbitrary values elsewhere."""
    blocks = pack_distinct_states(states, mask, min(BLOCK_SIZE, mask.shape[0]))

    def write_block(cdf_blocks: tf.Tensor, i: tf.Tensor, block_states: tf.Tensor) -> tf.Tensor:
        return _write_row(cdf_blocks, i, policy(block_states))

    cdf_blocks = blocks.reduce_blocks(write_block, tf.zeros([*blocks.indices.shape, env.n_actions]))
    return tf.gather(tf.reshape(cdf_blocks, [-1, env.n_actions]), blocks.slots)


def _write_row(array: tf.Tensor, index: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
    return tf.tensor_scatter_nd_update(array, [[index]], row[None])
