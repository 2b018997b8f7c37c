"""`ReferenceProblem`, an environment definition with its exact log Z and marginals."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import gflowlab as gfl


@dataclass(frozen=True, eq=False)
class ReferenceProblem:
    """An environment's definition, and the exact answers for its target distribution.

    Attributes:
        env_class_name: "Subsets", "DAGs" or "Sequences".
        components: The items, variables or alphabet.
        log_reward: Maps one terminal state to log R.
        log_z: The logarithm of the sum of all rewards.
        marginals: The probability of each item or edge, or of each (position, token) of a string.
        constraints: Further keyword arguments of the environment.
    """

    env_class_name: str
    components: Sequence[Any]
    log_reward: Callable[[Any], float] = field(repr=False)
    log_z: float
    marginals: dict[Any, float] = field(repr=False)
    constraints: dict[str, Any] = field(default_factory=dict, repr=False)

    def make_env(self, **env_args: Any) -> gfl.Environment:
        """Return a new environment, with an empty reward cache."""
        env_class = getattr(gfl, self.env_class_name)
        env_args = {"log_reward": self.log_reward} | self.constraints | env_args
        return env_class(self.components, **env_args)

    def compute_marginal_error(
        self, states: Sequence[Any], weights: Sequence[float] | None = None
    ) -> float:
        """Return the largest absolute error of the marginals of `states`, optionally weighted."""
        weights = [1.0] * len(states) if weights is None else weights
        weight_by_element: Counter[Any] = Counter()
        for state, weight in zip(states, weights, strict=True):
            for element in enumerate(state) if self.env_class_name == "Sequences" else state:
                weight_by_element[element] += weight
        total_weight = math.fsum(weights)
        return max(
            abs(weight_by_element[element] / total_weight - marginal)
            for element, marginal in self.marginals.items()
        )
