"""The real data sets, and the folds on which every method is measured."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import KFold, StratifiedKFold

WIDE = ["alon_colon", "golub_leukemia", "singh_prostate", "gravier_breast", "west_breast", "arcene"]
# Counts of microbes and of words, mostly zero.
COUNTS = ["gevers_ileum", "hmp_sex", "kostic_tumour", "qin_diabetes", "relathe"]
WIDE_SURVIVAL = ["aml_bull", "chop", "dbcd", "mclcleaned", "nsbcd"]
SURVIVAL = ["flchain", "gbsg2", "veteran", "whas500", "pbc", "support2"]
GRADES = ["diamonds_cut", "pbc_stage", "wvs_poverty"]
TABULAR = [
    "pima",
    "sonar",
    "ionosphere",
    "german_credit",
    "saheart",
    "spambase",
    "wdbc",
    "credit_data",
    "caravan",
]
REGRESSION = [
    "abalone",
    "wine_red",
    "concrete",
    "airfoil",
    "diabetes",
    "ames",
    "power_plant",
    "diamonds",
]
MULTICLASS = ["dna_splice", "vehicle"]


class NeedsData(Exception):
    """A suite asked for a real data set, but no data folder was given."""


def load(data: Path | None, name: str) -> tuple[pd.DataFrame, pd.Series | pd.DataFrame]:
    """Read `name`.csv.gz from the folder `data`; its column "target" is the outcome.

    A survival set has the columns "time" and "event" in its place.

    The outcome of a regression set is float, which is how `folds` tells it from class labels.
    """
    if data is None:
        raise NeedsData(name)
    # Only an empty cell is missing: "None" is a level in the Ames data.
    table = pd.read_csv(Path(data) / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    if name in WIDE_SURVIVAL + SURVIVAL:
        return table.drop(columns=["time", "event"]).copy(), table[["time", "event"]]
    y = table.pop("target")
    # The copy joins the columns into one block, which makes taking rows of a wide table quick.
    return table.copy(), y.astype(float) if name in REGRESSION else y


def folds(y: ArrayLike) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return five shuffled (train, test) splits, stratified unless `y` is a float outcome."""
    y = np.asarray(y)
    splitter = KFold if y.dtype.kind == "f" and len(np.unique(y)) > 2 else StratifiedKFold
    return list(splitter(5, shuffle=True, random_state=0).split(y, y))
