"""The ranker's accuracy, probabilities and fitting time on real data, beside its peers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks import ranker_peers as peers
from benchmarks.data import COUNTS, TABULAR, WIDE, folds, load
from benchmarks.timing import timed
from concordant.models._outcomes.classes import Classes

PEERS = {"L1": peers.logistic(1), "L2": peers.logistic(0), "forest": peers.forest}


def binary(data: Path | None, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    X, y = load(data, name)
    return X, (y == max(y)).to_numpy()


def _plain_log_loss(fitted: Any, calibrated: Any, X: pd.DataFrame, y: np.ndarray) -> float:
    """That of a logistic curve, fitted to the held-out scores that the calibration was given."""
    _, score, response, _ = calibrated.call_args.args
    line = LogisticRegression(alpha=0).fit(score[:, None], response.value)
    return log_loss(y, line.predict_proba(fitted.score_samples(X)[:, None] - fitted._family.offset))


def cross_validate(method: Callable[..., Any], X: pd.DataFrame, y: np.ndarray) -> pd.Series:
    rows, held_out = [], np.empty(y.size)
    for train, test in folds(y):
        with patch.object(
            Classes, "calibrated", autospec=True, side_effect=Classes.calibrated
        ) as spy:
            fitted, seconds = timed(partial(method, X.iloc[train], y[train]))
        row = {"seconds": seconds}
        if method is peers.ranker:
            p, row["converged"] = (
                fitted.predict_proba(X.iloc[test])[:, 1],
                fitted.diagnose().converged,
            )
            row["plain"] = _plain_log_loss(fitted, spy, X.iloc[test], y[test])
        else:
            p = fitted(X.iloc[test])
        rows.append(row | {"auc": roc_auc_score(y[test], p), "log loss": log_loss(y[test], p)})
        held_out[test] = p
    line = LogisticRegression(alpha=0).fit(logit(held_out.clip(1e-9, 1 - 1e-9))[:, None], y)
    return pd.DataFrame(rows).assign(slope=line.coef_.item()).mean()


def _compare(sets: dict[str, Any], methods: dict[str, Any], rival: str) -> pd.DataFrame:
    peers.warm_up()
    rows = {}
    for name, (X, y) in sets.items():
        own = cross_validate(peers.ranker, X, y)
        others = {label: cross_validate(method, X, y) for label, method in methods.items()}
        rows[name] = {
            "ranker": own["auc"],
            **{label: result["auc"] for label, result in others.items()},
            "log loss": own["log loss"],
            "a logistic curve's": own["plain"],
            "calibration slope": own["slope"],
            "converged": own["converged"],
            "seconds": own["seconds"],
        }
        rows[name][f"time / {rival}'s"] = own["seconds"] / others[rival]["seconds"]
    table = pd.DataFrame(rows).T
    table.insert(len(methods) + 1, "best peer", table[list(methods)].max(axis=1))
    table.loc["mean"] = table.mean()
    table.iloc[-1, -1] = np.exp(np.log(table.iloc[:-1, -1]).mean())
    return table.round(4)


def wide(data: Path | None, quick: bool) -> pd.DataFrame:
    """Five-fold AUC on the wide sets; the ranker's log loss, verdicts and CPU time a fit."""
    return _compare(
        {name: binary(data, name) for name in WIDE[: 1 if quick else None]}, PEERS, "forest"
    )


def counts(data: Path | None, quick: bool) -> pd.DataFrame:
    """The same on the wide sets of counts."""
    sets = {name: binary(data, name) for name in COUNTS[: 1 if quick else None]}
    return _compare(sets, PEERS, "forest")


def tabular(data: Path | None, quick: bool) -> pd.DataFrame:
    """The same on the tabular sets, with EBM. The last ratio is a geometric mean."""
    sets = {name: binary(data, name) for name in TABULAR[: 1 if quick else None]}
    return _compare(sets, {"L2": PEERS["L2"], "boosting": peers.boosting, "EBM": peers.ebm}, "EBM")


SUITES = {"wide": wide, "counts": counts, "tabular": tabular}
