"""Convert the contents of older checkpoints to the current version."""

import numpy as np

from gflowlab.annealing import RewardStatistics
from gflowlab.engine.checkpoint_file import Arrays, Metadata
from gflowlab.engine.model import ModelConfig
from gflowlab.envs import features
from gflowlab.envs.arrays import compute_log
from gflowlab.envs.base import Environment
from gflowlab.envs.sequences import Sequences

#: The assumed number of samples per step in version 2, which stored no sample count.
VERSION_2_SAMPLES_PER_STEP = 16


def migrate_checkpoint(
    metadata: Metadata, arrays: Arrays, env: Environment
) -> tuple[Metadata, Arrays]:
    """Apply every migration from `metadata["version"]` to the current version."""
    if metadata["version"] == 1:
        metadata, arrays = _migrate_version_1(metadata, arrays, env)
    if metadata["version"] == 2:
        metadata, arrays = _migrate_version_2(metadata, arrays, env)
    if metadata["version"] == 3:
        metadata, arrays = _migrate_version_3(metadata, arrays)
    if metadata["version"] in (4, 5):
        arrays = _add_positional_weights(
            metadata, arrays, env.match_order(metadata["order"]), fingerprint_prefixes=["env."]
        )
        metadata = metadata | {"version": 6}
    return metadata, arrays


def migrate_conditional_checkpoint(metadata: Metadata, arrays: Arrays, env: Environment) -> Arrays:
    """Return the arrays of a `ConditionalAgent` in the current version."""
    if metadata["version"] in (1, 2):
        prefixes = [f"env{index}." for index in range(arrays["conditions"].shape[1])]
        arrays = _add_positional_weights(metadata, arrays, env, prefixes)
    return arrays


def _migrate_version_1(
    metadata: Metadata, arrays: Arrays, env: Environment
) -> tuple[Metadata, Arrays]:
    """Version 1 has `weights.N`, `momenta.N` and `velocities.N`: kernels, biases, then log Z.

    It has no `seen`, `landmarks` or progress, and a graph's features are unscaled.
    """
    arguments, step = metadata["arguments"], int(metadata["step"])
    migrated_arrays = {
        key: array for key, array in arrays.items() if key == "replay" or key.startswith("env.")
    }
    n_weights = 2 * (len(arguments["hidden"]) + 1)
    new_names = {"weights": "parameters", "momenta": "momenta", "velocities": "velocities"}
    for old_name, new_name in new_names.items():
        migrated_arrays |= {f"{new_name}.{i}": arrays[f"{old_name}.{i}"] for i in range(n_weights)}
        migrated_arrays[f"{new_name}.log_z"] = arrays[f"{old_name}.{n_weights}"]
    # Omit the last field, `offset`, which version 2 does not store.
    migrated_arrays["seen"] = np.array(
        RewardStatistics(temperature=arguments["temperature"], assumed_max_log_reward=np.nan)[:-1]
    )
    migrated_arrays["landmarks"] = arrays["replay"][:0]
    if "env.features" in migrated_arrays:
        _rescale_features(migrated_arrays)
    progress = {"age": step, "heat": 0.0 if step else None, "hot_steps": 0}
    return metadata | {"version": 2, "progress": progress}, migrated_arrays


def _rescale_features(arrays: Arrays) -> None:
    """Adjust the first layer to give the same outputs from rescaled features with appended tags."""
    scaled_features, feature_minimums, feature_ranges = features.rescale_features(
        arrays["env.features"].astype(float)
    )
    n_tags = features.build_tags(scaled_features)[1]
    inverse_span = 1 / np.where(feature_ranges > 0, feature_ranges, np.inf)[:, None]
    arrays["parameters.1"] = arrays["parameters.1"] + feature_minimums @ arrays["parameters.0"]
    scale_factors = {
        "parameters": feature_ranges[:, None],
        "momenta": inverse_span,
        "velocities": inverse_span**2,
    }
    for group_name, scale_factor in scale_factors.items():
        arrays[f"{group_name}.0"] = np.pad(
            arrays[f"{group_name}.0"] * scale_factor, [(0, n_tags), (0, 0)]
        )
    arrays["env.features"] = scaled_features
    arrays["env.sizes"] = arrays["env.sizes"].copy()
    arrays["env.sizes"][2] += n_tags  # Index 2 of `env.sizes` is `n_features`.


