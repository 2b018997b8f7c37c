"""The configuration of one call of `train` or `fit`: validation, defaults and memory limits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gflowlab import losses
from gflowlab._utils import validation
from gflowlab.engine.model import MIN_DEFAULT_WIDTH, ModelConfig
from gflowlab.engine.tracing import is_builtin_env
from gflowlab.envs.base import Environment
from gflowlab.training import StepConfig

DEFAULT_BATCH_SIZE = 16
MAX_DEFAULT_EXPLORE = 0.1
MAX_REPLAY_SIZE = 10**6
MAX_BATCH_ELEMENTS = 100_000_000  #: Maximum number of tensor elements per training step.
#: Archive replay appends `batch_size // TRAJECTORIES_PER_ARCHIVE_REPLAY` trajectories per batch.
TRAJECTORIES_PER_ARCHIVE_REPLAY = 4


@dataclass(frozen=True)
class TrainConfig:
    """The validated arguments of `GFNAgent` and of its `train` or `fit`, under the same names."""

    loss: Callable[..., Any]
    loss_args: Mapping[str, float]
    temperature: float
    seed: int
    batch_size: int
    lr: float
    lr_log_z: float
    lr_decay: float  #: The final learning-rate multiplier. A value of 1 disables the decay.
    weight_decay: float
    explore: float
    anneal: bool
    uses_relative_steps: bool  #: Whether the optimiser is `optimizers.RelativeStepAdam`.
    local_search: bool
    greedy: bool
    compiled: bool
    progress: bool
    forward_count: int  #: The number of forward-sampled trajectories per batch; 0 in `fit`.
    replay_size: int  #: The replay buffer capacity, or 0 if the buffer is unused.
    #: Whether `make_schedule` may reduce the learning rates according to the agent's step count.
    adapt_lr: bool

    @property
    def is_off_policy_loss(self) -> bool:
        """Whether the loss is known to be valid on trajectories from another policy."""
        return self.loss in (*losses.LOSSES_BY_NAME.values(), losses.huber_trajectory_balance)

    @property
    def n_archive_replays(self) -> int:
        """The number of trajectories that archive replay adds to each batch, if enabled."""
        if not (self.anneal and self.is_off_policy_loss):
            return 0
        return max(self.batch_size // TRAJECTORIES_PER_ARCHIVE_REPLAY, 1)

    def to_step_config(self, lr_scale: np.ndarray, anneal_fraction: np.ndarray) -> StepConfig:
        """Return the `StepConfig` of this configuration. Both arrays have one entry per step."""
        return StepConfig(
            seeds=np.random.SeedSequence(self.seed).generate_state(3).astype(np.int64),
            lr=np.float32(lr_scale * self.lr),
            lr_log_z=np.float32(lr_scale * self.lr_log_z),
            weight_decay=np.float32(self.weight_decay),
            explore=np.float32(self.explore),
            greedy=np.bool_(self.greedy),
            temperature=np.float32(self.temperature),
            anneal=np.bool_(self.anneal),
            anneal_fraction=np.float32(anneal_fraction),
            loss_args={name: np.float32(value) for name, value in self.loss_args.items()},
        )


def make_train_config(
    model_config: ModelConfig,
    *,
    loss: Callable[..., Any],
    loss_args: Mapping[str, float],
    temperature: float,
    seed: int,
    batch_size: int | None,
    lr: float | None,
    lr_log_z: float,
    lr_decay: float | None,
    weight_decay: float,
    compiled: bool,
    progress: bool,
    default_batch_size: int = DEFAULT_BATCH_SIZE,
    offline: bool = False,
    explore: float | None = 0.0,
    anneal: bool = False,
    local_search: bool = False,
    greedy: bool = False,
    replay: float = 0.0,
    replay_size: int = 1,
) -> TrainConfig:
    """Validate the arguments of `train` (`fit` if `offline`), and replace None by defaults."""
    env = model_config.env
    max_batch_size = compute_max_batch_size(model_config, loss)
    if batch_size is None:
        batch_size = min(default_batch_size, max(max_batch_size, 1))
    batch_size = validation.validate_integer("batch_size", batch_size)
    if batch_size > max_batch_size:
        raise ValueError(
            f"batch_size={batch_size:,} would not fit in memory: with this network and loss on "
            f"{env!r} the limit is {max_batch_size:,}."
        )
    forward_count = count_forward_trajectories(batch_size, replay)
    uses_replay_buffer = forward_count < batch_size
    replay_size = validation.validate_integer(
        "replay_size", replay_size, batch_size if uses_replay_buffer else 1, MAX_REPLAY_SIZE
    )
    explore = choose_explore(env) if explore is None else explore
    anneal = validation.validate_bool("anneal", anneal)
    if anneal and env.training_defaults.uses_huber_loss and loss is losses.trajectory_balance:
        loss = losses.huber_trajectory_balance
    return TrainConfig(
        loss=loss,
        loss_args=loss_args,
        temperature=validation.validate_positive("temperature", temperature),
        seed=seed,
        batch_size=batch_size,
        lr=validation.validate_number("lr", choose_lr(model_config) if lr is None else lr, 0),
        lr_log_z=validation.validate_number("lr_log_z", lr_log_z, 0),
        lr_decay=validation.validate_number("lr_decay", 1 if lr_decay is None else lr_decay, 0, 1),
        weight_decay=validation.validate_number("weight_decay", weight_decay, 0),
        explore=validation.validate_number("explore", explore, 0, 1),
        anneal=anneal,
        uses_relative_steps=anneal and model_config.is_position_specific,
        # Local-search edits would ignore the action masks that a subclass overrides.
        local_search=local_search and is_builtin_env(env),
        greedy=validation.validate_bool("greedy", greedy),
        compiled=validation.validate_bool("compiled", compiled),
        progress=bool(progress),
        forward_count=0 if offline else forward_count,
        replay_size=replay_size if uses_replay_buffer else 0,
        adapt_lr=anneal and lr is None and lr_decay is not None,
    )


def count_forward_trajectories(batch_size: int, replay: float) -> int:
    """Return the number of forward trajectories per batch, given the `replay` fraction."""
    replay_count = round(validation.validate_number("replay", replay, 0, 1) * batch_size)
    return max(batch_size - replay_count, 1)


def compute_max_batch_size(model_config: ModelConfig, loss: Callable[..., Any]) -> int:
    """Return the largest batch size for which a step holds at most `MAX_BATCH_ELEMENTS`."""
    env, loss_traits = model_config.env, losses.get_loss_traits(loss)
    n_logits = env.n_actions + env.n_back_actions
    # The factor 8 counts the intermediate tensors of masking, the softmax and their gradients.
    elements_per_state = model_config.n_activations + 8 * n_logits
    if loss_traits.uses_subtrajectories:
        elements_per_state += 2 * env.max_steps
    if loss_traits.uses_parents:
        elements_per_state += env.n_back_actions * (model_config.n_activations + 4 * n_logits)
    return MAX_BATCH_ELEMENTS // (env.max_steps * elements_per_state)


def choose_explore(env: Environment) -> float:
    """Return the default of `explore`, which bounds the random actions per trajectory."""
    random_action_count = env.training_defaults.random_actions_per_trajectory
    return min(MAX_DEFAULT_EXPLORE, random_action_count / env.max_steps)


def choose_lr(model_config: ModelConfig) -> float:
    """Return 0.01, 0.0055 and 0.003 at widths 32, 64 and 128. A custom model counts as 128."""
    hidden_widths = model_config.hidden
    max_width = 128 if hidden_widths is None else max([MIN_DEFAULT_WIDTH, *hidden_widths])
    return 1e-2 * (MIN_DEFAULT_WIDTH / max_width) ** 0.85
