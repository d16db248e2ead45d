"""Accuracy of the consensus rules, beside stacking on the same base predictions and folds."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LassoCV, LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import concordant
from benchmarks.data import MULTICLASS, REGRESSION, TABULAR, folds, load
from concordant.combiners import (
    Cobra,
    KernelCobra,
    MixCobra,
    StackedCobra,
    default_classifiers,
    default_regressors,
)

# Above this many rows, one fold's test rows are plenty.
_ONE_FOLD_ROWS = 20_000


class Fold(NamedTuple):
    """Inputs, base predictions and outcomes: out of fold for training, refitted for testing."""

    X: np.ndarray
    predictions: np.ndarray
    y: np.ndarray
    test_X: np.ndarray
    test_predictions: np.ndarray
    test_y: np.ndarray


def predict_fold(estimators: list[Any], X: pd.DataFrame, y: np.ndarray, split: Any) -> Fold:
    """Predict as scikit-learn's stacking and the consensus estimators both do."""
    train, test = split
    classify = is_classifier(estimators[0])
    cv = (StratifiedKFold if classify else KFold)(5, shuffle=True, random_state=0)
    method = "predict_proba" if classify else "predict"
    known = X.iloc[train], y[train]
    stored = [cross_val_predict(e, *known, cv=cv, method=method) for e in estimators]
    asked = [getattr(clone(e).fit(*known), method)(X.iloc[test]) for e in estimators]
    inputs = pd.get_dummies(X).to_numpy(float)
    stacked = np.stack(stored, axis=1), np.stack(asked, axis=1)
    return Fold(inputs[train], stacked[0], y[train], inputs[test], stacked[1], y[test])


@cache
def default_folds(data: Path | None, name: str) -> list[Fold]:
    """Return the default base estimators' predictions on each fold of a data set."""
    X, y = load(data, name)
    named = default_regressors(0) if name in REGRESSION else default_classifiers(0)
    splits = folds(y)[: 1 if len(y) > _ONE_FOLD_ROWS else None]
    return [predict_fold([e for _, e in named], X, y.to_numpy(), split) for split in splits]


def squared_error(rule: Any, fold: Fold) -> float:
    """Return the test error of a rule, or for None of `StackingRegressor`'s final ridge."""
    if rule is None:
        found = RidgeCV().fit(fold.predictions, fold.y).predict(fold.test_predictions)
    else:
        found = rule.fit(*fold[:3]).predict(fold.test_X, fold.test_predictions)
    return float(np.mean((found - fold.test_y) ** 2))


def _with_geometric_mean(table: pd.DataFrame) -> pd.DataFrame:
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
    return _with_geometric_mean(pd.DataFrame(rows).T)


def consensus_bad_estimator(data: Path | None, quick: bool) -> pd.DataFrame:
    """The default rule's test MSE with a bad base estimator over its MSE without, on two folds."""
    rng = np.random.default_rng(0)
    spoilers: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "useless (shuffled)": rng.permutation,
        "wild (Cauchy errors of 100 sd)": lambda p: p + 100 * p.std() * rng.standard_cauchy(len(p)),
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
    return _with_geometric_mean(pd.DataFrame(rows).T)


def consensus_classification(data: Path | None, quick: bool) -> pd.DataFrame:
    """Held-out log loss and AUC beside StackingClassifier's, on the default base estimators."""

    def features(shares: np.ndarray) -> np.ndarray:
        return (shares[..., 1:] if shares.shape[2] == 2 else shares).reshape(len(shares), -1)

    def measure(fold: Fold) -> dict[str, float]:
        ours = StackedCobra().fit(*fold[:3]).predict_proba(fold.test_X, fold.test_predictions)
        stack = LogisticRegression().fit(features(fold.predictions), fold.y)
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
    return pd.concat([binary, table(["vehicle"] if quick else MULTICLASS)]).rename_axis("set")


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

    def draw(n_rows: int, noise: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rng = np.random.default_rng(n_rows)
        X = rng.uniform(-1, 1, size=(n_rows, 3))
        y = X[:, 0] + np.sin(4 * X[:, 0] * X[:, 1]) + noise * rng.normal(size=n_rows)
        return X, np.column_stack([X[:, 0], np.sign(X[:, 0]) / 2 + X[:, 2] / 5]), y

    rules = {"stacked (default)": StackedCobra(), "mixcobra": MixCobra(), "ridge stacking": None}
    rows = {
        n: {k: squared_error(r, Fold(*draw(n, 0.2), *draw(2000, 0))) for k, r in rules.items()}
        for n in (250, 1000, 4000, 16_000)[: 2 if quick else None]
    }
    return pd.DataFrame(rows).T.rename_axis("rows")


def consensus_pipeline(data: Path | None, quick: bool) -> pd.DataFrame:
    """Held-out AUC of ConsensusFeatures feeding GibbsRanker, and the consensus's inclusion."""
    return _pipeline_table(data, ["ionosphere"] if quick else TABULAR, shuffle=False)


def consensus_shuffled(data: Path | None, quick: bool) -> pd.DataFrame:
    """The same pipeline with the labels shuffled anew for each fold."""
    names = ["sonar"] if quick else ["sonar", "saheart", "ionosphere"]
    return _pipeline_table(data, names, shuffle=True)


def _pipeline_table(data: Path | None, names: list[str], shuffle: bool) -> pd.DataFrame:
    rows = []
    for name in names:
        X, labels = load(data, name)
        for fold in range(5):
            y = labels.sample(frac=1, random_state=fold) if shuffle else labels
            train, test = folds(y)[fold]
            features = concordant.ConsensusFeatures(random_state=0)
            ranker = concordant.GibbsRanker(random_state=0, progressbar=False)
            make_pipeline(features, ranker).fit(X.iloc[train], y.iloc[train])
            queries, truth = features.transform(X.iloc[test]), y.iloc[test]
            rows.append(
                {
                    "set": name,
                    "AUC, pipeline": ranker.score(queries, truth),
                    "AUC, consensus alone": roc_auc_score(truth, queries["consensus"]),
                    "converged": ranker.diagnose().converged,
                    "inclusion, consensus": ranker.inclusion_["consensus"],
                    "inclusion, mean of the others": ranker.inclusion_.drop("consensus").mean(),
                }
            )
    table = pd.DataFrame(rows).groupby("set", sort=False).mean()
    table.loc["mean"] = table.mean()
    return table


SUITES: dict[str, Callable[[Path | None, bool], pd.DataFrame]] = {
    suite.__name__: suite
    for suite in (
        consensus_regression,
        consensus_bad_estimator,
        consensus_classification,
        consensus_published,
        consensus_consistency,
        consensus_pipeline,
        consensus_shuffled,
    )
}
