"""Compute the quantities from which `metrics.convergence` builds a report."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from gflowlab.engine import inference
from gflowlab.engine.model import ModelConfig
from gflowlab.engine.seeding import Stream
from gflowlab.engine.state import AgentState, TrainState
from gflowlab.envs.arrays import compute_log, compute_row_keys
from gflowlab.envs.base import Environment
from gflowlab.envs.enumerable import require_enumerable
from gflowlab.metrics import convergence, exact
from gflowlab.metrics.convergence import ImportanceWeights, Report, ScoredStates, TrainingSummary

N_REPORT_SAMPLES = 2048
#: Default number of backward trajectories per state in `log_prob`.
DEFAULT_BACKWARD_TRAJECTORIES = 32
#: The number of backward trajectories in the first estimate of log p of each archived state.
SCREENING_TRAJECTORIES = 1
#: The number of backward trajectories in the second estimate of log p of an under-sampled state.
CONFIRMING_TRAJECTORIES = 16
MAX_CONFIRMED_STATES = 128  #: Maximum number of under-sampled states that get a second estimate.
#: An enumerable environment is evaluated exactly if the estimated L1 error is at most this value.
MAX_ERROR_TO_CONFIRM = 0.1
#: Maximum number of reward calls per training sample when exact evaluation confirms an estimate.
MAX_CONFIRMATION_COST = 20


class Samples(NamedTuple):
    """Terminal states sampled from P_F."""

    terminals: np.ndarray
    log_rewards: np.ndarray
    log_proposals: np.ndarray


@dataclass(frozen=True)
class Evaluation:
    """A convergence report and the data that determines the next training round."""

    report: Report
    samples: Samples | None = None  #: The samples that were scored for `report`.
    #: The encoded under-sampled states and their log-rewards. Set only for a Python reward.
    missed_states: tuple[np.ndarray, np.ndarray] | None = None


def compute_distribution(model_config: ModelConfig, state: AgentState) -> np.ndarray:
    """Return the exact probability of each terminal state, shaped like `env.target`."""
    env = require_enumerable(model_config.env)
    # A fixed-order state graph may exceed the enumeration limit, so score only the terminal states.
    if env.training_defaults.position_specific:
        terminals = env.get_terminal_rows()
        return softmax(
            inference.estimate_log_probs(model_config, state.train_state, terminals, 1, [0])
        )
    policies = inference.compute_policies(model_config, state.train_state, env.all_rows())
    return exact.end_distribution(env, policies.forward)


def compute_log_probs(
    model_config: ModelConfig,
    state: AgentState,
    terminals: np.ndarray,
    n_trajectories: int | None,
    seed: int,
) -> np.ndarray:
    """Return log p(x): exact if `n_trajectories` is None and `env` is a tree or enumerable."""
    env, model_config = model_config.env, model_config.with_program_cache()
    if n_trajectories is None and env.is_enumerable and env.n_back_actions > 1:
        indices = require_enumerable(env).get_terminal_indices(terminals)
        return compute_log(compute_distribution(model_config, state).ravel()[indices])
    keys = compute_row_keys(terminals)
    _, unique_indices, inverse_indices = np.unique(keys, return_index=True, return_inverse=True)
    log_probs = inference.estimate_log_probs(
        model_config,
        state.train_state,
        terminals[unique_indices],
        n_trajectories or DEFAULT_BACKWARD_TRAJECTORIES,
        seed=[seed, Stream.LOG_PROB],
    )
    return log_probs[inverse_indices]


def draw_samples(model_config: ModelConfig, train_state: TrainState, seed: list[int]) -> Samples:
    """Sample and score `N_REPORT_SAMPLES` terminal states, without exploration."""
    trajectories = inference.sample_forward(
        model_config, train_state, N_REPORT_SAMPLES, explore=0.0, seed=seed
    )
    log_ratios = inference.compute_log_ratios(model_config, train_state, trajectories)
    return Samples(trajectories.encoded_terminals, trajectories.log_rewards, log_ratios)


def can_evaluate_exactly(
    env: Environment, state: AgentState, is_training: bool, calls_per_sample: int = 1
) -> bool:
    """Return whether exact evaluation costs at most `calls_per_sample` per training sample.

    Scores that are already cached are ignored if `is_training`, so that a seed is reproducible.
    """
    if not env.is_enumerable or not env.python_reward:
        return env.is_enumerable
    env = require_enumerable(env)
    if env.is_fully_scored and not is_training:
        return True
    n_samples = max(state.archive.n_samples, len(state.archive))
    return env.n_terminals <= calls_per_sample * n_samples + N_REPORT_SAMPLES


def evaluate_agent(
    model_config: ModelConfig,
    state: AgentState,
    temperature: float,
    seed: int,
    is_training: bool = False,
) -> Evaluation:
    """Evaluate `state` exactly if the reward-call budget allows, and otherwise from samples."""
    env, model_config = model_config.env, model_config.with_program_cache()
    progress = state.progress
    summary = TrainingSummary(
        n_steps=progress.steps_on_reward,
        annealed_steps=progress.annealed_steps,
        is_annealing=bool(progress.anneal_level),
        last_method=progress.last_method,
        hidden=model_config.hidden,
    )
    report_seed = [seed, Stream.REPORT, state.step]

    @cache
    def get_samples() -> Samples:
        return draw_samples(model_config, state.train_state, report_seed)

    def compute_weights() -> ImportanceWeights:
        samples = get_samples()
        return ImportanceWeights(samples.log_rewards / temperature - samples.log_proposals)

    samples = None
    if not can_evaluate_exactly(env, state, is_training):
        samples, weights = get_samples(), compute_weights()
        report = convergence.build_sampled_report(
            weights,
            samples.log_rewards / temperature,
            score_archive(model_config, state, weights.log_z, report_seed),
            summary,
            n_terminals=require_enumerable(env).n_terminals if env.is_enumerable else None,
        )
        should_confirm = report.error <= MAX_ERROR_TO_CONFIRM and can_evaluate_exactly(
            env, state, is_training, MAX_CONFIRMATION_COST
        )
        if not should_confirm:
            return Evaluation(report, samples)

    env = require_enumerable(env)
    learned_distribution = compute_distribution(model_config, state)
    target_distribution = env.compute_tempered_target(temperature)
    zero_reward_share = float(learned_distribution[env.log_rewards == -np.inf].sum())
    report = convergence.build_exact_report(
        learned_distribution, target_distribution, zero_reward_share, summary, compute_weights
    )
    is_undersampled_state = convergence.find_undersampled(
        learned_distribution, target_distribution
    ).ravel()
    missed_states = None
    if env.python_reward and is_training and is_undersampled_state.any():
        missed_states = (
            env.get_terminal_rows()[is_undersampled_state],
            env.log_rewards[is_undersampled_state],
        )
    return Evaluation(report, samples, missed_states)


def score_archive(
    model_config: ModelConfig, state: AgentState, log_z: float, seed: list[int]
) -> ScoredStates:
    """Estimate the agent's current log p for each distinct state of its archive."""
    terminals, log_rewards, log_masses = state.archive.estimate_masses()
    log_probs = inference.estimate_log_probs(
        model_config, state.train_state, terminals, SCREENING_TRAJECTORIES, seed
    )
    scored_states = ScoredStates(log_rewards, log_masses, log_probs)
    # With one backward action, `log_probs` is already exact.
    if model_config.env.n_back_actions > 1:
        undersampled_indices = np.flatnonzero(scored_states.find_undersampled(log_z))
        mass_order = np.argsort(-np.maximum(log_masses, log_rewards)[undersampled_indices])
        undersampled_indices = undersampled_indices[mass_order[:MAX_CONFIRMED_STATES]]
        log_probs[undersampled_indices] = inference.estimate_log_probs(
            model_config,
            state.train_state,
            terminals[undersampled_indices],
            CONFIRMING_TRAJECTORIES,
            seed,
        )
    return scored_states
