"""What a binned scorecard loses against the exact score, and whether its calibration is right."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import Pipeline

from benchmarks.data import TABULAR, folds, load
from concordant import GibbsRanker, OrdinalRanker, Panel, SurvivalRanker

SHORT = {"draws": 100, "chains": 2, "tune": 40, "progressbar": False}
HORIZON = 1.0
TRUTHS = [
    "one covariate",
    "independent",
    "correlated",
    "opposed",
    "mostly zero",
    "blank rows",
    "a pair",
    "weighted cases",
    "amounts",
    "times",
]


def _expected(predictor: Any, card: Any, X: Any) -> np.ndarray:
    """A ranker's or card's chance of the last label or of an event by the horizon, or its mean."""
    if "hazard" in card.outcome:
        horizon = min(HORIZON, card.outcome["time"].max())
        return 1 - predictor.predict_survival(X, horizon).to_numpy()[:, 0]
    if "label" in card.outcome:
        return predictor.predict_proba(X)[:, 1]
    predicted = predictor.predict(X)
    if card.outcome.empty:
        return predicted
    if predictor is not card:
        return predictor.predict_proba(X) @ np.arange(len(predictor.classes_))
    lines = card.calibration
    return np.interp(card.score_samples(X), lines["lower"], lines["value"])


def _gap(predicted: np.ndarray, truth: np.ndarray) -> float:
    """The largest mean error in a fifth of the predictions. Tied ones share a fifth."""
    fifth = (5 * pd.Series(predicted).rank(pct=True)).clip(upper=4).astype(int)
    return float(pd.Series(predicted - truth).groupby(fifth).mean().abs().max())


def check_card(model: Any, X: Any, n_rows: int, bins: int = 6) -> Iterator[str]:
    """Yield what is wrong with the binned card of a ranker, panel or pipeline, on new rows.

    The model was fitted on `n_rows` independent rows. The remarks are as in `designs.run_design`.
    """
    if isinstance(model, Pipeline):
        X, model = model[:-1].transform(X), model[-1]
    card = model.scorecard(bins)
    table, total, exact = card.table[1:], card.score_samples(X), model.score_samples(X)
    own = table[~table["bin"].str.contains("missing| & ")]
    if (own["covariate"].value_counts() > bins).any():
        yield "wrong: the card has too many bins"
    if not np.allclose(table.groupby("covariate")["share"].sum().astype(float), 1):
        yield "wrong: the card's shares do not add up"
    top = max(table["covariate"].nunique(), 1)
    lost, won = (
        card.reasons(X, top, adverse=end).filter(like="cost").sum(axis=1)
        for end in (model.classes_ if "label" in card.outcome else ["low", "high"])
    )
    if not np.array_equal(abs(won - lost), abs(total - card.table["points"][0])):
        yield "wrong: the card's reasons do not add up to its total"
    # Whole points cannot follow a score that hardly moves the odds.
    if total.std() > 10 and (alike := np.corrcoef(total, exact)[0, 1]) < 0.9:
        yield f"wrong: the card's total has a correlation of {alike:.2f} with the score"
    predicted, wanted = _expected(card, card, X), _expected(model, card, X)
    spread = max(wanted.std(), 0.2 * abs(wanted.mean()), 0.05)
    if not (error := _gap(predicted, wanted) / spread) <= 0.1 + 2 / np.sqrt(n_rows):
        yield f"wrong: the card's predictions are off by {error:.2f} standard deviations"


def _measure(panel: Panel, X: pd.DataFrame, y: pd.Series, test: np.ndarray) -> dict[str, float]:
    card, coarse = panel.scorecard(6), panel.scorecard(2)
    positive, new = y.iloc[test] == panel.pos_label_, X.iloc[test]
    exact, six, two = (roc_auc_score(positive, x.score_samples(new)) for x in (panel, card, coarse))
    gaps = [_gap(x.predict_proba(X)[:, 1], panel.predict_proba(X)[:, 1]) for x in (card, coarse)]
    return {
        "most rows": len(card.points),
        "panel's AUC": exact,
        "card's AUC": six,
        "loss": exact - six,
        "gap": gaps[0],
        "loss, 2 bins": exact - two,
        "gap, 2 bins": gaps[1],
    }


def scorecards(data: Path | None, quick: bool) -> pd.DataFrame:
    """Five-fold AUC of a panel of eight and of its card of six bins, and the card's length.

    The gap is the largest difference between their mean probabilities in a fifth of the rows.
    """
    rows = {}
    for name in TABULAR[:1] if quick else TABULAR:
        X, y = load(data, name)
        found = []
        for train, test in folds(y):
            panel = Panel(GibbsRanker(**SHORT, random_state=0), 8)
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                found.append(_measure(panel.fit(X.iloc[train], y.iloc[train]), X, y, test))
        rows[name] = _pooled(pd.DataFrame(found))
    table = pd.DataFrame(rows).T
    table.loc["all"] = _pooled(table)
    return table.round(4)


def _pooled(table: pd.DataFrame) -> pd.Series:
    return table.agg(dict.fromkeys(table, "mean") | {"most rows": "max"})


def simulate(truth: str, n: int, rng: np.random.Generator) -> tuple[pd.DataFrame, Any, np.ndarray]:
    """Return covariates, outcomes, and the true value of what `_expected` predicts."""
    x = rng.standard_normal((n, 4))
    if truth in ("correlated", "opposed"):
        x = np.sqrt(0.3) * x + np.sqrt(0.7) * rng.standard_normal((n, 1))
    if truth == "mostly zero":
        x = np.maximum(x - 1, 0) * 2.5
    slopes = {"one covariate": [2.5, 0, 0, 0], "opposed": [2, -2, 1, 0]}.get(truth, [1.5, 1, 1, 0])
    score = x @ slopes - 1 + 2 * (truth == "a pair") * x[:, 0] * x[:, 3]
    if truth == "blank rows":
        x[rng.random(n) < 0.25] = np.nan
    X = pd.DataFrame(x).add_prefix("x")
    if truth == "amounts":
        return X, np.exp(score / 4) * rng.gamma(9, 1 / 9, n) / 4, np.exp(score / 4) / 4
    if truth == "times":
        time, end = rng.exponential(np.exp(-score)), rng.uniform(0, 4, n)
        y = pd.DataFrame({"time": np.minimum(time, end), "event": time <= end})
        return X, y, -np.expm1(-HORIZON * np.exp(score))
    return X, rng.random(n) < expit(score), expit(score)


def fit_truth(truth: str, n: int, rng: np.random.Generator) -> tuple[Any, dict[str, Any]]:
    """Return a fitted ranker, and its rows as `scorecard` takes them."""
    X, y, _ = simulate(truth, n, rng)
    kind = {"amounts": OrdinalRanker, "times": SurvivalRanker}.get(truth, GibbsRanker)
    pairs = {"interactions": [("x0", "x3")]} if truth == "a pair" else {}
    ranker = kind(**SHORT, **pairs, random_state=int(rng.integers(2**31)))
    if truth != "weighted cases":
        return ranker.fit(X, y), {"X": X}
    kept = y | (rng.random(n) < 0.25)
    rows = {"X": X[kept], "sample_weight": np.where(y[kept], 1, 4)}
    return ranker.fit(y=y[kept], **rows), rows


def card_calibration(data: Path | None, quick: bool) -> pd.DataFrame:
    """The largest mean error in a fifth of 20,000 new rows, against the simulated truth.

    Rankers are fitted on 2,000 rows, and the figures are means over three samples.
    """
    rows = []
    for k, truth in enumerate(TRUTHS[:2] if quick else TRUTHS):
        for repeat in range(1 if quick else 3):
            ranker, own_rows = fit_truth(truth, 2000, rng := np.random.default_rng([k, repeat]))
            X, _, wanted = simulate(truth, 20_000, rng)
            gaps = {
                "truth": truth,
                "ranker": _gap(_expected(ranker, ranker.scorecard(), X), wanted),
            }
            for bins in (6, 2):
                with warnings.catch_warnings(record=True, action="always") as caught:
                    card = ranker.scorecard(bins)
                gaps[f"{bins} bins"] = _gap(_expected(card, card, X), wanted)
                gaps[f"{bins} bins, share warned"] = float(bool(caught))
            card = ranker.scorecard(2, **own_rows)
            rows.append(gaps | {"2 bins, with X": _gap(_expected(card, card, X), wanted)})
    return pd.DataFrame(rows).groupby("truth", sort=False).mean().round(3)


SUITES = {"scorecards": scorecards, "card_calibration": card_calibration}
