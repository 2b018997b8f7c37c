"""Select the fastest of the numerically equivalent `Network` subclasses for an environment.

An instance is valid for one training step, during which the weights are constant.
"""

import tensorflow as tf

from gflowlab.engine.fast.incremental import IncrementalNetwork
from gflowlab.engine.fast.packed import ActivationCacheFactory, PackedNetwork
from gflowlab.engine.fast.sampling import sample_with_distinct_states
from gflowlab.engine.fast.tabulated import TabulatedNetwork
from gflowlab.engine.tracing import is_builtin_env
from gflowlab.envs.autoregressive import AutoregressiveEnv
from gflowlab.envs.base import Environment
from gflowlab.envs.graph import GraphEnv
from gflowlab.envs.hypergrid import HyperGrid
from gflowlab.network import MLP, Network, PositionalMLP
from gflowlab.trajectories import TrajectoryBatch, sample_forward_trajectories

#: If `n_states` times the parameter count is at most this value, per-operation overhead dominates
#: the run time.
MAX_OVERHEAD_BOUND_COST = 10_000_000
#: Up to this many features, strings are short enough that skipping duplicate prefixes saves more
#: than the prefix sum of `IncrementalNetwork`.
MAX_SHORT_STRING_FEATURES = 100


def select_network(
    network: Network,
    env: Environment,
    batch_size: int,
    get_activation_cache: ActivationCacheFactory | None = None,
    needs_flows: bool = True,
) -> Network:
    """Return a network with the variables of `network`, for `batch_size` trajectories of `env`.

    Only training passes `get_activation_cache`, which `PackedNetwork` needs for its gradient.
    With `needs_flows=False`, the log-flows and the logits of a forced action may be arbitrary.
    """
    arguments = env, network.model, network.log_z, network.learn_backward
    is_default_model = type(network.model) in (MLP, PositionalMLP)
    has_hidden_layer = is_default_model and len(network.model.kernels) > 1
    is_append_only = isinstance(env, AutoregressiveEnv) and env.n_back_actions == 1
    if has_hidden_layer and is_append_only and is_builtin_env(env):
        return IncrementalNetwork(*arguments, needs_flows)  # type: ignore[arg-type]
    if isinstance(env, HyperGrid | GraphEnv):
        is_overhead_bound = env.n_states * network.model.count_params() <= MAX_OVERHEAD_BOUND_COST
        states_per_batch = batch_size * env.max_steps
        if env.n_states <= (states_per_batch if is_overhead_bound else states_per_batch / 2):
            return TabulatedNetwork(*arguments)  # type: ignore[arg-type]
    if get_activation_cache and type(network.model) is MLP:
        return PackedNetwork(*arguments, batch_size, get_activation_cache)
    return Network(*arguments)


def sample_trajectories(
    network: Network, is_requested: tf.Tensor, explore: tf.Tensor, seed: tf.Tensor
) -> TrajectoryBatch:
    """Sample from the result of `select_network`. Rows without `is_requested` [B] are arbitrary."""
    env, batch_size = network.env, is_requested.shape[0]
    # Skipping states takes longer to compile, which pays only if training uses the sampler.
    can_skip_states = env.python_reward and type(network.model) is MLP and not env.has_python_masks
    if isinstance(network, IncrementalNetwork):
        can_skip_states = can_skip_states and env.n_features <= MAX_SHORT_STRING_FEATURES
        if not can_skip_states:
            return network.sample_trajectories(batch_size, explore, seed)
    policy = network.make_forward_policy(explore)
    if can_skip_states:
        return sample_with_distinct_states(env, policy, is_requested, seed)
    return sample_forward_trajectories(env, policy, batch_size, seed)
