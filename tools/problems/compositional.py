"""Strings with rewards in plain Python, each with its exact answer."""

import itertools

import numpy as np
from scipy.special import logsumexp

import gflowlab as gfl


def make_bigram_env(alphabet="ACGT", length=32, seed=0, **env_args):
    """Return strings whose log R has a term per adjacent pair, and log Z from a matrix power."""
    bigram_scores = np.random.default_rng(seed).normal(size=(len(alphabet), len(alphabet)))
    bigrams = map("".join, itertools.product(alphabet, repeat=2))
    score_by_bigram = dict(zip(bigrams, bigram_scores.ravel(), strict=True))

    def compute_log_reward(text):
        return sum(score_by_bigram[text[i : i + 2]] for i in range(length - 1))

    log_z = np.log(np.linalg.matrix_power(np.exp(bigram_scores), length - 1).sum())
    return gfl.Sequences(alphabet, length, log_reward=compute_log_reward, **env_args), log_z


def make_binding_env(seed=0, noise=0.22):
    """Return DNA 8-mers with a synthetic binding score from 0 to 1, and the table of rewards.

    The score has two motifs, at any offset on either strand, plus noise. The reward is its cube.
    """
    rng = np.random.default_rng(seed)
    tokens = np.indices((4,) * 8).reshape(8, -1).T
    motif_scores = [
        motif[np.arange(5), strand[:, offset : offset + 5]].sum(axis=1)
        for motif in rng.normal(size=(2, 5, 4))
        for strand in (tokens, 3 - tokens[:, ::-1])
        for offset in range(4)
    ]
    binding_scores = logsumexp(motif_scores, axis=0) + noise * rng.normal(size=len(tokens))
    binding_scores = (binding_scores - binding_scores.min()) / np.ptp(binding_scores)
    strings = map("".join, itertools.product("ACGT", repeat=8))
    rewards = dict(zip(strings, (binding_scores**3).tolist(), strict=True))
    return gfl.Sequences("ACGT", 8, reward=rewards.get), rewards
