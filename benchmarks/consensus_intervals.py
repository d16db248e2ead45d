"""Coverage and sharpness of the consensus's 90% intervals, beside two conformal peers."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict, train_test_split

from benchmarks.consensus_accuracy import with_geometric_mean
from benchmarks.consensus_folds import (
    NOISES,
    Fold,
    default_folds,
    interval_score,
    stored,
    uneven_noise,
)
from benchmarks.data import REGRESSION
from concordant.combiners import StackedCobra

_MISSED = 0.1


def _ours(fold: Fold) -> np.ndarray:
    return StackedCobra().fit(*fold[:3]).predict_interval(fold.test_X, fold.test_predictions)


def _around_stacking(fold: Fold) -> np.ndarray:
    """Cross-conformal intervals: one width, from the stack's cross-validated residuals."""
    residuals = fold.y - cross_val_predict(RidgeCV(), fold.stacking_predictions, fold.y)
    centres = RidgeCV().fit(fold.stacking_predictions, fold.y).predict(fold.test_predictions)
    return centres[:, None] + _conformal(np.abs(residuals))


@stored
def _quantile_boosting(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Conformalised quantile regression, calibrated on a quarter of the rows."""
    X, spare_X, y, spare_y = train_test_split(X, y, test_size=0.25, random_state=0)
    models = [
        HistGradientBoostingRegressor(loss="quantile", quantile=level, random_state=0).fit(X, y)
        for level in (_MISSED / 2, 1 - _MISSED / 2)
    ]
    low, high = (model.predict(spare_X) for model in models)
    margins = _conformal(np.maximum(low - spare_y, spare_y - high))
    return np.column_stack([model.predict(queries) for model in models]) + margins


def _conformal(scores: np.ndarray) -> np.ndarray:
    rank = int(np.ceil((1 - _MISSED) * (len(scores) + 1)))
    return np.sort(scores)[rank - 1] * np.array([-1, 1])


def _misses(ends: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.maximum(ends[:, 0] - y, 0) + np.maximum(y - ends[:, 1], 0)


def consensus_intervals(data: Path | None, quick: bool) -> pd.DataFrame:
    """Coverage of 90% intervals on the real sets, and their interval score over each peer's."""
    rows = {}
    for name in ["diabetes", "concrete"] if quick else REGRESSION:
        parts = default_folds(data, name)
        y = np.concatenate([fold.test_y for fold in parts])
        ours = np.vstack([_ours(fold) for fold in parts])
        peers = {
            "stacking": np.vstack([_around_stacking(fold) for fold in parts]),
            "boosting": np.vstack([_quantile_boosting(f.X, f.y, f.test_X) for f in parts]),
        }
        rows[name] = {"coverage": np.mean(_misses(ours, y) == 0)}
        for peer, ends in peers.items():
            rows[name][f"score over {peer}'s"] = interval_score(ours, y) / interval_score(ends, y)
        for peer, ends in peers.items():
            rows[name][f"coverage, {peer}"] = np.mean(_misses(ends, y) == 0)
    return with_geometric_mean(pd.DataFrame(rows).T)


def consensus_uneven_noise(data: Path | None, quick: bool) -> pd.DataFrame:
    """Coverage of 90% intervals in each third of the rows by true noise, in simulations."""

    def thirds(kind: str, n_rows: int, seed: int) -> list[float]:
        fold, noise = uneven_noise(kind, n_rows, seed)
        order = np.argsort(noise, kind="stable")
        ours, theirs = (
            (_misses(ends, fold.test_y) == 0)[order].reshape(3, -1).mean(axis=1)
            for ends in (_ours(fold), _around_stacking(fold))
        )
        return [*ours, theirs[2]]

    repeats = {300: 1} if quick else {300: 8, 1000: 4, 3000: 1}
    rows = {
        (n_rows, kind): np.mean([thirds(kind, n_rows, seed) for seed in range(count)], axis=0)
        for n_rows, count in repeats.items()
        for kind in NOISES
    }
    columns = ["quietest", "middle", "noisiest", "noisiest, around stacking"]
    return pd.DataFrame(rows, columns).T.rename_axis(["rows", "noise"])


SUITES: dict[str, Callable[[Path | None, bool], pd.DataFrame]] = {
    suite.__name__: suite for suite in (consensus_intervals, consensus_uneven_noise)
}
