import contextlib

import pytest

from gflowlab._utils import progress


class InterruptingProgressBar(contextlib.AbstractContextManager):
    def __init__(self, remaining_steps):
        self.remaining_steps = remaining_steps

    def update(self, n_steps):
        self.remaining_steps -= n_steps
        if self.remaining_steps <= 0:
            raise KeyboardInterrupt

    def __exit__(self, *_):
        return None


@pytest.fixture
def interrupt_after(monkeypatch):
    """A context manager that expects a KeyboardInterrupt, raised after a number of steps."""

    @contextlib.contextmanager
    def expect_interrupt(n_steps):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(
                progress, "create_progress_bar", lambda *_: InterruptingProgressBar(n_steps)
            )
            yield

    return expect_interrupt
