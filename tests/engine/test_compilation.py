"""Tests of the compiled-program cache and of compilation error messages."""

import numpy as np
import pytest
import tensorflow as tf

import gflowlab as gfl

GRID = gfl.HyperGrid()
LOG_Z_OFFSET = 0.0


def compute_offset_loss(record, weight=1.0):
    log_ratios = tf.reduce_sum(record.log_pf - record.log_pb, axis=1)
    residuals = record.log_z + log_ratios - record.log_reward - LOG_Z_OFFSET
    return weight * tf.reduce_mean(residuals**2)


def test_hyperparameter_changes_cause_no_recompilation(compiled_programs):
    def train_and_sample(env, seed=0, **options):
        agent = gfl.GFNAgent(env, seed=seed, temperature=1 + seed)
        agent.train(**options)
        agent.sample(options["steps"])
        agent.distribution()

    train_and_sample(GRID, steps=5)
    compiled_programs.clear()
    train_and_sample(gfl.HyperGrid(r0=0.3), 1, steps=7, lr=0.1, explore=0.5, weight_decay=0.1)
    train_and_sample(gfl.HyperGrid.from_rewards(np.ones((8, 8))), 2, steps=3000, lr_decay=None)
    assert compiled_programs == []


@pytest.mark.training
def test_custom_loss_is_recompiled_only_when_it_changes(monkeypatch, compiled_programs):
    agent = gfl.GFNAgent(GRID, compute_offset_loss, loss_args={"weight": 2})
    agent.train()
    assert agent.l1_error() < 0.01 and agent.log_z == pytest.approx(GRID.log_z, abs=0.01)

    compiled_programs.clear()
    equivalent_agent = gfl.GFNAgent(
        GRID, lambda record, weight: compute_offset_loss(record, weight), loss_args={"weight": 6}
    )
    assert equivalent_agent.train(1).loss[0] == pytest.approx(3 * agent.history.loss[0])
    assert compiled_programs == []

    monkeypatch.setitem(globals(), "LOG_Z_OFFSET", 1.0)
    agent.train(2000)
    assert agent.log_z == pytest.approx(GRID.log_z + 1, abs=0.01)


def compute_printing_loss(record):
    tf.print(record.log_z)
    return tf.reduce_sum(record.log_pf)


def compute_numpy_loss(record):
    mean_log_reward = tf.numpy_function(np.mean, [record.log_reward], tf.float32)
    return tf.reshape(mean_log_reward, []) * tf.reduce_sum(record.log_pf)


@pytest.mark.training
@pytest.mark.parametrize(
    ("loss", "operation"), [(compute_printing_loss, "StringFormat"), (compute_numpy_loss, "PyFunc")]
)
def test_xla_error_names_unsupported_operation(loss, operation):
    agent = gfl.GFNAgent(GRID, loss)
    with pytest.raises(ValueError, match=f"could not compile.*{operation}") as exception_info:
        agent.train()
    assert len(str(exception_info.value)) < 700 and agent.step == 0
