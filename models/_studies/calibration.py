"""Predictions from held-out scores, and how they compare with what happened."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from .._inference.held_out import HeldOut
from .._outcomes.family import Forecast, OutcomeFamily
from .._risk.outcome import Response

_ROWS_A_BIN, _BINS = 25, (3, 10)
_THRESHOLDS = np.arange(1, 100) / 100


def predict(
    family: OutcomeFamily,
    response: Response,
    repeats: Sequence[HeldOut],
    nested: Mapping[int, HeldOut | None],
    horizon: float | None,
) -> Forecast:
    """Calibrate each fold's scores on held-out scores of its training rows, as a ranker does.

    Those are the other folds' scores or, for a fold in `nested`, those of a cross-validation of
    its training rows alone; None if they could not be split.
    """
    common = np.vstack([held.scores for held in repeats]).mean(axis=0)
    score = np.mean([held.on_scale_of(common, response.stratum) for held in repeats], axis=0)
    cuts, parts, fold = family.cuts(response), [], repeats[0].fold
    for k in range(fold.max() + 1):
        train, test = np.flatnonzero(fold != k), np.flatnonzero(fold == k)
        known, new = response.take(train).separable(), response.take(test)
        held, own = nested.get(k, repeats[0].take(train)), score.copy()
        if k in nested:
            own = repeats[0].scores[k] - repeats[0].scores[k, train].mean()
            own[train] = held.on_scale_of(own[train], known.stratum) if held else own[train]
        shrinkage = held.signal(known).shrinkage if held else 0.0
        fitted = family.calibrated(own[train], known.balanced(), shrinkage)
        parts.append(
            fitted.forecast(own[test] + fitted.offset, new, horizon, new.stratum_name, cuts)
        )
    places = np.argsort(np.argsort(fold, kind="stable"))
    forecast = Forecast(*(np.concatenate(x)[places] for x in zip(*parts, strict=True)))
    return forecast._replace(score=score)


def table(
    family: OutcomeFamily, response: Response, predicted: np.ndarray, horizon: float | None
) -> pd.DataFrame:
    share = (pd.Series(predicted).rank() - 0.5) / predicted.size
    bins, lines = np.floor(share * np.clip(predicted.size // _ROWS_A_BIN, *_BINS)), []
    for rows in bins.groupby(bins).indices.values():
        mean = np.average(predicted[rows], weights=response.weight[rows])
        lines.append((mean, *family.observed(response.take(rows), horizon), rows.size))
    return pd.DataFrame(lines, columns=["predicted", "observed", "lower", "upper", "rows"])


def net_benefit(outcome: Response, risk: np.ndarray) -> pd.DataFrame:
    """Return true positives less false ones at each threshold's odds (Vickers and Elkin, 2006)."""
    share, passed = outcome.weight / outcome.weight.sum(), _THRESHOLDS.searchsorted(risk, "right")
    true, false = (
        np.bincount(passed, share * x, _THRESHOLDS.size + 1)[::-1].cumsum()[::-1]
        for x in (outcome.value, 1 - outcome.value)
    )
    odds = _THRESHOLDS / (1 - _THRESHOLDS)
    columns = {"model": true[1:] - odds * false[1:], "all": true[0] - odds * false[0], "none": 0.0}
    return pd.DataFrame(columns, pd.Index(_THRESHOLDS, name="threshold"))
