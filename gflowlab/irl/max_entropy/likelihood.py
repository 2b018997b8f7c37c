"""The log-likelihood of a soft-optimal policy as a function of the reward R, and its gradient.

The policy is pi = exp(Q - V). If action a was taken C(s, a) times in state s, then

    log-likelihood = sum C log pi = C . R - start . V,     and its gradient in R is C - D.

Here `start` is each state's departures minus its discounted arrivals, and D is the policy's
occupancy from `start`. For complete episodes with deterministic transitions and no discount,
`start` counts the initial states, and the fit matches feature expectations (Ziebart et al. 2008).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gflowlab.irl.data.action_counts import ActionCounts
from gflowlab.irl.max_entropy.soft_planning import Plan, Planner


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The log-likelihood at one reward, with the intermediate results used for the Hessian.

    Attributes:
        log_likelihood: The value.
        gradient: Its gradient in the reward [(action,) state].
        plan: The soft-optimal plan for the reward.
        occupancy: D, as [time + 1, state], or [1, state] for an infinite horizon.
        lapse: The probability of a uniformly random action.
    """

    log_likelihood: float
    gradient: np.ndarray
    plan: Plan
    occupancy: np.ndarray
    lapse: float = 0.0


def gather_log_probs(plan: Plan, counts: ActionCounts) -> np.ndarray:
    """Return the log policy [observation, action] of `plan` at each observation in `counts`."""
    return counts.gather(plan.q.mT) - counts.gather(plan.values[..., None])


def evaluate_action_likelihood(
    planner: Planner, reward: np.ndarray, plan: Plan, counts: ActionCounts, lapse: float | None
) -> Evaluation:
    """Evaluate the likelihood of demonstrated transitions.

    Args:
        planner: The dynamics.
        reward: [state] or [action, state].
        plan: The soft-optimal plan for `reward`.
        counts: The demonstrated transitions.
        lapse: The probability of a random action. None uses its maximum-likelihood estimate.
    """
    n_actions, n_states = planner.n_actions, planner.n_states
    horizon = len(plan.policy) if plan.policy.ndim == 3 else 0
    log_probs = gather_log_probs(plan, counts)
    if lapse is None:
        lapse = counts.estimate_lapse(log_probs)
    log_likelihood, posterior_counts = counts.with_lapse(lapse).infer_actions(log_probs)

    observation_indices, actions = np.nonzero(posterior_counts)
    pair_indices = actions * n_states + counts.state[observation_indices]
    counts_by_time = sparse.csr_array(
        (
            posterior_counts[observation_indices, actions],
            (counts.time[observation_indices], pair_indices),
        ),
        shape=(horizon + 1, n_actions * n_states),
    )
    next_state_counts = (counts_by_time @ planner.discounted_transitions).toarray()
    # The next state of a transition at time t is counted at time t + 1.
    source_term = -np.roll(next_state_counts, 1, axis=0)
    np.add.at(source_term, (counts.time, counts.state), counts.count)
    occupancy = planner.compute_occupancy(
        plan.policy, source_term if horizon else source_term[0]
    ).reshape(-1, n_states)

    action_counts = counts_by_time.sum(axis=0).reshape(n_actions, n_states)
    if reward.ndim == 1:
        gradient = action_counts.sum(axis=0) - occupancy.sum(axis=0)
    else:
        policy = plan.policy.reshape(-1, n_actions, n_states)
        gradient = action_counts - np.einsum("ts,tas->as", occupancy[: len(policy)], policy)
    return Evaluation(log_likelihood, gradient, plan, occupancy, lapse)


def evaluate_visit_likelihood(
    planner: Planner, reward: np.ndarray, plan: Plan, visits: np.ndarray, start: np.ndarray
) -> Evaluation:
    """Evaluate the likelihood per episode, given only the state occupancy.

    Args:
        planner: The dynamics.
        reward: [state].
        plan: The soft-optimal plan for `reward`.
        visits: The observed discounted occupancy [state].
        start: The initial state distribution [state].
    """
    if plan.policy.ndim == 2:
        occupancy = planner.compute_occupancy(plan.policy, start)[None]
        initial_values = plan.values
    else:
        start_by_time = np.zeros((len(plan.policy) + 1, len(start)))
        start_by_time[0] = start
        occupancy = planner.compute_occupancy(plan.policy, start_by_time)
        initial_values = plan.values[0]
    log_likelihood = visits @ reward - start @ initial_values
    return Evaluation(log_likelihood, visits - occupancy.sum(axis=0), plan, occupancy)
