"""How much a `Panel` loses against its whole ranker."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.data import COUNTS, WIDE, folds, load
from concordant import GibbsRanker, Panel


def panels(data: Path | None, quick: bool) -> pd.DataFrame:
    """Five-fold AUC of a panel of ten and of its whole ranker, with four chains of 300 draws."""
    rows = {}
    for name in WIDE[:1] if quick else WIDE + COUNTS:
        X, y = (part.to_numpy() for part in load(data, name))
        scores = []
        for train, test in folds(y):
            panel = Panel(GibbsRanker(draws=300, tune=40, random_state=0, progressbar=False))
            panel.fit(X[train], y[train])
            scores.append([model.score(X[test], y[test]) for model in (panel, panel.ranker_)])
        rows[name] = np.mean(scores, axis=0)
    table = pd.DataFrame(rows, index=["panel of ten", "whole ranker"]).T
    table.loc["mean"] = table.mean()
    return table.round(3)


SUITES = {"panels": panels}
