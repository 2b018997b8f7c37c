"""An agent rejects an environment whose operations are inconsistent."""

import pytest
import tensorflow as tf

import gflowlab as gfl
from tests.toys import Bits


def get_ascending_mask(states):
    """Return a mask of the bits after the last set bit, inconsistent with `backward_mask`."""
    is_after_last_set_bit = tf.equal(tf.cumsum(states, axis=1, reverse=True), 0)
    return tf.pad(is_after_last_set_bit, [[0, 0], [0, 1]], constant_values=True)


def compute_nan_log_reward(states):
    return tf.math.log(tf.cast(states[:, 0] - 1, tf.float32))


@pytest.mark.parametrize(
    ("attribute_name", "value", "message"),
    [
        ("max_steps", 4, "longer than max_steps=4"),
        ("n_features", None, "n_features=None"),
        ("step_back", lambda states, actions: states, "step_back does not undo step"),
        ("backward_mask", lambda states: states >= 0, "the initial state has no parent"),
        ("backward_mask", lambda states: states > 1, "forbids undoing"),
        ("forward_mask", get_ascending_mask, "a transition that does not exist"),
        ("encode", lambda states: states, "cast them to float32"),
        ("forward_mask", lambda states: states == 0, r"returned bool \(64, 4\)"),
        ("log_reward", compute_nan_log_reward, "log_reward is NaN"),
    ],
)
def test_agent_rejects_inconsistent_environment(attribute_name, value, message):
    env = Bits()
    setattr(env, attribute_name, value)
    with pytest.raises(ValueError, match=message):
        gfl.GFNAgent(env)


@pytest.mark.parametrize(
    ("method_name", "replacement_method"),
    [
        ("log_reward", lambda self, states: tf.zeros(len(states))),
        ("forward_mask", lambda self, states: tf.ones([len(states), 3], bool)),
        ("backward_mask", lambda self, states: states > 1),
        ("step", lambda self, states, actions: states + 1),
    ],
)
def test_agent_rejects_subclass_that_contradicts_tables(method_name, replacement_method):
    gfl.GFNAgent(type("UnchangedGrid", (gfl.HyperGrid,), {})())
    grid_subclass = type("ChangedGrid", (gfl.HyperGrid,), {method_name: replacement_method})
    with pytest.raises(ValueError, match=f"{method_name} differs"):
        gfl.GFNAgent(grid_subclass())
