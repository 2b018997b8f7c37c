"""Self-normalised importance sampling: expectations under the target, from an imperfect sampler."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

#: The minimum effective sample size for which a standard error is reported.
MIN_ESS = 100
#: The minimum ratio of effective sample size to sample count for a standard error.
MIN_ESS_FRACTION = 0.01
#: Maximum fraction of the mass on under-sampled states for which a standard error is reported.
MAX_MISSING_MASS_FRACTION = 0.25
#: The number of weights that `truncate_weights` may lower. Its bias is then at most the square root
#: of this number times the standard error.
MAX_TRUNCATED_COUNT = 2


@dataclass(frozen=True, repr=False)
class Estimate:
    """The result of `agent.estimate_expectation`."""

    value: Any  #: A float, or an array if the function returns arrays.
    standard_error: Any  #: The standard error of `value`, or inf if the estimate is unreliable.
    ess: float  #: The effective sample size.
    log_z: float  #: The estimate of log Z from the same weights.
    problem: str  #: The reason that the estimate is unreliable, or an empty string.

    @property
    def reliable(self) -> bool:
        return not self.problem

    def __repr__(self) -> str:
        with np.printoptions(precision=4):
            value, error = (
                f"{x:.5g}" if np.ndim(x) == 0 else str(x) for x in (self.value, self.standard_error)
            )
        if self.problem:
            return f"Unreliable estimate: {value}, with no standard error. {self.problem}"
        return f"{value} ± {error} (standard error; effective sample size {self.ess:,.0f})"


@dataclass(frozen=True, eq=False)
class WeightedStates:
    """Distinct terminal states of positive reward, weighted to represent the target."""

    terminals: np.ndarray  #: Encoded terminal states, [k, D].
    weights: np.ndarray  #: The normalised importance weights, [k].
    #: The sum of each state's squared, untruncated sample weights, [k], or 0 if it is archived.
    squared_weights: np.ndarray
    log_z: float
    ess: float
    n_samples: int
    #: The estimated fraction of the mass on archived states that the policy under-samples.
    missing_share: float

    @property
    def problem(self) -> str:
        """The reason that `weights` is unreliable, or an empty string."""
        recommendation = "Call agent.train() to improve the sampler."
        if not is_ess_sufficient(self.ess, self.n_samples):
            if self.ess >= max(MIN_ESS_FRACTION * self.n_samples, MIN_ESS / 10):
                recommendation = "Use a larger n."
            return (
                f"The effective sample size is only {self.ess:,.0f}, from {self.n_samples:,} "
                f"samples. {recommendation}"
            )
        if self.missing_share > MAX_MISSING_MASS_FRACTION:
            return (
                f"About {self.missing_share:.0%} of the reward is on states that the agent hardly "
                f"ever samples. {recommendation}"
            )
        return ""

    def estimate_mean(self, values: np.ndarray) -> Estimate:
        """Return the weighted mean of `values` [k, ...], with its delta-method standard error."""
        mean = np.tensordot(self.weights, values, axes=1)
        squared_deviations = (values - mean) ** 2
        # Model the under-sampled states that were never scored as one additional sample of weight
        # `missing_share`.
        variance_weights = self.squared_weights + self.missing_share**2 * self.weights
        standard_error = np.sqrt(np.tensordot(variance_weights, squared_deviations, axes=1))
        if self.problem:
            standard_error = np.full_like(mean, np.inf)
        return Estimate(mean[()], standard_error[()], self.ess, self.log_z, self.problem)


def truncate_weights(weights: np.ndarray, n_samples: int) -> np.ndarray:
    """Lower outliers among normalised `weights` to 1 / sqrt(n_samples), as in Ionides 2008.

    One rare sample then cannot dominate an estimate. If more than `MAX_TRUNCATED_COUNT` weights
    exceed that limit, they are evidence of an under-sampled region, and the limit rises.
    """
    largest_kept_weight = np.sort(weights)[:-MAX_TRUNCATED_COUNT].max(initial=0)
    return np.minimum(weights, max(n_samples**-0.5, largest_kept_weight))


def is_ess_sufficient(ess: float, n_samples: int) -> bool:
    return ess >= max(MIN_ESS, MIN_ESS_FRACTION * n_samples)
