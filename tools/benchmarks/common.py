"""Timing utilities shared by the GFlowNet benchmarks."""

import contextlib
import io
import time


def measure_cpu_seconds(function, *args, **kwargs):
    """Call `function` with its standard output suppressed, and return the CPU seconds used."""
    start_time = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        function(*args, **kwargs)
    return time.process_time() - start_time
