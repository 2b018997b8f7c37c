"""The training loop, which runs `Trainer.step` for one chunk, compiled or eagerly."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from gflowlab import training
from gflowlab.annealing import Annealer
from gflowlab.engine import replay
from gflowlab.engine.fast import selection
from gflowlab.engine.fast.packed import ActivationCache
from gflowlab.engine.model import ModelConfig
from gflowlab.engine.optimizers import Adam, RelativeStepAdam
from gflowlab.engine.runtime import use_cpu
from gflowlab.engine.state import Parameters, ReplayBuffer, TrainState
from gflowlab.envs.base import Environment
from gflowlab.losses import get_loss_traits
from gflowlab.network import Network
from gflowlab.training import StepConfig, StepMetrics

CHUNK_STEPS = 256  #: Maximum number of training steps per call of the compiled loop.
MAX_LOSS = 1e12  #: A finite loss above `MAX_LOSS` counts as divergence.
#: A model output of magnitude `MAX_LOGIT` or more counts as divergence, because masking requires
#: every logit to be far above `LOG_ZERO`.
MAX_LOGIT = 1e8
SCHEDULED_FIELDS = ("lr", "lr_log_z", "anneal_fraction")


class ChunkInputs(NamedTuple):
    """The inputs of one chunk. Per-step arrays are padded to one length, the capacity."""

    n_steps: Any
    #: The hyperparameters. `seeds` has shape [3], and each of `SCHEDULED_FIELDS` has one entry per
    #: step.
    config: StepConfig
    forward_count: Any
    #: The per-step arguments of `training.make_backward_source`. Empty except in `fit`.
    dataset_batches: tuple[Any, ...] = ()
    #: The per-step arguments of `training.make_prefetched_source`. Empty without prefetching.
    prefetched_batches: tuple[Any, ...] = ()
    archive_batches: tuple[Any, ...] = ()  #: The per-step arguments of `replay.append_replayed`.


class ChunkOutputs(NamedTuple):
    train_state: TrainState
    replay_buffer: ReplayBuffer
    metrics: StepMetrics  #: Each field has a leading step axis.
    #: The model's outputs at the last batch's terminal states, computed after the final update.
    final_outputs: Any


class TrainingLoop:
    """One set of Keras variables, to which an agent's state is assigned before each chunk."""

    def __init__(
        self,
        model_config: ModelConfig,
        loss: Callable[..., tf.Tensor],
        batch_size: int,
        uses_relative_steps: bool,
    ) -> None:
        self.network, self.batch_size = model_config.build_network(), batch_size
        model, log_z = self.network.model, self.network.log_z
        self.get_activation_cache = cache(partial(ActivationCache, model))
        self.needs_flows = get_loss_traits(loss).uses_flows
        with use_cpu():
            optimizer = (
                RelativeStepAdam(model) if uses_relative_steps else Adam(model.trainable_weights)
            )
            log_z_optimizer = Adam([log_z])
            self.trainer = training.Trainer(loss, Annealer(), optimizer, log_z_optimizer)
        self.variables = TrainState(
            parameters=Parameters(model.trainable_weights, log_z),
            momenta=Parameters(list(optimizer.momenta), log_z_optimizer.momenta[0]),
            velocities=Parameters(list(optimizer.velocities), log_z_optimizer.velocities[0]),
            non_trainable=model.non_trainable_weights,
            reward_statistics=self.trainer.annealer.statistics,
            step=optimizer.iterations,
        )

    def run_graph(
        self, env: Environment, state: TrainState, buffer: ReplayBuffer, inputs: ChunkInputs
    ) -> ChunkOutputs:
        """Run the chunk in a `tf.while_loop` on the optimised network, for XLA compilation."""
        self._assign_state(state)

        def run_iteration(i: tf.Tensor, buffer: ReplayBuffer, metric_arrays: list[Any]) -> Any:
            network = selection.select_network(
                self.network, env, self.batch_size, self.get_activation_cache, self.needs_flows
            )
            buffer, metrics = self._run_step(network, buffer, inputs, i)
            metric_arrays = [
                array.write(i, value) for array, value in zip(metric_arrays, metrics, strict=True)
            ]
            return i + 1, buffer, metric_arrays

        capacity = inputs.config.lr.shape[0]
        metric_specs = _get_metric_specs(self.batch_size, len(env.start_state))
        metric_arrays = [
            tf.TensorArray(spec.dtype, capacity, element_shape=spec.shape) for spec in metric_specs
        ]
        _, buffer, metric_arrays = tf.while_loop(
            lambda i, *_: i < inputs.n_steps, run_iteration, (0, buffer, metric_arrays)
        )
        stacked_metrics = [
            tf.ensure_shape(array.stack(), [capacity, *spec.shape])
            for array, spec in zip(metric_arrays, metric_specs, strict=True)
        ]
        return self._collect_outputs(env, buffer, StepMetrics(*stacked_metrics), inputs.n_steps)

    def run_eagerly(
        self, state: TrainState, buffer: ReplayBuffer, inputs: ChunkInputs
    ) -> ChunkOutputs:
        """Run the chunk in a Python loop on the base `Network`."""
        with use_cpu():
            self._assign_state(state)
            buffer, inputs = tf.nest.map_structure(tf.convert_to_tensor, (buffer, inputs))
            all_metrics = []
            for i in range(inputs.n_steps):
                buffer, metrics = self._run_step(self.network, buffer, inputs, i)
                all_metrics.append(metrics)
            stacked_metrics = StepMetrics(*map(tf.stack, zip(*all_metrics, strict=True)))
            outputs = self._collect_outputs(
                self.network.env, buffer, stacked_metrics, inputs.n_steps
            )
        return tf.nest.map_structure(np.asarray, outputs)

    def _assign_state(self, state: TrainState) -> None:
        def assign_value(variable: Any, value: Any) -> None:
            variable.assign(tf.cast(value, variable.dtype))

        tf.nest.map_structure(assign_value, self.variables, state)
        assign_value(self.trainer.log_z_optimizer.iterations, state.step)

    def _run_step(
        self, network: Network, buffer: ReplayBuffer, inputs: ChunkInputs, i: Any
    ) -> tuple[ReplayBuffer, StepMetrics]:
        def select_step(arrays: tuple[Any, ...]) -> list[tf.Tensor]:
            return [tf.gather(array, i) for array in arrays]

        step_counters = tf.fill([3], tf.cast(self.variables.step, tf.int64))
        config = inputs.config._replace(
            seeds=tf.stack([inputs.config.seeds, step_counters], axis=1),
            **{name: tf.gather(getattr(inputs.config, name), i) for name in SCHEDULED_FIELDS},
        )
        source: training.TrajectorySource
        buffer_source = None
        if inputs.dataset_batches:
            source = training.make_backward_source(*select_step(inputs.dataset_batches))
        elif inputs.prefetched_batches:
            source = training.make_prefetched_source(*select_step(inputs.prefetched_batches))
        elif buffer.terminals.shape[0]:
            source = buffer_source = replay.ReplayBufferSource(
                buffer, self.batch_size, inputs.forward_count
            )
        else:
            source = training.make_on_policy_source(self.batch_size)
        if inputs.archive_batches:
            source = replay.append_replayed(source, *select_step(inputs.archive_batches))

        metrics = self.trainer.step(network, source, config)

        # The metrics omit the trajectories that archive replay appended.
        metrics = tf.nest.map_structure(
            lambda value: value[: self.batch_size] if value.shape.rank else value, metrics
        )
        return (buffer_source.buffer if buffer_source else buffer), metrics

    def _collect_outputs(
        self, env: Environment, buffer: ReplayBuffer, metrics: StepMetrics, n_steps: tf.Tensor
    ) -> ChunkOutputs:
        state = tf.nest.map_structure(tf.identity, self.variables)
        state = state._replace(step=tf.cast(state.step, tf.int64))
        last_terminals = tf.gather(metrics.terminals, n_steps - 1)
        final_outputs = replace(self.network, env=env).run_model(last_terminals)
        return ChunkOutputs(state, buffer, metrics, final_outputs)


def _get_metric_specs(batch_size: int, state_size: int) -> StepMetrics:
    scalar_spec, vector_spec = tf.TensorSpec([]), tf.TensorSpec([batch_size])
    return StepMetrics(
        loss=scalar_spec,
        log_z=tf.TensorSpec([], tf.float64),
        temperature=scalar_spec,
        lengths=tf.TensorSpec([batch_size], tf.int32),
        terminals=tf.TensorSpec([batch_size, state_size], tf.int32),
        log_rewards=tf.TensorSpec([batch_size], tf.float64),
        log_proposals=vector_spec,
    )


def has_diverged(outputs: ChunkOutputs) -> bool:
    """Return whether a weight is non-finite, or `MAX_LOSS` or `MAX_LOGIT` is reached."""
    arrays = tf.nest.flatten((outputs.train_state.parameters, outputs.train_state.velocities))
    return not (
        all(np.isfinite(array).all() for array in arrays)
        and np.abs(outputs.metrics.loss).max() < MAX_LOSS
        and np.abs(outputs.final_outputs).max() < MAX_LOGIT
    )
