"""Optimise small state spaces: tabulate the model's outputs, and look them up by state index."""

from dataclasses import dataclass
from functools import cached_property

import tensorflow as tf

from gflowlab.engine.fast.dense import apply_kernel
from gflowlab.envs.graph import GraphEnv
from gflowlab.envs.hypergrid import HyperGrid
from gflowlab.network import MLP, Heads, Network, PolicyCDF


@dataclass
class TabulatedNetwork(Network):
    env: HyperGrid | GraphEnv

    @cached_property
    def _output_table(self) -> tf.Tensor:
        """The outputs, first computed under the tape. XLA reuses the policies' forward pass."""
        return self.run_model(tf.constant(self.env.all_rows()))

    def run_model(self, states: tf.Tensor) -> tf.Tensor:
        if type(self.model) is not MLP:
            return super().run_model(states)
        return self.model.compute_activations(self.env.encode(states), apply_kernel)[-1]

    def _gather_table_rows(self, table: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
        indices = self.env.index(tf.reshape(states, [-1, states.shape[-1]]))
        return tf.reshape(tf.gather(table, indices), [*states.shape[:-1], -1])

    def _tabulate_policy(self, policy: PolicyCDF) -> PolicyCDF:
        cdf_table = policy(tf.constant(self.env.all_rows()))
        return lambda states: self._gather_table_rows(cdf_table, states)

    def compute_heads(self, states: tf.Tensor, step_mask: tf.Tensor) -> Heads:
        return self.split_heads(self._gather_table_rows(self._output_table, states))

    def make_forward_policy(self, explore: tf.Tensor) -> PolicyCDF:
        return self._tabulate_policy(super().make_forward_policy(explore))

    def make_backward_policy(self, greedy: tf.Tensor) -> PolicyCDF:
        return self._tabulate_policy(super().make_backward_policy(greedy))
