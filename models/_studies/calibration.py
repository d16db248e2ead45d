"""Predictions from held-out scores, and how they compare with what happened."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._inference.held_out import HeldOut
from .._outcomes.family import OutcomeFamily
from .._risk.outcome import Response

_ROWS_A_BIN, _BINS = 25, (3, 10)


def predict(
    family: OutcomeFamily, response: Response, repeats: Sequence[HeldOut]
) -> tuple[pd.DataFrame, float | None]:
    """Calibrate each fold's scores on the other folds', as a ranker does on its held-out ones."""
    common = np.vstack([held.scores for held in repeats]).mean(axis=0)
    score = np.mean([held.on_scale_of(common, response.stratum) for held in repeats], axis=0)
    horizon, predicted = family.default_horizon(response), np.empty(score.size)
    fold, shrinkage = repeats[0].fold, repeats[0].signal(response).shrinkage
    for k in range(fold.max() + 1):
        train, test = np.flatnonzero(fold != k), fold == k
        fitted = family.calibrated(score[train], response.take(train).balanced(), shrinkage)
        strata = response.stratum_name[test]
        predicted[test] = fitted.expected(score[test] + fitted.offset, horizon, strata)
    return pd.DataFrame({"score": score, family.expectation: predicted}), horizon


def table(
    family: OutcomeFamily, response: Response, predicted: np.ndarray, horizon: float | None
) -> pd.DataFrame:
    share = (pd.Series(predicted).rank() - 0.5) / predicted.size
    bins, lines = np.floor(share * np.clip(predicted.size // _ROWS_A_BIN, *_BINS)), []
    for rows in bins.groupby(bins).indices.values():
        mean = np.average(predicted[rows], weights=response.weight[rows])
        lines.append((mean, *family.observed(response.take(rows), horizon), rows.size))
    return pd.DataFrame(lines, columns=["predicted", "observed", "lower", "upper", "rows"])
