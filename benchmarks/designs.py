"""Whole study designs drawn at random, and whether each gets the right answer or a refusal.

Only x0 can matter. tests/test_designs.py runs a few dozen designs, and the suite a thousand.
"""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.scorecards import check_card
from concordant import GibbsRanker, OrdinalRanker, Panel, SurvivalRanker
from concordant.models import GroupedPrior, Horseshoe, discover, evaluate, validate

FACTORS: dict[str, tuple] = {
    "signal": (False, True),
    "outcome": ("classes", "grades", "amounts", "times"),
    "ties": (False, True),
    "groups": (None, None, "patients", "sites", "hospitals"),
    "strata": (None, None, "batches", "sets of 12", "pairs", "shared controls"),
    "weights": (False, False, True),
    "copies": (None, None, "bootstrap", "thrice"),
    "blank_rows": (0, 0, 0.25),
    "missing_cells": (0, 0.1),
    "rare": (False, True),
    "n": (40, 150, 400),
    "d": (6, 6, 60),
    "procedure": ("ranker", "panel", "pipeline", "validate", "discover"),
    "prior": ("auto", "auto", "auto", "grouped", "horseshoe"),
}
SHORT = {"draws": 100, "chains": 2, "tune": 40}
NEW_ROWS, COHORT_ROWS, SLOPE, HORIZON = 3000, 400, 3.0, 1.0
PATHWAYS = {"first": ["x0", "x1"], "second": ["x1", "x2", "x3"], "third": ["x4"]}
PRIORS = {"auto": "auto", "grouped": GroupedPrior(PATHWAYS), "horseshoe": Horseshoe()}
GRADES = ["none", "mild", "moderate", "severe"]


class Study(NamedTuple):
    X: pd.DataFrame
    y: Any
    rows: dict[str, np.ndarray]  # groups, strata and sample_weight, as far as they are given
    target: np.ndarray  # what a prediction estimates: a 0 or 1, or the amount
    best: np.ndarray  # the best score that the covariates allow


def draw_design(seed: Any) -> pd.Series:
    rng = np.random.default_rng(seed)
    return pd.Series({name: x[rng.integers(len(x))] for name, x in FACTORS.items()}, dtype=object)


