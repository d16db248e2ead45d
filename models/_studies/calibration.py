"""Predictions from held-out scores, and how they compare with what happened."""

import numpy as np
import pandas as pd
from scipy.special import expit

from .._outcomes.classes import Classes
from .._outcomes.scale import Scale, evidence_weights
from .._outcomes.survival import LifeTable, Survival
from .._posterior.diagnosis import Signal
from .._risk.count import concordance
from .._risk.outcome import Response
from .._risk.smoothing import chance_error
from .uncertainty import Z, wilson

_ROWS_A_BIN, _BINS = 25, (3, 10)


def predict(
    scale: Scale, response: Response, score: np.ndarray, fold: np.ndarray
) -> tuple[pd.DataFrame, float | None]:
    """Calibrate each fold's scores on the other folds', as a ranker does on its held-out ones."""
    horizon = float(np.median(-response.value)) if isinstance(scale, Survival) else None
    predicted = np.empty(score.size)
    for k in np.unique(fold):
        rest, seen, own = response.take(np.flatnonzero(fold != k)), score[fold != k], fold == k
        trust = Signal(concordance(rest, seen), chance_error(rest, seen)).trust
        fitted = scale.calibrated(seen, rest, trust)
        if isinstance(fitted, Survival):
            predicted[own] = fitted.survival(score[own], np.array([horizon]))[:, 0]
        elif isinstance(fitted, Classes):
            predicted[own] = expit(fitted.curve(score[own] + fitted.offset))
        else:
            predicted[own] = np.clip(fitted.curve(score[own]), rest.value.min(), rest.value.max())
    name = {Classes: "probability", Survival: "survival"}.get(type(scale), "mean")
    return pd.DataFrame({"score": score, name: predicted}), horizon


def _observed(scale: Scale, rows: Response, horizon: float | None) -> tuple[float, float, float]:
    weight = evidence_weights(rows)
    if horizon is not None:
        life = LifeTable.of(rows, weight)
        passed = life.times <= horizon
        share = float(np.r_[1, life.survival][passed.sum()])
        # After Peto, the rows that are known to have had the event or to have outlasted the time.
        return share, *wilson(share, max(weight.sum() - life.losses[passed].sum(), 1e-9))
    mean = float(np.average(rows.value, weights=weight))
    if isinstance(scale, Classes):
        return mean, *wilson(mean, weight.sum())
    half = Z * np.sqrt(np.average((rows.value - mean) ** 2, weights=weight) / weight.sum())
    return mean, mean - half, mean + half


def table(
    scale: Scale, response: Response, predicted: np.ndarray, horizon: float | None
) -> pd.DataFrame:
    share = (pd.Series(predicted).rank() - 0.5) / predicted.size
    bins, lines = np.floor(share * np.clip(predicted.size // _ROWS_A_BIN, *_BINS)), []
    for rows in bins.groupby(bins).indices.values():
        mean = np.average(predicted[rows], weights=response.weight[rows])
        lines.append((mean, *_observed(scale, response.take(rows), horizon), rows.size))
    return pd.DataFrame(lines, columns=["predicted", "observed", "lower", "upper", "rows"])
