"""The consensus regressor and classifier."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier

from concordant._cautions import warn_if_misaligned
from concordant._fitting import atomic_fit
from concordant._table import row_index

from .._rules.combiner import Combiner
from .._rules.engine import first_best
from .._rules.intervals import interval_levels, read_levels
from .ensemble import combine
from .folds import in_row_order, partition
from .members import fit_members
from .reports import ExplainedEnsemble


class _Consensus(ExplainedEnsemble):
    stack_method = "predict"

    @atomic_fit
    def fit(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Fit the base estimators, and the combiner on their out-of-fold predictions.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The base estimators get its rows as they are.
        y : array-like of shape (n_rows,)
            The outcomes or labels.
        groups : array-like of shape (n_rows,), optional
            Rows of one group share a fold and do not vote on each other during tuning, as is always
            so for the copies of a row. A base estimator that asks for the groups gets them.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts, in the base estimators, as a voter and in every error.

        Returns
        -------
        self
        """
        warn_if_misaligned(X, y=y, groups=groups, sample_weight=sample_weight, stacklevel=3)
        classify = is_classifier(self)
        training = self._read_training(
            X, y, groups, sample_weight, classify=classify, method=self.stack_method
        )
        strata = training.outcome if classify else None
        splits = partition(
            self.cv, X, training.sample.y, groups, training.units, strata, training.seed
        )
        members, parts = fit_members(training.members, training.sample, splits, self.n_jobs)
        self._keep(training, members, in_row_order(splits, parts))
        if classify:
            self.classes_ = members[0].classes
        return self


class ConsensusRegressor(RegressorMixin, _Consensus):
    """Combine several regressors by consensus among the training rows.

    Parameters
    ----------
    estimators : list of (str, estimator), optional
        The base regressors; by default `default_regressors`, which take categories and missing
        values. Wrap a fitted one in ``FrozenEstimator``; it must have been trained on other rows.
    combiner : str or Combiner, default="stacked"
        "stacked" (`StackedCobra`), "mixcobra" (the paper's rule), "kernel_cobra" or "cobra"; or a
        rule with its parameters, such as ``MixCobra(kernel="box")``.
    cv : int, splitter or list of splits, default=5
        The folds for the base predictions. A number gives shuffled folds. Groups and the copies of
        a row are kept whole, whatever the splitter.
    n_jobs : int, optional
        joblib workers for the folds, the base estimators and blocks of queries.
    random_state : int or RandomState, optional
        Seeds the folds and the default base estimators.

    Attributes
    ----------
    estimators_ : list of estimators
        The base estimators, fitted on all rows.
    named_estimators_ : Bunch
        The same, by name.
    combiner_ : Combiner
        The fitted rule, with its bandwidths.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Present if `X` had column names.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from concordant import ConsensusRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = ConsensusRegressor(random_state=0).fit(X[:300], y[:300])
    >>> bool(model.score(X[300:], y[300:]) > 0.4)
    True
    """

    def __init__(
        self,
        estimators: list[tuple[str, Any]] | None = None,
        combiner: str | Combiner = "stacked",
        *,
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimators = estimators
        self.combiner = combiner
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def predict(self, X: Any) -> np.ndarray:
        """Return the consensus prediction for each row of `X`."""
        return self._ask(X, combine)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> pd.DataFrame:
        """Return an interval for each row's outcome: wide where rows like it were hard to predict.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
        coverage : float, default=0.9
            The share of new outcomes that the intervals should hold, missing equally on each side.

        Returns
        -------
        DataFrame
            `lower` and `upper`, with the index of `X`.
        """
        ends = self._ask(
            X, partial(Combiner.predict_quantiles, quantiles=interval_levels(coverage))
        )
        return pd.DataFrame(ends, row_index(X), ["lower", "upper"])

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> pd.DataFrame:
        """Return quantiles of each row's outcome. They never cross.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
        quantiles : float or sequence of float, default=(0.05, 0.5, 0.95)
            Levels between 0 and 1. A tail of 1 / k needs k - 1 training rows, and k up to 2,000.

        Returns
        -------
        DataFrame
            A column for each level, with the index of `X`.
        """
        levels = read_levels(quantiles)
        found = self._ask(X, partial(Combiner.predict_quantiles, quantiles=levels))
        return pd.DataFrame(found, row_index(X), pd.Index(levels, name="quantile"))


class ConsensusClassifier(ClassifierMixin, _Consensus):
    """Combine several classifiers, of two or more classes, by consensus among the training rows.

    Parameters
    ----------
    estimators : list of (str, estimator), optional
        The base classifiers; by default `default_classifiers`, which take categories and missing
        values. Wrap a fitted one in ``FrozenEstimator``; it must have been trained on other rows.
    combiner : str or Combiner, default="stacked"
        "stacked" (`StackedCobra`), "mixcobra" (the paper's rule), "kernel_cobra", "cobra",
        "exact_vote" or "kernel_vote"; or a rule with its parameters.
    cv : int, splitter or list of splits, default=5
        The folds for the base predictions. A number gives shuffled, stratified folds. Groups and
        the copies of a row are kept whole, whatever the splitter.
    stack_method : {"auto", "predict_proba", "decision_function", "predict"}, default="auto"
        What is asked of each base estimator; "auto" takes the first of these that it has. Scores
        go through a softmax. The MixCOBRA paper uses "predict".
    n_jobs : int, optional
        joblib workers for the folds, the base estimators and blocks of queries.
    random_state : int or RandomState, optional
        Seeds the folds and the default base estimators.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    estimators_ : list of estimators
        The base estimators, fitted on all rows.
    named_estimators_ : Bunch
        The same, by name.
    combiner_ : Combiner
        The fitted rule, with its bandwidths.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Present if `X` had column names.
    """

    classes_: np.ndarray

    def __init__(
        self,
        estimators: list[tuple[str, Any]] | None = None,
        combiner: str | Combiner = "stacked",
        *,
        cv: Any = 5,
        stack_method: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimators = estimators
        self.combiner = combiner
        self.cv = cv
        self.stack_method = stack_method
        self.n_jobs = n_jobs
        self.random_state = random_state

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's class probabilities, in the order of `classes_`."""
        return self._ask(X, combine)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest label. A tie goes to the first class."""
        best = first_best(self._ask(X, combine))
        return self.classes_[best]
