"""Checkpoint tests. The fixtures in checkpoints/ are from releases; never regenerate them."""

import json
from pathlib import Path

import numpy as np
import pytest

import gflowlab as gfl
from gflowlab import losses
from tests import toys
from tools.problems import gflownet as problems

GRID = gfl.HyperGrid()
CHECKPOINT_DIRECTORY = Path(__file__).with_name("checkpoints")
VERSION_1_PATH = CHECKPOINT_DIRECTORY / "version_1.npz"


def test_training_resumes_exactly_from_checkpoint(tmp_path):
    agent = gfl.GFNAgent(GRID, seed=3, temperature=2)
    agent.train(200, replay=0.5)
    agent.sample(5)
    agent.save(tmp_path / "agent.gfn")
    assert [path.name for path in tmp_path.iterdir()] == ["agent.gfn"]
    loaded_agent = gfl.GFNAgent.load(str(tmp_path / "agent.gfn"), gfl.HyperGrid())
    for resumed_agent in (agent, loaded_agent):
        resumed_agent.train(200, replay=0.5)
    assert toys.has_same_state(agent, loaded_agent)
    assert np.array_equal(agent.sample(50).actions, loaded_agent.sample(50).actions)


@pytest.mark.training
def test_load_restores_version_1_checkpoint():
    """The checkpoint was saved after 500 SubTB steps with replay on the default grid."""
    agent = gfl.GFNAgent.load(VERSION_1_PATH, GRID)
    replay_buffer, train_state = agent.state.replay_buffer, agent.state.train_state
    assert (agent.loss, agent.loss_args, agent.hidden) == ("subtb", {"lam": 0.8}, (16, 16))
    assert (agent.step, agent.seed, agent.n_sample_calls, agent.temperature) == (500, 7, 1, 1.5)
    assert (replay_buffer.terminals.shape, replay_buffer.n_added) == ((100, 2), 4000)
    assert agent.log_z == pytest.approx(2.841863, abs=1e-5)
    assert agent.l1_error() == pytest.approx(0.082945, abs=1e-5)
    with np.load(VERSION_1_PATH) as checkpoint_file:
        assert np.array_equal(train_state.momenta.model[2], checkpoint_file["momenta.2"])
        assert np.array_equal(train_state.velocities.log_z, checkpoint_file["velocities.6"])
    agent.train(replay=0.5, replay_size=100)
    assert agent.l1_error() < 0.02 and agent.history.temperature.max() == 1.5


@pytest.mark.training
def test_load_preserves_policy_of_version_1_checkpoint_with_unscaled_features():
    """The checkpoint was trained for 300 steps; the expected P_F was computed by version 1."""
    env = problems.make_price_subset_graph(
        lambda items: [sum(problems.PRICES[i] for i in items) // 100, len(items) - 1, 7]
    )
    agent = gfl.GFNAgent.load(CHECKPOINT_DIRECTORY / "version_1_features.npz", env)
    expected = np.loadtxt(CHECKPOINT_DIRECTORY / "version_1_features.txt")
    np.testing.assert_allclose(agent.policy().forward, expected, atol=1e-4)
    agent.train()
    assert agent.report().converged


def test_load_restores_version_2_checkpoint():
    """The checkpoint was saved after an interrupt during annealing, with replay enabled."""
    agent = gfl.GFNAgent.load(CHECKPOINT_DIRECTORY / "version_2.npz", problems.make_gaussian_grid())
    training_progress = agent.state.progress
    assert (agent.loss, agent.hidden, agent.seed, agent.step) == ("db", (16, 16), 5, 200)
    assert (agent.state.replay_buffer.n_added, training_progress.annealed_steps) == (1600, 200)
    assert training_progress.anneal_level == pytest.approx(1.5 * (1 - 199 / 500))
    assert (agent.log_z, agent.l1_error()) == pytest.approx((4.92645, 1.57012), abs=1e-4)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("version", [2, 3])
def test_checkpoint_with_python_reward_keeps_scored_states(version):
    """Each checkpoint was saved after `train(300)` on strings with `reward=len`."""
    path = CHECKPOINT_DIRECTORY / f"version_{version}_strings.npz"
    agent = gfl.GFNAgent.load(path, toys.make_strings(reward=len))
    with np.load(path) as checkpoint_file:
        terminals = checkpoint_file["landmarks" if version == 2 else "archive.terminals"]
        assert np.array_equal(toys.get_model_weights(agent)[0], checkpoint_file["parameters.0"])
    assert len(terminals) > 10 and np.array_equal(agent.state.archive.terminals, terminals)
    assert agent.step == 300 and agent.l1_error() < 0.05
    agent.train()
    assert agent.report().converged
    with pytest.warns(UserWarning, match="other rewards"):
        gfl.GFNAgent.load(path, toys.make_strings(reward=lambda text: 1 + len(text)))
    with pytest.raises(ValueError, match="other states"):
        gfl.GFNAgent.load(path, gfl.Sequences("CBA", max_length=4, reward=len))


def make_knapsack(**options):
    options = {"reward": lambda items: 1 + sum(items)} | options
    return gfl.Subsets(range(6), weights=range(1, 7), capacity=12, **options)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("name", "make_env", "saved_error"),
    [
        ("version_2_sets", make_knapsack, 0.0377001),
        ("version_3_sets", make_knapsack, 0.0359192),
        pytest.param(
            "version_2_dags",
            lambda: gfl.DAGs("xyz", reward=lambda edges: 1 + len(edges)),
            0.0603979,
            marks=pytest.mark.training,
        ),
    ],
)
def test_any_order_checkpoint_resumes_with_default_order_env(name, make_env, saved_error, tmp_path):
    """`saved_error` is the L1 error when the checkpoint was saved, after `train(300)`."""
    env = make_env()
    agent = gfl.GFNAgent.load(CHECKPOINT_DIRECTORY / f"{name}.npz", env)
    assert (env.order, agent.env.order, agent.step) == ("fixed", "any", 300)
    assert np.abs(agent.distribution() - env.target).sum() == pytest.approx(saved_error, abs=1e-5)
    assert env.reward_calls == agent.env.reward_calls <= env.n_terminals + 2 * 16
    agent.train(2000)
    assert agent.l1_error() < saved_error
    agent.save(tmp_path / "agent")
    assert toys.has_same_state(gfl.GFNAgent.load(tmp_path / "agent", make_env()), agent)
    assert agent.copy(env=make_env()).l1_error() == agent.l1_error()


