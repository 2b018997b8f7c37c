"""Device and fork tests, run in subprocesses because TensorFlow initialises once per process."""

import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing
import gflowlab as gfl
import keras
import tensorflow as tf

def build_model(n_inputs, n_outputs):
    return keras.Sequential([keras.layers.Dense(n_outputs)])

def train_agent(seed):
    agent = gfl.GFNAgent(gfl.HyperGrid(), network=build_model, seed=seed)
    agent.train(2)
    return agent.step

# A second logical CPU as the default device behaves as a GPU does.
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
with tf.device("CPU:1"):
    print(train_agent(0))

with multiprocessing.get_context("fork").Pool(1) as pool:
    try:
        pool.apply_async(train_agent, [1]).get(timeout=120)
    except RuntimeError as error:
        print(error)
"""


@pytest.mark.training
def test_custom_model_trains_on_other_default_device_and_fork_raises():
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", SCRIPT]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stderr == ""
    step_count, fork_error = result.stdout.splitlines()
    assert step_count == "2" and 'get_context("spawn")' in fork_error
