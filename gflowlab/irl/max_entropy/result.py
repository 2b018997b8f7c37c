"""The result of a maximum-entropy fit in a finite MDP."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from gflowlab._utils import validation
from gflowlab.irl.data.action_counts import count_actions
from gflowlab.irl.data.demonstrations import Demonstrations
from gflowlab.irl.envs.tabular import TableWorld
from gflowlab.irl.max_entropy.summary import WeightSummary


@dataclass(frozen=True, eq=False, repr=False)
class SoftFit(WeightSummary):
    """A fitted linear reward and its stochastic policy. It prints as a table of the weights.

    Attributes:
        weights: The feature weights [k].
        reward: `features @ weights`, as [state] or [state, action].
        lapse: The probability that an action is replaced by a uniformly random one.
        habit: A bias [action] added to Q. Zero unless a lapse model shows consistent tie-breaking.
        log_policy: The logarithm of `policy`.
        world: The environment.
        note: Names the features whose weights the data do not determine. Empty if there are none.
        features: [state, k] or [state, action, k].
        feature_names: The k labels of `features`, or their indices.
        covariance: The covariance [k, k] of `weights`. The variance of an undetermined weight is
            inf, and its covariances are NaN. None for `match_visits` and `with_weights`.
        covariance_description: The estimator and sample size of `covariance`.
    """

    weights: np.ndarray
    reward: np.ndarray
    lapse: float
    habit: np.ndarray
    log_policy: np.ndarray
    world: TableWorld
    note: str = ""
    features: np.ndarray | None = None
    feature_names: tuple[Hashable, ...] = ()
    covariance: np.ndarray | None = None
    covariance_description: str = ""

    @property
    def policy(self) -> np.ndarray:
        """The soft-optimal policy with `habit` and `lapse` applied: [(time,) state, action]."""
        return np.exp(self.log_policy)

    def log_likelihood(self, demos: Demonstrations) -> float:
        """Return the log-likelihood of `demos` under `policy`.

        Args:
            demos: `Demonstrations`, or anything that `irl.demonstrations` accepts.

        Returns:
            The sum over steps of log pi(action | state), or of log P(next state | state) if
            actions were not recorded.
        """
        action_counts = count_actions(self.world, demos, self._horizon)
        return action_counts.compute_log_likelihood(self.log_policy)

    def with_weights(self, weights: Any) -> SoftFit:
        """Return a copy whose reward and policy follow `weights`, to predict a counterfactual.

        Args:
            weights: All weights [k], or a dict or Series from feature name to new weight. A
                feature that it omits keeps its fitted weight.
        """
        new_weights = update_weights(*self._get_named_estimates(), weights)
        reward = self.features @ new_weights
        planner = self.world.mdp.planner
        if self._horizon:
            plan = planner.solve_finite_horizon(reward.T, self._horizon)
        else:
            plan = planner.solve(reward.T)
        return replace(
            self,
            weights=new_weights,
            reward=reward,
            log_policy=adjust_log_policy(plan.log_policy, self.habit, self.lapse),
            note="",
            covariance=None,
            covariance_description="",
        )

    @property
    def _horizon(self) -> int:
        return len(self.log_policy) if self.log_policy.ndim == 3 else 0

    def _get_named_estimates(self) -> tuple[Sequence[Hashable], np.ndarray]:
        return self.feature_names or range(len(self.weights)), self.weights

    def _format_model_name(self) -> str:
        return f"SoftFit(lapse={self.lapse:.3g})" if self.lapse else "SoftFit"


def adjust_log_policy(log_policy: np.ndarray, action_bias: np.ndarray, lapse: float) -> np.ndarray:
    """Add `action_bias` to `log_policy` [..., action], then mix in a uniform policy by `lapse`.

    An unavailable action keeps its log-probability of -inf.
    """
    if action_bias.any():
        log_policy = log_softmax(log_policy + action_bias, axis=-1)
    if lapse:
        action_mask = np.isfinite(log_policy)
        uniform_probs = lapse / action_mask.sum(axis=-1, keepdims=True)
        mixed_log_policy = np.log((1 - lapse) * np.exp(log_policy) + uniform_probs)
        log_policy = np.where(action_mask, mixed_log_policy, -np.inf)
    return log_policy


def update_weights(
    feature_names: Sequence[Hashable], fitted_weights: np.ndarray, weights: Any
) -> np.ndarray:
    """Return a copy of `fitted_weights` [k], updated by the argument of `with_weights`."""
    if isinstance(weights, Mapping | pd.Series):
        weight_by_name = dict(zip(feature_names, fitted_weights, strict=True))
        for feature_name, weight in weights.items():
            formatted_name = validation.format_value(feature_name)
            if feature_name not in weight_by_name:
                raise ValueError(
                    f"weights has the key {formatted_name}, which is not a feature: use one of "
                    f"{validation.format_value(list(feature_names))}."
                )
            weight_by_name[feature_name] = validation.validate_number(
                f"weights[{formatted_name}]", weight
            )
        return np.array(list(weight_by_name.values()), dtype=float)
    weight_array = validation.validate_array("weights", weights).ravel()
    if len(weight_array) != len(fitted_weights):
        raise ValueError(
            f"weights={validation.format_value(weights)}: provide one for each of the "
            f"{len(fitted_weights)} features, or a dict from feature name to weight."
        )
    return weight_array
