"""Train a network whose weights are quadratic in the condition: θ(w) = Σ_j basis_j(w) θ_j.

Each step uses one condition. log Z is estimated from the batch, so the loss is the dispersion of
the trajectory-balance residuals (compare Richter et al. 2020, arXiv:2010.10436).
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from gflowlab import losses
from gflowlab.annealing import apply_reward_floor
from gflowlab.conditional.conditions import ConditionRange, combine_objectives, score_objectives
from gflowlab.conditional.replay import ScoredTrajectories, TrajectoryBuffer
from gflowlab.engine import inference
from gflowlab.engine.compilation import get_compiled_function
from gflowlab.engine.errors import Diverged
from gflowlab.engine.fast import selection
from gflowlab.engine.model import ModelConfig
from gflowlab.engine.optimizers import Adam
from gflowlab.engine.seeding import Stream
from gflowlab.engine.state import TrainState, make_initial_state
from gflowlab.envs.base import Environment
from gflowlab.record import Record
from gflowlab.trajectories import replay_actions, score_trajectories

BATCH_SIZE, REPLAYED_PER_BATCH = 64, 12
#: The number of conditions whose batches are sampled in advance for one chunk.
CONDITIONS_PER_CHUNK = 4
STEPS_PER_CONDITION = 4  #: The number of training steps per condition in one chunk.
CHUNK_STEPS = CONDITIONS_PER_CHUNK * STEPS_PER_CONDITION
#: The fraction of a new agent's first `train` call over which the temperature is annealed.
ANNEALING_STEP_FRACTION = 0.3
WARMUP_STEPS = 100
HUBER_WIDTH = 2.0  #: The `relative_width` argument of `huber_trajectory_balance`.


class ConditionalState(NamedTuple):
    """Each array is one weight of the model, with a leading axis for the basis functions."""

    parameters: list[Any]
    momenta: list[Any]
    velocities: list[Any]
    step: Any


class ChunkInputs(NamedTuple):
    """The inputs of one training chunk, each with a leading axis of size `CHUNK_STEPS`."""

    terminals: Any
    actions: Any
    #: The tempered log-rewards minus their maximum at the same condition, or -inf for a zero
    #: reward.
    log_rewards: Any
    basis: Any
    lr: Any
    anneal_fraction: Any


def make_conditional_state(weights: list[np.ndarray], basis_count: int) -> ConditionalState:
    """Return the state of a model that has `weights` for every condition."""
    parameters = [
        np.multiply.outer(np.eye(basis_count, dtype=np.float32)[0], array) for array in weights
    ]
    zero_moments = [np.zeros_like(array) for array in parameters]
    return ConditionalState(parameters, zero_moments, zero_moments, np.int64(0))


def make_train_state(env: Environment, state: ConditionalState, basis: np.ndarray) -> TrainState:
    """Return a `TrainState` with the weights θ(w), given the `basis` of w."""
    weights = [np.tensordot(np.float32(basis), array, axes=1) for array in state.parameters]
    train_state = make_initial_state(env, weights, [], log_z=0.0).train_state
    # The first basis function is 1, so θ_0 and θ(w) have equal gradients and Adam moments.
    velocities = train_state.velocities._replace(model=[array[0] for array in state.velocities])
    return train_state._replace(velocities=velocities, step=state.step)


def floor_log_rewards(env: Environment, inputs: ChunkInputs) -> tf.Tensor:
    """Return one batch's log-rewards, with finite values for zero rewards."""
    finite_log_rewards = tf.where(inputs.log_rewards > -np.inf, inputs.log_rewards, 0.0)
    return apply_reward_floor(
        env,
        inputs.log_rewards,
        max_log_reward=tf.constant(0.0),
        log_range=-tf.reduce_min(finite_log_rewards),
        anneal_fraction=inputs.anneal_fraction,
        compress=tf.constant(True),
    )


