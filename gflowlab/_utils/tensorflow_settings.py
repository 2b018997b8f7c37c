"""Settings that must be applied before TensorFlow is imported."""

import logging
import os
import re

#: The environment variable that enables the XLA compilation cache if its value is "1". The
#: launcher, Binder and the tests set this variable.
XLA_CACHE_VARIABLE = "GFLOWLAB_XLA_CACHE"
_ENVIRONMENT_DEFAULTS = {
    # These two variables suppress start-up logs on stderr, which notebooks render as errors.
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    # `KERAS_BACKEND` overrides the backend in ~/.keras/keras.json.
    "KERAS_BACKEND": "tensorflow",
    # Use one thread, because each operation of a training step takes microseconds, less than the
    # cost of thread synchronisation. This also limits CPU use on a multi-user server.
    "TF_NUM_INTRAOP_THREADS": "1",
    # Compile a loop that accesses up to 64 kB per iteration as one function. With XLA's default of
    # 1 kB, each operation of a rollout on a small grid is dispatched separately.
    "XLA_FLAGS": "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=65536",
}
_DEPENDENCY_PATH_PATTERN = re.compile(
    r"-packages[\\/]+(keras|tf_keras|tensorflow|tensorflow_probability)[\\/]"
)


def configure_tensorflow() -> None:
    """Set default environment variables and a log filter, without importing TensorFlow."""
    for name, value in _ENVIRONMENT_DEFAULTS.items():
        os.environ[name] = os.environ.get(name) or value
    logging.getLogger("tensorflow").addFilter(_should_emit_record)
    if os.environ.get(XLA_CACHE_VARIABLE) == "1":
        from gflowlab._utils import xla_cache

        xla_cache.enable_cache()


def _should_emit_record(record: logging.LogRecord) -> bool:
    """Reject the deprecation warnings that TensorFlow's Windows build logs about dependencies.

    The same warning is still emitted if its call site is in the user's code.
    """
    is_deprecation_warning = "The name %s is deprecated" in str(record.msg)
    return not (is_deprecation_warning and _DEPENDENCY_PATH_PATTERN.search(str(record.args)))
