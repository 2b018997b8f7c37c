"""Conversion of pandas objects to arrays: states by column name, per-state values by row label."""

from gflowlab._utils.dataframes.alignment import read_state_table
from gflowlab._utils.dataframes.columns import (
    Columns,
    StateSchema,
    find_candidate_columns,
    get_axis_names,
    get_columns,
    infer_state_columns,
    match_state_columns,
    normalize_column_name,
    read_coordinates,
    read_finite_column,
    read_state_columns,
    read_states,
    require_multiple_columns,
    to_floats,
    to_list,
)
from gflowlab._utils.dataframes.pivot import pivot_to_array

__all__ = [
    "Columns",
    "StateSchema",
    "find_candidate_columns",
    "get_axis_names",
    "get_columns",
    "infer_state_columns",
    "match_state_columns",
    "normalize_column_name",
    "pivot_to_array",
    "read_coordinates",
    "read_finite_column",
    "read_state_columns",
    "read_state_table",
    "read_states",
    "require_multiple_columns",
    "to_floats",
    "to_list",
]
