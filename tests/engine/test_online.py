"""`train` with default arguments converges where basic on-policy training does not."""

import numpy as np
import pytest

import gflowlab as gfl
from tests import toys
from tools.problems import failure_modes
from tools.problems import gflownet as problems

GAUSSIAN_GRID = problems.make_gaussian_grid()
slow = pytest.mark.slow


def list_benchmark_cases():
    for name in problems.TUNING_PROBLEMS:
        if name.startswith(("8²", "16²")):
            yield name
        elif name.startswith("Sets"):
            yield pytest.param(name, marks=pytest.mark.training)
        elif not name.startswith(("32²", "64²", "8⁴", "DAG")):
            yield pytest.param(name, marks=slow)


@pytest.mark.parametrize("name", list(list_benchmark_cases()))
def test_default_training_reaches_benchmark_threshold(name, capsys):
    make_env, l1_threshold = problems.TUNING_PROBLEMS[name]
    for seed in range(2):
        agent = gfl.GFNAgent(make_env(), seed=seed)
        agent.train()
        assert agent.l1_error() <= l1_threshold and agent.report().converged
    assert capsys.readouterr().out == ""


@pytest.mark.training
@pytest.mark.parametrize(
    "loss", ["db", pytest.param("subtb", marks=slow), pytest.param("fm", marks=slow)]
)
def test_non_default_loss_converges_on_gaussian_grid(loss):
    agent = gfl.GFNAgent(GAUSSIAN_GRID, loss)
    agent.train()
    assert agent.l1_error() <= 0.05


def test_fixed_step_training_anneals_gaussian_grid_but_not_default_grid():
    gaussian_agent, grid_agent = gfl.GFNAgent(GAUSSIAN_GRID), gfl.GFNAgent(gfl.HyperGrid())
    temperatures = gaussian_agent.train(3000).temperature
    assert gaussian_agent.step == 3000 and gaussian_agent.l1_error() <= 0.05
    assert temperatures[400] > 10 and (temperatures[1500:] == 1).all()
    assert (grid_agent.train(500).temperature == 1).all()


def test_default_training_converges_after_mode_collapse():
    agent = gfl.GFNAgent(GAUSSIAN_GRID)
    history = agent.train(2000, anneal=False)
    report = agent.report()
    assert (history.temperature == 1).all() and np.median(history.loss[-100:]) < 0.01
    assert not report.converged and report.exact and report.error == pytest.approx(1, abs=0.02)
    assert "50% of the reward" in str(report) and "call agent.train()" in report.advice
    agent.train()
    assert agent.report().converged


def test_train_keeps_temperature_at_one_after_convergence():
    agent = gfl.GFNAgent(GAUSSIAN_GRID)
    agent.train()
    for step_count in (20, 300, None):
        history = agent.train(step_count)
        assert (history.temperature == 1).all() and agent.l1_error() <= 0.03
        assert max(snapshot.l1_error() for snapshot in history.snapshots) < 0.25


def test_train_with_steps_does_not_restart_annealing_without_missing_modes():
    agent = gfl.GFNAgent(gfl.HyperGrid(r0=1e-3))
    assert agent.train(600).temperature.max() > 1
    assert all((agent.train(100).temperature == 1).all() for _ in range(5))


