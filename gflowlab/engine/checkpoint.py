"""The checkpoint format: a NumPy .npz archive of plain arrays, with no pickle.

Version 6 holds:

- `about`: JSON with the version, the environment's `order`, the agent's arguments, its counters and
  its `Progress`;
- `parameters.N`, `momenta.N`, `velocities.N`: one array for each trainable weight of the model,
  and `parameters.log_z`, `momenta.log_z`, `velocities.log_z`;
- `frozen.N`: the model's non-trainable weights;
- `seen`: the fields of `RewardStatistics`;
- `replay`: the replay buffer's terminal states;
- `archive.*`: the arrays of `SampleArchive`;
- `env.*`: the environment's fingerprint.

`migrations.py` describes the older versions, and converts them to this one.
"""

import warnings
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from gflowlab.engine import checkpoint_file, migrations
from gflowlab.engine.checkpoint_file import FilePath, make_corruption_error, report_corruption
from gflowlab.engine.reward_sync import has_reward_changed
from gflowlab.engine.state import (
    AgentState,
    Parameters,
    Progress,
    ReplayBuffer,
    TrainState,
    make_reward_statistics,
    reset_for_new_reward,
)
from gflowlab.envs.base import Environment, validate_env

VERSION = 6
AGENT_ARGUMENTS = ("hidden", "backward", "seed", "temperature", "loss_args")
PARAMETER_GROUPS = ("parameters", "momenta", "velocities")
ARCHIVE_ARRAYS = (
    "terminals",
    "log_rewards",
    "log_proposals",
    "log_priorities",
    "probe_terminals",
    "probe_log_rewards",
)


def save_checkpoint(agent: Any, path: FilePath) -> None:
    """Write `agent` to `path` atomically, without calling the reward function, which may raise."""
    state = agent.state
    metadata = {
        "version": VERSION,
        "env": repr(agent.env),
        "order": agent.env.order,
        "arguments": {name: getattr(agent, name) for name in AGENT_ARGUMENTS},
        "loss": agent.loss if isinstance(agent.loss, str) else None,
        "step": agent.step,
        "draws": agent.n_sample_calls,
        "replay_seen": int(state.replay_buffer.n_added),
        "progress": asdict(state.progress),
        "archive": {"n_samples": state.archive.n_samples, "temperature": state.archive.temperature},
    }
    arrays = {
        **_get_named_weights(state.train_state),
        "seen": state.train_state.reward_statistics,
        "replay": state.replay_buffer.terminals,
        **{f"archive.{name}": getattr(state.archive, name) for name in ARCHIVE_ARRAYS},
        **checkpoint_file.get_fingerprint_arrays(agent.env),
    }
    checkpoint_file.write_checkpoint(path, metadata, arrays)


