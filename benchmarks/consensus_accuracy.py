"""Accuracy of the consensus rules, beside stacking on the same base predictions and folds."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LassoCV, LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from benchmarks.consensus_folds import (
    Fold,
    binary_inputs_fold,
    blind_fold,
    churn_folds,
    default_folds,
    interval_score,
    outlier_fold,
    predict_fold,
    small_fold,
)
from benchmarks.data import MULTICLASS, REGRESSION, TABULAR
from concordant._clusters import find_clusters
from concordant.combiners import (
    Cobra,
    KernelCobra,
    MixCobra,
    StackedCobra,
)
from concordant.combiners._rules import correction


def squared_error(rule: Any, fold: Fold) -> float:
    """Return the test error of a rule, or for None of `StackingRegressor`'s final ridge."""
    if rule is None:
        found = RidgeCV().fit(fold.stacking_predictions, fold.y).predict(fold.test_predictions)
    else:
        found = rule.fit(*fold[:3]).predict(fold.test_X, fold.test_predictions)
    return float(np.mean((found - fold.test_y) ** 2))


def with_geometric_mean(table: pd.DataFrame) -> pd.DataFrame:
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    return table.rename_axis("set")


def consensus_regression(data: Path | None, quick: bool) -> pd.DataFrame:
    """Test MSE over ridge stacking's, on the default base estimators and the same folds."""
    rules = {"stacked (default)": StackedCobra(), "mixcobra": MixCobra(), "kernel": KernelCobra()}
    rows = {}
    for name in ["diabetes", "concrete"] if quick else REGRESSION:
        parts = default_folds(data, name)
        rows[name] = {key: sum(squared_error(r, f) for f in parts) for key, r in rules.items()}
        errors = [((f.test_predictions - f.test_y[:, None]) ** 2).mean(axis=0) for f in parts]
        rows[name]["best base estimator"] = np.sum(errors, axis=0).min()
        rows[name] = pd.Series(rows[name]) / sum(squared_error(None, f) for f in parts)
    return with_geometric_mean(pd.DataFrame(rows).T)


def consensus_bad_estimator(data: Path | None, quick: bool) -> pd.DataFrame:
    """The default rule's test MSE with a bad base estimator over its MSE without, on two folds."""
    rng = np.random.default_rng(0)
    spoilers: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "useless (shuffled)": rng.permutation,
        "heavy-tailed (Cauchy errors of 100 sd)": lambda p: (
            p + 100 * p.std() * rng.standard_cauchy(len(p))
        ),
    }

    def spoil(fold: Fold, spoiler: Callable[[np.ndarray], np.ndarray]) -> Fold:
        stored, asked = (
            np.column_stack([p, spoiler(p[:, 0])])
            for p in (fold.predictions, fold.test_predictions)
        )
        return fold._replace(predictions=stored, test_predictions=asked)

    rows = {}
    for name in ["diabetes", "concrete"] if quick else REGRESSION:
        parts = default_folds(data, name)[:2]
        clean = sum(squared_error(StackedCobra(), fold) for fold in parts)
        rows[name] = {
            kind: sum(squared_error(StackedCobra(), spoil(fold, spoiler)) for fold in parts) / clean
            for kind, spoiler in spoilers.items()
        }
    return with_geometric_mean(pd.DataFrame(rows).T)


def consensus_classification(data: Path | None, quick: bool) -> pd.DataFrame:
    """Held-out log loss and AUC beside StackingClassifier's, on the default base estimators."""

    def features(shares: np.ndarray) -> np.ndarray:
        return (shares[..., 1:] if shares.shape[2] == 2 else shares).reshape(len(shares), -1)

    def measure(fold: Fold) -> dict[str, float]:
        ours = StackedCobra().fit(*fold[:3]).predict_proba(fold.test_X, fold.test_predictions)
        stack = LogisticRegression().fit(features(fold.stacking_predictions), fold.y)
        found = {"ours": ours, "stacking": stack.predict_proba(features(fold.test_predictions))}
        scores = {f"log loss, {key}": log_loss(fold.test_y, p) for key, p in found.items()}
        if ours.shape[1] == 2:
            scores |= {f"AUC, {k}": roc_auc_score(fold.test_y, p[:, 1]) for k, p in found.items()}
        return scores

    def table(names: list[str]) -> pd.DataFrame:
        means = {n: pd.DataFrame(map(measure, default_folds(data, n))).mean() for n in names}
        return pd.DataFrame(means).T

    binary = table(["sonar", "saheart"] if quick else TABULAR)
    binary.loc["mean, tabular"] = binary.mean()
    churn = pd.DataFrame(map(measure, [] if quick else churn_folds()))
    churn = churn.rename(lambda split: f"wa_churn, split {split + 1}")
    others = table(["vehicle"] if quick else MULTICLASS)
    return pd.concat([binary, others, churn]).rename_axis("set")


