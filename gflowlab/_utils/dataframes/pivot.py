"""Conversion of a Series or data frame of per-state values to an array in state order."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from gflowlab._utils.dataframes.alignment import (
    argsort_keys,
    drop_blank_rows,
    read_state_table,
    restore_index,
)
from gflowlab._utils.dataframes.columns import (
    AXIS_NAMES,
    find_candidate_columns,
    get_axis_names,
    get_columns,
    normalize_column_name,
    read_finite_column,
    read_state_columns,
    to_floats,
)
from gflowlab._utils.dataframes.labels import LabeledShape


def pivot_to_array(
    name: str, data: Any, value_name: str, shape: tuple[int, ...] | None = None
) -> Any:
    """Convert a pandas object with a value per state to an array, aligned by its labels.

    Args:
        name: The argument name to use in error messages.
        data: A long frame such as `x, y, reward` or `state, reward`; a Series or frame indexed by
            state or by cell; or a wide frame with a row per x and a column per y.
        value_name: The name of the value column in a long frame.
        shape: The grid shape of the state space, or `(n_states,)`. None infers it from `data`.
            A `LabeledShape` supplies the labels to join on.

    Returns:
        An array of the grid's shape, or [state, column] for a frame with several values per
        state. `data` itself if it is not a pandas object.

    Raises:
        ValueError: If the labels do not list each state exactly once.
    """
    if isinstance(shape, LabeledShape):
        return shape.join_values(name, data, value_name)
    if isinstance(data, pd.Series):
        if shape is not None and len(data) == len(shape) != math.prod(shape):
            return _read_single_cell(data)
        frame = data.to_frame(value_name)
    elif isinstance(data, pd.DataFrame):
        frame = data
    else:
        return data
    if shape is not None:
        frame = drop_blank_rows(frame, math.prod(shape))
    frame = restore_index(frame)
    column_names = [normalize_column_name(label) for label in frame.columns]

    if _is_long_format(frame, value_name):
        return _pivot_long_frame(name, frame, value_name, shape)
    if value_name in column_names:
        frame = frame.iloc[:, [column_names.index(value_name)]]
    if shape is None:
        if frame.index.nlevels == 1:
            values = _read_wide_frame(name, frame, shape)
            return values[:, 0] if isinstance(data, pd.Series) else values
        shape = _infer_grid_shape(frame.index)
    elif len(shape) == 2 and frame.shape[1] > 1 and frame.size == math.prod(shape):
        return _read_wide_frame(name, frame, shape)

    labels, values = read_state_table(name, frame, shape)
    if len(labels) == 1:
        return values.reshape(shape)
    return values[:, _argsort_axis(name, "action", pd.Index(labels), len(labels))]


def _read_single_cell(cell: pd.Series) -> np.ndarray:
    """Return one cell's coordinates, ordered by their labels if those are axis names."""
    cell = cell.rename(normalize_column_name)
    axis_names = list(get_axis_names(len(cell)))
    return np.asarray(cell[axis_names] if set(cell.index) == set(axis_names) else cell)


def _is_long_format(frame: pd.DataFrame, value_name: str) -> bool:
    """Return whether the columns of `frame`, not its index, identify the state of each row."""
    column_names = {normalize_column_name(label) for label in frame.columns}
    if frame.shape[1] < 2:
        return False
    if column_names & {"x", "state"}:
        return True
    if frame.index.nlevels > 1 or normalize_column_name(frame.index.name) == "state":
        return False
    other_columns = [
        column for column in get_columns(frame) if normalize_column_name(column[0]) != value_name
    ]
    return value_name in column_names and bool(find_candidate_columns(other_columns))


def _pivot_long_frame(
    name: str, frame: pd.DataFrame, value_name: str, shape: tuple[int, ...] | None
) -> np.ndarray:
    """Convert a frame with coordinate columns and one value column to an array of `shape`."""
    columns = get_columns(frame)
    column_names = [normalize_column_name(label) for label, _ in columns]
    if value_name in column_names:
        value_indices = [column_names.index(value_name)]
    else:
        value_indices = [
            index
            for index in find_candidate_columns(columns)
            if column_names[index] not in (*AXIS_NAMES, "state")
        ]
    if len(value_indices) != 1:
        raise ValueError(
            f"{name} has columns {column_names}: name the one with the values {value_name!r}."
        )
    values = read_finite_column(name, *columns.pop(value_indices[0]))

    if shape is None:
        named_axis_count = sum(axis in column_names for axis in get_axis_names(len(columns)))
        ndim = named_axis_count or max(len(find_candidate_columns(columns)), 1)
        cells = read_state_columns(name, columns, [get_axis_names(ndim)])
        shape = tuple(int(max_index) + 1 for max_index in cells.max(axis=0, initial=0))
    else:
        cells = read_state_columns(name, columns, [get_axis_names(len(shape)), ("state",)])

    upper_bounds = shape if cells.shape[1] == len(shape) else (math.prod(shape),)
    invalid_cells = cells[((cells < 0) | (cells >= upper_bounds) | (cells % 1 != 0)).any(axis=1)]
    if invalid_cells.size:
        raise ValueError(
            f"{name} lists the cell {invalid_cells[0].tolist()}: use integers from 0, below "
            f"{upper_bounds}."
        )
    unique_count = len(np.unique(cells, axis=0))
    if not len(cells) == unique_count == math.prod(shape):
        raise ValueError(
            f"{name} has {len(cells):,} rows for {unique_count:,} cells: list each of the "
            f"{math.prod(shape):,} cells of shape {shape} once."
        )
    return values[np.lexsort(cells.T[::-1])].reshape(shape)


def _infer_grid_shape(index: pd.MultiIndex) -> tuple[int, ...]:
    """Return the number of distinct labels per level, in axis order if the levels are so named."""
    level_names = [normalize_column_name(label) for label in index.names]
    level_sizes = [len(index.unique(level)) for level in range(index.nlevels)]
    axis_names = get_axis_names(index.nlevels)
    if set(level_names) == set(axis_names):
        return tuple(level_sizes[level_names.index(axis)] for axis in axis_names)
    return tuple(level_sizes)


def _read_wide_frame(name: str, frame: pd.DataFrame, shape: tuple[int, ...] | None) -> np.ndarray:
    """Convert a frame with a row per x and a column per y, or the named transpose, to [x, y]."""
    index_name = normalize_column_name(frame.index.name)
    if index_name == "y" or normalize_column_name(frame.columns.name) == "x":
        frame = frame.T
    x_size, y_size = shape or (None, None)
    row_order = _argsort_axis(name, "x", frame.index, x_size)
    column_order = _argsort_axis(name, "y", frame.columns, y_size)
    return frame.to_numpy()[np.ix_(row_order, column_order)]


def _argsort_axis(name: str, key: str, labels: pd.Index, size: int | None) -> np.ndarray:
    """Return the order that sorts `labels` as the integers 0 to `size` - 1.

    Text labels keep their order. With `size=None`, so do numbers that are not such a range.
    """
    numeric_labels = to_floats(np.asarray(labels))
    is_permutation = np.array_equal(np.sort(numeric_labels), np.arange(len(labels)))
    if np.isnan(numeric_labels).all() or (size is None and not is_permutation):
        return np.arange(len(labels))
    return argsort_keys(name, [np.asarray(labels)], {key: size or len(labels)})
