"""Time and memory of the consensus rules, beside gradientcobra."""

import resource
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from benchmarks.timing import limited, timed
from concordant import ConsensusRegressor
from concordant.combiners import Combiner, KernelCobra, MixCobra, StackedCobra

_PEER_SECONDS = 180

type Rows = tuple[np.ndarray, np.ndarray, np.ndarray]


def _problem(n_stored: int, n_queries: int, seed: int = 0) -> tuple[Rows, Rows]:
    """Friedman's function with y standardised; five estimators trained on 1,000 other rows."""
    X, y = make_friedman1(1000 + n_stored + n_queries, 10, noise=1.0, random_state=seed)
    y = (y - y.mean()) / y.std()
    estimators = [
        RidgeCV(),
        KNeighborsRegressor(),
        DecisionTreeRegressor(min_samples_leaf=5, random_state=0),
        RandomForestRegressor(50, random_state=0),
        HistGradientBoostingRegressor(random_state=0),
    ]
    predictions = np.column_stack([e.fit(X[:1000], y[:1000]).predict(X) for e in estimators])
    stored, queries = slice(1000, 1000 + n_stored), slice(1000 + n_stored, None)
    return (X[stored], predictions[stored], y[stored]), (
        X[queries],
        predictions[queries],
        y[queries],
    )


def _measure(fit: Callable[[], Any], predict: Callable[[], Any], truth: np.ndarray) -> list[float]:
    tuning = timed(fit)[1]
    found, predicting = min((timed(predict) for _ in range(3)), key=lambda pair: pair[1])
    return [tuning, predicting, float(np.mean((found - truth) ** 2))]


def _ours(rule: Combiner, stored: Rows, queries: Rows) -> list[float]:
    return _measure(partial(rule.fit, *stored), partial(rule.predict, *queries[:2]), queries[2])


def _peer(mixed: bool, stored: Rows, queries: Rows) -> list[float]:
    warnings.simplefilter("ignore")  # in a process of its own
    from gradientcobra.gradientcobra import GradientCOBRA
    from gradientcobra.mixcobra import MixCOBRARegressor

    X, predictions, y = stored
    if mixed:
        peer = MixCOBRARegressor(random_state=0, show_progress=False)
        fit = partial(peer.fit, X, y, Pred_features=predictions)
        return _measure(fit, partial(peer.predict, queries[0], Pred_X=queries[1]), queries[2])
    peer = GradientCOBRA(random_state=0, show_progress=False)
    fit = partial(peer.fit, predictions, y, as_predictions=True)
    return _measure(fit, partial(peer.predict, queries[1]), queries[2])


def consensus_speed(data: Path | None, quick: bool) -> pd.DataFrame:
    """CPU seconds to tune and to predict 1,000 rows, beside gradientcobra on equal predictions."""
    tables = {}
    sizes = (200, 1000) if quick else (500, 5000)
    for n_rows, peer in zip(sizes, ("MixCOBRARegressor", "GradientCOBRA"), strict=True):
        problems = [_problem(n_rows, 1000, seed) for seed in range(1 if quick else 3)]
        theirs = [
            limited(partial(_peer, peer != "GradientCOBRA", *p), _PEER_SECONDS) for p in problems
        ]
        runs = {peer: theirs} if all(theirs) else {f"{peer} (out of time)": [[np.nan] * 3]}
        for rule in MixCobra(), KernelCobra(), StackedCobra():
            runs[type(rule).__name__] = [_ours(rule, *problem) for problem in problems]
        means = {method: np.mean(run, axis=0) for method, run in runs.items()}
        table = pd.DataFrame(means, ["tune", "predict", "test MSE"]).T
        for step in "tune", "predict":
            table[f"{step}, times faster"] = table[step].iloc[0] / table[step]
        tables[n_rows] = table
    return pd.concat(tables, names=["rows", "method"])


def consensus_memory(data: Path | None, quick: bool) -> pd.DataFrame:
    """CPU seconds and the process's peak memory, for 100,000 stored rows and 10,000 queries."""
    problem = _problem(*((10_000, 1000) if quick else (100_000, 10_000)))

    def run(rule: Combiner) -> list[float]:
        tuning = timed(partial(rule.fit, *problem[0]))[1]
        predicting = timed(partial(rule.predict, *problem[1][:2]))[1]
        bounding = timed(partial(rule.predict_interval, *problem[1][:2]))[1]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        return [tuning, predicting, bounding, peak]

    rows = {type(r).__name__: limited(partial(run, r), 600) for r in (MixCobra(), StackedCobra())}
    return pd.DataFrame(rows, ["tune", "predict", "interval", "peak MB"]).T.rename_axis("rule")


def consensus_interval_cost(data: Path | None, quick: bool) -> pd.DataFrame:
    """CPU time of intervals over that of predictions, for 2,000 queries of Friedman's function."""

    def ratio(model: Any, *queries: np.ndarray) -> float:
        interval, point = (
            min(timed(partial(ask, *queries))[1] for _ in range(5))
            for ask in (model.predict_interval, model.predict)
        )
        return interval / point

    rows = {}
    for n_rows in (200,) if quick else (200, 2000, 10_000):
        stored, queries = _problem(n_rows, 2000)
        model = ConsensusRegressor(random_state=0).fit(stored[0], stored[2])
        rules = {type(rule).__name__: rule.fit(*stored) for rule in (MixCobra(), StackedCobra())}
        exact = np.column_stack([stored[2], stored[2]]), np.column_stack([queries[2], queries[2]])
        noisy = stored[2] + np.random.default_rng(0).normal(size=n_rows)
        bare = StackedCobra().fit(stored[0], exact[0], noisy)
        rows[n_rows] = {
            "ConsensusRegressor": ratio(model, queries[0]),
            **{name: ratio(rule, *queries[:2]) for name, rule in rules.items()},
            "StackedCobra, nothing to correct": ratio(bare, queries[0], exact[1]),
        }
    return pd.DataFrame(rows).T.rename_axis("rows")


SUITES: dict[str, Callable[[Path | None, bool], pd.DataFrame]] = {
    suite.__name__: suite for suite in (consensus_speed, consensus_memory, consensus_interval_cost)
}