def consensus_summary(data: Path | None, quick: bool) -> pd.DataFrame:
    """The consensus's error over the best base estimator's: in `summary()`, and on test rows."""

    def errors(fold: Fold) -> np.ndarray:
        rule = StackedCobra().fit(*fold[:3])
        if rule.classes_ is None:
            truth, ours = fold.test_y[:, None], rule.predict(*fold[3:5])[:, None]
        else:
            truth, ours = fold.test_y[:, None] == rule.classes_, rule.predict_proba(*fold[3:5])
        theirs = fold.test_predictions.reshape(len(truth), -1, truth.shape[1])
        squares = ((np.hstack([ours[:, None], theirs]) - truth[:, None]) ** 2).sum(axis=2)
        codes = np.unique(np.r_[fold.y, fold.test_y], return_inverse=True)[1]
        clusters = find_clusters(np.r_[fold.X, fold.test_X], codes)
        new = ~np.isin(clusters[len(fold.y) :], clusters[: len(fold.y)])
        return np.array([np.hstack(rule.held_out_errors()), squares.mean(0), squares[new].mean(0)])

    def ratios(parts: list[Fold]) -> pd.Series:
        means = np.mean([errors(fold) for fold in parts], axis=0)
        reported, *true = means[:, 0] / means[:, 1:].min(axis=1)
        columns = ["reported", "true", "true, no copies", "reported / true", "the same, no copies"]
        return pd.Series([reported, *true, *(reported / np.array(true))], columns)

    names = ["diabetes", "saheart"] if quick else REGRESSION + TABULAR + MULTICLASS
    table = with_geometric_mean(pd.DataFrame({n: ratios(default_folds(data, n)) for n in names}).T)
    if not quick:
        table.loc["wa_churn"] = ratios(churn_folds())
    return table


