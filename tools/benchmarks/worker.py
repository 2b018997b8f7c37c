"""The request loop and timing code that all workers of peers.py share.

A worker reads one JSON request per line from stdin and writes one JSON response per line to stdout.
"""

import json
import sys
import time
from importlib.metadata import version
from typing import NamedTuple

import numpy as np

LEARNING_RATE = 1e-3
LOG_Z_LEARNING_RATE = 0.1
GRID_R0 = 0.1


class Workload(NamedTuple):
    """The configuration of a timed training run.

    Attributes:
        env_name: "grid", "strings" or "dags".
        env_args: Keyword arguments of the worker's factory for that environment.
        width: Number of units in each of the policy's two hidden layers.
        batch_size: Number of trajectories per training step.
        steps: Number of training steps.
        loss: Name of the loss. The peers' workers implement only "tb".
    """

    env_name: str
    env_args: dict[str, int]
    width: int
    batch_size: int
    steps: int
    loss: str = "tb"


def make_pair_scores(size):
    """Return the log-reward term of each adjacent token pair or directed edge, [size, size]."""
    return np.random.default_rng(0).normal(size=(size, size))


def serve_requests(prepare_workload, package_names):
    """Time one training run per request, until stdin is closed.

    Args:
        prepare_workload: Compiles a `Workload` and returns `initialize_run(seed)`, which returns
            the function to time. That function trains, and returns the mean trajectory length
            of each step and the final log Z.
        package_names: Distributions whose versions are included in each response.
    """
    versions_text = ", ".join(f"{name} {version(name)}" for name in package_names)
    compilation_cache = {}
    for request_line in sys.stdin:
        request = json.loads(request_line)
        workload = Workload(**request["workload"])
        cache_key = repr(workload)
        if cache_key not in compilation_cache:
            start_time = time.perf_counter()
            initialize_run = prepare_workload(workload)
            compilation_cache[cache_key] = initialize_run, time.perf_counter() - start_time
        initialize_run, compile_seconds = compilation_cache[cache_key]

        run_training = initialize_run(request["seed"])
        start_time = time.perf_counter()
        trajectory_lengths, log_z = run_training()
        elapsed_seconds = time.perf_counter() - start_time
        response = {
            "steps_per_second": len(trajectory_lengths) / elapsed_seconds,
            "mean_trajectory_length": float(np.mean(trajectory_lengths)),
            "log_z": float(log_z),
            "compile_seconds": compile_seconds,
            "versions": versions_text,
        }
        print(json.dumps(response), flush=True)
