"""Whether the metrics of `evaluate` agree with other libraries', and their intervals cover."""

import time
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.data import load
from concordant import GibbsRanker, OrdinalRanker, SurvivalRanker
from concordant.models import evaluate

SHORT = {"draws": 100, "chains": 2, "tune": 40, "random_state": 0, "progressbar": False}
RANKERS = {"classes": GibbsRanker, "times": SurvivalRanker, "grades": OrdinalRanker}
TRAINING_ROWS, POPULATION, SAMPLES, HORIZON = 500, 100_000, 1000, 1.0


class Setting(NamedTuple):
    outcome: str
    n: int = 300
    group_size: int = 1
    strata: bool = False
    weights: bool = False
    copies: bool = False
    ties: bool = False
    shift: float = 0.0  # of the log odds or the log hazard
    follow_up: float = 4.0


SETTINGS = {
    "classes, 100 rows": Setting("classes", 100),
    "classes, rare": Setting("classes", 500, shift=-3.5),
    "classes, weights, copies": Setting("classes", weights=True, copies=True),
    "classes, 5 groups": Setting("classes", group_size=60),
    "classes, 30 groups, strata": Setting("classes", group_size=10, strata=True),
    "grades": Setting("grades", 150),
    "times, 150 rows": Setting("times", 150),
    "times, heavy censoring": Setting("times", shift=-2, follow_up=1.5),
    "times, ties, weights": Setting("times", ties=True, weights=True),
    "times, 30 groups, strata": Setting("times", group_size=10, strata=True),
}


def simulate(setting: Setting, n: int, rng: np.random.Generator) -> tuple[Any, Any, dict]:
    """Return X, y and the other arguments. Groups, weights and copies keep a row's distribution."""
    group, rows = np.arange(n) // setting.group_size, {}
    X = 0.9 * rng.standard_normal((n, 3)) + 0.45 * rng.standard_normal((n, 3))[group]
    latent = X[:, 0] + 0.5 * X[:, 1] + 0.5 * rng.standard_normal(n)[group] + setting.shift
    if setting.group_size > 1:
        rows["groups"] = group
    if setting.strata:
        rows["strata"] = rng.integers(3, size=n)
        latent += rows["strata"] - 1
    if setting.weights:
        rows["sample_weight"] = rng.lognormal(0, 0.5, n)
    if setting.outcome == "times":
        event, end = rng.exponential(np.exp(-latent)), rng.uniform(0, setting.follow_up, n)
        if setting.ties:
            event, end = np.ceil(8 * event) / 8, np.ceil(8 * end) / 8
        y = pd.DataFrame({"time": np.minimum(event, end), "event": event <= end})
        return X, y, rows
    y = np.digitize(
        latent + rng.logistic(size=n), [0] if setting.outcome == "classes" else [-1, 0, 1]
    )
    kept = np.arange(n).repeat(1 + setting.copies)
    return X[kept], y[kept], {name: x[kept] for name, x in rows.items()}


def _metrics(model: Any, setting: Setting, n: int, rng: np.random.Generator) -> pd.DataFrame:
    X, y, rows = simulate(setting, n, rng)
    horizon = HORIZON if setting.outcome == "times" else None
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return evaluate(model, X, y, horizon=horizon, **rows).metrics


def covered(setting: Setting, samples: int, population: int, seed: int) -> pd.Series:
    """Return the share of new samples in which each interval holds one model's true figure."""
    rng, plain = np.random.default_rng(seed), setting._replace(group_size=1, copies=False)
    X, y, rows = simulate(plain, TRAINING_ROWS, rng)
    model = RANKERS[setting.outcome](**SHORT).fit(X, y, **rows)
    start = time.process_time()
    truth = _metrics(model, plain._replace(weights=False), population, rng)["estimate"]
    seconds = time.process_time() - start
    tables = (_metrics(model, setting, setting.n, rng) for _ in range(samples))
    shares = pd.DataFrame(truth.between(x["lower"], x["upper"]) for x in tables).mean()
    return pd.concat([pd.Series({"seconds": round(seconds, 1)}), shares])


