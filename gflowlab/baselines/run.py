"""The validation of the `calls` budget, and the `Run` result type of all baselines."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from gflowlab._utils.validation import validate_integer
from gflowlab.agent import GFNAgent

MAX_CALLS = 5_000_000


@dataclass(frozen=True, eq=False)
class Run:
    """The samples and the scored terminal states of one baseline run.

    Attributes:
        name: The sampler's name, for legends.
        terminals: The terminal state of each reward call, in order, [calls] or [calls, D].
        samples: The sampler's output, of the same shape.
        agent: The trained agent, if the sampler has one.
        log_z: The estimate of log Z by `sequential_monte_carlo`, and otherwise None.
    """

    name: str
    terminals: np.ndarray = field(repr=False)
    samples: np.ndarray = field(repr=False)
    agent: GFNAgent | None = field(default=None, repr=False)
    log_z: float | None = None


def validate_calls(calls: int) -> int:
    """Return the budget `calls` as an int from 1 to `MAX_CALLS`."""
    return validate_integer("calls", calls, 1, MAX_CALLS)
