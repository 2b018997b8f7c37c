"""Tracing, compilation and gradient checks of exercises with `tensorflow=True`."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from gflowlab.exercises import exercise


@dataclasses.dataclass(frozen=True)
class Batch:
    probs: tf.Tensor
    mask: tf.Tensor


def mask_after_log(batch):
    return tf.reduce_sum(tf.where(batch.mask, tf.math.log(batch.probs), 0.0))


def apply_numpy_log(batch):
    return tf.reduce_sum(np.log(tf.where(batch.mask, batch.probs, 1.0)))


def call_py_function(batch):
    log_probs = tf.py_function(tf.math.log, [tf.where(batch.mask, batch.probs, 1.0)], tf.float32)
    return tf.reduce_sum(log_probs)


def use_compilable_partition(batch):
    """Use an operation that matches `XLA_RISK_PATTERN` and that XLA can compile."""
    _, valid_probs = tf.dynamic_partition(batch.probs, tf.cast(batch.mask, tf.int32), 2)
    return tf.reduce_sum(tf.math.log(valid_probs))


@exercise(
    cases=[(Batch(tf.constant([0.5, 0.0]), tf.constant([True, False])),)],
    hints=[],
    mistakes={"Mask before the log.": mask_after_log},
    tensorflow=True,
)
def sum_log_probs(batch):
    return tf.reduce_sum(tf.math.log(tf.where(batch.mask, batch.probs, 1.0)))


@pytest.mark.parametrize(
    ("answer", "expected_text"),
    [
        (lambda batch: np.log(np.asarray(batch.probs)[batch.mask]).sum(), "needs TensorFlow"),
        (lambda batch: tf.math.log(batch.probs[0]) if batch.mask[0] else 0.0, "needs TensorFlow"),
        (apply_numpy_log, "use tf.math.log in place of np.log"),
        (call_py_function, "XLA cannot compile"),
        (lambda batch: batch.probs.sum(), "The inputs are TensorFlow tensors"),
        (lambda batch: tf.stop_gradient(sum_log_probs.reference(batch)), "no gradient"),
        (
            lambda batch: 0.0 * batch.probs[0] + tf.stop_gradient(tf.math.log(batch.probs[0])),
            "gradient is lost",
        ),
        (mask_after_log, "Mask before the log.\n  With\n    batch = .probs = [0.5, 0]"),
        (mask_after_log, "gradient is not finite"),
        (lambda batch: tf.math.log(tf.reduce_prod(batch.probs[batch.mask])), "✓"),
        (use_compilable_partition, "✓"),
    ],
)
def test_check_requires_compilable_differentiable_answer(capsys, answer, expected_text):
    sum_log_probs.check(answer)
    assert expected_text in capsys.readouterr().out