def make_fixed_order_knapsack():
    return make_knapsack(reward=None, log_reward=lambda items: 0.3 * sum(items))


@pytest.mark.filterwarnings("error::UserWarning")
def test_version_4_knapsack_keeps_its_policy_and_resumes():
    """The expected L1 error was computed by version 4, after `train(300)`."""
    path = CHECKPOINT_DIRECTORY / "version_4_knapsack.npz"
    agent = gfl.GFNAgent.load(path, make_fixed_order_knapsack())
    assert agent.step == 300 and agent.l1_error() == pytest.approx(0.0212104, abs=1e-5)
    agent.train(300)
    assert agent.l1_error() < 0.0212104


def test_version_1_conditional_knapsack_keeps_its_policy(tmp_path):
    """The expected L1 error was computed by version 1, after `train(steps=160)`."""
    envs = [make_fixed_order_knapsack()]
    path = CHECKPOINT_DIRECTORY / "conditional_version_1_knapsack.npz"
    gfl.ConditionalAgent.load(path, envs).save(tmp_path / "agent")
    agent = gfl.ConditionalAgent.load(tmp_path / "agent", envs)
    assert agent.step == 160
    assert agent.condition_on(0.8).l1_error() == pytest.approx(0.1298889, abs=1e-5)


@pytest.mark.filterwarnings("error::UserWarning")
def test_version_5_fixed_size_sets_keep_their_policy():
    """The expected L1 error was computed by version 5, after `train(100)`."""
    env = gfl.Subsets(range(7), 3, log_reward=lambda items: 0.3 * sum(items))
    agent = gfl.GFNAgent.load(CHECKPOINT_DIRECTORY / "version_5_sets.npz", env)
    assert agent.step == 100 and agent.l1_error() == pytest.approx(0.1709231, abs=1e-5)


LONG_STRINGS = ["AB" * 12, "A" * 24]


def make_long_strings(**options):
    return gfl.Sequences("AB", 24, log_reward=lambda text: text.count("AB"), **options)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("options", [{}, {"positional": False}])
def test_version_5_strings_keep_their_policy(options, tmp_path):
    """The expected values were computed by version 5, after `train(40)`."""
    path = CHECKPOINT_DIRECTORY / "version_5_strings.npz"
    gfl.GFNAgent.load(path, make_long_strings(**options)).save(tmp_path / "agent")
    agent = gfl.GFNAgent.load(tmp_path / "agent", make_long_strings(**options))
    assert agent.step == 40
    assert agent.log_prob(LONG_STRINGS) == pytest.approx([-15.35380, -21.24929], abs=1e-4)


