import functools

import numpy as np
import pytest
import tensorflow as tf

import gflowlab as gfl

GRID = gfl.HyperGrid()
EXTERNAL_LOG_Z = tf.Variable(0.0)


def test_traced_record_has_fields_of_eager_record():
    agent = gfl.GFNAgent(GRID)
    expected_record, traced_records = agent.record(agent.sample(16)), []

    def capture_record(record):
        traced_records.append(record)
        return tf.reduce_sum(record.log_pf)

    gfl.GFNAgent(GRID, capture_record).train(0)
    for name, expected in vars(expected_record).items():
        if tf.is_tensor(expected):
            actual = getattr(traced_records[0], name)
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), name


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda record: tf.reduce_sum(record.log_pf, axis=1), r"shape \(16,\)"),
        (lambda record: None, "returned None"),
        (lambda record: np.mean(record.log_pf), "np.mean.*in place of NumPy"),
        (lambda record: record.log_z if record.log_z > 0 else -record.log_z, "tf.where"),
        (lambda record: record.log_z**2, "no gradient"),
        (lambda record: tf.stop_gradient(tf.reduce_sum(record.log_pf)), "no gradient"),
        (lambda record: record.logpf, "logpf"),
        (lambda record: tf.reduce_sum(record.log_pf) + EXTERNAL_LOG_Z, "never train"),
        (functools.wraps(gfl.losses.trajectory_balance)(lambda record: record.log_pf), "shape"),
    ],
)
def test_invalid_loss_raises_short_error_message(loss, message):
    agent = gfl.GFNAgent(GRID, loss)
    with pytest.raises(ValueError, match=message) as exception_info:
        agent.train()
    assert len(str(exception_info.value)) < 700 and agent.step == 0


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda record: tf.reduce_mean(np.square(record.log_pf)), "no gradient.*NumPy"),
        (lambda record: record.log_pf**2, r"shape \(16, 15\)"),
    ],
)
def test_eager_step_rejects_invalid_loss(loss, message):
    with pytest.raises(ValueError, match=message):
        gfl.GFNAgent(GRID, loss).train(1, compiled=False)
