"""Maximum-entropy inverse RL: the public functions `maxent` and `match_visits`."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from gflowlab._utils import validation
from gflowlab.irl.data.action_counts import MAX_LAPSE, as_table_world, count_actions
from gflowlab.irl.data.compatibility import match_demos
from gflowlab.irl.data.demonstrations import Demonstrations
from gflowlab.irl.envs.mdp import MDP
from gflowlab.irl.envs.planning import ContinuousWorld
from gflowlab.irl.envs.tabular import TableWorld
from gflowlab.irl.max_entropy.continuous import ContinuousSoftFit, fit_continuous
from gflowlab.irl.max_entropy.covariance import COVARIANCE_TYPES, describe_covariance
from gflowlab.irl.max_entropy.estimation import count_by_episode, estimate_from_actions
from gflowlab.irl.max_entropy.features import read_features
from gflowlab.irl.max_entropy.optimize import DEFAULT_L2
from gflowlab.irl.max_entropy.problem import DEFAULT_TOLERANCE, Estimate, RewardProblem
from gflowlab.irl.max_entropy.result import SoftFit, adjust_log_policy
from gflowlab.irl.max_entropy.visit_matching import estimate_from_visits, read_visits


def maxent(
    mdp: MDP | TableWorld | ContinuousWorld,
    demos: Demonstrations,
    features: Any,
    horizon: int | None = None,
    l2: float = DEFAULT_L2,
    lapse: float | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    covariance_type: str = "robust",
) -> SoftFit | ContinuousSoftFit:
    """Fit R = features @ weights by maximising the likelihood of `demos` under soft planning.

    Args:
        mdp: An `MDP`, a `TableWorld`, or a continuous environment such as a `GymWorld`.
        demos: `Demonstrations`, or anything that `irl.demonstrations` accepts. Episodes may be
            terminated or truncated, with or without recorded actions.
        features: An array [state, k] or [state, action, k]; a data frame with a column per
            feature, whose key columns or index identify the states; a dict from name to array
            [state] or [state, action]; or basis functions. A continuous environment requires basis
            functions.
        horizon: The number of steps that the expert plans for in a finite MDP. None means an
            infinite horizon.
        l2: The positive coefficient of the penalty on the reward's magnitude. The default only
            keeps the weights of a deterministic expert finite.
        lapse: The probability of a uniformly random action, from 0 (the standard model) to 0.99.
            None uses 0, unless an estimated lapse improves the likelihood significantly.
        tolerance: Stop when a Newton step would change a typical log-probability by less. A
            continuous fit ignores this, and stops when the log-likelihood gains less than 0.1.
        covariance_type: "robust" allows for correlated steps within an episode: it is "sandwich"
            (clustered by episode), but never less than "hessian" (the inverse observed
            information). "outer_product" is the BHHH estimator that Rust (1987) used.

    Returns:
        The fit, with standard errors. If several weight vectors are equivalent, it has the one of
        minimum norm, and its `note` names the features involved.

    Raises:
        SolverError: If the optimiser does not converge.
    """
    l2 = validation.validate_positive("l2", l2)
    if lapse is not None:
        lapse = validation.validate_number("lapse", lapse, 0, MAX_LAPSE)
    validation.validate_choice("covariance_type", covariance_type, COVARIANCE_TYPES)
    if isinstance(mdp, ContinuousWorld):
        if horizon is not None:
            raise ValueError(
                f"horizon={validation.format_value(horizon)}: a continuous environment is planned "
                "for an infinite horizon, so omit horizon and set the environment's discount."
            )
        return fit_continuous(mdp, demos, features, l2, lapse, covariance_type)
    env = as_table_world(mdp)
    problem = RewardProblem(env.mdp, *read_features(env, features), horizon, tolerance)
    demos = match_demos(env, demos, require_terminated=False)
    action_counts = count_actions(env, demos, problem.horizon)
    episode_counts = count_by_episode(env.mdp, demos, problem.horizon)
    estimate = estimate_from_actions(
        problem, action_counts, episode_counts, l2, lapse, covariance_type
    )
    covariance_description = describe_covariance(
        covariance_type, episode_counts.shape[0], "episode"
    )
    return _make_soft_fit(env, problem, estimate, covariance_description)


def match_visits(
    world: TableWorld,
    visits: ArrayLike,
    features: Any,
    horizon: int | None = None,
    l2: float = 1e-9,
    tolerance: float = DEFAULT_TOLERANCE,
) -> SoftFit:
    """Fit the reward whose soft-optimal policy matches the feature expectations of `visits`.

    Args:
        world: A `TableWorld`. Episodes begin in `world.start`.
        visits: The mean discounted visits per episode [state], exact as from `mdp.visits` or
            counted from episodes. A Series or data frame is aligned by its labels.
        features: An array [state, k], a data frame or basis functions, as for `maxent`.
        horizon: The number of steps that the expert plans for. None means an infinite horizon.
        l2: The minimum penalty on the reward's magnitude. If no policy matches `visits`, the
            penalty is raised to the level of the sampling noise, and `note` reports its value.
        tolerance: Stop when a Newton step would change a typical log-probability by less.

    Returns:
        The fit, as for `maxent`, but without standard errors: `visits` has no sample size.

    Raises:
        SolverError: If the optimiser does not converge.
    """
    env = as_table_world(world)
    problem = RewardProblem(env.mdp, *read_features(env, features), horizon, tolerance)
    l2 = validation.validate_positive("l2", l2)
    if problem.features.ndim == 3:
        raise ValueError("features depends on the action, and visits does not: use [state, k].")
    occupancy = read_visits(env.mdp, visits, problem.horizon)
    return _make_soft_fit(env, problem, estimate_from_visits(problem, occupancy, env.start, l2))


def _make_soft_fit(
    env: TableWorld, problem: RewardProblem, estimate: Estimate, covariance_description: str = ""
) -> SoftFit:
    return SoftFit(
        weights=estimate.weights,
        reward=problem.features @ estimate.weights,
        lapse=estimate.lapse,
        habit=estimate.action_bias,
        log_policy=adjust_log_policy(
            estimate.plan.log_policy, estimate.action_bias, estimate.lapse
        ),
        world=env,
        note=estimate.note,
        features=problem.features,
        feature_names=problem.feature_names,
        covariance=estimate.covariance,
        covariance_description=covariance_description,
    )