def consensus_parts(data: Path | None, quick: bool) -> pd.DataFrame:
    """The default rule's test loss without each part of its correction, over its loss with all."""
    tuner = correction.CorrectionTuner
    starts = tuner._starts
    removals: dict[str, tuple[Any, str, Any]] = {
        "the narrow starting point": (tuner, "_starts", lambda self: starts(self)[:1]),
        "a bandwidth for each input": (correction, "_STUDENT_SCALE", 0.01),
        "the Student tails of their prior": (correction, "_STUDENT_DEGREES", 1000),
        "the term in h": (correction, "_FIT_STEP", 1e-9),
        "the prior on c": (correction, "_PSEUDOCOUNT_SCALE", np.inf),
        "winsorised residuals": (correction, "_WINSOR_LIMIT", 1e9),
        "the z-score, for classes": (correction, "_CRITICAL_Z", 0),
    }

    def mse(fold: Fold) -> float:
        return squared_error(StackedCobra(), fold)

    def intervals(fold: Fold) -> float:
        ends = StackedCobra().fit(*fold[:3]).predict_interval(*fold[3:5])
        return interval_score(ends, fold.test_y)

    def misranked(fold: Fold) -> float:
        probabilities = StackedCobra().fit(*fold[:3]).predict_proba(*fold[3:5])
        return 1 - roc_auc_score(fold.test_y, probabilities[:, 1])

    names, repeats = (["diabetes", "concrete"], 2) if quick else (REGRESSION, 30)
    problems = {name: (mse, default_folds(data, name)[:1]) for name in names}
    simulations = {
        "missed interaction": (mse, [blind_fold(n) for n in (200, 250, 300, 1000)]),
        "outliers": (mse, [outlier_fold(n) for n in range(400, 400 + repeats // 3)]),
        "intervals, 60 rows": (intervals, [small_fold(seed) for seed in range(repeats)]),
        "1 - AUC, binary inputs": (misranked, [binary_inputs_fold(s) for s in range(repeats)]),
    }

    def log_losses() -> pd.Series:
        pairs = (problems | simulations).items()
        return pd.Series(
            {name: np.log([*map(loss, parts)]).mean() for name, (loss, parts) in pairs}
        )

    whole, rows = log_losses(), {}
    for part, removal in removals.items():
        with mock.patch.object(*removal):
            logs = log_losses() - whole
        others = (logs[names].sum() - logs[names]) / (len(names) - 1)
        rows[part] = np.exp([logs[names].mean(), others.min(), others.max(), *logs[[*simulations]]])
    columns = ["real sets", "one left out, least", "most", *simulations]
    return pd.DataFrame(rows, columns).T.rename_axis("without")


def consensus_published(data: Path | None, quick: bool) -> pd.DataFrame:
    """Test MSE on Biau's models 1 and 8, with the paper's base estimators, over 3 repeats."""

    def model_8(X: np.ndarray, noise: np.ndarray) -> np.ndarray:
        signal = X[:, 0] + X[:, 3] ** 3 + X[:, 8] + np.sin(X[:, 11] * X[:, 17])
        return (signal + noise > 0.38).astype(float)

    models = {
        "1": (800, lambda X, z: X[:, 0] ** 2 + np.exp(-(X[:, 1] ** 2)), 0.0259, 0.018),
        "8, noise variance 0.1": (600, lambda X, z: model_8(X, 0.1**0.5 * z), 0.102, 0.091),
        "8, noise sd 0.1": (600, lambda X, z: model_8(X, 0.1 * z), 0.102, 0.091),
    }
    forest = RandomForestRegressor(50, random_state=0)
    tree = DecisionTreeRegressor(min_samples_leaf=5, random_state=0)
    estimators = [LassoCV(), RidgeCV(), KNeighborsRegressor(), tree, forest]
    rules = {"cobra": Cobra(), "kernel": KernelCobra(), "mixcobra": MixCobra()}
    rules |= {"stacked (default)": StackedCobra(), "ridge stacking": None}
    rows = {}
    for name, (n_rows, outcome, *published) in models.items():
        errors = []
        for seed in range(1 if quick else 3):
            rng = np.random.default_rng(seed)
            X = rng.uniform(-1, 1, size=(n_rows, 50))
            y, split = (
                outcome(X, rng.normal(size=n_rows)),
                np.split(np.arange(n_rows), [n_rows * 4 // 5]),
            )
            fold = predict_fold(estimators, pd.DataFrame(X), y, split)
            errors.append({key: squared_error(rule, fold) for key, rule in rules.items()})
        rows[name] = dict(zip(["published cobra", "published kernel"], published, strict=True))
        rows[name] |= pd.DataFrame(errors).mean().to_dict()
    return pd.DataFrame(rows).T.rename_axis("model")


def consensus_consistency(data: Path | None, quick: bool) -> pd.DataFrame:
    """Squared distance from the true function as n grows, when no base estimator is consistent."""
    rules = {"stacked (default)": StackedCobra(), "mixcobra": MixCobra(), "ridge stacking": None}
    rows = {
        n: {key: squared_error(rule, blind_fold(n)) for key, rule in rules.items()}
        for n in (250, 1000, 4000, 16_000)[: 2 if quick else None]
    }
    return pd.DataFrame(rows).T.rename_axis("rows")


SUITES: dict[str, Callable[[Path | None, bool], pd.DataFrame]] = {
    suite.__name__: suite
    for suite in (
        consensus_regression,
        consensus_bad_estimator,
        consensus_classification,
        consensus_summary,
        consensus_parts,
        consensus_published,
        consensus_consistency,
    )
}
