"""Tests of `tools.lessons.probe`, which validates panels and figures inside a kernel."""

import pytest
from matplotlib.figure import Figure

from tools.lessons import build, kernel, probe

PANEL_TEMPLATE = """\
from types import SimpleNamespace

from gflowlab import viz

shared = SimpleNamespace(height=1)


@viz.panel(bar_count=viz.slider("Bars", 0, 4, 2))
def bars(ax, bar_count):
    ax.bar(range(bar_count), shared.height)
    ax.set_title("Bars")
    return {result}"""


@pytest.mark.parametrize(
    ("result", "next_cell", "exhaustive", "expected_error"),
    [
        pytest.param(
            "1 / bar_count",
            "pass",
            False,
            "in the panel bars, with {'bar_count': 0}",
            id="error at minimum",
        ),
        pytest.param(
            "1 / (bar_count - 4)",
            "pass",
            True,
            "in the panel bars, with {'bar_count': 4}",
            id="error at maximum",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "shared.height",
            "shared.height = 2",
            False,
            "does not reproduce its initial result",
            id="shared state",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "bar_count",
            "assert bars.result == 2, bars.result",
            False,
            "AssertionError: 0",
            id="later cell reads the panel",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_execute_with_controls_reports_faulty_panel(
    write_lesson, result, next_cell, exhaustive, expected_error
):
    notebook = build.load_script(write_lesson(PANEL_TEMPLATE.format(result=result), next_cell))
    errors = kernel.execute_with_controls(notebook, exhaustive=exhaustive).errors
    assert expected_error in "".join(errors)


@pytest.mark.parametrize(
    ("method", "length", "is_clipped"),
    [("bar", -1.5, False), ("bar", -1.7, True), ("barh", 2, False), ("barh", 2.1, True)],
)
def test_figure_validation_reports_clipped_bar(method, length, is_clipped):
    figure = Figure()
    ax = figure.subplots()
    getattr(ax, method)(0, length)
    ax.set(title="Scores", xlim=(-1, 2), ylim=(-1.6, 1))
    errors = list(probe.find_figure_errors(figure))
    assert errors == (["A bar of 'Scores' extends beyond the axis limits."] if is_clipped else [])
