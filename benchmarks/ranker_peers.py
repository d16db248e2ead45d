"""The ranker's peers, each as a function from training rows to a predictor of P(positive)."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from concordant import GibbsRanker

type Predictor = Callable[[Any], np.ndarray]


def numeric(X: Any) -> list[Any]:
    """Steps that give a complete numeric table; none if it is one already."""
    if not isinstance(X, pd.DataFrame) or (X.select_dtypes("number").count().sum() == X.size):
        return []
    text = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    coder = (text, make_column_selector(dtype_exclude="number"))
    return [make_column_transformer(coder, remainder=SimpleImputer(strategy="median"))]


def _fit(model: Any, X: Any, y: np.ndarray) -> Predictor:
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, y)
    return lambda new: model.predict_proba(new)[:, 1]


def logistic(l1_ratio: float) -> Callable[..., Predictor]:
    """Standardised logistic regression, with 8 penalties chosen by 5-fold AUC."""

    def fit(X: Any, y: np.ndarray) -> Predictor:
        alphas = np.geomspace(0.01, 10, 8) if l1_ratio else np.geomspace(0.1, 1e4, 8)
        solver = "liblinear" if l1_ratio else "lbfgs"
        model = LogisticRegressionCV(
            alphas=alphas,
            l1_ratios=[l1_ratio],
            cv=5,
            scoring="roc_auc",
            solver=solver,
            random_state=0,
        )
        return _fit(make_pipeline(*numeric(X), StandardScaler(), model), X, y)

    return fit


def forest(X: Any, y: np.ndarray) -> Predictor:
    return _fit(make_pipeline(*numeric(X), RandomForestClassifier(500, random_state=0)), X, y)


def boosting(X: Any, y: np.ndarray) -> Predictor:
    return _fit(make_pipeline(*numeric(X), HistGradientBoostingClassifier(random_state=0)), X, y)


def ebm(X: Any, y: np.ndarray) -> Predictor:
    from interpret.glassbox import ExplainableBoostingClassifier

    return _fit(ExplainableBoostingClassifier(interactions=0, n_jobs=1), X, y)


def ranker(X: Any, y: Any, kind: Any = GibbsRanker, rows: Any = None, **options: Any) -> Any:
    """A default fit. Its verdict is reported in the tables, not as a warning."""
    options = {"random_state": 0, "progressbar": False} | options
    with warnings.catch_warnings(action="ignore"):
        return kind(**options).fit(X, y, **rows or {})


def warm_up() -> None:
    """Load the compiled code, so that no timed fit pays for it."""
    X = np.random.default_rng(0).normal(size=(400, 3))
    ranker(X, X[:, 0] > X[:, 1] ** 2, draws=20, tune=30).predict(X)
