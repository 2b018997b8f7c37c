"""Run the training loop in chunks, handling data, snapshots, interrupts and divergence."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gflowlab.engine.archive import SampleArchive
from gflowlab.engine.compilation import get_compiled_function
from gflowlab.engine.config import TrainConfig
from gflowlab.engine.errors import Diverged
from gflowlab.engine.fast.prefetch import TrajectoryPrefetcher
from gflowlab.engine.inference import validate_lengths
from gflowlab.engine.loop import CHUNK_STEPS, ChunkInputs, ChunkOutputs, TrainingLoop, has_diverged
from gflowlab.engine.loss_validation import compute_loss_key, wrap_with_validation
from gflowlab.engine.model import ModelConfig
from gflowlab.engine.replay import resize_buffer
from gflowlab.engine.replay_queue import ReplayQueue
from gflowlab.engine.schedule import Schedule
from gflowlab.engine.seeding import Stream
from gflowlab.engine.state import AgentState
from gflowlab.envs.arrays import find_first_unique_indices
from gflowlab.results import History
from gflowlab.training import StepMetrics

#: Maximum number of 32-bit words of terminal states recorded per call.
MAX_HISTORY_WORDS = 20_000_000
#: The target duration of a chunk. `KeyboardInterrupt` is handled only between chunks.
MAX_CHUNK_SECONDS = 0.25
#: Archive entries are sampled at most `steps_on_reward // STEPS_PER_ARCHIVE_LAG_STEP` steps ahead.
STEPS_PER_ARCHIVE_LAG_STEP = 8
#: Trajectories are prefetched at most `steps_on_reward // STEPS_PER_PREFETCH_LAG_STEP` steps ahead,
#: which limits the staleness of the sampling weights.
STEPS_PER_PREFETCH_LAG_STEP = 32
N_DIVERSE_TERMINALS = 1024  #: Maximum number of states that `_search_for_positive_rewards` scores.

Arrays = tuple[np.ndarray, ...]


class TrainingRun:
    """One call of `train` or `fit`. After any exception, `state` is finite and matches the history.

    The chunk length depends on wall-clock time, but does not affect the results.
    """

    def __init__(self, model_config: ModelConfig, config: TrainConfig, state: AgentState) -> None:
        self.model_config, self.config, self.env = model_config, config, model_config.env
        self.state, self.snapshots = state, [state]
        self.completed_steps = 0
        self.snapshot_steps: set[int] = set()
        self.on_steps: Callable[[int], Any] = lambda n_steps: None
        self.replays_archive = False

        self._prefetcher = None
        if self.env.python_reward and config.forward_count and config.compiled:
            self._prefetcher = TrajectoryPrefetcher(model_config.with_program_cache(), config)
        # With prefetching, the replay buffer is stored outside the compiled loop.
        self._buffer_capacity = 0 if self._prefetcher else config.replay_size
        self._loop_key = self._compute_loop_key() if config.compiled else None
        self._loops: dict[bool, Callable[..., ChunkOutputs]] = {}
        self._chunk_steps = 1
        self._chunk_capacity = CHUNK_STEPS
        if self._prefetcher:
            self._chunk_capacity = min(self._prefetcher.max_lookahead, CHUNK_STEPS)
        self._replay_queue = ReplayQueue(self.env, config)
        self._terminals = [np.empty((0, len(self.env.start_state)), self.env.storage_dtype)]
        # One array per chunk, with the columns loss, log Z, temperature and mean trajectory length.
        self._scalars = [np.empty((0, 4))]

    @property
    def max_steps(self) -> int:
        """The maximum number of steps whose history fits in `MAX_HISTORY_WORDS`."""
        state_bytes = len(self.env.start_state) * np.dtype(self.env.storage_dtype).itemsize
        return MAX_HISTORY_WORDS // (self.config.batch_size * math.ceil(state_bytes / 4))

    def validate_steps(self, n_steps: int) -> None:
        if n_steps > self.max_steps:
            raise ValueError(
                f"{n_steps:,} steps of batch_size={self.config.batch_size:,} would make too long a "
                f"history: the limit is {self.max_steps:,} steps per call. Call again to continue."
            )

    def update_progress(self, **changes: Any) -> None:
        """Replace fields of `state.progress`."""
        self.replace_state(progress=replace(self.state.progress, **changes))

    def replace_state(self, **changes: Any) -> None:
        """Replace fields of `state` between steps, and update the current step's snapshot."""
        is_snapshot = self.snapshots[-1] is self.state
        self.state = replace(self.state, **changes)
        if is_snapshot:
            self.snapshots[-1] = self.state

    def run_schedule(self, schedule: Schedule, dataset_batches: Arrays = ()) -> np.ndarray:
        """Take one step per entry of `schedule`, and return the losses.

        `dataset_batches` holds each step's terminal states and log-rewards, for `fit`.
        """
        first_chunk_index, start_step = len(self._scalars), 0
        while start_step < schedule.n_steps:
            start_time = time.perf_counter()
            remaining_steps = schedule.n_steps - start_step
            n_steps = min(self._chunk_steps, remaining_steps, self._count_steps_to_snapshot())
            lookahead_steps = self._choose_lookahead(remaining_steps)
            if self.replays_archive:
                if not len(self._replay_queue):
                    self._search_for_positive_rewards()
                    self._terminals += self._replay_queue.refill_batches(
                        self.state, lookahead_steps
                    )
                n_steps = min(n_steps, len(self._replay_queue))
            prefetched_batches: Arrays = ()
            if self._prefetcher:
                prefetched_batches = self._prefetcher.fetch_batches(
                    self.state, n_steps, lookahead_steps
                )
                n_steps = len(prefetched_batches[0])
            stop_step = start_step + n_steps
            self._run_chunk(
                schedule.slice_steps(start_step, stop_step),
                dataset_batches=tuple(array[start_step:stop_step] for array in dataset_batches),
                prefetched_batches=prefetched_batches,
                archive_batches=self._replay_queue.pop_batches(n_steps),
            )
            steps_per_second = n_steps / (time.perf_counter() - start_time)
            self._chunk_steps = int(np.clip(steps_per_second * MAX_CHUNK_SECONDS, 1, CHUNK_STEPS))
            if self.completed_steps in self.snapshot_steps:
                self.snapshots.append(self.state)
            self.on_steps(n_steps)
            start_step = stop_step
        self.replace_state(archive=self._replay_queue.archive_population(self.state.archive))
        return np.concatenate([np.empty((0, 4)), *self._scalars[first_chunk_index:]])[:, 0]

    def record_samples(
        self, terminals: np.ndarray, log_rewards: np.ndarray, log_proposals: np.ndarray
    ) -> None:
        """Add forward samples that were scored between steps to the history and the archive."""
        archive = self.state.archive
        self.replace_state(
            archive=archive.add_samples(terminals, log_rewards, log_proposals, self.config.seed)
        )
        self._terminals.append(terminals.astype(self.env.storage_dtype))
        self._verify_first_positive_reward(archive)

    def build_history(self, make_agent: Callable[[AgentState], Any]) -> History:
        """Return the recorded history. `make_agent` converts each snapshot to an agent."""
        if self.snapshots[-1] is not self.state:
            self.snapshots.append(self.state)
        loss, log_z, temperature, mean_length = np.concatenate(self._scalars).T
        return History(
            steps=self.snapshots[0].step + 1 + np.arange(len(loss)),
            loss=loss,
            log_z=log_z,
            temperature=temperature,
            path_length=mean_length,
            env=self.env,
            encoded_terminals=np.concatenate(self._terminals),
            snapshots=[make_agent(snapshot) for snapshot in self.snapshots],
        )

    def _compute_loop_key(self) -> Any:
        config = self.config
        loss_key = compute_loss_key(config.loss, self.env, config.batch_size, config.loss_args)
        source_key = bool(config.forward_count), self._buffer_capacity, bool(self._prefetcher)
        update_key = loss_key, tuple(sorted(config.loss_args)), config.uses_relative_steps
        return self.model_config.cache_key, update_key, config.batch_size, source_key

    def _get_loop(self) -> Callable[..., ChunkOutputs]:
        config = self.config

        def build_loop(loss: Callable[..., Any]) -> TrainingLoop:
            return TrainingLoop(
                self.model_config, loss, config.batch_size, config.uses_relative_steps
            )

        if self.replays_archive not in self._loops:
            if config.compiled:
                training_loop = get_compiled_function(
                    self.env,
                    (self._loop_key, self._chunk_capacity, self.replays_archive),
                    lambda: build_loop(config.loss).run_graph,
                )
            else:
                training_loop = build_loop(wrap_with_validation(config.loss)).run_eagerly
            self._loops[self.replays_archive] = training_loop
        return self._loops[self.replays_archive]

    def _count_steps_to_snapshot(self) -> int:
        step_offsets = (step - self.completed_steps for step in self.snapshot_steps)
        return min((offset for offset in step_offsets if offset > 0), default=CHUNK_STEPS)

    def _search_for_positive_rewards(self) -> None:
        """If step 1 sampled only zero rewards, score `sample_diverse_terminals` for replay."""
        state = self.state
        if len(state.archive) or state.progress.steps_on_reward != 1:
            return
        rng = np.random.default_rng([self.config.seed, Stream.LOCAL_SEARCH, state.step])
        terminals = self.env.sample_diverse_terminals(N_DIVERSE_TERMINALS, rng)
        if len(terminals):
            terminals = terminals[find_first_unique_indices(terminals)]
            log_rewards = self.env.compute_log_rewards(terminals)
            self.replace_state(archive=state.archive.add_states(terminals, log_rewards))
            self._terminals.append(terminals.astype(self.env.storage_dtype))

    def _choose_lookahead(self, remaining_steps: int) -> int:
        """Return the number of steps for which to sample trajectories and replays in advance."""
        n_steps_taken = self.state.progress.steps_on_reward
        if self._prefetcher:
            max_lag = n_steps_taken // STEPS_PER_PREFETCH_LAG_STEP
            max_lookahead = min(self._prefetcher.round_to_blocks(max_lag), remaining_steps)
        else:
            max_lookahead = n_steps_taken // STEPS_PER_ARCHIVE_LAG_STEP
        return min(max(max_lookahead, 1), self._chunk_capacity)

    def _run_chunk(
        self,
        schedule: Schedule,
        dataset_batches: Arrays,
        prefetched_batches: Arrays,
        archive_batches: Arrays,
    ) -> None:
        config, n_steps, capacity = self.config, schedule.n_steps, self._chunk_capacity
        anneal_fractions = schedule.compute_anneal_fractions(
            self.env.training_defaults.has_flat_phase
        )
        chunk_inputs = ChunkInputs(
            n_steps=np.int32(n_steps),
            config=config.to_step_config(
                lr_scale=np.resize(schedule.lr_scale, capacity),
                anneal_fraction=np.resize(anneal_fractions, capacity),
            ),
            forward_count=np.int32(config.forward_count),
            dataset_batches=_pad_batches(dataset_batches, capacity),
            prefetched_batches=_pad_batches(prefetched_batches, capacity),
            archive_batches=_pad_batches(archive_batches, capacity),
        )
        replay_buffer = resize_buffer(self.state.replay_buffer, self._buffer_capacity)
        outputs = self._get_loop()(self.state.train_state, replay_buffer, chunk_inputs)
        metrics = StepMetrics(*(array[:n_steps] for array in outputs.metrics))
        outputs = outputs._replace(metrics=metrics)
        validate_lengths(self.env, metrics.lengths)
        if has_diverged(outputs):
            raise Diverged(
                f"Training diverged after step {self.state.step}: the loss or the weights are too "
                f"large or not finite. The agent keeps that step's weights. Lower lr (now "
                f"{config.lr:g}) and lr_log_z (now {config.lr_log_z:g}), or raise the temperature. "
                "In a custom loss or environment, look for the log of a non-positive number."
            )
        previous_archive = self.state.archive
        self._commit_chunk(outputs, schedule)
        if config.forward_count:
            self._verify_first_positive_reward(previous_archive)

    def _verify_first_positive_reward(self, previous_archive: SampleArchive) -> None:
        """Check for a noisy reward as soon as the first positive reward is cached."""
        if len(self.state.archive) and not len(previous_archive):
            self.env.verify_reward()

    def _commit_chunk(self, outputs: ChunkOutputs, schedule: Schedule) -> None:
        config, state, metrics = self.config, self.state, outputs.metrics
        replay_buffer = state.replay_buffer
        if self._buffer_capacity:
            replay_buffer = outputs.replay_buffer
        elif self._prefetcher and self._prefetcher.replay_buffer:
            replay_buffer = self._prefetcher.replay_buffer
        terminals = metrics.terminals[:, : config.forward_count].reshape(
            -1, metrics.terminals.shape[2]
        )
        archive = state.archive.add_samples(
            terminals,
            metrics.log_rewards[:, : config.forward_count].ravel(),
            metrics.log_proposals[:, : config.forward_count].ravel(),
            config.seed,
        )
        progress = replace(
            state.progress,
            steps_on_reward=state.progress.steps_on_reward + schedule.n_steps,
            anneal_level=float(schedule.anneal_level[-1]),
            annealed_steps=state.progress.annealed_steps + int((schedule.anneal_level > 0).sum()),
            last_method="train" if config.forward_count else "fit",
        )
        scalar_metrics = (
            metrics.loss,
            metrics.log_z,
            metrics.temperature,
            metrics.lengths.mean(axis=1),
        )
        self.state = AgentState(outputs.train_state, replay_buffer, archive, progress)
        self.completed_steps += schedule.n_steps
        self._scalars.append(np.column_stack(scalar_metrics))
        self._terminals.append(terminals.astype(self.env.storage_dtype))


def _pad_batches(arrays: Arrays, capacity: int) -> Arrays:
    """Pad the first axis of each array to `capacity`, as int32 or float64."""
    padded_arrays = []
    for array in arrays:
        dtype = np.int32 if array.dtype.kind == "i" else np.float64
        padded_arrays.append(np.zeros((capacity, *array.shape[1:]), dtype))
        padded_arrays[-1][: len(array)] = array
    return tuple(padded_arrays)
