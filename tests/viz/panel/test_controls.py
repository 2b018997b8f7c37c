import numpy as np
import pytest

from gflowlab import viz
from gflowlab.viz.panel.controls import describe_control
from tools.lessons import probe


def test_controls_accept_their_bounds_and_report_on_release():
    panel = viz.panel(
        rate=viz.log_slider("Rate", 0.003, 7, 0.01),
        fraction=viz.slider("Fraction", 0, 0.5),
        count=viz.list_slider("Count", np.array([1, 5, 25])),
        cell=viz.choice("Cell", [(0, 0), (4, 4), (2, 1)]),
        flag=viz.checkbox("Flag"),
    )(lambda ax, **values: values)
    boundary_values = {
        name: probe.get_boundary_values(control) for name, control in panel.controls.items()
    }
    assert boundary_values == {
        "rate": pytest.approx([0.003, 7]),
        "fraction": [0, 0.5],
        "count": [1, 25],
        "cell": [(0, 0), (4, 4), (2, 1)],
        "flag": [False, True],
    }
    for index in (0, -1):
        values = {
            name: candidate_values[index] for name, candidate_values in boundary_values.items()
        }
        assert panel.set(**values) == values
    assert panel.set(rate=7)["rate"] == pytest.approx(7)
    for name in ("rate", "fraction", "count"):
        assert not panel.controls[name].continuous_update


@pytest.mark.parametrize(
    ("make_control", "readout_format", "caption"),
    [
        (lambda: viz.slider("x", 0.5, 10, 10 / 3, step=0.5), ".2f", "x: 3.33333"),
        (lambda: viz.slider("x", 0.5, 10, 5 - 1e-6, step=0.5), ".1f", "x: 5"),
        (lambda: viz.slider("x", 0, 8, 3, step=0.25), ".2f", "x: 3"),
        (lambda: viz.slider("x", 0, 1, 0.125, step=0.125), ".3f", "x: 0.125"),
        (lambda: viz.slider("x", -0.3, 1, 0.3 - 3 * 0.1, step=0.1), ".1f", "x: 0"),
        (lambda: viz.log_slider("x", 1, 1e5, 1e4), ".3~r", "x: 10,000"),
    ],
)
def test_readout_precision_matches_step(make_control, readout_format, caption):
    control = make_control()
    assert (control.readout_format, describe_control(control)) == (readout_format, caption)


@pytest.mark.parametrize(
    ("make_control", "message"),
    [
        (lambda: viz.slider("x", 3, 1), "low smaller"),
        (lambda: viz.slider("x", 0, 1, 2), "value=2"),
        (lambda: viz.log_slider("x", 0, 1), "low=0"),
        (lambda: viz.choice("x", []), "non-empty"),
        (lambda: viz.choice("x", ["a"], "b"), "value='b'"),
        (lambda: viz.choice("x", {"flat": np.ones(2), "zero": np.zeros(2)}), "pass their names"),
    ],
)
def test_controls_reject_invalid_arguments(make_control, message):
    with pytest.raises(ValueError, match=message):
        make_control()
