"""The choice of order, and the states of a fixed order. See also test_compositional.py."""

import pickle

import networkx as nx
import numpy as np
import pytest
import tensorflow as tf

import gflowlab as gfl
from gflowlab.envs.fixed_order import PartialSet
from tools.problems.sets import make_knapsack


@pytest.mark.parametrize(
    ("item_count", "options", "expected_order"),
    [
        (100, {"size": 2}, "fixed"),
        (200, {"max_size": 21}, "fixed"),
        (200, {"max_size": 20}, "any"),
        (2000, {"weights": [1] * 2000, "capacity": 3}, "any"),
        (200, {"size": 2, "order": "fixed"}, "fixed"),
        (1000, {"max_size": 150}, "any"),
        (5, {"order": "any"}, "any"),
    ],
)
def test_default_order_is_fixed_unless_sets_are_sparse(item_count, options, expected_order):
    env = gfl.Subsets(range(item_count), reward=len, **options)
    assert isinstance(env, gfl.Subsets) and env.order == expected_order
    assert pickle.loads(pickle.dumps(env)).order == expected_order


def test_subsets_subclass_keeps_its_type_and_rejects_fixed_order():
    class CustomSubsets(gfl.Subsets):
        pass

    assert type(CustomSubsets("abc", reward=len)) is CustomSubsets
    with pytest.raises(ValueError, match="order='fixed'"):
        CustomSubsets("abc", reward=len, order="fixed")


def test_terminals_are_enumerable_when_intermediate_states_exceed_limit():
    env = gfl.Subsets(range(100), 2, reward=sum)
    assert env.terminals == gfl.Subsets(range(100), 2, reward=sum, order="any").terminals
    assert env.log_z == pytest.approx(np.log(99 * sum(range(100))))
    with pytest.raises(ValueError, match='intermediate states.*order="any"'):
        _ = env.states


def test_fixed_order_edges_decode_to_partial_sets_and_named_actions():
    env = gfl.DAGs("xyz", reward=len)
    assert list(env.decode_states(env.read_states(env.states))) == env.states
    initial_state, skip_action, child = env.edges[0]
    assert (initial_state, skip_action, child) == (
        PartialSet(frozenset(), 0),
        ("skip", ("x", "y")),
        PartialSet(frozenset(), 1),
    )
    assert [action for _, action, _ in env.edges[1:3]] == [("add", ("x", "y")), ("add", ("y", "x"))]
    assert str(env.edges[2][2]) == "{('y', 'x')} after 1"


def test_summary_bins_quantize_square_root_of_remaining_capacity():
    env = gfl.Subsets("abc", weights=[75, 19, 6], capacity=100, reward=len)
    prefixes = [PartialSet(frozenset(items), len(items)) for items in ("", "a", "ab", "abc")]
    states = tf.constant(env.read_states(prefixes))
    bins = env.compute_summary_bins(states, env.encode_summary(states))
    # The remaining fractions are 1, 0.25, 0.06 and 0, and 128 * sqrt(0.06) is 31.4.
    assert bins.numpy().tolist() == [128, 64, 31, 0]
    assert env.n_summary_bins == 129


def test_summary_bins_identify_last_item_of_size_limited_set():
    env = gfl.Subsets("abcde", max_size=2, reward=len)
    prefixes = [PartialSet(frozenset(items), 4) for items in ("", "a", "ac", "d")]
    states = tf.constant(env.read_states([*prefixes, frozenset("be")]))
    bins = env.compute_summary_bins(states, env.encode_summary(states))
    assert bins.numpy().tolist() == [0, 1, 3, 4, 5]
    assert env.n_summary_bins == 6 and gfl.Subsets("abcde", reward=len).n_summary_bins == 0


@pytest.mark.slow
def test_train_converges_on_knapsack_with_irregular_capacities():
    problem = make_knapsack(item_count=26, seed=3)
    agent = gfl.GFNAgent(problem.make_env())
    agent.train()
    assert agent.report().converged
    assert problem.compute_marginal_error(agent.sample(20_000).terminals) < 0.02


@pytest.mark.parametrize("variable_count", [24, 30])  # The bitmasks fit in float32 up to 24.
def test_dag_mask_forbids_exactly_the_edges_that_close_a_cycle(variable_count):
    env, rng = gfl.DAGs(range(variable_count), reward=len), np.random.default_rng(0)
    edges, ranks = env.get_action_names(), rng.permutation(variable_count)
    dag_edges = [edge for edge in edges if ranks[edge[0]] < ranks[edge[1]] and rng.random() < 0.4]
    positions = np.arange(env.length)
    states = np.where(positions < positions[:, None], env.read_states([dag_edges]), 0)
    masks = env.forward_mask(tf.constant(states)).numpy()
    for prefix, mask, options in zip(env.decode_states(states), masks, env.options, strict=True):
        graphs = (nx.DiGraph([*prefix, edges[option]]) for option in options)
        assert mask[1:3].tolist() == list(map(nx.is_directed_acyclic_graph, graphs))


def make_sparse_reward_env():
    """An untrained policy samples a positive reward with a probability of 1e-8."""
    return gfl.Subsets(range(40), reward=lambda items: float(len(items) <= 3))


def test_sample_diverse_terminals_covers_range_of_set_sizes():
    env = make_sparse_reward_env()
    sizes = list(
        map(len, env.decode_states(env.sample_diverse_terminals(200, np.random.default_rng(0))))
    )
    assert min(sizes) <= 1 and max(sizes) >= 39


@pytest.mark.slow
def test_train_learns_reward_that_is_zero_above_three_items():
    agent = gfl.GFNAgent(make_sparse_reward_env())
    agent.train()
    report = agent.report()
    assert report.zero_reward_share < 0.1
    assert report.log_z == pytest.approx(np.log(1 + 40 + 780 + 9880), abs=0.1)