def load_checkpoint(
    agent_class: Any, path: FilePath, env: Environment, loss: Any, network: Any
) -> Any:
    """Return a new `agent_class` from the checkpoint at `path`. See `GFNAgent.load`."""
    path_text = f"path={str(path)!r}"
    metadata, arrays = checkpoint_file.read_checkpoint(path, "GFNAgent", VERSION)
    validate_env(env)
    with report_corruption(path):
        metadata, arrays = migrations.migrate_checkpoint(metadata, arrays, env)
        env = env.match_order(metadata["order"])
        arguments = dict(metadata["arguments"], loss=loss or metadata["loss"] or _stub_custom_loss)
        has_custom_model = arguments["hidden"] is None

    mismatched_keys = checkpoint_file.find_mismatches(arrays, env)
    # Accept a `GraphEnv` whose reward function has changed in place.
    is_rescored = mismatched_keys == {"rewards"} and env.reward_version > 0
    if mismatched_keys and not is_rescored:
        mismatch_description = (
            "rewards" if mismatched_keys == {"rewards"} else "states, actions or features"
        )
        raise ValueError(
            f"{path_text} was trained on {metadata.get('env')}, and env={env!r} has other "
            f"{mismatch_description}. Load it with its own environment; agent.copy(env=...) "
            "then transfers it to new rewards."
        )
    if has_custom_model and network is None:
        raise ValueError(
            f"{path_text} has a custom model: a checkpoint holds no code, so pass it as network=."
        )
    if not has_custom_model and network is not None:
        raise ValueError(f"{path_text} has the default model: omit network=.")

    agent = agent_class(env, **arguments, network=network)
    expected_weights = _get_named_weights(agent.state.train_state)
    stored_weights = {
        key: array for key, array in arrays.items() if key.startswith((*PARAMETER_GROUPS, "frozen"))
    }
    if _get_shapes(stored_weights) != _get_shapes(expected_weights):
        if has_custom_model:
            raise ValueError(f"{path_text} was saved with another model: pass the same network=.")
        raise make_corruption_error(path)
    if not all(np.isfinite(array).all() for array in stored_weights.values()):
        raise make_corruption_error(path)
    with report_corruption(path):
        agent.state = _restore_state(metadata, arrays, agent.state)
        agent.n_sample_calls = int(metadata["draws"])
    if env.has_python_masks:
        # The fingerprint covers only a sample of the masks, so `read_terminals` checks that every
        # stored state is legal.
        stored_terminals = [agent.state.archive.terminals, agent.state.replay_buffer.terminals]
        env.read_terminals(env.decode_states(np.concatenate(stored_terminals)), name=path_text)
    if is_rescored or has_reward_changed(env, agent.state.archive):
        warnings.warn(
            f"{path_text} was trained on other rewards than env={env!r} now gives. Its weights are "
            "loaded; call train() to adapt them.",
            stacklevel=3,
        )
        agent.state = reset_for_new_reward(agent.state, env)
    return agent


def require_loss(loss: Any) -> Any:
    """Return `loss`, or raise if it is a custom loss that was not passed to `load`."""
    if loss is _stub_custom_loss:
        raise ValueError(
            "This agent was saved with a custom loss, and a checkpoint holds no code. "
            "To continue training, use GFNAgent.load(path, env, loss=your_loss)."
        )
    return loss


def _stub_custom_loss(record: Any, **loss_args: Any) -> None:
    """A sentinel for a custom loss, which is not serialised in a checkpoint."""


def _get_named_weights(state: TrainState) -> dict[str, Any]:
    """Return the arrays whose shapes depend on the model, by their keys in the file."""
    weights_by_key = {f"frozen.{i}": array for i, array in enumerate(state.non_trainable)}
    for group_name in PARAMETER_GROUPS:
        parameters = getattr(state, group_name)
        weights_by_key |= {f"{group_name}.{i}": array for i, array in enumerate(parameters.model)}
        weights_by_key[f"{group_name}.log_z"] = parameters.log_z
    return weights_by_key


def _get_shapes(arrays: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    return {key: np.shape(array) for key, array in arrays.items()}


def _restore_state(
    metadata: dict[str, Any], arrays: dict[str, np.ndarray], template: AgentState
) -> AgentState:
    """Build the state from a file's contents, with the dtypes of `template`."""

    def read_weights(prefix: str, template_arrays: list[Any]) -> list[np.ndarray]:
        return [
            arrays[f"{prefix}.{i}"].astype(array.dtype) for i, array in enumerate(template_arrays)
        ]

    def read_parameters(group: str) -> Parameters:
        weights = read_weights(group, template.train_state.parameters.model)
        return Parameters(weights, np.float32(arrays[f"{group}.log_z"]))

    train_state = TrainState(
        **{group: read_parameters(group) for group in PARAMETER_GROUPS},
        non_trainable=read_weights("frozen", template.train_state.non_trainable),
        reward_statistics=make_reward_statistics(*arrays["seen"]),
        step=np.int64(metadata["step"]),
    )
    replay_buffer = ReplayBuffer(
        arrays["replay"].astype(np.int32), np.int64(metadata["replay_seen"])
    )
    archive_arrays: dict[str, Any] = {
        name: arrays[f"archive.{name}"].astype(getattr(template.archive, name).dtype)
        for name in ARCHIVE_ARRAYS
    }
    archive = replace(template.archive, **archive_arrays, **metadata["archive"])
    return AgentState(train_state, replay_buffer, archive, Progress(**metadata["progress"]))
