"""The rankers of survival times and of grades on real data, beside ridge regressions."""

import resource
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.stats import CensoredData, ecdf
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import ranker_peers as peers
from benchmarks.data import GRADES, SURVIVAL, WIDE_SURVIVAL, folds, load
from benchmarks.timing import limited, timed
from concordant import OrdinalRanker, SurvivalRanker


def harrell(score: np.ndarray, time: np.ndarray, event: np.ndarray) -> float:
    first = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    return float(np.mean(np.sign(score[:, None] - score)[first]) + 1) / 2


def _cox(Z: np.ndarray, time: np.ndarray, event: np.ndarray, penalty: float) -> Any:
    """Return ridge Cox coefficients, and Breslow's cumulative hazard at each distinct time."""
    times, place = np.unique(time, return_inverse=True)
    deaths = np.bincount(place, event)

    def hazard(risk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        exposed = np.cumsum(np.bincount(place, risk)[::-1])[::-1]
        return np.cumsum(deaths / exposed), exposed

    def loss(beta: np.ndarray) -> tuple[float, np.ndarray]:
        score = np.clip(Z @ beta, -50, 50)
        total, exposed = hazard(np.exp(score))
        value = deaths @ np.log(exposed) - event @ score + penalty * beta @ beta / 2
        return value, (np.exp(score) * total[place] - event) @ Z + penalty * beta

    beta = minimize(loss, np.zeros(Z.shape[1]), jac=True, method="L-BFGS-B").x
    return beta, times, hazard(np.exp(Z @ beta))[0]


def _ridge_cox(X: Any, time: np.ndarray, event: np.ndarray, new: Any, at: np.ndarray) -> Any:
    """Return scores and survival probabilities; 10 penalties are compared by 5-fold concordance."""
    coder = make_pipeline(*peers.numeric(X), StandardScaler()).fit(X)
    axes = np.linalg.svd(coder.transform(X), full_matrices=False)[2]
    Z, fresh = (coder.transform(table) @ axes.T for table in (X, new))

    def merit(penalty: float) -> float:
        return sum(
            harrell(Z[b] @ _cox(Z[a], time[a], event[a], penalty)[0], time[b], event[b])
            for a, b in folds(event)
        )

    best = max(X.shape[1] * np.geomspace(0.03, 100, 10), key=merit)
    beta, times, total = _cox(Z, time, event, best)
    total = np.r_[0, total][np.searchsorted(times, at, side="right")]
    return fresh @ beta, np.exp(-np.outer(np.exp(fresh @ beta), total))


def _brier(alive: Any, at: np.ndarray, time: np.ndarray, event: np.ndarray, kept: Any) -> float:
    """Graf's score, averaged over evenly spaced times; `kept` is the chance to be uncensored."""
    ended = (event & (time <= at[:, None])) / np.maximum(kept(time - 1e-9), 1e-9)
    going = (time > at[:, None]) / kept(at)[:, None]
    return float(np.mean(ended * alive.T**2 + going * (1 - alive.T) ** 2))


def _survival(data: Path | None, names: list[str]) -> pd.DataFrame:
    peers.warm_up()
    rows = []
    for name in names:
        X, y = load(data, name)
        time, event = y["time"].to_numpy(float), y["event"].to_numpy(bool)
        at = np.linspace(*np.quantile(time, [0.1, 0.8]), 30)
        kept = ecdf(CensoredData.right_censored(time, event)).sf.evaluate
        for train, test in folds(event):
            own, seconds = timed(
                partial(peers.ranker, X.iloc[train], y.iloc[train], SurvivalRanker)
            )
            new, truth = X.iloc[test], (time[test], event[test])
            score, alive = _ridge_cox(X.iloc[train], time[train], event[train], new, at)
            rows.append(
                {
                    "set": name,
                    "ranker": harrell(own.predict(new), *truth),
                    "ridge Cox": harrell(score, *truth),
                    "Brier": _brier(own.predict_survival(new, at).to_numpy(), at, *truth, kept),
                    "ridge Cox's Brier": _brier(alive, at, *truth, kept),
                    "converged": own.diagnose().converged,
                    "seconds": seconds,
                }
            )
    return _means(rows)


def _means(rows: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows).groupby("set", sort=False).mean()
    table.loc["mean"] = table.mean()
    return table.round(4)


def wide_survival(data: Path | None, quick: bool) -> pd.DataFrame:
    """Five-fold Harrell's C, and the Brier score integrated over the middle of the follow-up."""
    return _survival(data, WIDE_SURVIVAL[-1 if quick else 0 :])


def survival(data: Path | None, quick: bool) -> pd.DataFrame:
    """The same on the tabular sets."""
    return _survival(data, ["veteran"] if quick else SURVIVAL)


def grades(data: Path | None, quick: bool) -> pd.DataFrame:
    """Five-fold concordance with a grade, beside regressions on its number."""
    rows = []
    for name in ["pbc_stage"] if quick else GRADES:
        X, y = load(data, name)
        for train, test in folds(y):
            seen = X.iloc[train], y.iloc[train]
            fits = {"ranker": peers.ranker(*seen, OrdinalRanker)}
            for label, model in (
                ("ridge", RidgeCV(np.geomspace(0.1, 1e4, 12))),
                ("forest", RandomForestRegressor(100, min_samples_leaf=5, random_state=0)),
            ):
                fits[label] = make_pipeline(*peers.numeric(X), StandardScaler(), model).fit(*seen)
            truth = -y.iloc[test].to_numpy(), np.ones(test.size, dtype=bool)
            found = {k: harrell(fit.predict(X.iloc[test]), *truth) for k, fit in fits.items()}
            rows.append({"set": name, **found, "converged": fits["ranker"].diagnose().converged})
    return _means(rows)


def _time_both(n: int, d: int) -> list[float]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    time = rng.exponential(np.exp(-X[:, :8] @ 0.7 ** np.arange(8)))
    end = rng.exponential(2, n)
    y = pd.DataFrame({"time": np.minimum(time, end), "event": time < end})
    own = timed(partial(peers.ranker, X, y, SurvivalRanker))[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    two = timed(partial(peers.ranker, X, time < np.median(time)))[1]
    return [own, two, own / two, peak]


def survival_speed(data: Path | None, quick: bool) -> pd.DataFrame:
    """CPU seconds of default fits to simulated times, and to the same cut at their median."""
    peers.warm_up()
    shapes = [(150, 2000), (400, 2000), (500, 30), (5000, 30), (50_000, 30)][: 1 if quick else None]
    rows = {f"{n:,} x {d:,}": limited(partial(_time_both, n, d), 900) for n, d in shapes}
    return pd.DataFrame(rows, index=["survival", "two classes", "ratio", "GiB"]).T


SUITES = {
    "wide_survival": wide_survival,
    "survival": survival,
    "grades": grades,
    "survival_speed": survival_speed,
}