def evaluation_coverage(data: Path | None, quick: bool) -> pd.DataFrame:
    """How often each 95% interval of `evaluate` holds the true figure of one fitted model.

    Each line has 1,000 new samples of 300 rows: 500 for the rare class, and 150 for grades.
    The truth is from 100,000 rows, and `seconds` is the CPU time of all the metrics on those.
    """
    size = (5, 2000) if quick else (SAMPLES, POPULATION)
    table = pd.DataFrame(
        {name: covered(x, *size, k) for k, (name, x) in enumerate(SETTINGS.items())}
    )
    table = table.T
    table.loc["mean"] = table.mean()
    return table.round(3)


def _of_classes(model: Any, X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    p, y = model.predict_proba(X)[:, 1], y == model.classes_[1]
    unpenalised = LogisticRegression(alpha=0, tol=1e-10)
    return {
        "concordance": roc_auc_score(y, p),
        "calibration_slope": unpenalised.fit(logit(p)[:, None], y).coef_.item(),
        "observed_expected": y.sum() / p.sum(),
        "brier": brier_score_loss(y, p),
    }


def peers_of_times(score: Any, survival: Any, y: pd.DataFrame, horizon: float) -> dict[str, float]:
    """Return the metrics by lifelines and scikit-survival."""
    from lifelines import CoxPHFitter, KaplanMeierFitter
    from sksurv import metrics
    from sksurv.util import Surv

    def cox(x: np.ndarray, outcome: pd.DataFrame) -> float:
        return CoxPHFitter().fit(outcome.assign(x=x), "time", "event").params_["x"]

    event = y["event"].astype(bool)
    both = Surv.from_arrays(event, y["time"])
    until = y.assign(time=y["time"].clip(upper=horizon), event=event & (y["time"] <= horizon))
    observed = 1 - KaplanMeierFitter().fit(y["time"], event).predict(horizon)
    return {
        "concordance": metrics.concordance_index_censored(event, y["time"], score, 0)[0],
        "auc": metrics.cumulative_dynamic_auc(both, both, score, horizon, 0)[0][0],
        "calibration_slope": cox(np.log(-np.log(survival)), until),
        "observed_expected": observed / np.mean(1 - survival),
        "brier": metrics.brier_score(both, both, survival, horizon)[1][0],
        "hazard_ratio": np.exp(cox(score / score.std(), y)),
    }


def evaluation_agreement(data: Path | None, quick: bool) -> pd.DataFrame:
    """The absolute difference of each metric from another library's, on half of each real set.

    Two classes are checked against scikit-learn. Times are checked against lifelines and
    scikit-survival if both are installed, at a horizon just past the median time.
    """
    names = ["pima", "german_credit", "saheart"]
    if find_spec("lifelines") and find_spec("sksurv"):
        names += ["gbsg2", "whas500", "veteran", "pbc"]
    lines = {}
    for name in names[:: 3 if quick else 1]:
        X, new, y, known = train_test_split(*load(data, name), test_size=0.5, random_state=0)
        if y.ndim == 1:
            model = GibbsRanker(**SHORT).fit(X, y)
            result, theirs = evaluate(model, new, known), _of_classes(model, new, known)
        else:
            model, horizon = SurvivalRanker(**SHORT).fit(X, y), 1.0001 * known["time"].median()
            result = evaluate(model, new, known, horizon=horizon)
            survival = model.predict_survival(new, horizon).to_numpy()[:, 0]
            theirs = peers_of_times(model.predict(new), survival, known, horizon)
        lines[name] = (result.metrics["estimate"][[*theirs]] - pd.Series(theirs)).abs()
    return pd.DataFrame(lines).T.map(lambda x: float(f"{x:.0e}"))


SUITES = {"evaluation_coverage": evaluation_coverage, "evaluation_agreement": evaluation_agreement}
