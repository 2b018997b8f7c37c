"""Guards on the TensorFlow runtime: the Keras backend, the device, and forked processes."""

import os
from contextlib import AbstractContextManager

import keras
import tensorflow as tf
from tensorflow.python.eager import context

if keras.backend.backend() != "tensorflow":
    raise ImportError(
        f"Keras is running on {keras.backend.backend()}, and gflowlab needs it on TensorFlow. "
        "Restart, and import gflowlab before keras, with KERAS_BACKEND unset."
    )

_is_forked_after_start = False


def _record_fork() -> None:
    # A forked child inherits TensorFlow's thread pools without their threads. No public API reports
    # whether the pools have been created.
    global _is_forked_after_start
    eager_context = context.context_safe()
    _is_forked_after_start = eager_context is not None and eager_context._initialized


if hasattr(os, "register_at_fork"):  # `os.register_at_fork` is unavailable on Windows.
    os.register_at_fork(after_in_child=_record_fork)


def use_cpu() -> AbstractContextManager:
    """Return the device scope in which every variable is created and every program runs.

    XLA rejects a variable on another device than its program's.

    Raises:
        RuntimeError: If this process was forked after TensorFlow started, and so would deadlock.
    """
    if _is_forked_after_start:
        raise RuntimeError(
            "This process was forked after TensorFlow had started, and TensorFlow would deadlock "
            'in it. Create the pool with multiprocessing.get_context("spawn"), or, for functions '
            "defined in a notebook, use joblib.Parallel."
        )
    return tf.device("CPU:0")
