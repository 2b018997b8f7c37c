"""The protein signalling data of Sachs et al. (2005). `NOTICE` has the source and the licence."""

from importlib.resources import files

import pandas as pd

from gflowlab._utils.validation import validate_bool

OBSERVATIONAL_ROW_COUNT = 853


def load_sachs(*, observational_only: bool = False) -> pd.DataFrame:
    """Load the levels of 11 proteins and phospholipids in 7,466 cells, for structure learning.

    The data are from Sachs et al. 2005 (doi:10.1126/science.1105809), as distributed by
    cmu-phil/example-causal-datasets.

    Args:
        observational_only: Whether to return only the first 853 cells, which had no intervention.

    Returns:
        The untransformed measurements, with one row per cell and one column per molecule.
    """
    validate_bool("observational_only", observational_only)
    row_count = OBSERVATIONAL_ROW_COUNT if observational_only else None
    with (files("gflowlab.data") / "sachs.tsv").open(encoding="utf-8") as file:
        return pd.read_csv(file, sep="\t", nrows=row_count)
