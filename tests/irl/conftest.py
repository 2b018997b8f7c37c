import numpy as np
import pytest

from gflowlab import irl


@pytest.fixture(scope="session")
def mountain_car_env():
    return irl.mountain_car(resolution=60)


@pytest.fixture(scope="session")
def acrobot_env():
    return irl.acrobot(resolution=(12, 12, 9, 9))


@pytest.fixture
def chain_env():
    """A three-state chain. Action 0 stays and action 1 advances; terminal state 2 has reward 1."""
    advance_matrix = np.eye(3)[[1, 2, 2]]
    mdp = irl.MDP([np.eye(3), advance_matrix], 0.5, reward=[0, 0, 1], terminal=[2])
    return irl.TableWorld(mdp, start=[1, 0, 0], horizon=10)
