"""A regular package, because in IPython 7 kernels IPython's `tests` shadows a namespace package."""

import os

# Enable the XLA cache before gflowlab is imported. xdist workers and lesson kernels inherit the
# cache directory.
os.environ.setdefault("GFLOWLAB_XLA_CACHE", "1")

# The first two options reduce XLA compilation time, which dominates the tests, by 40%, and slow
# compiled code by a third. Set XLA_FLAGS="" to use only the third, which is the package's default.
if "XLA_FLAGS" not in os.environ and "TF_XLA_FLAGS" not in os.environ:
    os.environ["XLA_FLAGS"] = (
        "--xla_backend_optimization_level=1 "
        "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters,"
        "xla_cpu_small_while_loop_byte_threshold=65536"
    )
