"""The GFlowNet classes, for `isinstance` checks that must not import TensorFlow.

No agent or environment can exist before TensorFlow is imported. Until then, each name resolves
to a placeholder class that has no instances.
"""

import importlib
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gflowlab import Dataset as Dataset
    from gflowlab import GFNAgent as GFNAgent
    from gflowlab import GraphEnv as GraphEnv
    from gflowlab import HyperGrid as HyperGrid
    from gflowlab.baselines import Run as Run
    from gflowlab.envs.compositional import CompositionalEnv as CompositionalEnv
    from gflowlab.envs.enumerable import EnumerableEnv as EnumerableEnv
    from gflowlab.results import History as History
    from gflowlab.results import Paths as Paths
    from gflowlab.results import Trajectory as Trajectory

_MODULE_BY_CLASS_NAME = {
    "CompositionalEnv": "gflowlab.envs.compositional",
    "Dataset": "gflowlab",
    "EnumerableEnv": "gflowlab.envs.enumerable",
    "GFNAgent": "gflowlab",
    "GraphEnv": "gflowlab",
    "History": "gflowlab",
    "HyperGrid": "gflowlab",
    "Trajectory": "gflowlab.results",
    "Paths": "gflowlab",
    "Run": "gflowlab.baselines",
}


class _Placeholder:
    pass


def __getattr__(name: str) -> type:
    if name not in _MODULE_BY_CLASS_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if "tensorflow" not in sys.modules:
        return _Placeholder
    return getattr(importlib.import_module(_MODULE_BY_CLASS_NAME[name]), name)
