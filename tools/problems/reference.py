"""Sets and DAGs that are too large to enumerate, with plain Python rewards and exact answers.

TensorFlow is not imported until `ReferenceProblem.make_env` is called.
"""

from collections.abc import Callable
from functools import partial

from tools.problems.base import ReferenceProblem
from tools.problems.dags import make_bayesian_networks, make_sachs_posterior
from tools.problems.ising import make_ising_lattice, make_spin_glass
from tools.problems.sets import make_independent_items, make_knapsack, make_variable_selection

PROBLEMS: dict[str, Callable[[], ReferenceProblem]] = {
    "items40": make_independent_items,
    "selection20": make_variable_selection,
    "dags5": partial(make_bayesian_networks, 5),
    "knapsack30": make_knapsack,
    "ferromagnet": make_ising_lattice,
    "spin_glass": make_spin_glass,
    "dags8": partial(make_bayesian_networks, 8),
    "sachs853": partial(make_sachs_posterior, observational_only=True),
    "sachs_all": partial(make_sachs_posterior, observational_only=False),
}
