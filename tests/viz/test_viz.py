"""Package-level invariants of `viz`."""

import inspect
import subprocess
import sys

from gflowlab import viz

IMPORT_SCRIPT = """
import sys
import matplotlib

settings = matplotlib.rcParams.copy()
from gflowlab import irl, viz

viz.panel()(lambda ax: viz.plot_reward([[1, 2], [3, 4]], ax=ax))
viz.panel()(lambda ax: viz.plot_world_reward(irl.gridworld(), ax=ax))
assert not {"tensorflow", "gflowlab.agent", "matplotlib.pyplot"} & set(sys.modules)
assert all(matplotlib.rcParams[key] == settings[key] for key in settings if key != "backend")

matplotlib.use("agg")
assert viz.plot_world_reward(irl.gridworld()).images
"""


def test_plotting_imports_neither_tensorflow_nor_pyplot_and_keeps_rcparams():
    subprocess.run([sys.executable, "-c", IMPORT_SCRIPT], check=True)


def test_public_parameter_annotations_are_short():
    functions = [getattr(viz, name) for name in viz.__all__ if name != "style"]
    for function in [*functions, viz.style.heatmap, viz.style.arrows]:
        parameters = inspect.signature(function).parameters.values()
        assert max(len(str(parameter)) for parameter in parameters) <= 60, function
