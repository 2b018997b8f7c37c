"""Projection of an n-dimensional grid onto the two dimensions that a plot shows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from gflowlab._utils import validation
from gflowlab.viz import style
from gflowlab.viz.gflownet import inputs

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


@dataclass(frozen=True)
class GridProjection:
    """A two-dimensional slice or marginal of a grid.

    Attributes:
        grid_shape: Number of cells in each dimension of the grid.
        dims: Dimensions on the x-axis and the y-axis; (0,) for a one-dimensional grid.
        slice_state: State that the slice passes through, or None to sum over the other dimensions.
    """

    grid_shape: tuple[int, ...]
    dims: tuple[int, ...]
    slice_state: tuple[int, ...] | None

    @classmethod
    def from_arguments(cls, grid_shape: Sequence[int], dims: Any, at: Any) -> GridProjection:
        """Validate a plot's `dims` and `at` arguments, and build their projection."""
        dim_count = len(grid_shape)
        if dim_count == 1:
            dims = (0,)
        elif np.shape(dims) != (2,) or dims[0] == dims[1]:
            raise ValueError(
                f"dims={validation.format_value(dims)}: pass two different dimensions, such as "
                "(0, 1)."
            )
        if at is not None:
            if np.shape(at) != (dim_count,):
                raise ValueError(
                    f"at={validation.format_value(at)}: pass a state with {dim_count} coordinates "
                    "for the slice to pass through."
                )
            at = tuple(
                validation.validate_integer(f"at[{dim}]", at[dim], 0, size - 1)
                for dim, size in enumerate(grid_shape)
            )
        dims = tuple(validation.validate_integer("dims", dim, 0, dim_count - 1) for dim in dims)
        return cls(grid_shape=tuple(grid_shape), dims=dims, slice_state=at)

    @property
    def shape(self) -> tuple[int, int]:
        """(width, height) of the projection, in cells."""
        width = self.grid_shape[self.dims[0]]
        height = self.grid_shape[self.dims[1]] if len(self.dims) == 2 else 1
        return width, height

    @property
    def hidden_dims(self) -> list[int]:
        """The dimensions that are sliced or summed over."""
        return [dim for dim in range(len(self.grid_shape)) if dim not in self.dims]

    @property
    def is_marginal(self) -> bool:
        """Whether the projection sums over at least one dimension."""
        return bool(self.hidden_dims) and self.slice_state is None

    def project_values(self, values: np.ndarray) -> np.ndarray:
        """Slice or sum `values` [*grid_shape] to [width, height]."""
        values = values.transpose(*self.hidden_dims, *self.dims)
        if self.slice_state is None:
            return values.reshape(-1, *self.shape).sum(axis=0)
        index = tuple(self.slice_state[dim] for dim in self.hidden_dims)
        return values[index].reshape(self.shape)

    def project_states(self, states: ArrayLike) -> np.ndarray:
        """Map `states` [n, dim] to plot coordinates [n, 2]."""
        coordinates = np.reshape(states, (-1, len(self.grid_shape)))[:, self.dims].astype(int)
        return np.pad(coordinates, ((0, 0), (0, 2 - len(self.dims))))

    def count_states(self, states: ArrayLike) -> np.ndarray:
        """Return the histogram [width, height] of `states` [n, dim]."""
        coordinates = np.reshape(states, (-1, len(self.grid_shape)))
        if self.slice_state is not None:
            is_in_slice = (coordinates == self.slice_state)[:, self.hidden_dims].all(axis=1)
            coordinates = coordinates[is_in_slice]
        cell_indices = np.ravel_multi_index(tuple(self.project_states(coordinates).T), self.shape)
        return np.bincount(cell_indices, minlength=math.prod(self.shape)).reshape(self.shape)

    def enumerate_states(self) -> np.ndarray:
        """Return the states of the slice [width * height, dim], in C order."""
        base_state = self.slice_state or [0] * len(self.grid_shape)
        states = np.tile(base_state, (math.prod(self.shape), 1))
        states[:, self.dims] = np.indices(self.shape).reshape(2, -1).T[:, : len(self.dims)]
        return states

    def project_rewards(self, env: Any) -> tuple[np.ndarray, str]:
        """Return the rewards [width, height], with NaN for zero reward, and their axis label.

        A slice evaluates only its own states, so it does not need an enumerable grid.
        """
        if self.is_marginal:
            log_rewards = env.log_rewards
            rewards, value_label = inputs.compute_rewards(log_rewards)
            is_positive = self.project_values(log_rewards > -np.inf)
            return np.where(is_positive, self.project_values(rewards), np.nan), value_label
        log_rewards = env.compute_log_rewards(self.enumerate_states()).reshape(self.shape)
        rewards, value_label = inputs.compute_rewards(log_rewards)
        return np.where(log_rewards > -np.inf, rewards, np.nan), value_label

    def draw_heatmap(
        self, ax: Axes | None, values: np.ndarray, *, title: str, **heatmap_options: Any
    ) -> Axes:
        """Call `style.heatmap` with the axis labels, and the hidden dimensions in the title."""
        if self.is_marginal:
            title += "\nsummed over " + ", ".join(map(_format_dim, self.hidden_dims))
        elif self.hidden_dims and self.slice_state is not None:
            fixed_dim_labels = [
                f"{_format_dim(dim)}={self.slice_state[dim]}" for dim in self.hidden_dims
            ]
            title += "\nat " + ", ".join(fixed_dim_labels)
        xlabel = _format_dim(self.dims[0])
        ylabel = _format_dim(self.dims[1]) if len(self.dims) == 2 else ""
        ax = style.heatmap(ax, values, title=title, xlabel=xlabel, ylabel=ylabel, **heatmap_options)
        if len(self.dims) == 1:
            ax.set_yticks([])
        return ax


def _format_dim(dim: int) -> str:
    return f"x{dim}".translate(_SUBSCRIPTS)
