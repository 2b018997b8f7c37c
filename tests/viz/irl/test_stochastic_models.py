"""Plots of route choice models and of soft-optimal policies."""

import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure

from gflowlab import irl, viz
from tools.problems.cities import COSTS, FEATURE_NAMES, make_city, sample_trips


def test_plot_route_draws_minimum_cost_route():
    graph = make_city(25)
    model = irl.route_model(graph, FEATURE_NAMES, COSTS)
    ax = viz.plot_route(model, 0, 24, sample_trips(graph, 5), ax=Figure().subplots())
    [line] = [line for line in ax.lines if line.get_label() == "route"]
    expected = [[graph.nodes[node][axis] for axis in "xy"] for node in model.route(0, 24)]
    assert line.get_xydata().tolist() == expected


def test_plot_route_lays_out_graph_without_positions():
    graph = nx.MultiDiGraph()
    nx.add_cycle(graph, ["home", "a", "work"], length=1)
    model = irl.route_model(graph, "length", 1)
    assert len(viz.plot_route(model, "home", "work", ax=Figure().subplots()).lines) == 3
    with pytest.raises(ValueError, match=r"no \(x, y\) for the node 'a'"):
        viz.plot_route(model, "home", "work", positions={"home": (0, 0)})


def test_plot_actions_omits_arrows_of_unavailable_actions():
    mdp = irl.gridworld(2)
    mdp.action_mask[0, :2] = False
    uniform_policy = mdp.action_mask / mdp.action_mask.sum(axis=1, keepdims=True)
    [arrows] = viz.plot_actions(mdp, uniform_policy).collections
    is_at_origin = (arrows.X == 0) & (arrows.Y == 0)
    assert arrows.N == 10
    assert np.sign([arrows.U, arrows.V]).T[is_at_origin].tolist() == [[-1, 0], [0, -1]]


def test_plot_actions_scales_arrows_by_action_probability():
    mdp = irl.gridworld(3)
    policy = mdp.soft_solve().policy
    [arrows] = viz.plot_actions(mdp, policy, ax=Figure().subplots()).collections
    assert np.hypot(arrows.U, arrows.V).tolist() == pytest.approx(0.8 * policy[:8].ravel())
