import numpy as np
import pytest

from gflowlab.irl.max_entropy.information import compute_action_scores
from gflowlab.irl.max_entropy.iterative_planning import IterativePlanner
from tests.irl.max_entropy.problems import make_terrain_env


@pytest.mark.parametrize("reward_scale", [0, 1, 1000])
def test_iterative_planner_matches_direct_planner(reward_scale):
    env, features = make_terrain_env(0, discount=0.99)
    direct_planner = env.mdp.planner
    iterative_planner = IterativePlanner(**vars(direct_planner), can_factorize=False)
    reward = reward_scale * env.mdp.reward
    expected_plan = direct_planner.solve(reward)
    assert iterative_planner.solve(reward).values == pytest.approx(expected_plan.values, rel=1e-5)

    policy, start_distribution = expected_plan.policy, np.eye(64)[0]
    assert iterative_planner.compute_occupancy(policy, start_distribution) == pytest.approx(
        direct_planner.compute_occupancy(policy, start_distribution), abs=1e-3
    )
    assert compute_action_scores(iterative_planner, policy, features) == pytest.approx(
        compute_action_scores(direct_planner, policy, features), abs=1e-3
    )
