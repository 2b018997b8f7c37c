"""Dense SciPy reference implementations of the IRL linear programs, independent of gflowlab."""

import numpy as np
from scipy.optimize import linprog


def sample_transitions(rng, state_count, action_count):
    """Sample [action, state, next state]. 40% of rows are one-hot, so actions often coincide."""
    transitions = rng.dirichlet(np.full(state_count, 0.3), (action_count, state_count))
    is_deterministic = rng.random((action_count, state_count)) < 0.4
    next_states = rng.integers(state_count, size=is_deterministic.sum())
    transitions[is_deterministic] = np.eye(state_count)[next_states]
    return transitions


def solve_finite_lp(transitions, discount, policy, l1, r_max=1.0):
    """Return the optimum of Algorithm 1 in the paper's form, over (R, margin, |R|)."""
    state_count = len(policy)
    identity = np.eye(state_count)
    zero_block = np.zeros((state_count, state_count))
    expert_transitions = transitions[policy, np.arange(state_count)]
    resolvent = np.linalg.inv(identity - discount * expert_transitions)

    constraint_blocks = [
        np.hstack([identity, zero_block, -identity]),
        np.hstack([-identity, zero_block, -identity]),
    ]
    has_margin = np.zeros(state_count, dtype=bool)
    for action_transitions in transitions:
        transition_difference = action_transitions - expert_transitions
        differs_from_expert = np.abs(transition_difference).max(axis=1) > 1e-12
        constraint_blocks.append(
            np.hstack([transition_difference @ resolvent, identity, zero_block])[
                differs_from_expert
            ]
        )
        has_margin |= differs_from_expert
    constraints = np.vstack(constraint_blocks)

    reward_bounds = [(-r_max, r_max)] * state_count
    margin_bounds = [(0, None) if is_margin_defined else (0, 0) for is_margin_defined in has_margin]
    magnitude_bounds = [(0, None)] * state_count
    result = linprog(
        c=np.repeat([0, -1, l1], state_count),
        A_ub=constraints,
        b_ub=np.zeros(len(constraints)),
        bounds=reward_bounds + margin_bounds + magnitude_bounds,
    )
    assert result.status == 0, result.message
    return -result.fun


def solve_weights_lp(differences, l1, prior, bounds, penalty):
    """Return the optimum of the weights LP for `differences` [margin, alternative, basis].

    Each margin, and each weight minus its prior, is split into a positive and a negative part.
    """
    margin_count, alternative_count, basis_count = differences.shape
    margin_selector = np.repeat(np.eye(margin_count), alternative_count, axis=0)
    row_count = len(margin_selector)
    identity = np.eye(basis_count)
    block_sizes = [basis_count, margin_count, margin_count, basis_count, basis_count]
    inequalities = np.hstack(
        [
            -differences.reshape(row_count, basis_count),
            margin_selector,
            -margin_selector,
            np.zeros((row_count, 2 * basis_count)),
        ]
    )
    result = linprog(
        c=np.repeat([0, -1, penalty, l1, l1], block_sizes),
        A_ub=inequalities,
        b_ub=np.zeros(row_count),
        A_eq=np.hstack([identity, np.zeros((basis_count, 2 * margin_count)), -identity, identity]),
        b_eq=np.broadcast_to(prior, basis_count),
        bounds=[bounds] * basis_count + [(0, None)] * (2 * margin_count + 2 * basis_count),
    )
    assert result.status == 0, result.message
    return -result.fun
