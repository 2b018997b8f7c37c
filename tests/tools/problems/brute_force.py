"""Brute-force enumeration of subsets and DAGs, to verify the problems' reference values."""

import itertools

import networkx as nx
import pytest
from scipy.special import logsumexp, softmax


def list_subsets(items):
    return [
        frozenset(subset)
        for subset_size in range(len(items) + 1)
        for subset in itertools.combinations(items, subset_size)
    ]


def list_dags(variables, max_parents=None):
    variable_pairs = itertools.combinations(variables, 2)
    edge_choices = [[(), (pair,), (pair[::-1],)] for pair in variable_pairs]
    graphs = [nx.DiGraph(list(sum(edges, ()))) for edges in itertools.product(*edge_choices)]
    return [
        frozenset(graph.edges)
        for graph in graphs
        if nx.is_directed_acyclic_graph(graph)
        and (max_parents is None or all(degree <= max_parents for _, degree in graph.in_degree))
    ]


def assert_matches_enumeration(problem, states):
    log_rewards = [problem.log_reward(state) for state in states]
    assert problem.log_z == pytest.approx(logsumexp(log_rewards), abs=1e-8)
    assert problem.compute_marginal_error(states, softmax(log_rewards)) < 1e-8
