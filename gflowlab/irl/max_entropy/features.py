"""Conversion of the `features` argument of `maxent` and `match_visits` to an array."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gflowlab._utils import dataframes, validation
from gflowlab.irl.arguments import MAX_FEATURE_ENTRIES
from gflowlab.irl.data.compatibility import match_bases
from gflowlab.irl.envs.mdp import MDP
from gflowlab.irl.envs.tabular import TableWorld
from gflowlab.irl.rewards import Bases, Reward

MAX_FEATURES = 1000


def read_features(env: TableWorld, features: Any) -> tuple[np.ndarray, list[Any]]:
    """Convert an array, data frame, Series, dict of arrays or basis functions to an array.

    Returns:
        The features [state, k] or [state, action, k], and their k names: a data frame's column
        labels, a dict's keys, or else the column indices.
    """
    mdp = env.mdp
    names = None
    if _is_basis_functions(features):
        bases = match_bases(env, features, "features")
        validate_feature_count(mdp.action_mask.size, len(bases))
        features = bases(env.model.states)
    elif isinstance(features, pd.Series | pd.DataFrame):
        names, features = _read_frame(mdp, features)
    elif isinstance(features, Mapping):
        names, features = list(features), _stack_columns(mdp, features)
    elif sparse.issparse(features):
        validate_feature_count(mdp.action_mask.size, features.shape[-1])
        features = features.toarray()

    feature_array = validation.validate_array("features", features)
    state_action_shape = (mdp.n_states, mdp.n_actions)
    is_grid = feature_array.shape[:-1] == mdp.shape and mdp.shape != state_action_shape
    if is_grid or feature_array.shape == (mdp.n_states,):
        feature_array = feature_array.reshape(mdp.n_states, -1)
    if (
        feature_array.shape[:-1] not in ((mdp.n_states,), state_action_shape)
        or not feature_array.size
    ):
        raise ValueError(
            f"features has shape {feature_array.shape}: use [state, k] or [state, action, k], with "
            f"{mdp.n_states} states and {mdp.n_actions} actions. The feature is the last axis."
        )
    validate_feature_count(mdp.action_mask.size, feature_array.shape[-1])
    return feature_array, names or list(range(feature_array.shape[-1]))


def _is_basis_functions(features: Any) -> bool:
    if isinstance(features, list | tuple):
        return any(isinstance(feature, Reward) for feature in features)
    return isinstance(features, Bases | Reward)


def _read_frame(mdp: MDP, data: pd.Series | pd.DataFrame) -> tuple[list[Any], np.ndarray]:
    frame = data.to_frame("value") if isinstance(data, pd.Series) else data
    names, values = dataframes.read_state_table("features", frame, mdp.shape, mdp.n_actions)
    if len(values) > mdp.n_states:
        values = values.reshape(mdp.n_states, mdp.n_actions, len(names))
    return names, values


def _stack_columns(mdp: MDP, columns: Mapping) -> np.ndarray:
    """Stack a dict of arrays [state] or [state, action] along a new last axis."""
    if not columns:
        raise ValueError("features={}: provide at least one name and its array.")
    validate_feature_count(mdp.action_mask.size, len(columns))
    feature_arrays = []
    for feature_name, values in columns.items():
        argument_name = f"features[{validation.format_value(feature_name)}]"
        aligned_values = dataframes.pivot_to_array(argument_name, values, "value", mdp.shape)
        feature_array = validation.validate_array(argument_name, aligned_values)
        if feature_array.shape not in (mdp.shape, (mdp.n_states,), (mdp.n_states, mdp.n_actions)):
            raise ValueError(
                f"{argument_name} has shape {feature_array.shape}: use [state] or [state, action], "
                f"with {mdp.n_states} states and {mdp.n_actions} actions."
            )
        feature_arrays.append(feature_array.reshape(mdp.n_states, -1))
    stacked_features = np.stack(np.broadcast_arrays(*feature_arrays), axis=-1)
    return stacked_features[:, 0] if stacked_features.shape[1] == 1 else stacked_features


def validate_feature_count(state_action_count: int, feature_count: int) -> None:
    """Raise `ValueError` if the array [state, action, feature] would exceed the size limit."""
    max_feature_count = min(MAX_FEATURES, MAX_FEATURE_ENTRIES // state_action_count)
    if feature_count > max_feature_count:
        raise ValueError(
            f"features has {feature_count:,} columns: with this MDP, use {max_feature_count:,} "
            "at most."
        )
