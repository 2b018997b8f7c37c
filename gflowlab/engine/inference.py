"""Inference with an agent's weights: sample and score trajectories, and compute policies.

Inputs are processed in blocks of one size, so a different input count causes no recompilation.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from scipy.special import logsumexp

from gflowlab._utils import validation
from gflowlab.annealing import apply_reward_floor
from gflowlab.engine.compilation import get_compiled_function
from gflowlab.engine.fast import selection
from gflowlab.engine.model import ModelConfig, assign_weights, get_weights
from gflowlab.engine.runtime import use_cpu
from gflowlab.engine.state import TrainState
from gflowlab.engine.tracing import is_builtin_env
from gflowlab.envs.base import Environment
from gflowlab.envs.compositional import CompositionalEnv
from gflowlab.envs.enumerable import require_enumerable
from gflowlab.network import MLP, Network, masked_policy
from gflowlab.record import Record
from gflowlab.results import Paths, Probabilities
from gflowlab.trajectories import (
    TrajectoryBatch,
    compute_log_flow,
    replay_actions,
    sample_backward_trajectories,
    score_trajectories,
)

#: The limit on the trajectory count times `env.max_steps` in one call.
MAX_SAMPLED_STEPS = 200_000_000
MAX_BLOCK_LOGITS = 2**20  #: Maximum number of logits per block of sampled trajectories.
SCORED_STATES_PER_BLOCK = 8192
#: Maximum number of trajectories in memory in `estimate_log_probs`.
MAX_BACKWARD_TRAJECTORIES = 2**15


def sample_forward(
    model_config: ModelConfig, state: TrainState, n: int, explore: float, seed: Any
) -> Paths:
    """Sample `n` trajectories from P_F, with random actions at the rate `explore`."""
    env = model_config.env
    n = _validate_count(env, "n", n)
    initial_states = np.broadcast_to(env.start_state, (n, len(env.start_state)))
    argument = np.float32(explore), np.int64(n)
    outputs = _map_blocks(
        model_config, state, _sample_forward_block, initial_states, argument, seed
    )
    return _convert_to_paths(env, *outputs)


def sample_backward(
    model_config: ModelConfig, state: TrainState, terminals: np.ndarray, greedy: bool, seed: Any
) -> Paths:
    """Sample one trajectory from P_B to each of `terminals` [n, D]."""
    env = model_config.env
    _validate_count(env, "len(terminals)", len(terminals))
    outputs = _map_blocks(
        model_config, state, _sample_backward_block, terminals, np.bool_(greedy), seed
    )
    return _convert_to_paths(env, *outputs)


def compute_log_ratios(model_config: ModelConfig, state: TrainState, paths: Paths) -> np.ndarray:
    """Return log P_F(trajectory) - log P_B(trajectory | terminal state), float64 [n]."""
    inputs = np.column_stack([paths.actions, paths.encoded_terminals]).astype(np.int32)
    block_size = max(SCORED_STATES_PER_BLOCK // model_config.env.max_steps, 1)
    (log_ratios,) = _map_blocks(model_config, state, _score_block, inputs, block_size=block_size)
    return log_ratios.astype(float)


def estimate_log_probs(
    model_config: ModelConfig,
    state: TrainState,
    terminals: np.ndarray,
    n_trajectories: int,
    seed: list[int],
) -> np.ndarray:
    """Estimate log p(x) as the log of the mean of P_F / P_B over backward trajectories from x."""
    if model_config.env.n_back_actions == 1:  # In a tree, each state has exactly one trajectory.
        n_trajectories = 1
    group_size = max(MAX_BACKWARD_TRAJECTORIES // n_trajectories, 1)
    log_sums = [np.empty(0)]
    for start_index in range(0, len(terminals), group_size):
        repeated_terminals = terminals[start_index : start_index + group_size].repeat(
            n_trajectories, axis=0
        )
        trajectories = sample_backward(
            model_config, state, repeated_terminals, greedy=False, seed=[*seed, start_index]
        )
        log_ratios = compute_log_ratios(model_config, state, trajectories)
        log_sums.append(logsumexp(log_ratios.reshape(-1, n_trajectories), axis=1))
    return np.concatenate(log_sums) - np.log(n_trajectories)


def compute_policies(
    model_config: ModelConfig, state: TrainState, states: np.ndarray
) -> Probabilities:
    """Return both masked policies and the log-flow at `states` [n, D]."""
    env = model_config.env
    block_size = min(require_enumerable(env).n_states, 4096) if env.is_enumerable else 256
    outputs = _map_blocks(model_config, state, _compute_policy_block, states, block_size=block_size)
    forward_probs, backward_probs, log_flow = (array.astype(float) for array in outputs)
    # Renormalise in float64. The minimum divisor of 0.5 avoids 0 / 0 for P_B at the initial state.
    for policy in (forward_probs, backward_probs):
        policy /= np.maximum(policy.sum(axis=1, keepdims=True), 0.5)
    return Probabilities(forward_probs, backward_probs, log_flow + state.log_z_offset)


def build_record(
    model_config: ModelConfig, state: TrainState, paths: Paths, temperature: float
) -> Record:
    """Score `paths` eagerly, so that the record's tensors have values."""
    env, statistics = model_config.env, state.reward_statistics
    log_rewards = env.compute_log_rewards(paths.encoded_terminals) - statistics.offset
    finite_log_rewards = log_rewards[log_rewards > -np.inf]
    max_log_reward = finite_log_rewards.max(initial=statistics.max_log_reward)
    log_range = max(max_log_reward - finite_log_rewards.min(initial=statistics.min_log_reward), 0.0)
    with use_cpu():
        tempered_log_rewards = apply_reward_floor(
            env,
            tf.constant(log_rewards / temperature, tf.float32),
            max_log_reward=np.float32(
                max_log_reward / temperature if max_log_reward > -np.inf else 0
            ),
            log_range=np.float32(log_range / temperature),
            anneal_fraction=tf.constant(0.0),
            compress=tf.constant(False),
        )
        with tf.init_scope():  # Exclude the assignments from any enclosing gradient tape.
            network = assign_weights(model_config.build_network(), get_weights(state))
        # Make `log_z` a constant, so that a gradient tape watches only the model's variables.
        network.log_z = tf.constant(state.parameters.log_z)
        batch_fields = paths.replay_states(), paths.actions, paths.lengths, paths.encoded_terminals
        batch = TrajectoryBatch(*(tf.constant(field, tf.int32) for field in batch_fields))
        return score_trajectories(network, batch, tempered_log_rewards)


