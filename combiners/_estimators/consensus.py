"""The consensus regressor and classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier

from concordant._fitting import atomic_fit

from .._rules.combiner import Combiner, first_best
from .ensemble import fit_combiner
from .members import fit_members, in_row_order, partition
from .reports import ExplainedEnsemble


class _Consensus(ExplainedEnsemble):
    stack_method = "predict"

    @atomic_fit
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the base estimators, and the combiner on their out-of-fold predictions.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The base estimators get its rows as they are.
        y : array-like of shape (n_rows,)
            The outcomes or labels.
        groups : array-like of shape (n_rows,), optional
            Rows of one group share a fold, and do not vote on each other during tuning.

        Returns
        -------
        self
        """
        classify = is_classifier(self)
        training = self._read_training(X, y, groups, classify=classify, method=self.stack_method)
        splits = partition(self.cv, X, training.y, training.groups, classify, training.seed)
        members, parts = fit_members(training.members, training.X, training.y, splits, self.n_jobs)
        predictions = in_row_order(splits, parts)
        self._keep(members, fit_combiner(training, slice(None), predictions))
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
        The folds for the base predictions. A number gives shuffled folds, grouped if `fit` is
        given `groups`.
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
        return self._consensus(X)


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
        The folds for the base predictions. A number gives shuffled, stratified folds, grouped if
        `fit` is given `groups`.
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
        return self._consensus(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest label. A tie goes to the first class."""
        best = first_best(self._consensus(X))
        return self.classes_[best]
