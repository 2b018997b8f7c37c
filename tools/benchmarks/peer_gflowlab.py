"""Worker process for peers.py: trains gflowlab with the peer libraries' hyperparameters."""

import numpy as np
from worker import GRID_R0, LEARNING_RATE, LOG_Z_LEARNING_RATE, make_pair_scores, serve_requests

from gflowlab import DAGs, GFNAgent, HyperGrid, Sequences


def make_grid_env(dim, size):
    return HyperGrid(dim, size, r0=GRID_R0)


def make_string_env(vocab_size, length):
    pair_scores = make_pair_scores(vocab_size)

    def compute_log_rewards(strings):
        ascii_codes = np.frombuffer("".join(strings).encode(), np.uint8)
        tokens = ascii_codes.reshape(-1, length) - ord("A")
        return pair_scores[tokens[:, :-1], tokens[:, 1:]].sum(axis=1)

    alphabet = "".join(chr(ord("A") + index) for index in range(vocab_size))
    # Set `context=0` and `positional=False`, so that the network is a plain MLP like gfnx's.
    return Sequences(
        alphabet, length, log_reward=compute_log_rewards, batched=True, context=0, positional=False
    )


def make_dag_env(node_count):
    pair_scores = make_pair_scores(node_count)
    edge_scores = {edge: float(score) for edge, score in np.ndenumerate(pair_scores)}
    # Set `order="any"` to match gfnx, which adds edges in any order.
    return DAGs(
        range(node_count), log_reward=lambda edges: sum(map(edge_scores.get, edges)), order="any"
    )


ENV_FACTORIES = {"grid": make_grid_env, "strings": make_string_env, "dags": make_dag_env}


def prepare_workload(workload):
    def initialize_run(seed, steps=workload.steps):
        # Create a new environment for each run, so that the reward cache is initially empty.
        env = ENV_FACTORIES[workload.env_name](**workload.env_args)
        hidden_sizes = (workload.width, workload.width)
        agent = GFNAgent(env, workload.loss, hidden_sizes, seed=seed, log_z=0.0)

        def run_training():
            history = agent.train(
                steps,
                workload.batch_size,
                lr=LEARNING_RATE,
                lr_log_z=LOG_Z_LEARNING_RATE,
                lr_decay=None,
                explore=0,
                anneal=False,
                progress=False,
                # Disable snapshots, because the peer libraries store none.
                snapshots=0,
            )
            return history.path_length, agent.log_z

        return run_training

    run_warmup = initialize_run(seed=0, steps=1)
    # The one-step run compiles the training step before any timed run.
    run_warmup()
    return initialize_run


if __name__ == "__main__":
    serve_requests(prepare_workload, ["gflowlab", "tensorflow"])
