"""Tests of `GFNAgent.report`. tests/metrics/test_convergence.py covers synthetic inputs."""

import numpy as np
import pytest

import gflowlab as gfl
from tests import toys
from tools.problems import compositional, failure_modes
from tools.problems import gflownet as problems

GAUSSIAN_GRID = problems.make_gaussian_grid()
NON_ENUMERABLE_GRID = problems.NonEnumerableGrid(GAUSSIAN_GRID)


@pytest.mark.parametrize("steps", [0, 30, 300, 1000])
def test_exact_convergence_status_matches_l1_error(steps):
    agent = gfl.GFNAgent(GAUSSIAN_GRID)
    agent.train(steps)
    assert agent.report().converged == (agent.l1_error() <= 0.02)
    assert agent.report().converged or agent.report().advice


@pytest.mark.training
@pytest.mark.parametrize(
    "options",
    [{"steps": 2000, "anneal": False}, pytest.param({"steps": 60}, marks=pytest.mark.slow)],
)
def test_sampled_report_is_converged_only_after_annealing(options):
    agent = gfl.GFNAgent(NON_ENUMERABLE_GRID, hidden=(64, 64))
    agent.train(**options)
    assert not agent.report().converged and NON_ENUMERABLE_GRID.compute_l1_error(agent) > 0.05
    assert "call agent.train() with no arguments" in agent.report().advice
    agent.train()
    report = agent.report()
    assert report.converged and NON_ENUMERABLE_GRID.compute_l1_error(agent) <= 0.05
    assert not report.exact and "never sampled" in str(report)
    # `history.terminals` also includes the states sampled for convergence reports.
    assert len(agent.history.terminals) > 16 * len(agent.history.loss)


@pytest.mark.training
def test_sampled_report_estimates_mass_of_missing_mode():
    agent = gfl.GFNAgent(NON_ENUMERABLE_GRID, hidden=(64, 64))
    agent.train()
    first_mode_cells = [(x + 1, y + 1) for x, y in np.ndindex(5, 5)]
    agent.fit(first_mode_cells, lr=0.01)
    report, true_error = agent.report(), NON_ENUMERABLE_GRID.compute_l1_error(agent)
    assert true_error > 0.9 and report.error == pytest.approx(true_error, abs=0.15)
    assert not report.converged and "almost never sampled" in str(report)


@pytest.mark.training
def test_report_does_not_recommend_annealing_at_low_l1_error():
    agent = gfl.GFNAgent(NON_ENUMERABLE_GRID, hidden=(64, 64))
    agent.train(1500)
    assert NON_ENUMERABLE_GRID.compute_l1_error(agent) < 0.04
    assert "anneal" not in agent.report().advice and "new agent" not in agent.report().advice
    assert (agent.train().temperature == 1).all() and agent.report().converged


@pytest.mark.training
def test_report_detects_unsampled_optimum_and_training_converges():
    high_reward_string = "GATTACA"
    agent = gfl.GFNAgent(failure_modes.make_single_optimum_env(high_reward_string, height=1e5))
    history = agent.train(100)
    # Without `high_reward_string`, the samples are consistent with a uniform reward.
    assert high_reward_string not in history.terminals
    report = agent.report()
    assert not report.converged and report.error == agent.l1_error() > 1.5
    assert agent.report() == report
    agent.train()
    assert agent.report().converged


@pytest.mark.training
def test_report_does_not_score_every_state_of_untrained_agent():
    env, _ = compositional.make_binding_env()
    agent = gfl.GFNAgent(env)
    assert not agent.report().exact and env.reward_calls <= 2048
    assert agent.l1_error() == agent.report().error
    # The upper bound includes three `verify_reward` calls, which rescore up to 16 states each.
    assert 65_536 <= env.reward_calls <= 65_536 + 3 * 16


def test_log_z_is_initialized_from_uniform_estimate_and_preserved_by_copy():
    env = toys.make_strings(reward=lambda text: 1)
    agent = gfl.GFNAgent(env)
    for _ in range(3):
        agent.train(1, anneal=False, lr_log_z=0)
        assert agent.log_z == pytest.approx(np.log(3 + 9 + 27 + 81))
        agent = agent.copy(env=env)