def estimate_log_z(record: Record) -> tf.Tensor:
    """Return the median log importance weight, which minimises the Huber loss's linear part."""
    log_weights = record.log_reward - tf.reduce_sum(record.log_pf - record.log_pb, axis=1)
    return tf.stop_gradient(tf.sort(log_weights)[BATCH_SIZE // 2])


class ConditionalLoop:
    """The Keras objects of the compiled program, which all agents of one shape share."""

    def __init__(self, model_config: ModelConfig, state: ConditionalState) -> None:
        self.network = model_config.build_network()
        parameters = [keras.Variable(array) for array in state.parameters]
        self.optimizer = optimizer = Adam(parameters)
        self.variables = ConditionalState(
            parameters, list(optimizer.momenta), list(optimizer.velocities), optimizer.iterations
        )

    def run_chunk(self, env: Environment, state: ConditionalState, inputs: ChunkInputs) -> Any:
        for variable, value in zip(*map(tf.nest.flatten, (self.variables, state)), strict=True):
            variable.assign(tf.cast(value, variable.dtype))

        def run_iteration(i: tf.Tensor) -> list[tf.Tensor]:
            self._take_step(env, ChunkInputs(*(tf.gather(array, i) for array in inputs)))
            return [i + 1]

        tf.while_loop(lambda i: i < CHUNK_STEPS, run_iteration, [0])
        state = tf.nest.map_structure(tf.identity, self.variables)
        return state._replace(step=tf.cast(state.step, tf.int64))

    def _take_step(self, env: Environment, inputs: ChunkInputs) -> None:
        weights = self.network.model.trainable_weights
        for weight, parameter in zip(weights, self.variables.parameters, strict=True):
            weight.assign(tf.tensordot(inputs.basis, parameter.value, axes=1))
        network = selection.select_network(self.network, env, BATCH_SIZE)
        batch = replay_actions(env, inputs.actions, inputs.terminals)
        with tf.GradientTape() as tape:
            record = score_trajectories(network, batch, floor_log_rewards(env, inputs))
            record = replace(record, log_z=estimate_log_z(record))
            loss = losses.huber_trajectory_balance(record, HUBER_WIDTH)
        gradients = tape.gradient(loss, [weight.value for weight in weights])
        self.optimizer.learning_rate = inputs.lr
        # By the chain rule, the gradient of θ_j is basis_j times that of θ(w).
        self.optimizer.apply(
            [
                tf.tensordot(inputs.basis, tf.convert_to_tensor(gradient), axes=0)
                for gradient in gradients
            ],
            self.variables.parameters,
        )


@dataclass(frozen=True)
class ConditionalRun:
    """The sampling and training loop of one call of `ConditionalAgent.train`."""

    model_config: ModelConfig
    envs: list[Environment]
    condition_range: ConditionRange
    seed: int
    explore: float
    buffer: TrajectoryBuffer = field(default_factory=TrajectoryBuffer)

    def iterate_states(
        self, state: ConditionalState, learning_rates: np.ndarray, anneal_fractions: np.ndarray
    ) -> Iterator[ConditionalState]:
        """Yield the state after each chunk. Both arrays are [chunks, CHUNK_STEPS]."""
        model_config = self.model_config
        run_chunk = get_compiled_function(
            model_config.env,
            (ConditionalLoop, model_config.cache_key, len(self.envs)),
            lambda: ConditionalLoop(model_config, state).run_chunk,
        )
        initial_temperature = None
        for lr, anneal_fraction in zip(learning_rates, anneal_fractions, strict=True):
            terminals, actions, log_rewards, basis = self._sample_chunk(state)
            if initial_temperature is None:
                finite_log_rewards = np.append(log_rewards[log_rewards > -np.inf], 0)
                initial_temperature = max(finite_log_rewards.std(), 1)
            log_rewards /= initial_temperature ** anneal_fraction[:, None]
            float_inputs = map(np.float32, (log_rewards, basis, lr, anneal_fraction))
            next_state = run_chunk(state, ChunkInputs(terminals, actions, *float_inputs))
            if not all(np.isfinite(array).all() for array in next_state.parameters):
                raise Diverged(
                    f"Training diverged after step {state.step}: the weights are not finite. The "
                    f"agent keeps that step's weights. Lower lr (now {lr.max():g})."
                )
            state = next_state
            yield state

    def _sample_chunk(self, state: ConditionalState) -> list[np.ndarray]:
        """Return the terminal states, actions, log-rewards and basis of each step of a chunk."""
        seed = [self.seed, Stream.CONDITIONAL_TRAINING, int(state.step)]
        rng, batches = np.random.default_rng(seed), []
        for index in range(CONDITIONS_PER_CHUNK):
            condition = self.condition_range.sample_condition(rng)
            basis = self.condition_range.compute_basis(condition)
            trajectories = inference.sample_forward(
                self.model_config,
                make_train_state(self.envs[0], state, basis),
                STEPS_PER_CONDITION * (BATCH_SIZE - REPLAYED_PER_BATCH),
                self.explore,
                seed=[*seed, index + 1],
            )
            terminals = trajectories.encoded_terminals
            batch = self.buffer.mix_batch(
                ScoredTrajectories(
                    terminals, trajectories.actions, score_objectives(self.envs, terminals)
                ),
                condition,
                STEPS_PER_CONDITION * REPLAYED_PER_BATCH,
                rng,
            )
            log_rewards = combine_objectives(batch.objectives, condition)
            if log_rewards.max() > -np.inf:
                log_rewards -= log_rewards.max()
            batch_arrays = batch.terminals, batch.actions.astype(np.int32), log_rewards
            batches.append(
                [
                    array.reshape(STEPS_PER_CONDITION, BATCH_SIZE, *array.shape[1:])
                    for array in batch_arrays
                ]
                + [np.tile(basis, (STEPS_PER_CONDITION, 1))]
            )
        # Interleave the conditions, so that Adam's momentum averages over conditions.
        return [np.concatenate(np.stack(arrays, axis=1)) for arrays in zip(*batches, strict=True)]


def make_schedule(n_steps: int, lr: float, is_untrained: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each step's learning rate and annealing fraction, both [chunks, CHUNK_STEPS]."""
    step_indices = np.arange(-(-n_steps // CHUNK_STEPS) * CHUNK_STEPS).reshape(-1, CHUNK_STEPS)
    step_fractions = step_indices / max(step_indices.size, 1)
    warmup_scales = np.minimum(
        (step_indices + 1) / min(WARMUP_STEPS, step_indices.size / 10 + 1), 1
    )
    anneal_fractions = (
        np.maximum(1 - step_fractions / ANNEALING_STEP_FRACTION, 0)
        if is_untrained
        else 0 * step_fractions
    )
    return lr * warmup_scales * (1 + np.cos(np.pi * step_fractions)) / 2, anneal_fractions
