"""Rewards and distributions over terminal states.

A grid is drawn as a heat map. A one-dimensional grid or a graph is drawn as a bar chart.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from gflowlab._utils import dataframes, validation
from gflowlab.viz import lazy_types, style
from gflowlab.viz.gflownet import bars, inputs
from gflowlab.viz.gflownet.labels import StateNames
from gflowlab.viz.gflownet.projection import GridProjection


def plot_reward(
    env: Any,
    *,
    ax: Axes | None = None,
    title: str = "Reward",
    log: bool = False,
    vmax: float | None = None,
    dims: Sequence[int] = (0, 1),
    at: Sequence[int] | None = None,
    names: StateNames | None = None,
) -> Axes:
    """Plot the reward of each terminal state. Grid cells with zero reward are grey.

    Args:
        env: An environment, an agent, or an array or data frame of rewards [*grid].
        ax: Axes to draw on, or None for a new figure.
        title: Text above the plot.
        log: Whether the reward scale is logarithmic.
        vmax: Upper limit of the reward scale.
        dims: The two grid dimensions to show.
        at: State [dim] to slice a grid through. By default, other dimensions are summed over.
        names: Bar labels, as a function of the state or a dict `{state: name}`.

    Returns:
        The axes drawn on.
    """
    env = inputs.get_environment(env, default=env)
    plot_options: dict[str, Any] = {"vmax": vmax, "log": log}
    if isinstance(env, lazy_types.HyperGrid) and env.dim > 1:
        projection = GridProjection.from_arguments(env.shape, dims, at)
        rewards, value_label = projection.project_rewards(env)
        if np.isnan(rewards).any():
            title += " (grey: zero)"
        return projection.draw_heatmap(
            ax, rewards, title=title, bar=value_label, vmin=None if log else 0, **plot_options
        )
    if isinstance(env, lazy_types.EnumerableEnv):
        rewards, value_label = inputs.compute_rewards(env.log_rewards)
    else:
        rewards, value_label = _validate_values("env", env, env=None), "R(x)"
    projection = GridProjection.from_arguments(rewards.shape, dims, at)
    return _draw_values(
        ax,
        rewards,
        env,
        projection,
        title=title,
        value_label=value_label,
        names=names,
        **plot_options,
    )


def plot_distribution(
    source: Any,
    env: Any = None,
    *,
    ax: Axes | None = None,
    title: str | None = None,
    label: str = "probability",
    log: bool = False,
    vmax: float | None = None,
    dims: Sequence[int] = (0, 1),
    at: Sequence[int] | None = None,
    names: StateNames | None = None,
) -> Axes:
    """Plot a distribution over terminal states. An agent's bar chart also marks its target.

    Args:
        source: An agent or a snapshot, for its exact distribution; or an array shaped like
            `env.target`.
        env: The environment whose states label the bars, if `source` is an array.
        ax: Axes to draw on, or None for a new figure.
        title: Text above the plot.
        label: Label of the value scale.
        log: Whether the value scale is logarithmic.
        vmax: Upper limit of the value scale.
        dims: The two grid dimensions to show.
        at: State [dim] to slice a grid through. By default, other dimensions are summed over.
        names: Bar labels, as a function of the state or a dict `{state: name}`.

    Returns:
        The axes drawn on.
    """
    env = inputs.get_environment(source, default=env)
    is_agent = isinstance(source, lazy_types.GFNAgent)
    values = _validate_values("source", _get_distribution(source), env)
    if title is None:
        title = "Learned distribution" if is_agent else "Distribution"
    return _draw_values(
        ax,
        values,
        env,
        GridProjection.from_arguments(values.shape, dims, at),
        title=title,
        value_label=label,
        vmax=vmax,
        log=log,
        names=names,
        target=source.target if is_agent and values.ndim == 1 else None,
    )


def plot_comparison(
    source: Any,
    target: Any = None,
    *,
    ax: Sequence[Axes] | None = None,
    titles: tuple[str, str] | None = None,
    vmax: float | None = None,
    dims: Sequence[int] = (0, 1),
    at: Sequence[int] | None = None,
    names: StateNames | None = None,
) -> list[Axes]:
    """Plot a distribution beside its target, on a shared scale.

    Args:
        source: An agent, a snapshot, or an array shaped like the target.
        target: An environment or an array of probabilities. Defaults to the agent's target.
        ax: Two axes to draw on, or None for a new figure.
        titles: The two titles. By default the first gives the L1 error over all states, including
            those outside a slice.
        vmax: Upper limit of the probability scale.
        dims: The two grid dimensions to show.
        at: State [dim] to slice a grid through. By default, other dimensions are summed over.
        names: Bar labels, as a function of the state or a dict `{state: name}`.

    Returns:
        The two axes drawn on.
    """
    distribution = _get_distribution(source)
    env = inputs.get_environment(source, default=target)
    if target is None:
        if not isinstance(source, lazy_types.GFNAgent):
            raise ValueError("target=None: with an array, pass the environment or its target too.")
        target = source
    if isinstance(target, lazy_types.GFNAgent | lazy_types.EnumerableEnv):
        target = target.target
    target = _validate_values("target", target, env)
    source_values = _validate_values("source", distribution, env)
    if source_values.shape != target.shape:
        raise ValueError(
            f"source has shape {source_values.shape}: pass the shape of target, {target.shape}."
        )
    projection = GridProjection.from_arguments(source_values.shape, dims, at)
    if vmax is None:
        vmax = max(projection.project_values(values).max() for values in (source_values, target))
    l1_error = np.abs(source_values - target).sum()
    learned_title, target_title = titles or (f"Learned (L1 error {l1_error:.3f})", "Target")

    left_ax, right_ax = style.ensure_axes_row(ax, 2)
    plot_options: dict[str, Any] = {"value_label": "probability", "vmax": vmax, "names": names}
    _draw_values(
        left_ax,
        source_values,
        env,
        projection,
        title=learned_title,
        target=target,
        **plot_options,
    )
    _draw_values(
        right_ax,
        target,
        env,
        projection,
        title=target_title,
        select_by=source_values,
        **plot_options,
    )
    return [left_ax, right_ax]


def _get_distribution(source: Any) -> Any:
    if isinstance(source, lazy_types.GFNAgent):
        return source.distribution()
    if isinstance(source, lazy_types.EnumerableEnv):
        raise ValueError(
            f"source={validation.format_value(source)} is an environment: pass an agent or an "
            "array first. For the target alone, use plot_distribution(env.target, env)."
        )
    return source


def _validate_values(argument_name: str, values: ArrayLike, env: Any) -> np.ndarray:
    """Return `values` as an array with one entry per terminal state of `env`."""
    pivoted_values = dataframes.pivot_to_array(argument_name, values, "reward")
    value_array = validation.validate_array(argument_name, pivoted_values)
    if not value_array.ndim or not value_array.size:
        raise ValueError(
            f"{argument_name}={validation.format_value(values)}: pass one number per terminal "
            "state."
        )
    if isinstance(env, lazy_types.EnumerableEnv) and value_array.shape != env.target.shape:
        raise ValueError(
            f"{argument_name} has shape {value_array.shape}: pass the shape of env.target, "
            f"{env.target.shape}."
        )
    return value_array


def _draw_values(
    ax: Axes | None,
    values: np.ndarray,
    env: Any,
    projection: GridProjection,
    *,
    title: str,
    value_label: str,
    vmax: float | None,
    names: StateNames | None,
    log: bool = False,
    target: np.ndarray | None = None,
    select_by: np.ndarray | None = None,
) -> Axes:
    """Draw `values` as a heat map, or as bars with markers at `target`.

    If there are too many states for one bar each, `select_by` (by default `values`) selects them.
    """
    heatmap_options: dict[str, Any] = {"title": title, "vmax": vmax, "log": log}
    if values.ndim > 1:
        projected_values = projection.project_values(values)
        vmin = None if log else min(projected_values.min(), 0)
        return projection.draw_heatmap(
            ax, projected_values, bar=value_label, vmin=vmin, **heatmap_options
        )
    if not isinstance(env, lazy_types.GraphEnv | lazy_types.CompositionalEnv):
        return bars.draw_indexed_bars(
            ax, values, value_label=value_label, target=target, **heatmap_options
        )
    indices = bars.select_states(values if select_by is None else select_by, env.target)
    return bars.draw_labelled_bars(
        ax,
        [env.terminals[index] for index in indices],
        values[indices],
        state_count=len(values),
        names=names,
        value_label=value_label,
        target=None if target is None else target[indices],
        **heatmap_options,
    )