def simulate(design: pd.Series, n: int, rng: np.random.Generator) -> Study:
    """Draw n rows, and then copy some. Hospitals and batches have the same risks in any sample."""
    X, person = rng.standard_normal((n, design["d"])), np.arange(n)
    shift, rows = np.zeros(n), {}
    if design["groups"] == "patients":
        rows["groups"] = patient = rng.integers(n // 3, size=n)
        X = 0.45 * X + 0.9 * rng.standard_normal(X.shape)[patient]
        shift += 1.5 * rng.standard_normal(n)[patient]
    elif design["groups"] == "sites":
        rows["groups"] = site = rng.integers(10 + n // 20, size=n)
        X[:, 2:4] = rng.standard_normal((n, 2))[site]
        shift += 1.5 * rng.standard_normal(n)[site]
    elif design["groups"] == "hospitals":
        rows["groups"] = rng.integers(5, size=n)
        shift += 0.7 * (rows["groups"] - 2)
        X[:, 2] += 2 * rng.standard_normal(n)[rng.integers(n, size=5)][rows["groups"]]
    if design["ties"]:
        X = np.digitize(X, [-0.5, 0.5]) - 1.0
    if design["strata"] == "batches":
        rows["strata"] = batch = rng.integers(3, size=n)
        shift += 1.5 * (batch - 1)
        X[:, 1] += 2 * batch
    elif design["strata"] in ("sets of 12", "pairs"):
        rows["strata"] = rng.permutation(n) // (2 if design["strata"] == "pairs" else 12)
        shift += rng.standard_normal(n)[rows["strata"]]
    effect = SLOPE * X[:, 0] * design["signal"]
    noise = rng.gumbel(size=n) if design["outcome"] == "times" else rng.logistic(size=n)
    latent = effect + shift + noise - design["rare"] * (3 if design["signal"] else 2)
    X[rng.random(X.shape) < design["missing_cells"]] = np.nan
    X[rng.random(n) < design["blank_rows"]] = np.nan
    if design["weights"]:
        rows["sample_weight"] = rng.lognormal(0, 0.6, n) * (rng.random(n) < 0.95)
    y, target = _outcome(design, latent, rng)

    if design["copies"]:
        person = rng.integers(n, size=n) if design["copies"] == "bootstrap" else person.repeat(3)
    if design["strata"] == "shared controls":
        person = np.r_[person, rng.choice(person, person.size // 2)]
    rows = {name: x[person] for name, x in rows.items()}
    if design["strata"] == "shared controls":
        rows["strata"] = rng.permutation(person.size) // 4
    # Copies of a row that is blank, or has few possible values, look like any other such row.
    if np.bincount(person).max() > 1 and (design["blank_rows"] or design["ties"]):
        rows.setdefault("groups", person)
    table, y = pd.DataFrame(X[person]).add_prefix("x"), y.iloc[person].reset_index(drop=True)
    best = np.nan_to_num(X[person, 0]) * design["signal"]
    return Study(table, y, rows, target[person], best)


def _outcome(design: pd.Series, latent: np.ndarray, rng: np.random.Generator) -> tuple:
    if design["outcome"] == "classes":
        return pd.Series(latent > 0), latent > 0
    if design["outcome"] == "grades":
        codes = np.digitize(latent, [-2, 0, 2])
        return pd.Series(pd.Categorical.from_codes(codes, GRADES, ordered=True)), codes >= 2
    if design["outcome"] == "amounts":
        amount = 4 * np.exp(latent / 6)
        return pd.Series(amount := np.ceil(amount) if design["ties"] else amount), amount
    time, end = np.exp(-latent), rng.uniform(0, 4, latent.size)
    if design["ties"]:
        time, end = np.ceil(time), np.ceil(end)
    return pd.DataFrame({"time": np.minimum(time, end), "event": time <= end}), time <= HORIZON


def _pairs(study: Study) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of every pair in which the first should outscore the second."""
    if isinstance(y := study.y, pd.DataFrame):
        time, event = y["time"].to_numpy(), y["event"].to_numpy()
        above = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    else:
        value = (y.cat.codes if y.dtype == "category" else y).to_numpy(float)
        above = value[:, None] > value
    stratum = study.rows.get("strata", np.zeros(len(y)))
    return np.nonzero(above & (stratum[:, None] == stratum))


def _concordance(study: Study, score: np.ndarray) -> float:
    high, low = _pairs(study)
    return float(np.mean(np.sign(score[high] - score[low])) + 1) / 2


def _information(design: pd.Series, study: Study) -> float:
    """Roughly, the independent rows on the scarcer side of the pairs, with x0 known."""
    known = study.X["x0"].notna() & (study.rows.get("sample_weight", 1) > 0)
    unit = study.X.assign(y=study.target).groupby([*study.X, "y"], dropna=False).ngroup()
    unit = study.rows["groups"] if design["groups"] in ("patients", "sites") else unit.to_numpy()
    high, low = _pairs(study)
    used = known.to_numpy()[high] & known.to_numpy()[low]
    if design["groups"] == "hospitals":  # Pairs across five hospitals repeat a few comparisons.
        used &= study.rows["groups"][high] == study.rows["groups"][low]
    count = min(np.unique(unit[rows[used]]).size for rows in (high, low))
    if design["outcome"] != "amounts":
        count = min(count, *(np.unique(unit[study.target == x]).size for x in (0, 1)))
    return min(count, design["n"] / 2) / (1.5 if design["weights"] else 1) + 1e-9


def _is_clear(new: Study, enough: float) -> bool:
    """Whether the best score would be five standard errors above chance on that many rows."""
    return bool((_concordance(new, new.best) - 0.5) * np.sqrt(6 * enough) >= 5)


def _predict(design: pd.Series, model: Any, new: Study) -> np.ndarray:
    known = {"strata": new.rows["strata"]} if design["strata"] == "batches" else {}
    if design["outcome"] == "amounts":
        return model.predict(new.X, **known)
    if design["outcome"] != "times":
        chances = model.predict_proba(new.X, **known)
        return chances[:, chances.shape[1] // 2 :].sum(axis=1)
    X = new.X
    if design["procedure"] == "pipeline":
        X, model = model[:-1].transform(X), model[-1]
    return 1 - model.predict_survival(X, HORIZON, **known).to_numpy()[:, 0]


def _check_fit(
    design: pd.Series, ranker: Any, study: Study, new: Study, enough: float
) -> Iterator[str]:
    model, rows = ranker.set_params(**SHORT), study.rows
    if design["procedure"] == "discover":
        findings = discover(ranker, study.X, study.y, **rows)
        model = ranker = findings.ranker
        markers = findings.markers["q_value"]
        if markers.drop(["x0"] * design["signal"]).min() < 1e-4:
            yield "wrong: a sure marker is noise"
        if _is_clear(new, enough) and markers["x0"] > 0.1:
            yield "wrong: x0 is no marker"
    elif design["procedure"] == "pipeline":
        steps = SimpleImputer(keep_empty_features=True), StandardScaler()
        model = make_pipeline(*steps, ranker).set_output(transform="pandas")
        model.fit(study.X, study.y, **{f"{model.steps[-1][0]}__{k}": x for k, x in rows.items()})
    else:
        model = Panel(ranker, 2) if design["procedure"] == "panel" else ranker
        ranker = getattr(model.fit(study.X, study.y, **rows), "ranker_", ranker)

    yield from check_card(model, new.X, enough)
    if design["prior"] == "grouped":
        named = set(ranker.pathways().query("found").index)
        if named - {"first" if design["signal"] else ""}:
            yield "chance: a false finding"
    found = ranker.discoveries()
    true = np.array([design["signal"] and "x0" in names for names in found["covariates"]], bool)
    if not true.all():
        yield "chance: a false finding"
    if not design["signal"] and ranker.diagnose().signal:
        yield "chance: a signal in noise"
    if _is_clear(new, enough) and ranker.diagnose().signal is not None:
        if not (ranker.diagnose().signal and (true.any() or design["prior"] == "horseshoe")):
            yield "wrong: x0 is not found"
        if _concordance(new, model.score_samples(new.X)) < _concordance(new, new.best) - 0.1:
            yield "wrong: a poor ranking"
    predicted = pd.Series(_predict(design, model, new))
    thirds = pd.qcut(predicted.rank(method="first"), 3, labels=False)
    yield from _check_evaluation(design, model, ranker.random_state, new, predicted.to_numpy())
    error = (predicted - new.target).groupby(thirds).mean().abs().max() / new.target.std()
    if not error <= 0.1 + 3 / np.sqrt(enough) and ranker.diagnose().signal is not None:
        yield f"wrong: predictions are off by {error:.2f} standard deviations"


def _check_evaluation(
    design: pd.Series, model: Any, seed: int, new: Study, predicted: np.ndarray
) -> Iterator[str]:
    """Evaluate on a second cohort of the same design. The truth is counted on the `new` rows."""
    cohort = simulate(design, COHORT_ROWS, np.random.default_rng(seed))
    horizon = HORIZON if design["outcome"] == "times" else None
    with warnings.catch_warnings():
        # Only the metrics of Cox's model suffer from coarse times, and those are not checked.
        warnings.filterwarnings("ignore", "So many events share a time")
        result = evaluate(model, cohort.X, cohort.y, horizon=horizon, **cohort.rows)
        metrics = result.metrics
    truths = {"concordance": _concordance(new, model.score_samples(new.X))}
    if design["outcome"] != "grades":
        truths["observed_expected"] = new.target.mean() / predicted.mean()
        error = np.mean((new.target - predicted) ** 2)
        truths |= {"rmse": np.sqrt(error)} if design["outcome"] == "amounts" else {"brier": error}
    for name, truth in truths.items():
        estimate, lower, upper = metrics.loc[name]
        # The limits at about five standard errors, since the truth has an error too.
        if (
            not 2.5 * (lower - estimate) - 1e-9
            <= truth - estimate
            <= 2.5 * (upper - estimate) + 1e-9
        ):
            yield f"wrong: evaluate gives {name} {estimate:.3f} for a truth of {truth:.3f}"


def _check_validation(
    design: pd.Series, ranker: Any, study: Study, new: Study, enough: float
) -> Iterator[str]:
    result = validate(ranker, study.X, study.y, random_state=0, progressbar=False, **study.rows)
    truth, (lower, upper) = 0.5, result.interval
    if design["signal"]:
        fitted = ranker.set_params(**SHORT).fit(study.X, study.y, **study.rows)
        truth = _concordance(new, fitted.score_samples(new.X))
    if not lower <= truth <= upper:
        yield "chance: the interval misses"
    # The limits at about four standard errors.
    if not 2 * lower - result.score - 0.02 <= truth <= 2 * upper - result.score + 0.02:
        yield f"wrong: {result} for a truth of {truth:.3f}"
    # Five hospitals give a wide interval, however many rows they have.
    if (
        _is_clear(new, enough)
        and (result.score if design["groups"] == "hospitals" else lower) <= 0.5
    ):
        yield f"wrong: {result} for a clear signal"


def run_design(seed: Any) -> tuple[pd.Series, list[str]]:
    """Return a design, and what is to say of it.

    A remark begins with "wrong"; with "chance", if some must happen; or with "told", for a
    refusal or a warning.
    """
    design, rng = draw_design(seed), np.random.default_rng([1, *np.atleast_1d(seed)])
    study = simulate(design, design["n"], rng)
    new = simulate(pd.Series({**design, "copies": None}), NEW_ROWS, rng)
    kind = {"classes": GibbsRanker, "times": SurvivalRanker}.get(design["outcome"], OrdinalRanker)
    ranker = kind(prior=PRIORS[design["prior"]], progressbar=False)
    ranker.set_params(random_state=int(rng.integers(2**31)))
    check: Callable = _check_validation if design["procedure"] == "validate" else _check_fit
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            remarks = [*check(design, ranker, study, new, _information(design, study))]
        except ValueError as error:
            # A refusal is a sentence of ours. Other libraries' messages end without a full stop.
            remarks = [f"{'told' if str(error).endswith('.') else 'wrong'}: {error}"]
    remarks += {f"{'told' if x.category is UserWarning else 'wrong'}: {x.message}" for x in caught}
    return design, remarks


def designs(data: Path | None, quick: bool) -> pd.DataFrame:
    """Random study designs: the wrong answers, the errors that chance must cause, and the rest.

    A signal must be found if the best score would be five standard errors above chance. Each third
    of the predictions must be within 0.1 + 3 / sqrt(m) standard deviations of the truth, for m
    independent rows of the scarcer outcome, and a validated score within four standard errors.
    Every fitted model is also given to `evaluate` with 400 new rows of its design. The concordance,
    the ratio of observed to expected and the squared error must be within five standard errors.
    """
    runs = Parallel(-1)(delayed(run_design)(seed) for seed in range(10 if quick else 1000))
    kinds = {
        "wrong": "wrong",
        "false finding": "chance: a false",
        "signal in noise": "chance: a signal",
        "interval misses": "chance: the interval",
        "refused or warned": "told",
    }
    table = pd.DataFrame(
        {"procedure": design["procedure"], "designs": 1, "without a signal": not design["signal"]}
        | {name: any(x.startswith(start) for x in remarks) for name, start in kinds.items()}
        for design, remarks in runs
    )
    table = table.groupby("procedure").sum()
    table.loc["all"] = table.sum()
    return table


SUITES = {"designs": designs}
