"""`ConditionalAgent`, the public interface of this package."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np

from gflowlab._utils import progress as progress_bars
from gflowlab._utils import validation
from gflowlab.agent import GFNAgent
from gflowlab.conditional import training
from gflowlab.conditional.conditions import ConditionRange, make_weighted_env, validate_envs
from gflowlab.conditional.pool import POOL_SIZE, SamplePool, sample_pool
from gflowlab.engine import checkpoint_file, migrations
from gflowlab.engine.config import choose_explore, choose_lr
from gflowlab.engine.schedule import RESUME_LR_SCALE
from gflowlab.engine.state import Progress, set_log_z
from gflowlab.envs.base import Environment
from gflowlab.envs.enumerable import require_enumerable

DEFAULT_STEPS = 3200
#: The default learning rate relative to that of `GFNAgent`. It is below 1 because a weight's update
#: is the sum of the updates of all basis coefficients.
LR_SCALE = 0.5
CHECKPOINT_VERSION = 3
STATE_GROUPS = ("parameters", "momenta", "velocities")


class ConditionalAgent:
    """A GFlowNet for every reward log R(x | w) = Σ w[k] log R_k(x) in a range of conditions w.

    With one environment, w is the inverse temperature (Kim et al. 2024, arXiv:2310.02823). With
    several, it weights the objectives (Jain et al. 2023, arXiv:2210.12765). A state for which any
    objective has reward 0 has reward 0 for every w.

    Args:
        envs: A list of environments that differ only in their rewards, one per objective.
        conditions: The conditions w, [n, len(envs)]. Training covers their convex hull.
        hidden: The widths of the model's layers. None sizes them for the environments.
        seed: A non-negative integer that determines the initial weights and every sample.
    """

    def __init__(
        self,
        envs: Sequence[Environment],
        conditions: Any,
        hidden: Sequence[int] | None = None,
        seed: int = 0,
    ) -> None:
        self.envs = validate_envs(envs)
        self._range = ConditionRange.from_argument(conditions, len(self.envs))
        self._template = GFNAgent(self.envs[0], hidden=hidden, seed=seed)
        initial_weights = self._template.state.train_state.parameters.model
        basis_count = self._range.compute_basis(self._range.rows).shape[1]
        self.state = training.make_conditional_state(initial_weights, basis_count)
        self._pool: SamplePool | None = None
        self._pool_key: Any = None

    @property
    def conditions(self) -> np.ndarray:
        return self._range.rows.copy()

    @property
    def step(self) -> int:
        """The number of completed training steps."""
        return int(self.state.step)

    def train(
        self, steps: int | None = None, lr: float | None = None, progress: bool = True
    ) -> None:
        """Train on 64 trajectories per step, each step at a random condition. Later calls resume.

        Args:
            steps: The number of steps, rounded up to a multiple of 16. None means 3,200.
            lr: Adam's peak learning rate. None chooses it from the model's width.
            progress: Whether to show a progress bar.

        Raises:
            Diverged: If the weights stop being finite.
        """
        model_config = self._template.model_config.with_program_cache()
        steps = DEFAULT_STEPS if steps is None else validation.validate_integer("steps", steps, 0)
        is_untrained = self.step < steps / 10
        if lr is None:
            lr = LR_SCALE * choose_lr(model_config) * (1 if is_untrained else RESUME_LR_SCALE)
        schedule = training.make_schedule(
            steps, validation.validate_number("lr", lr, 0), is_untrained
        )
        training_run = training.ConditionalRun(
            model_config, self.envs, self._range, self._template.seed, choose_explore(self.envs[0])
        )
        for env in self.envs:
            env.verify_reward()
        with progress_bars.create_progress_bar(
            schedule[0].size, "Training", "step", progress
        ) as progress_bar:
            for state in training_run.iterate_states(self.state, *schedule):
                self.state = state
                progress_bar.update(training.CHUNK_STEPS)
        self._get_pool()  # Precompute the pool that `condition_on` requires.

    def condition_on(self, w: Any) -> GFNAgent:
        """Return an independent `GFNAgent` for the condition `w`, with no training.

        Args:
            w: One weight per environment, within the range of `conditions`. With one environment,
                `w` may be a scalar.

        Returns:
            An agent whose `env` has the reward R(x | w), and whose `log_z` is estimated by
            importance weights.
        """
        condition = self._range.validate_condition(w)
        sample_pool, env = self._get_pool(), make_weighted_env(self.envs, condition)
        agent = self._template.copy(env=env)
        log_rewards = sample_pool.objectives @ condition
        train_state = training.make_train_state(
            env, self.state, self._range.compute_basis(condition)
        )
        archive = agent.state.archive.add_samples(
            sample_pool.terminals, log_rewards, sample_pool.log_proposals, agent.seed
        )
        agent.state = replace(
            agent.state,
            train_state=set_log_z(
                train_state, sample_pool.estimate_log_z(condition), log_rewards.max(), 1.0
            ),
            archive=replace(archive, n_samples=POOL_SIZE),
            progress=Progress(
                steps_on_reward=self.step,
                anneal_level=0.0,
                annealed_steps=int(self.step * training.ANNEALING_STEP_FRACTION),
            ),
        )
        return agent

    def _get_pool(self) -> SamplePool:
        """Return the sample pool, resampled if the weights or a reward have changed."""
        for env in self.envs:
            env.verify_reward()
        key = self.step, [env.reward_version for env in self.envs]
        if self._pool is None or key != self._pool_key:
            for env in self.envs:
                if env.is_enumerable and env.log_n_terminals <= np.log(POOL_SIZE):
                    # Cache the reward table for all conditions.
                    _ = require_enumerable(env).log_rewards
            self._pool = sample_pool(
                self._template.model_config, self.envs, self._range, self.state, self._template.seed
            )
            self._pool_key = key
        return self._pool

    def save(self, path: str | PathLike) -> None:
        """Write a checkpoint to `path` atomically, as an .npz archive of plain arrays."""
        metadata = {
            "class": ConditionalAgent.__name__,
            "version": CHECKPOINT_VERSION,
            "env": repr(self.envs[0]),
            "arguments": {"hidden": self._template.hidden, "seed": self._template.seed},
            "step": self.step,
        }
        arrays = {"conditions": self._range.rows} | self._get_named_arrays()
        for index, env in enumerate(self.envs):
            arrays |= checkpoint_file.get_fingerprint_arrays(env, prefix=f"env{index}.")
        checkpoint_file.write_checkpoint(path, metadata, arrays)

    @classmethod
    def load(cls, path: str | PathLike, envs: Sequence[Environment]) -> Self:
        """Return a new agent from the file `path` that `save` wrote, on the same `envs`."""
        metadata, arrays = checkpoint_file.read_checkpoint(
            path, ConditionalAgent.__name__, CHECKPOINT_VERSION
        )
        envs = validate_envs(envs)
        with checkpoint_file.report_corruption(path):
            conditions, arguments = arrays["conditions"], metadata["arguments"]
            n_objectives, step = conditions.shape[1], np.int64(metadata["step"])
            arrays = migrations.migrate_conditional_checkpoint(metadata, arrays, envs[0])
        if len(envs) != n_objectives or any(
            checkpoint_file.find_mismatches(arrays, env, prefix=f"env{index}.")
            for index, env in enumerate(envs)
        ):
            raise ValueError(
                f"path={str(path)!r} was trained on {n_objectives} environments like "
                f"{metadata.get('env')}, and envs={envs!r} differ. Load it with its own."
            )
        with checkpoint_file.report_corruption(path):
            agent = cls(envs, conditions, **arguments)
            for key, array in agent._get_named_arrays().items():
                if arrays[key].shape != array.shape or not np.isfinite(arrays[key]).all():
                    raise ValueError(f"{key} is not a finite array of shape {array.shape}.")
            indices = range(len(agent.state.parameters))
            arrays_by_group = {
                group_name: [np.float32(arrays[f"{group_name}.{i}"]) for i in indices]
                for group_name in STATE_GROUPS
            }
        agent.state = training.ConditionalState(**arrays_by_group, step=step)  # type: ignore[arg-type]
        return agent

    def _get_named_arrays(self) -> dict[str, np.ndarray]:
        return {
            f"{group_name}.{index}": array
            for group_name in STATE_GROUPS
            for index, array in enumerate(getattr(self.state, group_name))
        }

    def __repr__(self) -> str:
        condition_count, n_objectives = self._range.rows.shape
        return (
            f"ConditionalAgent({self.envs[0]!r}, objectives={n_objectives}, "
            f"conditions={condition_count}, step={self.step})"
        )
