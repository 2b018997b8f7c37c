"""Inverse reinforcement learning: Ng and Russell's linear programs, and maximum entropy."""

from gflowlab.irl import lp
from gflowlab.irl.basis_functions import gaussians, indicators, tiles
from gflowlab.irl.cloning import Clone, clone
from gflowlab.irl.data.buses import bus_engines
from gflowlab.irl.data.demonstrations import Demonstrations, demonstrations
from gflowlab.irl.envs.base import Policy, World
from gflowlab.irl.envs.gridworlds import ContinuousGridworld, gridworld
from gflowlab.irl.envs.gym_simulators import GymWorld, acrobot, mountain_car
from gflowlab.irl.envs.gym_tables import toy_text
from gflowlab.irl.envs.mdp import MDP, Solution
from gflowlab.irl.envs.rollouts import rollout
from gflowlab.irl.envs.tabular import TableWorld
from gflowlab.irl.logs.estimation import estimate_mdp
from gflowlab.irl.logs.model import EstimatedMDP
from gflowlab.irl.lp.cutting_plane import Cut, MaxEntFit, maxent_loop
from gflowlab.irl.lp.feature_expectations import (
    basis_values,
    expert_values,
    rival_values,
    start_groups,
    true_return,
)
from gflowlab.irl.lp.finite import Recovery, Sweep, phase_transition, recover_reward, sweep_l1
from gflowlab.irl.lp.program import LinearProgram, SolverError
from gflowlab.irl.lp.refinement import Refinement, Round, learn_reward, refine_loop
from gflowlab.irl.lp.sampled import Fit, recover_weights
from gflowlab.irl.lp.space import RewardFnSpace
from gflowlab.irl.max_entropy.continuous import ContinuousSoftFit
from gflowlab.irl.max_entropy.fit import match_visits, maxent
from gflowlab.irl.max_entropy.result import SoftFit
from gflowlab.irl.max_entropy.soft_planning import SoftSolution
from gflowlab.irl.rewards import Bases, Reward
from gflowlab.irl.routes.route_choice import RouteModel, route_choice, route_model

__all__ = [
    "Bases",
    "Clone",
    "ContinuousGridworld",
    "ContinuousSoftFit",
    "Cut",
    "Demonstrations",
    "EstimatedMDP",
    "Fit",
    "GymWorld",
    "LinearProgram",
    "MDP",
    "MaxEntFit",
    "Policy",
    "Recovery",
    "Refinement",
    "Reward",
    "RewardFnSpace",
    "Round",
    "RouteModel",
    "SoftFit",
    "SoftSolution",
    "Solution",
    "SolverError",
    "Sweep",
    "TableWorld",
    "World",
    "acrobot",
    "basis_values",
    "bus_engines",
    "clone",
    "demonstrations",
    "estimate_mdp",
    "expert_values",
    "gaussians",
    "gridworld",
    "indicators",
    "learn_reward",
    "lp",
    "match_visits",
    "maxent",
    "maxent_loop",
    "mountain_car",
    "phase_transition",
    "recover_reward",
    "recover_weights",
    "refine_loop",
    "rival_values",
    "rollout",
    "route_choice",
    "route_model",
    "start_groups",
    "sweep_l1",
    "tiles",
    "toy_text",
    "true_return",
]
