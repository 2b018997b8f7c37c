import numpy as np
import pytest

from gflowlab.irl.max_entropy import information
from tests.irl.max_entropy.problems import TRUE_WEIGHTS, compute_numerical_jacobian, make_random_env


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize(("horizon", "has_action_features"), [(None, False), (4, False), (4, True)])
def test_fisher_information_matches_finite_differences(horizon, has_action_features, is_masked):
    env, features = make_random_env(0.9, (0,), has_action_features, is_masked)
    mdp = env.mdp
    state_counts = np.random.default_rng(0).integers(5, size=(horizon or 1, 12)) * ~mdp.terminal

    def compute_policy(weights):
        return mdp.soft_solve(features @ weights, horizon).policy.reshape(-1, 12, 3)

    jacobian = compute_numerical_jacobian(compute_policy, TRUE_WEIGHTS)
    action_probs = np.where(mdp.action_mask, compute_policy(TRUE_WEIGHTS), np.inf)
    row_weights = state_counts[..., None] / action_probs
    expected = np.einsum("tsai,tsaj,tsa->ij", jacobian, jacobian, row_weights)

    policy = mdp.soft_solve(horizon=horizon).policy.mT
    actual = information.compute_action_information(
        mdp.planner, policy, features.swapaxes(0, -2), state_counts
    )
    assert actual == pytest.approx(expected, rel=1e-5)