def validate_lengths(env: Environment, lengths: np.ndarray) -> None:
    """Reject truncated trajectories, which would bias every result."""
    if (lengths > env.max_steps).any():
        raise ValueError(
            f"A trajectory on {env!r} did not end within max_steps={env.max_steps}. Raise "
            "max_steps to the number of actions on the longest trajectory, including the stop."
        )


def choose_block_size(env: Environment) -> int:
    """Return the number of trajectories that one call of a sampling program produces."""
    logits_per_trajectory = env.max_steps * (env.n_actions + env.n_back_actions)
    # With a Python reward, training uses this sampler and may need only one batch per call, so
    # `max_block_size` is 256 to reduce the number of discarded trajectories.
    max_block_size = 256 if env.python_reward else 1024
    return min(max(MAX_BLOCK_LOGITS // logits_per_trajectory, 16), max_block_size)


def _validate_count(env: Environment, name: str, n: int) -> int:
    cost_per_trajectory = max(env.max_steps, 4 * len(env.start_state))
    return validation.validate_integer(name, n, 0, MAX_SAMPLED_STEPS // cost_per_trajectory)


def _convert_to_paths(
    env: Environment,
    actions: np.ndarray,
    lengths: np.ndarray,
    terminals: np.ndarray,
    is_finite: np.ndarray,
) -> Paths:
    if not is_finite.all():
        raise ValueError("The network's logits are not finite: check env.encode for NaN.")
    validate_lengths(env, lengths)
    return Paths(env, actions, lengths, terminals)


def _map_blocks(
    model_config: ModelConfig,
    state: TrainState,
    function: Callable[..., Any],
    inputs: np.ndarray,
    argument: Any = None,
    seed: Any = 0,
    block_size: int | None = None,
) -> list[np.ndarray]:
    """Compile `function(network, block, argument, seed)`, and concatenate its results by block.

    The function's `seed` [2] is a stream identifier and the index of the block's first input.
    """
    env = model_config.env
    block_size = block_size or choose_block_size(env)

    def build_function() -> Callable[..., Any]:
        network = model_config.build_network()

        def call_with_weights(env: Environment, weights: Any, *args: Any) -> Any:
            assign_weights(network, weights)
            return function(selection.select_network(network, env, block_size), *args)

        return call_with_weights

    program_cache = {} if model_config.program_cache is None else model_config.program_cache
    if function not in program_cache:
        key = model_config.cache_key, function, block_size
        program_cache[function] = get_compiled_function(env, key, build_function)
    with use_cpu():
        weights = [tf.convert_to_tensor(weight) for weight in get_weights(state)]
    stream_id = np.random.SeedSequence(seed).generate_state(1)[0]
    argument = np.int32(0) if argument is None else argument
    n_inputs = len(inputs)
    results: list[np.ndarray] = []
    # If `n_inputs` is 0, one dummy block determines the output shapes.
    for start_index in range(0, max(n_inputs, 1), block_size):
        input_block = (
            inputs[start_index : start_index + block_size] if n_inputs else env.start_state[None]
        )
        input_block = np.resize(input_block, (block_size, input_block.shape[1]))
        outputs = program_cache[function](
            weights, input_block, argument, np.array([stream_id, start_index], np.int64)
        )
        if not results:
            results = [np.empty((n_inputs, *array.shape[1:]), array.dtype) for array in outputs]
        for result, output in zip(results, outputs, strict=True):
            result[start_index : start_index + block_size] = output[: n_inputs - start_index]
    return results


def _sample_forward_block(network: Network, initial_states: Any, argument: Any, seed: Any) -> Any:
    explore, n_trajectories = argument
    start_index = seed[1]
    is_requested = start_index + np.arange(initial_states.shape[0]) < n_trajectories
    batch = selection.sample_trajectories(network, is_requested, explore, seed)
    return _summarize_batch(network, batch)


def _sample_backward_block(network: Network, terminals: Any, greedy: Any, seed: Any) -> Any:
    policy = network.make_backward_policy(greedy)
    batch = sample_backward_trajectories(network.env, policy, terminals, seed)
    return _summarize_batch(network, batch)


def _summarize_batch(network: Network, batch: TrajectoryBatch) -> Any:
    """Return the actions, lengths and terminal states, and whether the last logits are finite."""
    env = network.env
    # int16 uses half the memory of int32.
    action_dtype = tf.int16 if env.n_actions < 2**15 else tf.int32
    has_builtin_features = isinstance(env, CompositionalEnv) and is_builtin_env(env)
    if has_builtin_features and isinstance(network.model, MLP):  # Such logits are always finite.
        is_finite = tf.ones_like(batch.lengths, tf.bool)
    else:
        logits = network.compute_heads(batch.terminals, True).forward_logits
        is_finite = tf.reduce_all(tf.math.is_finite(logits), axis=1)
    return tf.cast(batch.actions, action_dtype), batch.lengths, batch.terminals, is_finite


def _score_block(network: Network, inputs: Any, *_: Any) -> Any:
    actions, terminals = tf.split(inputs, [network.env.max_steps, -1], axis=1)
    record = score_trajectories(network, replay_actions(network.env, actions, terminals), None)
    return [tf.reduce_sum(record.log_pf - record.log_pb, axis=1)]


def _compute_policy_block(network: Network, states: Any, *_: Any) -> Any:
    heads = network.split_heads(network.run_model(states))
    forward_mask, backward_mask = (
        network.env.forward_mask(states),
        network.env.backward_mask(states),
    )
    forward_probs = masked_policy(heads.forward_logits, forward_mask).probs_parameter()
    backward_probs = masked_policy(heads.backward_logits, backward_mask).probs_parameter()
    log_flow = compute_log_flow(heads, backward_mask, tf.identity(network.log_z))
    return forward_probs, tf.where(backward_mask, backward_probs, 0.0), log_flow
