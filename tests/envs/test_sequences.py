"""The `positional` model of `Sequences`, and the training defaults that come with it."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

import gflowlab as gfl
from tests import toys
from tools.benchmarks.reference import estimate_l1_error


class CustomSequences(gfl.Sequences):
    pass


@pytest.mark.parametrize(
    ("env_class", "length", "options", "expected"),
    [
        (gfl.Sequences, 20, {}, True),
        (gfl.Sequences, 176, {}, True),  # 177 * 176 * 4 * 4 = 498,432 skip weights
        (gfl.Sequences, 177, {}, False),
        (gfl.Sequences, 5, {}, False),
        (gfl.Sequences, 5, {"positional": True}, True),
        (gfl.Sequences, 20, {"positional": False}, False),
        (gfl.Sequences, 20, {"both_ends": True}, False),
        (CustomSequences, 20, {}, False),
    ],
)
def test_default_model_has_positional_kernels(env_class, length, options, expected):
    env = env_class("ACGT", length, reward=len, **options)
    assert env.positional is expected
    assert len(toys.get_model_weights(gfl.GFNAgent(env))) == (8 if expected else 6)


@pytest.mark.parametrize(
    ("env_class", "options", "error_class"),
    [
        (gfl.Sequences, {"positional": True, "both_ends": True}, ValueError),
        (CustomSequences, {"positional": True}, ValueError),
        (gfl.Sequences, {"positional": "no"}, ValueError),
    ],
)
def test_invalid_positional_raises(env_class, options, error_class):
    with pytest.raises(error_class, match="positional="):
        env_class("AB", 4, reward=len, **options)


def test_agent_rejects_env_with_other_model(tmp_path):
    agent = gfl.GFNAgent(gfl.Sequences("ACGT", 20, reward=len))
    plain_env = gfl.Sequences("ACGT", 20, reward=len, positional=False)
    agent.save(tmp_path / "agent")
    with pytest.raises(ValueError, match="positional=False.*other states"):
        gfl.GFNAgent.load(tmp_path / "agent", plain_env)
    with pytest.raises(ValueError, match="positional=False.*other states"):
        agent.copy(env=plain_env)


@pytest.mark.training
def test_train_learns_interactions_between_distant_positions():
    """Position i interacts only with position i + 6, so Z is a product over the six pairs."""
    couplings = np.random.default_rng(0).normal(0, 1.5, (6, 4, 4))
    scores = [
        dict(zip(itertools.product("ACGT", repeat=2), table.ravel(), strict=True))
        for table in couplings
    ]
    env = gfl.Sequences(
        "ACGT", 12, log_reward=lambda text: sum(scores[i][text[i], text[i + 6]] for i in range(6))
    )
    agent = gfl.GFNAgent(env)
    history = agent.train()
    assert agent.step == 1500 and agent.report().converged
    assert estimate_l1_error(agent, logsumexp(couplings, axis=(1, 2)).sum()) < 0.02
    # The history includes the samples of the random search.
    assert len(history.terminals) >= 32_768 + 64 * 1500
    assert env.reward_calls >= len(set(history.terminals))