def _migrate_version_2(
    metadata: Metadata, arrays: Arrays, env: Environment
) -> tuple[Metadata, Arrays]:
    """Version 2 has no archive, but `landmarks`: up to 513 terminal states from training.

    For a Python reward, `scores` has the function's values for a prefix of `landmarks`, or NaN.
    The other states get NaN, and are rescored by the next `train` or `report`.
    """
    terminals, scores = arrays["landmarks"], arrays.get("scores", np.empty(0))
    log_rewards = np.full(len(terminals), np.nan)
    if env.python_reward:
        # The checkpoint does not record whether `scores` are log-rewards, so use the current
        # `python_reward.is_log`.
        with np.errstate(invalid="ignore"):
            is_log = env.python_reward.is_log
            log_rewards[: len(scores)] = scores if is_log else compute_log(scores)
    legacy_progress, temperature = metadata["progress"], metadata["arguments"]["temperature"]
    arrays = arrays | {
        "archive.terminals": terminals,
        "archive.log_rewards": log_rewards,
        "archive.log_proposals": np.full(len(terminals), np.inf),
        "archive.log_priorities": np.zeros(len(terminals)),
        "archive.probe_terminals": terminals[:0],
        "archive.probe_log_rewards": np.empty(0),
    }
    progress = {
        "steps_on_reward": legacy_progress["age"],
        "anneal_level": legacy_progress["heat"],
        "annealed_steps": legacy_progress["hot_steps"],
    }
    archive_metadata = {
        "n_samples": VERSION_2_SAMPLES_PER_STEP * legacy_progress["age"],
        "temperature": temperature,
    }
    return metadata | {"version": 3, "progress": progress, "archive": archive_metadata}, arrays


def _migrate_version_3(metadata: Metadata, arrays: Arrays) -> tuple[Metadata, Arrays]:
    """Version 3 has no log-reward offset, and builds every set and DAG in any order."""
    arrays = arrays | {"seen": np.append(arrays["seen"], 0.0)}
    return metadata | {"version": 4, "order": "any"}, arrays


def _add_positional_weights(
    metadata: Metadata, arrays: Arrays, env: Environment, fingerprint_prefixes: list[str]
) -> Arrays:
    """Add the missing weights of a `PositionalMLP` as zeros, which leave the policy unchanged.

    Version 5 has a plain `MLP` for all `Sequences`, and `bin_embeddings` only for a knapsack.
    Version 4 has no `bin_embeddings`. A `ConditionalAgent`'s versions 2 and 1 correspond to these.
    """
    if isinstance(env, Sequences) and env.positional:
        arrays = arrays | {f"{key}positional": np.array(True) for key in fingerprint_prefixes}
    hidden = metadata["arguments"]["hidden"]
    extra_shapes = ModelConfig(env, learn_backward=False, hidden=hidden).extra_weight_shapes
    if not extra_shapes:
        return arrays
    # A `ConditionalAgent`'s arrays have a leading axis, which precedes that of the first bias.
    basis_shape = arrays["parameters.1"].shape[:-1]
    zero_arrays = {
        f"{group_name}.{weight_index}": np.zeros(basis_shape + shape, np.float32)
        for group_name in ("parameters", "momenta", "velocities")
        # The extra weights follow one kernel and one bias per layer.
        for weight_index, shape in enumerate(extra_shapes, start=2 * (len(hidden) + 1))
    }
    return zero_arrays | arrays
