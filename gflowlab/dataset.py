"""A set of terminal states for offline training with `GFNAgent.fit`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from gflowlab.envs.arrays import find_first_unique_indices
from gflowlab.envs.base import Environment, validate_env


class Dataset:
    """Distinct terminal states, in insertion order.

    `fit`, `count_modes` and the plots accept it in place of a list of terminal states.

    Args:
        env: The environment that the states belong to.
        terminals: The initial states: any collection of terminal states, or a data frame.
    """

    def __init__(self, env: Environment, terminals: Any = ()) -> None:
        self.env = validate_env(env)
        self._rows = np.empty((0, len(env.start_state)), np.int32)
        self.add(terminals)

    def add(self, terminals: Any) -> Self:
        """Add the new states in the collection `terminals`, and return this dataset."""
        encoded_states = np.concatenate([self._rows, self.env.read_terminals(terminals)])
        self._rows = encoded_states[find_first_unique_indices(encoded_states)]
        return self

    @property
    def terminals(self) -> np.ndarray:
        """The states: [n, D] on a grid, and otherwise objects [n]."""
        return self.env.decode_states(self._rows.copy())

    @property
    def rewards(self) -> np.ndarray:
        """The current reward of each state, [n]. Each access rescores up to 8 cached states."""
        self.env.verify_reward(self._rows)
        return self.env.compute_rewards(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.terminals)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.terminals, dtype)

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} distinct terminal states)"
