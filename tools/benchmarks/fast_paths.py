"""Measure the training speedup from each module of `gflowlab.engine.fast`.

Usage: python -m tools.benchmarks.fast_paths
"""

import contextlib
from unittest import mock

import gflowlab as gfl
from gflowlab.engine import compilation
from gflowlab.engine.fast import arguments, dense, packed, prefetch, selection
from gflowlab.engine.fast.packed import PackedNetwork
from gflowlab.network import Network
from gflowlab.trajectories import sample_forward_trajectories
from tools.benchmarks.common import measure_cpu_seconds

REPEAT_COUNT = 3


def select_plain_network(network, env, *_):
    return Network(env, network.model, network.log_z, network.learn_backward)


def select_packed_network(network, env, batch_size, get_activation_cache=None, needs_flows=True):
    if get_activation_cache is None:
        return select_plain_network(network, env)
    network_fields = network.model, network.log_z, network.learn_backward
    return PackedNetwork(env, *network_fields, batch_size, get_activation_cache)


def sample_all_states(env, policy, is_requested, seed):
    return sample_forward_trajectories(env, policy, is_requested.shape[0], seed)


def make_dag_env():
    return gfl.DAGs(range(5), log_reward=lambda edges: -len(edges), order="any")


def make_string_env():
    return gfl.Sequences("ACGT", 32, log_reward=lambda text: text.count("AC"), positional=False)


def make_subset_env():
    return gfl.Subsets(range(20), log_reward=lambda items: -len(items))


USE_PLAIN_NETWORK = mock.patch.object(selection, "select_network", select_plain_network)
USE_PACKED_NETWORK = mock.patch.object(selection, "select_network", select_packed_network)
#: Each case is (name, environment factory, step count, patch that disables the optimisation). A
#: patch of `select_network` selects the environment's fallback network.
CASES = [
    ("`tabulated.py`: 8²", gfl.HyperGrid, 4000, USE_PACKED_NETWORK),
    ("`packed.py`: 8⁴", lambda: gfl.HyperGrid(4, 8), 1000, USE_PLAIN_NETWORK),
    ("`incremental.py`: 32 letters", make_string_env, 1000, USE_PACKED_NETWORK),
    (
        "`prefetch.py`: sets of 20 items",
        make_subset_env,
        500,
        mock.patch.object(prefetch, "MAX_PREFETCHED_TRAJECTORIES", 1),
    ),
    (
        "`sampling.py`: DAGs on five nodes",
        make_dag_env,
        2000,
        mock.patch.object(selection, "sample_with_distinct_states", sample_all_states),
    ),
    (
        "`barriers.py`: 6⁶",
        lambda: gfl.HyperGrid(6, 6),
        1000,
        mock.patch.multiple(packed, add_barrier=lambda x: x, add_gradient_barrier=lambda x: x),
    ),
    ("`dense.py`: 8²", gfl.HyperGrid, 4000, mock.patch.object(dense, "MAX_TRANSPOSED_SIZE", -1)),
    (
        "`arguments.py`: 8², a slider's 500 steps",
        gfl.HyperGrid,
        500,
        mock.patch.object(arguments, "MAX_PACKED_SIZE", -1),
    ),
]


def measure_training(make_env, steps, patch):
    def train_agent():
        gfl.GFNAgent(make_env()).train(steps, anneal=False)

    with patch, mock.patch.object(compilation, "_programs", {}):
        # Train for one step, so that compilation is excluded from the timing.
        gfl.GFNAgent(make_env()).train(1, anneal=False)
        return min(measure_cpu_seconds(train_agent) for _ in range(REPEAT_COUNT))


def main():
    print("| Piece and workload | CPU s | Without it, relative |\n|---|--:|--:|")
    for name, make_env, step_count, patch in CASES:
        fast_path_seconds = measure_training(make_env, step_count, contextlib.nullcontext())
        speedup = measure_training(make_env, step_count, patch) / fast_path_seconds
        print(f"| {name} | {fast_path_seconds:.2f} | {speedup:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
