import itertools

from tests.tools.problems.brute_force import assert_matches_enumeration, list_dags, list_subsets
from tools.problems import held_out


def test_change_point_answers_match_enumeration():
    problem = held_out.make_change_points(series_length=10, change_count=3)
    states = [frozenset(change_points) for change_points in itertools.combinations(range(1, 10), 3)]
    assert_matches_enumeration(problem, states)


def test_independent_set_answers_match_enumeration():
    problem = held_out.make_independent_sets(height=3, width=4)
    conflict_pairs = problem.constraints["conflicts"]
    states = [
        sites for sites in list_subsets(range(12)) if not any(map(sites.issuperset, conflict_pairs))
    ]
    assert_matches_enumeration(problem, states)


def test_sparse_network_answers_match_enumeration():
    assert_matches_enumeration(held_out.make_sparse_networks(4), list_dags(range(4), max_parents=2))


def test_variable_length_string_answers_match_enumeration():
    states = [
        "".join(tokens)
        for sequence_length in range(1, 6)
        for tokens in itertools.product("abc", repeat=sequence_length)
    ]
    assert_matches_enumeration(held_out.make_variable_length_strings("abc", 5), states)
