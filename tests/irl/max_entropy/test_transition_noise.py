import numpy as np
import pandas as pd
import pytest

from gflowlab import irl


def test_covariance_adds_delta_method_variance_of_estimated_transitions():
    rng = np.random.default_rng(0)
    features, true_transitions = rng.normal(size=(3, 1)), rng.dirichlet([2] * 3, size=(2, 3))
    true_mdp = irl.MDP(true_transitions, 0.9, reward=features @ [2])
    episodes = irl.rollout(irl.TableWorld(true_mdp), true_mdp.soft_solve().policy, episodes=500)
    log = pd.DataFrame(
        {
            "episode": np.repeat(np.arange(500), episodes.steps + 1),
            "state": episodes.states[:, 0],
            "action": np.where(episodes.actions < 0, np.nan, episodes.actions),
        }
    )
    mdp, demos = irl.estimate_mdp(log, "episode", "state", "action", 0.9)
    transitions = np.array([matrix.toarray() for matrix in mdp.transitions])

    def fit_known_model(transitions):
        return irl.maxent(irl.MDP(transitions, 0.9), demos, features, lapse=0, tolerance=1e-9)

    known_model_fit, step_size = fit_known_model(transitions), 1e-3
    expected = 0
    for action, state, next_state in np.ndindex(transitions.shape):
        perturbed_transitions = transitions.copy()
        perturbed_transitions[action, state] *= 1 - step_size
        perturbed_transitions[action, state, next_state] += step_size
        weight_change = fit_known_model(perturbed_transitions).weights - known_model_fit.weights
        probability = transitions[action, state, next_state]
        expected += probability * (weight_change[0] / step_size) ** 2 / mdp.counts[state, action]
    added_variance = irl.maxent(mdp, demos, features).covariance - known_model_fit.covariance
    assert added_variance.item() == pytest.approx(expected, rel=0.05)
