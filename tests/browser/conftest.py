"""Pytest fixtures for the Playwright tests that run in Chromium."""

import pytest

from tools import jupyterlab


@pytest.fixture
def browser():
    with jupyterlab.launch_chromium() as browser:
        yield browser


@pytest.fixture
def home_directory(tmp_path):
    """A learner's home directory. lessons/ contains the synced lessons and the test notebooks."""
    (tmp_path / "lessons").mkdir()
    return tmp_path