@pytest.mark.parametrize("n_calls", [40, 8])
@pytest.mark.parametrize("env", [gfl.HyperGrid(2, 16, r0=1e-5), problems.make_sparse_grid()])
def test_train_converges_when_steps_are_split_across_calls(env, n_calls):
    agent = gfl.GFNAgent(env)
    for _ in range(n_calls):
        agent.train(4000 // n_calls, snapshots=0)
    assert agent.step == 4000 and agent.l1_error() <= 0.1


@pytest.mark.slow
def test_train_split_across_calls_converges_on_non_enumerable_environment():
    env = problems.NonEnumerableGrid(GAUSSIAN_GRID)
    agent = gfl.GFNAgent(env, hidden=(64, 64))
    for _ in range(40):
        agent.train(100, snapshots=0)
    assert env.compute_l1_error(agent) <= 0.1


def test_train_anneals_after_unannealed_training_or_interrupt(interrupt_after):
    pretrained_agent, interrupted_agent = gfl.GFNAgent(GAUSSIAN_GRID), gfl.GFNAgent(GAUSSIAN_GRID)
    pretrained_agent.train(1, compiled=False)
    pretrained_agent.train(400, anneal=False)
    with interrupt_after(800):
        interrupted_agent.train()
    assert "finishes the annealing" in interrupted_agent.report().advice
    for agent in (pretrained_agent, interrupted_agent):
        assert agent.train().temperature[0] > 1 and agent.report().converged


@pytest.mark.parametrize("steps", [None, 3000])
def test_train_converges_after_copy_to_new_rewards(steps):
    agent = gfl.GFNAgent(problems.make_gaussian_grid(centres=[(3, 3)]))
    agent.train()
    transferred_agent = agent.copy(env=GAUSSIAN_GRID)
    transferred_agent.train(steps)
    assert transferred_agent.l1_error() <= (0.05 if steps else 0.02)


def test_train_is_independent_of_unsampled_rewards():
    agent = gfl.GFNAgent(GAUSSIAN_GRID)
    is_sampled = GAUSSIAN_GRID.tally(agent.train(8).terminals) > 0
    assert not is_sampled.all() and len(agent.history.terminals) == 8 * 16
    for unsampled_reward in (1e30, 0.0):
        rewards = np.where(is_sampled, GAUSSIAN_GRID.rewards, unsampled_reward)
        modified_reward_agent = gfl.GFNAgent(gfl.HyperGrid.from_rewards(rewards))
        modified_reward_agent.train(8)
        assert toys.has_same_state(agent, modified_reward_agent)


@pytest.mark.training
def test_train_prints_report_when_step_budget_is_exhausted(capsys):
    agent = gfl.GFNAgent(gfl.HyperGrid(), hidden=(1,))
    agent.train()
    output = capsys.readouterr().out
    assert f"budget of {agent.step:,} steps" in output
    assert "Not converged" in output and "Next:" in output


@pytest.mark.parametrize(
    "loss",
    ["tb", *(pytest.param(loss, marks=pytest.mark.training) for loss in ("db", "subtb", "fm"))],
)
def test_train_assigns_negligible_probability_to_zero_reward_states(loss):
    rewards = np.zeros((8, 8))
    rewards[7, 0], rewards[5, 6] = 1e-30, 3e-30
    agent = gfl.GFNAgent(gfl.HyperGrid.from_rewards(rewards), loss)
    agent.train()
    assert agent.report().zero_reward_share == agent.distribution()[rewards == 0].sum() < 2e-3
    assert agent.distribution()[[7, 5], [0, 6]] == pytest.approx([0.25, 0.75], abs=0.01)
    assert np.isfinite(agent.record(agent.sample(50, explore=1)).log_reward).all()
    assert gfl.count_modes(agent.env, agent.sample(100).terminals).found == 2


@pytest.mark.training
def test_trained_agent_samples_mostly_valid_expressions():
    agent = gfl.GFNAgent(failure_modes.make_expression_env())
    assert agent.report().zero_reward_share > 0.7 and "have reward 0" in str(agent.report())
    agent.train(3000)
    expressions = agent.sample(2000).terminals
    is_valid = [failure_modes.evaluate_prefix_expression(text) is not None for text in expressions]
    assert np.mean(is_valid) >= 0.95
    assert agent.report().zero_reward_share == pytest.approx(1 - np.mean(is_valid), abs=0.02)


@pytest.mark.training
@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=slow) for seed in (0, 2, 3, 4))])
def test_archive_replay_prevents_mode_collapse(seed):
    """Without replay, seed 1 samples the second mode 16 times and then stops sampling that mode."""
    agent = gfl.GFNAgent(failure_modes.make_two_mode_env(), seed=seed)
    agent.train(4000, batch_size=64)  # These arguments equal those of the first round of `train()`.
    mode_fraction = np.mean([text.endswith("GCTTCG") for text in agent.sample(2000).terminals])
    assert mode_fraction == pytest.approx(0.5, abs=0.1)


@slow
def test_log_z_converges_on_non_enumerable_strings():
    env = problems.IndependentTokens()
    agent = gfl.GFNAgent(env, hidden=(64, 64))
    agent.train(3000)
    assert agent.log_z == pytest.approx(env.true_log_z, abs=0.1)


@pytest.mark.training
def test_random_search_finds_rare_suffix_before_first_step():
    """One string in 4,096 has the suffix, so 32,768 uniform samples have about eight."""
    agent = gfl.GFNAgent(failure_modes.make_two_mode_env("GCTTCG"))
    history = agent.train(snapshots=[1])
    agent = history.snapshots[1]
    archived_states = agent.env.decode_states(agent.state.archive.terminals)
    assert agent.step == 1 and any(text.endswith("GCTTCG") for text in archived_states)


def test_random_search_rejects_noisy_reward():
    rng = np.random.default_rng(0)
    agent = gfl.GFNAgent(gfl.Sequences("ACGT", 12, log_reward=lambda _: rng.normal()))
    with pytest.raises(ValueError, match="nois"):
        agent.train()
    assert agent.step == 0
