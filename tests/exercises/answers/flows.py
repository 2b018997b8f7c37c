import functools
from collections import defaultdict

import numpy as np

from tools.lessons.example_answers import expect_failure, expect_pass


@expect_pass("end_distribution")
def invert_transition_matrix(policy):
    transitions = np.array([[policy[s].get(t, 0) for t in policy] for s in policy])
    reach_probs = np.linalg.inv(np.eye(len(policy)) - transitions)[0]
    return {s: reach_probs[i] * policy[s].get("stop", 0) for i, s in enumerate(policy)}


@expect_pass("end_distribution")
def sum_over_parents(policy):
    reach_probs = {}
    for s in policy:
        reach_probs[s] = (
            sum(reach_probs[p] * policy[p].get(s, 0) for p in reach_probs) if reach_probs else 1
        )
    return {s: reach_probs[s] * policy[s]["stop"] for s in policy if "stop" in policy[s]}


@expect_failure(
    "end_distribution", "Your function changes its argument `policy`, which the lesson goes"
)
def pop_stop_entries_from_argument(policy):
    reach_probs = defaultdict(float, {next(iter(policy)): 1.0})
    terminal_probs = {}
    for state, actions in policy.items():
        if "stop" in actions:
            terminal_probs[state] = reach_probs[state] * actions.pop("stop")
        for child, p in actions.items():
            reach_probs[child] += reach_probs[state] * p
    return terminal_probs


@expect_failure(
    "end_distribution", "A search can reach a state before all its parents are done. Go through"
)
def traverse_breadth_first(policy):
    """A state can be expanded before all of its parents have been."""
    start = next(iter(policy))
    reach_probs, queue, terminal_probs = {start: 1.0}, [start], {}
    while queue:
        state = queue.pop(0)
        for action, p in policy[state].items():
            if action == "stop":
                terminal_probs[state] = reach_probs[state] * p
            else:
                if action not in reach_probs:
                    reach_probs[action] = 0.0
                    queue.append(action)
                reach_probs[action] += reach_probs[state] * p
    return terminal_probs


@expect_pass("bag_flows")
def route_flow_through_one_parent(aa, ab, bb):
    left_flows = {("empty", "A"): aa + ab, ("A", "AA"): aa, ("A", "AB"): ab}
    return left_flows | {("empty", "B"): bb, ("B", "AB"): 0, ("B", "BB"): bb}


@expect_failure("bag_flows", "These are the tree's flows: both parents of AB send it the whole")
def assign_full_reward_to_both_parents(aa, ab, bb):
    return {
        ("empty", "A"): aa + ab,
        ("empty", "B"): bb + ab,
        ("A", "AA"): aa,
        ("A", "AB"): ab,
        ("B", "AB"): ab,
        ("B", "BB"): bb,
    }


@expect_pass("conserved_flows")
def compute_flows_recursively(children, rewards, backward):
    @functools.cache
    def compute_state_flow(s):
        return rewards.get(s, 0) + sum(
            compute_state_flow(child) * backward[s, child] for child in children[s]
        )

    return {edge: fraction * compute_state_flow(edge[1]) for edge, fraction in backward.items()}


@expect_failure("conserved_flows", "Your function changes its argument `rewards`, which the lesson")
def accumulate_in_rewards_argument(children, rewards, backward):
    total, flows = rewards, {}
    for state in reversed(children):
        for child in children[state]:
            flows[state, child] = total.get(child, 0) * backward[state, child]
            total[state] = total.get(state, 0) + flows[state, child]
    return flows


@expect_failure(
    "conserved_flows", "One change fixes it: `np.array([rewards.get(s, 0) for s in states])`"
)
def store_flows_in_reward_dtype(children, rewards, backward):
    """The flows are truncated if the rewards are integers."""
    states = list(children)
    index = {s: i for i, s in enumerate(states)}
    total = np.array([rewards.get(s, 0) for s in states])
    flows = {}
    for state in states[::-1]:
        for child in children[state]:
            flows[state, child] = total[index[child]] * backward[state, child]
            total[index[state]] += flows[state, child]
    return flows


@expect_failure(
    "conserved_flows", "Only `children` comes in order, and `backward` does not. Loop over"
)
def assume_backward_keys_are_sorted(children, rewards, backward):
    state_flows = {s: rewards.get(s, 0) for s in children}
    flows = {}
    for s, child in reversed(backward):
        flows[s, child] = state_flows[child] * backward[s, child]
        state_flows[s] += flows[s, child]
    return flows
