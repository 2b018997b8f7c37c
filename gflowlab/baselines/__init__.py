"""Baseline samplers, with the signature `(env, calls, seed)` and the result type `Run`.

`calls` is the budget of reward evaluations. docs/baselines.md describes how the defaults were
chosen.
"""

from gflowlab.baselines.mcmc import metropolis
from gflowlab.baselines.policies import gflownet, maximiser, random_policy
from gflowlab.baselines.replica_exchange import parallel_tempering
from gflowlab.baselines.run import Run
from gflowlab.baselines.smc import sequential_monte_carlo

__all__ = [
    "Run",
    "gflownet",
    "maximiser",
    "metropolis",
    "parallel_tempering",
    "random_policy",
    "sequential_monte_carlo",
]
