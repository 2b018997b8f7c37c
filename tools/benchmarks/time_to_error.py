"""Compare the default `train()` with that of an earlier release, on problems with exact answers.

Usage, with the earlier release checked out in DIRECTORY:

    PYTHONPATH=DIRECTORY:. python -P -m tools.benchmarks.time_to_error record FILE
    python -m tools.benchmarks.time_to_error compare FILE

`record` appends each run's CPU time and final L1 error to FILE. `compare` trains with this
checkout, and finds the first snapshot with at most the median of those errors. Each of its figures
is the worst over the seeds. Compilation is excluded.
"""

import argparse
import contextlib
import json
import math
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd

import gflowlab as gfl
from tools.benchmarks.common import measure_cpu_seconds
from tools.benchmarks.reference import PROBLEMS, compile_programs, estimate_l1_error

L1_SAMPLE_COUNT = 1024
#: The trajectory count of `log_prob` in any order. A lower count inflates the estimated L1 error.
BACKWARD_TRAJECTORY_COUNT = 128
SNAPSHOT_INTERVAL = 100


def make_compiled_agent(problem, seed):
    """Return an untrained agent whose training and evaluation programs are compiled."""
    compile_programs(problem)
    return gfl.GFNAgent(problem.make_env(), seed=seed)


def record_runs(path, names, seeds):
    for seed in seeds:
        for name in names:
            problem = PROBLEMS[name]()
            agent = make_compiled_agent(problem, seed)
            run = {"name": name, "seed": seed, "cpu_seconds": measure_cpu_seconds(agent.train)}
            run["l1_error"] = estimate_l1_error(
                agent, problem.log_z, L1_SAMPLE_COUNT, BACKWARD_TRAJECTORY_COUNT
            )
            with path.open("a") as file:
                print(json.dumps(run), file=file)


def train_with_timestamps(agent):
    """Run `agent.train()`, and return its CPU seconds in total and up to each chunk's last step."""
    seconds_by_step, start_time = {0: 0.0}, time.process_time()

    def record_timestamp(step_count):
        seconds_by_step[max(seconds_by_step) + step_count] = time.process_time() - start_time

    def create_progress_bar(_total, _description, unit, _is_enabled):
        update = record_timestamp if unit == "step" else lambda _count: None
        return contextlib.nullcontext(SimpleNamespace(update=update))

    progress_module = SimpleNamespace(create_progress_bar=create_progress_bar)
    snapshots = range(0, agent.env.training_defaults.min_budget_steps + 1, SNAPSHOT_INTERVAL)
    with mock.patch("gflowlab.engine.online.progress", progress_module):
        return measure_cpu_seconds(agent.train, snapshots=snapshots), seconds_by_step


def measure_run(agent, log_z, target_error):
    """Train `agent`, and return its CPU seconds in total and until it reaches `target_error`."""
    total_seconds, seconds_by_step = train_with_timestamps(agent)
    for snapshot in agent.history.snapshots[1:]:
        if estimate_l1_error(snapshot, log_z, L1_SAMPLE_COUNT) <= target_error:
            return total_seconds, seconds_by_step[snapshot.step]
    return total_seconds, math.inf


def print_comparison(path, names, seeds):
    recorded_runs = pd.read_json(path, lines=True).groupby("name").median()
    print("| Problem | Earlier L1 | Earlier CPU s | CPU s | Speedup to that L1 |")
    print("|---|" + "--:|" * 4)
    for name in filter(recorded_runs.index.__contains__, names):
        problem, earlier_run = PROBLEMS[name](), recorded_runs.loc[name]
        durations = [
            measure_run(make_compiled_agent(problem, seed), problem.log_z, earlier_run.l1_error)
            for seed in seeds
        ]
        total_seconds, seconds_to_error = np.max(durations, axis=0)
        print(
            f"| {name} | {earlier_run.l1_error:.3f} | {earlier_run.cpu_seconds:.0f} "
            f"| {total_seconds:.0f} | {earlier_run.cpu_seconds / seconds_to_error:.1f}× |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=["record", "compare"])
    parser.add_argument("path", metavar="FILE", type=Path)
    parser.add_argument("--problems", nargs="+", choices=list(PROBLEMS), default=list(PROBLEMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5), help="default: 0 to 4")
    args = parser.parse_args()
    run_command = record_runs if args.command == "record" else print_comparison
    run_command(args.path, args.problems, args.seeds)


if __name__ == "__main__":
    main()
