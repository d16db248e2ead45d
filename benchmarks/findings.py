"""Whether a paper can rest on `validate` and `Panel`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.data import COUNTS, WIDE, folds, load
from concordant import GibbsRanker, OrdinalRanker, Panel, SurvivalRanker
from concordant.models import validate

SHORT = {"draws": 150, "chains": 2, "tune": 40, "progressbar": False}
# Rows and columns, and the repeats of each signal.
SHAPES = {(50, 20): 6, (150, 20): 6, (500, 20): 6, (50, 500): 6, (150, 500): 6, (500, 600): 2}
SIGNALS = ("none", "three effects", "many effects")
OUTCOMES = ("classes", "times", "classes", "grouped classes", "classes", "grades")


def simulate(n: int, d: int, signal: str, outcome: str, rng: np.random.Generator) -> tuple:
    """Return X, y and the groups. Columns are correlated in runs of ten, and rows in a group."""
    groups = np.arange(n) // 2 if outcome == "grouped classes" else np.arange(n)
    X = 0.8 * rng.standard_normal((n, d))[groups]
    X += 0.6 * rng.standard_normal((n, d // 10)).repeat(10, axis=1)
    latent = rng.logistic(size=n)[groups]
    if signal == "three effects":
        latent += 1.5 * X[:, 0] - X[:, 10] + 1.5 * (np.abs(X[:, 19]) - 0.8)
    elif signal == "many effects":
        latent += X[:, :100].sum(axis=1) * np.sqrt(1 / min(d, 100))
    if outcome == "times":
        time, end = np.exp(-latent), np.exp(rng.normal(1, 2, n))
        return X, pd.DataFrame({"time": np.minimum(time, end), "event": time < end}), groups
    return X, np.digitize(latent, [-1, 0, 1]) if outcome == "grades" else latent > 0.5, groups


def trial(n: int, d: int, signal: str, seed: int) -> tuple[Any, float]:
    """Return one simulation's validation, and the true performance of the fit to all its rows."""
    rng = np.random.default_rng([n, d, SIGNALS.index(signal), seed])
    outcome = OUTCOMES[seed % len(OUTCOMES)]
    kind = {"times": SurvivalRanker, "grades": OrdinalRanker}.get(outcome, GibbsRanker)
    X, y, groups = simulate(n, d, signal, outcome, rng)
    result = validate(kind(), X, y, groups, seed, progressbar=False)
    if signal == "none":
        return result, 0.5
    ranker = kind(random_state=seed, **SHORT).fit(X, y, groups=groups)
    return result, ranker.score(*simulate(4000, d, signal, outcome, rng)[:2])


def tabulate(trials: dict[tuple, tuple[Any, float]]) -> pd.DataFrame:
    runs = pd.DataFrame(
        [(f"{n} x {d}", s, *r.interval, r.score, t) for (n, d, s, _), (r, t) in trials.items()],
        columns=["shape", "signal", "lower", "upper", "score", "truth"],
    )

    def describe(own: pd.DataFrame) -> dict[str, float]:
        error = own["score"] - own["truth"]
        return {
            "simulations": len(own),
            "covered": own["truth"].between(own["lower"], own["upper"]).mean(),
            "mean error": error.mean(),
            "mean width": (own["upper"] - own["lower"]).mean(),
            "3.92 x RMS error": 3.92 * np.sqrt((error**2).mean()),
        }

    parts = [*runs.groupby("shape", sort=False), *runs.groupby("signal", sort=False), ("all", runs)]
    return pd.DataFrame({name: describe(own) for name, own in parts}).T.round(3)


def coverage(data: Path | None, quick: bool) -> pd.DataFrame:
    """How often the interval of `validate` holds the true performance of the fit to all rows.

    The truth is that of a fit with two chains of 150 draws, on 4,000 new rows. Repeats take turns
    among classes, censored times, classes in groups of two rows, and four grades. An interval that
    knew the error's spread would be 3.92 times its root mean square wide.
    """
    shapes = {(50, 20): 1} if quick else SHAPES
    plan = [(*x, signal, k) for x, n in shapes.items() for signal in SIGNALS for k in range(n)]
    return tabulate({setting: trial(*setting) for setting in plan})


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


SUITES = {
    "coverage": coverage,
    "panels": panels,
}
