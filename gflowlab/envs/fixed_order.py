"""Sets and DAGs built in a fixed order: one decision per item, or per pair of variables."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tensorflow as tf

from gflowlab._utils.validation import validate_choice
from gflowlab.envs.autoregressive import AutoregressiveEnv
from gflowlab.envs.compositional import CompositionalEnv
from gflowlab.envs.defaults import TrainingDefaults, make_fixed_order_defaults

SKIP_TOKEN = 1  #: The token that adds no component. Each higher token adds one component.


@dataclass(frozen=True)
class PartialSet:
    """A state of a fixed-order environment in which some decisions remain."""

    members: frozenset  #: The items or edges added so far.
    n_decisions: int

    def __iter__(self) -> Iterator[Any]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)

    def __str__(self) -> str:
        return f"{{{', '.join(sorted(map(str, self.members)))}}} after {self.n_decisions}"


class ComponentSetEnv(CompositionalEnv):
    """The base of `Subsets` and `DAGs`. Action k adds component k, in any order."""

    order = "any"

    @abstractmethod
    def encode_indicators(self, indicators: np.ndarray) -> np.ndarray:
        """Return the encoded states [n, D] for which `compute_indicators` gives `indicators`."""

    @property
    def reward_calls(self) -> int:  # type: ignore[override]
        """The number of states passed to the reward function, in either order."""
        return self.python_reward.function.call_count

    @property
    def indicator_columns(self) -> dict[Any, int]:
        return {name: column_index for column_index, name in enumerate(self.get_action_names())}

    def _apply_order(
        self, order: str | None, fixed_order_class: type[FixedOrderEnv], default: str = "fixed"
    ) -> None:
        """Finish construction. For a fixed order, `self` becomes a `fixed_order_class`.

        The class is selected here and not in `__new__`, because the default order depends on the
        validated arguments.
        """
        # A user-defined subclass supports only `order="any"`, because `fixed_order_class` does not
        # inherit the subclass's methods.
        if issubclass(fixed_order_class, type(self)):
            order = validate_choice("order", default if order is None else order, ("fixed", "any"))
        else:
            order = validate_choice("order", "any" if order is None else order, ("any",))
        if order == "fixed":
            any_order_env = copy.copy(self)
            self.__class__ = fixed_order_class  # type: ignore[assignment]
            fixed_order_class._init_decisions(self, any_order_env)  # type: ignore[arg-type]


class FixedOrderEnv(AutoregressiveEnv):
    """A `ComponentSetEnv` that includes or skips its components in a fixed order.

    This class defines only the trajectories. The terminal states, their edits and their rewards
    are those of `any_order_env`, which shares its reward cache.
    """

    order = "fixed"
    any_order_env: ComponentSetEnv
    #: The component index that each token above `SKIP_TOKEN` adds, int [length, n_tokens - 1].
    options: np.ndarray

    def _init_decisions(self, any_order_env: ComponentSetEnv) -> None:
        self.any_order_env = any_order_env
        self.options = self._list_options()
        self.length, self.n_tokens = len(self.options), self.options.shape[1] + 1
        self._init_sizes()

    @abstractmethod
    def _list_options(self) -> np.ndarray:
        """Return the component index of each (position, token), stored as `options`."""

    @abstractmethod
    def _compute_token_mask(self, states: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        """Return the tokens at `positions` [n] that leave a feasible completion, [n, n_tokens]."""

    def forward_mask(self, states: tf.Tensor) -> tf.Tensor:
        lengths = self.count_tokens(states)
        token_mask = self._compute_token_mask(states, tf.minimum(lengths, self.length - 1))
        is_complete = lengths[:, None] == self.length
        return tf.concat([token_mask & ~is_complete, is_complete], axis=1)

    @property
    def training_defaults(self) -> TrainingDefaults:
        return make_fixed_order_defaults(self.n_terminals, self.length)

    def list_zero_initialized_features(self) -> np.ndarray:
        # The other tokens keep their random weights, because no summary feature identifies the
        # components that were added.
        return np.arange(self.length) * self.n_tokens + SKIP_TOKEN - 1

    def match_order(self, order: str | None) -> CompositionalEnv:
        return self.any_order_env if order == "any" else self

    def sample_diverse_terminals(self, count: int, rng: np.random.Generator) -> np.ndarray:
        # Sample `add_odds` log-uniformly from 1 / length to length, so that the set sizes vary. An
        # untrained policy adds about half of the items.
        add_odds = float(self.length) ** rng.uniform(-1, 1, (count, 1))
        token_weights = np.where(np.arange(self.n_tokens) > 0, add_odds, 1.0)
        encoded_terminals = np.zeros((count, self.length), np.int32)
        for position in range(self.length):
            mask = np.asarray(self.forward_mask(tf.constant(encoded_terminals)))[:, :-1]
            # The argmax of `token_weights` divided by exponential variates is a categorical sample
            # (the Gumbel-max trick).
            priorities = mask * token_weights / rng.exponential(size=mask.shape)
            encoded_terminals[:, position] = 1 + priorities.argmax(axis=1)
        return encoded_terminals

    # Conversion between tokens and the encoded states of `any_order_env`.

    def compute_indicators(self, rows: np.ndarray) -> np.ndarray:
        indicators = np.zeros((len(rows), self.any_order_env.n_back_actions), bool)
        for index, component_indices in enumerate(self.options.T):
            indicators[:, component_indices] = rows == SKIP_TOKEN + 1 + index
        return indicators

    def encode_indicators(self, indicators: np.ndarray) -> np.ndarray:
        encoded_states = np.full((len(indicators), self.length), SKIP_TOKEN, np.int32)
        for index, component_indices in enumerate(self.options.T):
            encoded_states += indicators[:, component_indices] * np.int32(index + 1)
        return encoded_states

    def _convert_to_any_order(self, rows: np.ndarray) -> np.ndarray:
        return self.any_order_env.encode_indicators(self.compute_indicators(rows))

    def _convert_from_any_order(self, rows: np.ndarray) -> np.ndarray:
        return self.encode_indicators(self.any_order_env.compute_indicators(rows))

    def decode_objects(self, rows: np.ndarray) -> list[Any]:
        decoded_states = self.any_order_env.decode_objects(self._convert_to_any_order(rows))
        for index in np.flatnonzero(rows[:, -1] == 0):
            decoded_states[index] = PartialSet(
                decoded_states[index], int(np.count_nonzero(rows[index]))
            )
        return decoded_states

    def decode_actions(self, rows: np.ndarray, actions: np.ndarray) -> list[Any]:
        action_names, positions = self.get_action_names(), np.count_nonzero(rows, axis=1)
        return [
            ("add", action_names[self.options[position, action - 1]])
            if action
            else ("skip", action_names[self.options[position, 0]])
            for position, action in zip(positions.tolist(), actions.tolist(), strict=True)
        ]

    def encode_objects(self, states: list[Any], name: str) -> np.ndarray:
        prefixes = [
            state if isinstance(state, PartialSet) else PartialSet(state, self.length)
            for state in states
        ]
        members = [prefix.members for prefix in prefixes]
        encoded_states = self._convert_from_any_order(
            self.any_order_env.encode_objects(members, name)
        )
        decision_counts = np.array([prefix.n_decisions for prefix in prefixes], int)
        is_undecided = np.arange(self.length) >= decision_counts[:, None]
        is_invalid = (is_undecided & (encoded_states > SKIP_TOKEN)).any(axis=1)
        is_invalid |= (decision_counts == self.length) & ~self.any_order_env.can_stop(
            self._convert_to_any_order(encoded_states)
        )
        if is_invalid.any():
            raise self._make_invalid_state_error(name, states[is_invalid.argmax()])
        return np.where(is_undecided, 0, encoded_states)

    def can_stop(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, -1] > 0

    def apply_edits(self, rows: np.ndarray, edits: np.ndarray) -> np.ndarray:
        edited_rows = self.any_order_env.apply_edits(self._convert_to_any_order(rows), edits)
        return self._convert_from_any_order(edited_rows)

    def encode_cache_keys(self, rows: np.ndarray) -> list[bytes]:
        return self.any_order_env.encode_cache_keys(self._convert_to_any_order(rows))

    def decode_cache_keys(self, keys: list[bytes]) -> list[Any]:
        return self.any_order_env.decode_cache_keys(keys)

    def replace_reward(self, log_reward: Any, batched: bool) -> Self:
        env = super().replace_reward(log_reward, batched)
        any_order_env = self.any_order_env.replace_reward(log_reward, batched)
        vars(env).update(any_order_env=any_order_env, python_reward=any_order_env.python_reward)
        return env

    # Enumeration. Exact evaluation uses only the terminal states, because `n_states` can be up to
    # `length` times `n_terminals`.

    @property
    def is_enumerable(self) -> bool:
        return self.any_order_env.is_enumerable

    @property
    def n_terminals(self) -> int:  # type: ignore[override]
        return self.any_order_env.n_terminals

    @property
    def n_states(self) -> int:  # type: ignore[override]
        """The number of states in the tree, or an upper bound if it is not enumerable."""
        if self.is_enumerable and self._optional_enumeration:
            return len(self._optional_enumeration.rows)
        return self.n_terminals * self.length + 1

    def get_terminal_rows(self) -> np.ndarray:
        return self._convert_from_any_order(self.any_order_env.get_terminal_rows())

    def get_terminal_indices(self, rows: np.ndarray) -> np.ndarray:
        return self.any_order_env.get_terminal_indices(self._convert_to_any_order(rows))

    def iterate_adjacent_terminals(self) -> Any:
        return self.any_order_env.iterate_adjacent_terminals()
