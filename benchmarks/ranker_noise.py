"""Whether noise stays out of default fits, on awkward truths, and whether signal stays in."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks import ranker_peers as peers
from benchmarks.simulations import sparse_truth
from concordant import GibbsRanker, OrdinalRanker, SurvivalRanker

_REPEATS = 20


class Case(NamedTuple):
    """Only the first column matters."""

    signal: str
    n: int
    d: int = 11
    outcome: str = "classes"
    rows: str = "independent"


CASES = [
    *(
        Case(signal, n)
        for signal in ("none", "continuous", "binary", "count", "genotype", "levels", "missing")
        for n in (100, 1000)
    ),
    Case("none", 10_000),
    Case("binary", 10_000),
    Case("genotype", 10_000),
    Case("none", 100, 1000),
    Case("binary", 100, 1000),
    Case("none", 80, 30, rows="entered twice"),
    Case("continuous", 150, 30, rows="oversampled"),
    Case("continuous", 150, 30, rows="three visits"),
]
OTHER_CASES = [
    Case("none", 150, outcome="20% censored"),
    Case("binary", 300, outcome="20% censored"),
    Case("genotype", 300, outcome="80% censored"),
    Case("continuous", 100, 300, outcome="50% censored"),
    Case("binary", 300, outcome="grades"),
    Case("continuous", 300, rows="uneven weights"),
    Case("binary", 300, outcome="50% censored", rows="uneven weights"),
    Case("continuous", 300, rows="batches"),
]


def _signal(kind: str, n: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """Return a column, and the log odds that it gives."""
    normal, level = rng.normal(size=n), rng.integers(4, size=n)
    count, genotype = rng.poisson(1, n), rng.binomial(2, 0.3, n)
    return {
        "none": (normal, 0 * normal),
        "continuous": (normal, 1.5 * normal),
        "binary": (level % 2, 3 * (level % 2) - 1.5),
        "count": (count, 1.2 * count - 1.2),
        "genotype": (genotype, 1.5 * genotype - 1),
        "levels": (np.array(list("cadb"))[level], level - 1.5),
        "missing": (np.where(level == 0, np.nan, normal), 2.5 * (level == 0) - 1),
    }[kind]


def _fit(case: Case, seed: int) -> Any:
    rng, n = np.random.default_rng([seed, *repr(case).encode()]), case.n
    X, rows, kind = pd.DataFrame(rng.normal(size=(n, case.d))), {}, GibbsRanker
    X[0], log_odds = _signal(case.signal, n, rng)
    if case.rows == "batches":
        rows["strata"] = batch = rng.integers(4, size=n)
        X[1], log_odds = batch + 0.3 * X[1], log_odds + batch - 1.5
    if case.rows == "uneven weights":
        rows["sample_weight"] = rng.lognormal(size=n)
    y = pd.Series(log_odds + rng.logistic(size=n) > 0)
    if case.outcome == "grades":
        kind, y = OrdinalRanker, np.digitize(log_odds + rng.logistic(size=n), [-1.5, 0, 1.5])
    if case.outcome.endswith("censored"):
        time, end = rng.exponential(np.exp(-log_odds / 1.5)), rng.exponential(size=n)
        end *= np.quantile(time / end, 1 - int(case.outcome[:2]) / 100)
        kind, y = SurvivalRanker, pd.DataFrame({"time": np.minimum(time, end), "event": time < end})
    again = {
        "entered twice": np.arange(n),
        "oversampled": rng.choice(np.flatnonzero(y), n) if kind is GibbsRanker else None,
        "three visits": np.tile(np.arange(n), 2),
    }.get(case.rows)
    if again is not None:
        X, y = X.iloc[np.r_[:n, again]], y.iloc[np.r_[:n, again]]
    if case.rows == "three visits":
        rows["groups"], X = X.index, X + 0.2 * rng.normal(size=X.shape)
    return peers.ranker(X, y, kind, rows)


def _count(cases: list[Case], quick: bool) -> pd.DataFrame:
    rows = []
    for case in cases[: 1 if quick else None]:
        fits = [_fit(case, seed) for seed in range(2 if quick else _REPEATS)]
        noise = np.array([fit.inclusion_.iloc[int(case.signal != "none") :].max() for fit in fits])
        found = np.mean([fit.inclusion_.iloc[0] for fit in fits])
        verdicts = np.sum([[x.converged, x.signal] for x in (fit.diagnose() for fit in fits)], 0)
        rows.append([*case, sum(noise > 0.5), sum(noise > 0.9), round(found, 2), *verdicts])
    counted = ["over 0.5", "over 0.9", "first column's inclusion", "converged", "signal reported"]
    return pd.DataFrame(rows, columns=[*Case._fields, *counted])


def noise(data: Path | None, quick: bool) -> pd.DataFrame:
    """Of 20 default fits, those in which some noise column passes 0.5 and 0.9."""
    return _count(CASES, quick).drop(columns="outcome")


def other_noise(data: Path | None, quick: bool) -> pd.DataFrame:
    """The same with survival times, grades, weights, and a marker of the batch under `strata`."""
    return _count(OTHER_CASES, quick)


def steadiness(data: Path | None, quick: bool) -> pd.DataFrame:
    """A weak signal, a dropped column, uneven risks and tiny tables of noise; 20 repeats each."""
    risks, rows = np.array([0.05, 0.8, 0.85, 0.9, 0.95]), []
    for seed in range(2 if quick else _REPEATS):
        rng = np.random.default_rng(seed)
        X = np.c_[rng.random(5000) < 0.5, rng.normal(size=(5000, 11))]
        weak = peers.ranker(X, rng.random(5000) < expit(3 * X[:, 0] - 1.5 + 0.2 * X[:, 1]))
        X, y = sparse_truth(150, 100, seed)
        moved = peers.ranker(X, y).inclusion_ - peers.ranker(X[:, :-1], y).inclusion_
        dose = rng.integers(5, size=(3000, 1))
        doses = peers.ranker(dose, rng.random(3000) < risks[dose[:, 0]])
        miss = doses.predict_proba(np.arange(5)[:, None])[:, 1] - risks
        X = rng.normal(size=(220, 100))
        p = peers.ranker(X[:20], np.arange(20) % 2).predict_proba(X)
        rows.append([weak.inclusion_.iloc[1], moved.abs().max(), np.abs(miss).max(), p.min()])
    weak, moved, miss, least = np.transpose(rows)
    figures = {
        "mean inclusion of a weak covariate beside a binary one, 5,000 rows": weak.mean(),
        "largest change of an inclusion on dropping a noise column, 150 x 100": moved.max(),
        "largest error in the risks 0.05, 0.8, 0.85, 0.9 and 0.95, 3,000 rows": miss.max(),
        "share of fits to 20 x 100 noise with every probability in 0.1 to 0.9": np.mean(
            least > 0.1
        ),
    }
    return pd.Series(figures, name="result").round(3).to_frame()


SUITES = {"noise": noise, "other_noise": other_noise, "steadiness": steadiness}
