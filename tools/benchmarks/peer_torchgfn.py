"""Worker process for peers.py: trains torchgfn on the hypergrid, in its own virtual environment."""

import torch
from gfn.estimators import DiscretePolicyEstimator
from gfn.gflownet import TBGFlowNet
from gfn.gym import HyperGrid
from gfn.preprocessors import KHotPreprocessor
from gfn.utils.modules import MLP
from worker import GRID_R0, LEARNING_RATE, LOG_Z_LEARNING_RATE, serve_requests


def prepare_workload(workload):
    dim, side_length = workload.env_args["dim"], workload.env_args["size"]
    env = HyperGrid(
        ndim=dim,
        height=side_length,
        reward_fn_kwargs={"R0": GRID_R0, "R1": 0.5, "R2": 2.0},
        calculate_partition=False,
        store_all_states=False,
        validate_modes=False,
    )
    preprocessor = KHotPreprocessor(height=side_length, ndim=dim)

    def initialize_run(seed):
        torch.manual_seed(seed)
        mlp_args = {"hidden_dim": workload.width, "n_hidden_layers": 2}
        forward_mlp = MLP(preprocessor.output_dim, dim + 1, **mlp_args)
        backward_mlp = MLP(preprocessor.output_dim, dim, **mlp_args, trunk=forward_mlp.trunk)
        model = TBGFlowNet(
            DiscretePolicyEstimator(forward_mlp, dim + 1, preprocessor=preprocessor),
            DiscretePolicyEstimator(
                backward_mlp, dim + 1, preprocessor=preprocessor, is_backward=True
            ),
        )
        optimizer = torch.optim.Adam(
            [
                {"params": model.pf_pb_parameters(), "lr": LEARNING_RATE},
                {"params": model.logz_parameters(), "lr": LOG_Z_LEARNING_RATE},
            ]
        )

        def run_training():
            mean_lengths = []
            for _ in range(workload.steps):
                trajectories = model.sample_trajectories(
                    env, n=workload.batch_size, save_logprobs=True
                )
                optimizer.zero_grad()
                model.loss(env, trajectories, recalculate_all_logprobs=False).backward()
                optimizer.step()
                mean_lengths.append(trajectories.terminating_idx.float().mean().item())
            return mean_lengths, model.logZ.item()

        return run_training

    return initialize_run


if __name__ == "__main__":
    serve_requests(prepare_workload, ["torchgfn", "torch"])
