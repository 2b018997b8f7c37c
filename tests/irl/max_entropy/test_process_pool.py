"""Demonstrations and fitted models can be sent to and returned from a worker process."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from gflowlab import irl
from tests.irl.max_entropy.problems import make_terrain_env, sample_demos
from tools.problems.cities import FEATURE_NAMES, make_city, sample_trips


def call_with_pickling(function, *arguments):
    """Call `function` with its arguments and result serialised, as a process pool does."""
    return pickle.loads(pickle.dumps(function(*pickle.loads(pickle.dumps(arguments)))))


@pytest.fixture(scope="module", params=["pickle", pytest.param("spawn", marks=pytest.mark.slow)])
def run_in_worker(request):
    if request.param == "pickle":
        yield call_with_pickling
        return
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as executor:
        yield lambda function, *arguments: executor.submit(function, *arguments).result()


def test_soft_fits_are_picklable(run_in_worker):
    env, features = make_terrain_env(0)
    demos = run_in_worker(irl.rollout, env, env.mdp.soft_solve().policy, 50)
    fit_result = run_in_worker(irl.maxent, env, demos, features)
    expected = irl.maxent(env, sample_demos(env, 50), features)
    assert fit_result.log_likelihood(demos) == pytest.approx(expected.log_likelihood(demos))
    visit_counts = env.mdp.visits(fit_result.policy, env.start)
    visit_matching_fit = run_in_worker(irl.match_visits, env, visit_counts, features)
    assert visit_matching_fit.weights == pytest.approx(expected.weights, rel=1e-3)


def test_demonstrations_from_frames_are_picklable(run_in_worker):
    frame = pd.DataFrame({"x": [0, 1], "y": [0, 0], "action": [0, None]})
    demos = run_in_worker(irl.demonstrations, [frame], False, "action")
    assert demos.states.tolist() == [[0, 0], [1, 0]]
    assert demos.actions.tolist() == [0, -1]


@pytest.mark.parametrize(
    "env", [irl.TableWorld(irl.gridworld()), irl.ContinuousGridworld(resolution=5)]
)
def test_clone_is_picklable(run_in_worker, env):
    demos = irl.rollout(env, env.expert, 5)
    policy = run_in_worker(irl.clone, env, demos)
    states = env.reset(50, np.random.default_rng(0))
    assert np.array_equal(policy.act(states), irl.clone(env, demos).act(states))


def test_route_model_is_picklable(run_in_worker):
    graph = make_city(25)
    trips = sample_trips(graph, 100)
    model = run_in_worker(irl.route_choice, graph, trips, FEATURE_NAMES)
    graph_view = nx.subgraph_view(graph, filter_node=lambda node: True)
    expected = irl.route_choice(graph_view, trips, FEATURE_NAMES)
    assert model.log_likelihood(trips) == pytest.approx(
        run_in_worker(expected.log_likelihood, trips)
    )
