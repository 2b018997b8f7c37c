"""The GFlowNet losses. Each is a pure function from a `Record` to a scalar tensor.

A custom loss has the same signature. It must use `tf` operations, since no gradient passes through
NumPy. Further arguments are its hyperparameters. Those given in `loss_args` arrive as tensors, so
changing them causes no recompilation; the others keep their Python defaults. Branch on them with
`tf.where`, which accepts both.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from gflowlab.record import Record, following


def trajectory_balance(record: Record) -> tf.Tensor:
    """(log Z + Σ log P_F - log R(x) - Σ log P_B)², averaged over trajectories.

    Malkin et al. 2022, arXiv:2201.13259.
    """
    forward_log_flow = record.log_z + tf.reduce_sum(record.log_pf, axis=1)
    backward_log_flow = record.log_reward + tf.reduce_sum(record.log_pb, axis=1)
    return tf.reduce_mean((forward_log_flow - backward_log_flow) ** 2)


def huber_trajectory_balance(record: Record, relative_width: float = 1.0) -> tf.Tensor:
    """Trajectory balance, with a Huber loss in place of the squared residual.

    The optimum is unchanged, but low-reward outliers do not dominate the gradient. `train` uses
    this loss for "tb" on sets and DAGs in a fixed order.

    Args:
        record: The scored trajectories.
        relative_width: The Huber threshold, as a multiple of the batch's mean absolute residual.
    """
    log_ratios = tf.reduce_sum(record.log_pf - record.log_pb, axis=1)
    residuals = record.log_z + log_ratios - record.log_reward
    huber_width = relative_width * tf.reduce_mean(tf.abs(residuals))
    clipped_residuals = tf.stop_gradient(tf.clip_by_value(residuals, -huber_width, huber_width))
    return tf.reduce_mean(clipped_residuals * (2 * residuals - clipped_residuals))


def edge_residuals(record: Record) -> tf.Tensor:
    """log F(s) + log P_F(s'|s) - log F(s') - log P_B(s|s') on each edge: [B, T], 0 on padding."""
    return record.log_flow + record.log_pf - record.next_log_flow - record.log_pb


def detailed_balance(record: Record) -> tf.Tensor:
    """The squared edge residuals, summed along each trajectory and averaged over trajectories.

    Bengio et al., GFlowNet Foundations, arXiv:2111.09266.
    """
    return tf.reduce_mean(tf.reduce_sum(edge_residuals(record) ** 2, axis=1))


def subtrajectory_balance(record: Record, lam: float = 0.9) -> tf.Tensor:
    """The squared residual of each subtrajectory, weighted by lam ** (its length).

    Madan et al. 2023, arXiv:2209.12782. The weights of each trajectory sum to 1.

    Args:
        record: The scored trajectories.
        lam: A positive scalar. Small values approach detailed balance, and large values
            trajectory balance.
    """
    step_residuals = edge_residuals(record)
    prefix_sums = tf.cumsum(step_residuals, axis=1)
    # Index [b, i, j] is the subtrajectory of trajectory b from edge i to edge j, inclusive.
    residuals = prefix_sums[:, None, :] - (prefix_sums - step_residuals)[:, :, None]
    step_indices = tf.range(step_residuals.shape[1], dtype=tf.float32)
    subtrajectory_lengths = step_indices[None, :] - step_indices[:, None] + 1
    is_valid = (subtrajectory_lengths > 0) & record.real[:, None, :]
    # Divide by the largest weight to avoid overflow. The full trajectory has the largest weight if
    # `lam` > 1, and a single edge otherwise.
    trajectory_lengths = tf.reduce_sum(tf.cast(record.real, tf.float32), axis=1)
    reference_lengths = tf.where(lam > 1, trajectory_lengths, 1.0)
    log_weights = (subtrajectory_lengths - reference_lengths[:, None, None]) * tf.math.log(lam)
    weights = tf.where(is_valid, tf.exp(log_weights), 0.0)
    weighted_sums = tf.reduce_sum(weights * residuals**2, axis=[1, 2])
    return tf.reduce_mean(weighted_sums / tf.reduce_sum(weights, axis=[1, 2]))


def flow_matching(record: Record) -> tf.Tensor:
    """(log inflow - log outflow)² at each state but the initial one, summed along each trajectory.

    The terminal copy of x counts too: its inflow is that of the stop edge, and its outflow is R(x).
    Bengio et al. 2021, arXiv:2106.04399.
    """
    log_inflow, log_outflow = record.log_edge_flows
    flow_residuals = tf.reduce_logsumexp(log_inflow, axis=2) - tf.reduce_logsumexp(
        log_outflow, axis=2
    )
    stop_residuals = log_outflow[:, :, -1] - record.log_reward[:, None]
    residuals = tf.where(record.moves, following(flow_residuals), 0.0)
    residuals += tf.where(record.stops, stop_residuals, 0.0)
    return tf.reduce_mean(tf.reduce_sum(residuals**2, axis=1))


def edge_penalty(record: Record) -> tf.Tensor:
    """The unmasked policies' probability of illegal actions, summed along each trajectory.

    The initial state has no parent, so its P_B is excluded. Masking makes this penalty unnecessary.
    """

    def sum_illegal_probability(logits: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        illegal_probability = tf.reduce_sum(tf.where(mask, 0.0, tf.nn.softmax(logits)), axis=2)
        return tf.where(record.real & tf.reduce_any(mask, axis=2), illegal_probability, 0.0)

    forward_penalty = sum_illegal_probability(record.forward_logits, record.forward_mask)
    backward_penalty = sum_illegal_probability(record.backward_logits, record.backward_mask)
    return tf.reduce_mean(tf.reduce_sum(forward_penalty + backward_penalty, axis=1))


def unmasked_trajectory_balance(record: Record, penalty: float = 0.0) -> tf.Tensor:
    """A deliberately incorrect loss: trajectory balance on the unmasked policies.

    Sampling is always masked, so this scores a different policy from the one that sampled.

    Args:
        record: The scored trajectories.
        penalty: The scalar weight of `edge_penalty`, which is added.
    """

    def compute_log_probs(logits: tf.Tensor, actions: tf.Tensor, step_mask: tf.Tensor) -> tf.Tensor:
        selected_log_probs = tf.one_hot(actions, logits.shape[2]) * tf.nn.log_softmax(logits)
        return tf.where(step_mask, tf.reduce_sum(selected_log_probs, axis=2), 0.0)

    log_pf = compute_log_probs(record.forward_logits, record.actions, record.real)
    log_pb = compute_log_probs(following(record.backward_logits), record.back_actions, record.moves)
    unmasked_record = Record(record.real, log_pf, log_pb, record.log_reward, record.log_z)
    return trajectory_balance(unmasked_record) + penalty * edge_penalty(record)


#: The losses that `GFNAgent(env, loss="...")` accepts by name. Each loss is valid off-policy.
LOSSES_BY_NAME = {
    "tb": trajectory_balance,
    "db": detailed_balance,
    "subtb": subtrajectory_balance,
    "fm": flow_matching,
}


class LossTraits(NamedTuple):
    """Properties of a loss that affect validation, memory limits and speed."""

    uses_backward_policy: bool = True  #: If False, P_B is fixed to the uniform distribution.
    uses_flows: bool = True  #: If False, the loss reads only log P_F, log P_B, log R and log Z.
    requires_positive_args: bool = False  #: Whether the values in `loss_args` must be positive.
    uses_subtrajectories: bool = False  #: Whether the loss allocates memory for each pair of steps.
    uses_parents: bool = False  #: Whether the loss allocates memory for each parent of each state.


def get_loss_traits(loss: Callable[..., tf.Tensor]) -> LossTraits:
    """Return the traits of `loss`. Custom losses have the defaults."""
    if loss in (trajectory_balance, huber_trajectory_balance):
        return LossTraits(uses_flows=False)
    if loss is subtrajectory_balance:
        return LossTraits(requires_positive_args=True, uses_subtrajectories=True)
    if loss is flow_matching:
        return LossTraits(uses_backward_policy=False, uses_parents=True)
    return LossTraits()
