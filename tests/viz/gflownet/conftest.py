import pytest

import gflowlab as gfl


@pytest.fixture
def make_subset_env():
    """A factory of `GraphEnv`s over the subsets of `items`, with reward 1 + size."""

    def make_env(items):
        def get_children(state):
            return {item: state | {item} for item in items if item not in state}

        return gfl.GraphEnv(frozenset(), get_children, lambda state: 1 + len(state))

    return make_env


@pytest.fixture
def make_star_env():
    """A factory of `GraphEnv`s with one edge from the state "s" to each key of `log_rewards`."""

    def make_env(log_rewards):
        children = {state: state for state in log_rewards}
        return gfl.GraphEnv(
            "s", lambda state: children if state == "s" else {}, log_reward=log_rewards.get
        )

    return make_env
