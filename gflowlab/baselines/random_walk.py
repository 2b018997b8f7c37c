"""A Metropolis-Hastings proposal for any environment: a random walk on the state graph."""

import tensorflow as tf

from gflowlab.envs.base import Environment

DEFAULT_REACH = 64
MAX_REACH = 1000


def propose_with_log_ratios(
    env: Environment, states: tf.Tensor, reach: tf.Tensor, seed: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Return proposed states [n, D], and the Hastings corrections log q(x | x') - log q(x' | x)."""
    new_states = sample_random_walk(env, states, reach, seed)
    return new_states, compute_log_degree(env, states) - compute_log_degree(env, new_states)


def _get_edge_mask(env: Environment, states: tf.Tensor) -> tf.Tensor:
    """Return the legal forward actions without the stop action, then the legal backward actions."""
    return tf.concat([env.forward_mask(states)[:, :-1], env.backward_mask(states)], axis=1)


def compute_log_degree(env: Environment, states: tf.Tensor) -> tf.Tensor:
    """Return the logarithm of the number of edges at each state, in either direction, [n]."""
    degrees = tf.reduce_sum(tf.cast(_get_edge_mask(env, states), tf.float32), axis=1)
    return tf.math.log(tf.maximum(degrees, 1.0))


def sample_random_walk(
    env: Environment, initial_states: tf.Tensor, reach: tf.Tensor, seed: tf.Tensor
) -> tf.Tensor:
    """Follow uniformly random edges, in either direction, through 1 to `reach` terminal states."""
    forward_action_count = env.n_actions - 1

    def should_continue(
        step: tf.Tensor, states: tf.Tensor, remaining_visits: tf.Tensor
    ) -> tf.Tensor:
        return tf.reduce_any(remaining_visits > 0)

    def take_step(
        step: tf.Tensor, states: tf.Tensor, remaining_visits: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        mask = _get_edge_mask(env, states)
        edge_priorities = tf.random.stateless_uniform(mask.shape, seed + [0, step])
        edge_indices = tf.argmax(
            tf.where(mask, edge_priorities, -1.0), axis=1, output_type=tf.int32
        )
        children = env.step(states, tf.minimum(edge_indices, forward_action_count - 1))
        parents = env.step_back(states, tf.maximum(edge_indices - forward_action_count, 0))
        neighbours = tf.where(edge_indices[:, None] < forward_action_count, children, parents)
        is_active = (remaining_visits > 0) & tf.reduce_any(mask, axis=1)
        states = tf.where(is_active[:, None], neighbours, states)
        is_terminal = env.forward_mask(states)[:, -1]
        return step + 1, states, remaining_visits - tf.cast(is_terminal, tf.int32)

    visit_counts = tf.random.stateless_uniform(
        initial_states.shape[:1], seed, 1, reach + 1, tf.int32
    )
    _, final_states, _ = tf.while_loop(
        should_continue, take_step, (1, initial_states, visit_counts)
    )
    return final_states
