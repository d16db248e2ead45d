"""Whether the intervals of `validate` hold the truth as often as they say."""

from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline

from concordant import GibbsRanker, OrdinalRanker, Panel, SurvivalRanker
from concordant.models import validate

SHORT = {"draws": 100, "chains": 2, "tune": 40}
KINDS = ("ranker", "pipeline", "panel", "groups", "strata")
SIGNALS = ("none", "three effects", "many effects")
SHAPES = ((50, 20), (60, 300), (150, 20), (150, 300), (400, 20))
OUTCOMES = (GibbsRanker, SurvivalRanker, GibbsRanker, OrdinalRanker)
ROUNDS, NEW_ROWS = 6, 4000


class Setting(NamedTuple):
    kind: str
    signal: str
    shape: tuple[int, int]
    seed: int


def simulate(n: int, setting: Setting, ranker: type, size: int, rng: np.random.Generator) -> tuple:
    """Return X, y, and groups or strata of `size` rows. Columns are correlated in runs of ten."""
    d, label = setting.shape[1], np.arange(n) // size
    X = 0.8 * rng.standard_normal((n, d))[label if setting.kind == "groups" else slice(None)]
    X += 0.6 * rng.standard_normal((n, d // 10)).repeat(10, axis=1)
    latent, rows = rng.logistic(size=n), {}
    if setting.signal == "three effects":
        latent += 1.5 * X[:, 0] - X[:, 10] + 1.5 * (np.abs(X[:, 19]) - 0.8)
    elif setting.signal == "many effects":
        latent += X[:, :100].sum(axis=1) * np.sqrt(1 / min(d, 100))
    if setting.kind in ("groups", "strata"):
        shift, rows = rng.standard_normal(n)[label], {setting.kind: label}
        latent += shift * (2 if setting.kind == "groups" else 0.5)
        X[:, 1] += shift * (setting.kind == "strata")
    if ranker is SurvivalRanker:
        time, end = np.exp(-latent), np.exp(rng.normal(1, 2, n))
        return X, pd.DataFrame({"time": np.minimum(time, end), "event": time < end}), rows
    return X, np.digitize(latent, [-1, 0, 1]) if ranker is OrdinalRanker else latent > 0.5, rows


def _strength(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return f_regression(X, y if y.ndim == 1 else y[:, 0])[0]


def _procedure(kind: str, ranker: Any) -> Any:
    if kind == "pipeline":
        return make_pipeline(SelectKBest(_strength, k=3), ranker)
    return Panel(ranker, 3) if kind == "panel" else ranker


def trial(setting: Setting) -> list[tuple[Any, float]]:
    """Return validations, each with the true performance of the fit to all its rows.

    A plain ranker has a second one, of its first five columns, to compare with.
    """
    kind, signal, (n, d), seed = setting
    rng = np.random.default_rng([KINDS.index(kind), SIGNALS.index(signal), n, d, seed])
    ranker, size = OUTCOMES[rng.integers(4)], rng.choice([2, 4, 5 if kind == "groups" else n // 4])
    (X, y, rows), (new, known, strata) = (
        simulate(count, setting, ranker, size, rng) for count in (n, NEW_ROWS)
    )
    strata.pop("groups", None)
    found = []
    for columns in (slice(None), slice(5))[: 1 + (kind == "ranker")]:
        procedure = _procedure(kind, ranker(progressbar=False))
        result = validate(procedure, X[:, columns], y, random_state=seed, progressbar=False, **rows)
        truth = 0.5
        if signal != "none":
            fitted = _procedure(kind, ranker(progressbar=False, random_state=seed, **SHORT))
            truth = fitted.fit(X[:, columns], y, **rows).score(new[:, columns], known, **strata)
        found.append((result, truth))
    return found


def tabulate(trials: dict[Setting, list[tuple[Any, float]]]) -> pd.DataFrame:
    lines = []
    for (kind, signal, (n, d), _), ((result, truth), *others) in trials.items():
        lines.append((kind, signal, f"{n} x {d}", result.score, *result.interval, truth))
        lines += [("compare", None, None, *result.compare(x), truth - own) for x, own in others]
    runs = pd.DataFrame(
        lines, columns=["kind", "signal", "shape", "score", "lower", "upper", "truth"]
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

    parts = [part for name in runs.columns[:3] for part in runs.groupby(name, sort=False)]
    parts.append(("all but compare", runs[runs["kind"] != "compare"]))
    return pd.DataFrame({name: describe(own) for name, own in parts}).T.round(3)


def coverage(data: Path | None, quick: bool) -> pd.DataFrame:
    """How often the interval of `validate` holds the true performance of the fit to all rows.

    The truth is that of a fit with two chains of 100 draws, on 4,000 new rows. Outcomes are two
    classes, censored times or four grades. The pipeline and the panel keep three columns. Groups
    have 2 to 5 rows, and strata 2, 4 or a quarter of all. An interval that knew the error's spread
    would be 3.92 times its root mean square wide.
    """
    plan = [*map(Setting._make, product(KINDS, SIGNALS, SHAPES, range(ROUNDS)))]
    plan = plan[:: len(plan) // 5] if quick else plan
    return tabulate(dict(zip(plan, Parallel(-1)(map(delayed(trial), plan)), strict=True)))


SUITES = {"coverage": coverage}