@pytest.mark.training
def test_version_5_strings_resume_training():
    """Version 5 reported an L1 error of 0.74."""
    agent = gfl.GFNAgent.load(CHECKPOINT_DIRECTORY / "version_5_strings.npz", make_long_strings())
    agent.train(1000)
    assert agent.step == 1040 and agent.report().error < 0.2


def test_version_2_conditional_strings_keep_their_policy():
    """The expected values were computed by version 2, after `train(steps=160)`."""
    path = CHECKPOINT_DIRECTORY / "conditional_version_2_strings.npz"
    agent = gfl.ConditionalAgent.load(path, [make_long_strings()]).condition_on(0.8)
    assert agent.log_prob(LONG_STRINGS) == pytest.approx([-12.48314, -25.67446], abs=1e-4)


def test_fixed_order_checkpoint_rejects_any_order_env(tmp_path):
    gfl.GFNAgent(make_knapsack()).save(tmp_path / "agent")
    with pytest.raises(ValueError, match="order='any'.*other states"):
        gfl.GFNAgent.load(tmp_path / "agent", make_knapsack(order="any"))


@pytest.mark.training
def test_interrupted_annealing_resumes_after_load(tmp_path, interrupt_after):
    agent = gfl.GFNAgent(toys.Bits(6, bonus=2.0))
    with interrupt_after(100):
        agent.train(1000, snapshots=[100])
    agent.save(tmp_path / "agent")
    loaded_agent = gfl.GFNAgent.load(tmp_path / "agent", toys.Bits(6, bonus=2.0))
    for resumed_agent in (agent, loaded_agent):
        assert resumed_agent.train(300).temperature[0] > 1
    assert toys.has_same_state(agent, loaded_agent) and len(loaded_agent.state.archive) > 10


@pytest.mark.parametrize(
    ("make_env", "message"),
    [
        (lambda: gfl.HyperGrid(r0=0.1), "r0=0.01.*other rewards"),
        (lambda: gfl.HyperGrid(size=9), "other states"),
        (lambda: gfl.HyperGrid.from_rewards(np.ones((7, 9))), "other states"),
        (toys.make_subsets, "other states"),
    ],
)
def test_load_rejects_mismatched_environment(make_env, message):
    with pytest.raises(ValueError, match=message):
        gfl.GFNAgent.load(VERSION_1_PATH, make_env())


def test_corrupted_checkpoint_raises_or_loads_unchanged(tmp_path):
    checkpoint_bytes, path = VERSION_1_PATH.read_bytes(), tmp_path / "agent"
    for corrupted_bytes in (b"", b"not an agent", checkpoint_bytes[:100], checkpoint_bytes[:-30]):
        path.write_bytes(corrupted_bytes)
        with pytest.raises(ValueError, match="damaged"):
            gfl.GFNAgent.load(path, GRID)
    original_agent = gfl.GFNAgent.load(VERSION_1_PATH, GRID)
    for i in range(0, len(checkpoint_bytes), 61):
        path.write_bytes(
            checkpoint_bytes[:i] + bytes([checkpoint_bytes[i] ^ 0xFF]) + checkpoint_bytes[i + 1 :]
        )
        try:
            assert toys.has_same_state(gfl.GFNAgent.load(path, GRID), original_agent)
        except ValueError as error:
            assert "damaged" in str(error)


def test_load_rejects_newer_version_and_pickle(tmp_path):
    np.savez(tmp_path / "new.npz", about=json.dumps({"version": 7}))
    with pytest.raises(ValueError, match="version 7: upgrade"):
        gfl.GFNAgent.load(tmp_path / "new.npz", GRID)
    np.savez(tmp_path / "pickle.npz", about=np.array({"version": 1}))
    with pytest.raises(ValueError, match="not a checkpoint"):
        gfl.GFNAgent.load(tmp_path / "pickle.npz", GRID)


def test_interrupted_save_leaves_existing_file_unchanged(tmp_path, monkeypatch):
    def write_half_and_interrupt(file, **arrays):
        file.write(b"half")
        raise KeyboardInterrupt

    path = tmp_path / "agent"
    path.write_bytes(b"old")
    monkeypatch.setattr(np, "savez_compressed", write_half_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        gfl.GFNAgent(GRID).save(path)
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def test_train_after_load_raises_unless_custom_loss_is_passed(tmp_path):
    def compute_loss(record):
        return losses.trajectory_balance(record)

    gfl.GFNAgent(GRID, compute_loss).save(tmp_path / "agent")
    loaded_agent = gfl.GFNAgent.load(tmp_path / "agent", GRID)
    assert loaded_agent.distribution().sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="loss=your_loss"):
        loaded_agent.train()
    assert gfl.GFNAgent.load(tmp_path / "agent", GRID, loss=compute_loss).loss is compute_loss
