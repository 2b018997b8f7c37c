"""GFlowNets and inverse reinforcement learning in a compact library.

The public names are listed in `__init__.pyi` and imported on first access, so `gflowlab.irl` and
the command line never import TensorFlow.
"""

import lazy_loader

from gflowlab._utils.tensorflow_settings import configure_tensorflow

configure_tensorflow()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
