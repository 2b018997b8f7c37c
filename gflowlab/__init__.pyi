# The public API. lazy_loader reads this stub at run time, and requires relative imports.

from . import baselines as baselines
from . import exercises as exercises
from . import irl as irl
from . import losses as losses
from . import viz as viz
from .agent import GFNAgent as GFNAgent
from .data.sachs import load_sachs as load_sachs
from .dataset import Dataset as Dataset
from .engine.errors import Diverged as Diverged
from .envs.base import Environment as Environment
from .envs.dags import DAGs as DAGs
from .envs.graph import GraphEnv as GraphEnv
from .envs.hypergrid import HyperGrid as HyperGrid
from .envs.sequences import Sequences as Sequences
from .envs.subsets import Subsets as Subsets
from .imitation import imitate as imitate
from .metrics.convergence import Report as Report
from .metrics.diversity import top_k as top_k
from .metrics.exact import sampled_l1 as sampled_l1
from .metrics.modes import count_modes as count_modes
from .metrics.modes import modes_found as modes_found
from .network import masked_policy as masked_policy
from .record import Record as Record
from .results import History as History
from .results import Paths as Paths
