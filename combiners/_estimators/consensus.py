"""The consensus regressor and classifier."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.validation import check_is_fitted

from concordant._cautions import warn_if_misaligned
from concordant._fitting import atomic_fit
from concordant._table import row_index

from .._rules.combiner import Combiner
from .._rules.embedding import most_probable
from .._rules.intervals import interval_levels, read_levels
from .ensemble import combine
from .folds import in_row_order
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
            The training table. The base estimators get its rows as they are.
        y : array-like of shape (n_rows,)
            The outcomes or labels.
        groups : array-like of shape (n_rows,), default=None
            Rows of one group are held out together. Without groups, the copies of a row are. A
            base estimator that asks for the groups gets them.
        sample_weight : array-like of shape (n_rows,), default=None
            Each row's weight, in the base estimators, the kernel averages and every error.

        Returns
        -------
        self
            The fitted estimator.
        """
        warn_if_misaligned(X, y=y, groups=groups, sample_weight=sample_weight, stacklevel=3)
        classify = is_classifier(self)
        training = self._read_training(
            X, y, groups, sample_weight, classify=classify, method=self.stack_method, stacklevel=3
        )
        training, splits = training.split(self.cv, X, groups, stratify=classify)
        members, parts = fit_members(training.members, training.sample, splits, self.n_jobs)
        self._finish_fit(training, members, in_row_order(splits, parts))
        if classify:
            self.classes_ = members[0].classes
        return self


class ConsensusRegressor(RegressorMixin, _Consensus):
    """Combine several regressors by consensus among the training rows.

    The base regressors predict each training row out of fold, and a rule such as MixCOBRA [1]_ is
    tuned on those predictions. The base regressors are then refitted on all rows.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        The base regressors; by default `default_regressors`, which take categories and missing
        values. Wrap a fitted one in ``FrozenEstimator``; it must have been trained on other rows.
    combiner : str or Combiner, default="stacked"
        One of "stacked" (`StackedCobra`), "mixcobra" (`MixCobra`), "kernel_cobra" and "cobra"; or a
        rule with its parameters, such as ``MixCobra(kernel="box")``.
    cv : int, splitter or list of splits, default=5
        The folds for the base predictions. A number gives shuffled folds, at most one for each
        group. Groups, or else the copies of a row, are kept whole, whatever the splitter.
    n_jobs : int, default=None
        The number of joblib workers for folds, base estimators and blocks of queries. None is 1.
    random_state : int or RandomState, default=None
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
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        Present if `X` had column names.

    See Also
    --------
    ConsensusClassifier : The same for class labels.
    ConsensusFeatures : Adds the consensus to a table, as a covariate.

    References
    ----------
    .. [1] A. Fischer and M. Mougeot (2019). Aggregation using input-output trade-off. Journal of
       Statistical Planning and Inference 200, 1-19. arXiv:1803.03166.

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
        """Return the consensus prediction for each row.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            A table with the columns that it had at fit.

        Returns
        -------
        ndarray of shape (n_rows,)
            The predicted outcomes.
        """
        return self._predict_in_blocks(X, combine)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> pd.DataFrame:
        """Return a prediction interval for each row's outcome.

        The ends are two of the conformal quantiles of `predict_quantiles`. The interval is wide
        where similar training rows were hard to predict.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            A table with the columns that it had at fit.
        coverage : float, default=0.9
            The probability that an interval contains the outcome. The two tails are equal.

        Returns
        -------
        DataFrame
            The columns `lower` and `upper`, with the index of `X`.
        """
        ends = self._quantiles(X, interval_levels(coverage))
        return pd.DataFrame(ends, row_index(X), ["lower", "upper"])

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> pd.DataFrame:
        """Return quantiles of each row's outcome. They never cross.

        The method is conformal prediction with locally weighted residuals, as described in
        `Combiner.predict_quantiles`. Coverage is marginal, and approximate.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            A table with the columns that it had at fit.
        quantiles : float or sequence of float, default=(0.05, 0.5, 0.95)
            Levels between 0 and 1. A tail of 1 / k needs an effective sample size of k - 1, and k
            up to 2,000.

        Returns
        -------
        DataFrame
            A column for each level, with the index of `X`.
        """
        levels = read_levels(quantiles)
        return pd.DataFrame(
            self._quantiles(X, levels), row_index(X), pd.Index(levels, name="quantile")
        )

    def _quantiles(self, X: Any, levels: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        # This calibrates them once, and not in each worker.
        self.combiner_._calibration.intervals.check(levels)
        method = partial(Combiner.predict_quantiles, quantiles=levels)
        return self._predict_in_blocks(X, method, stacklevel=4)


class ConsensusClassifier(ClassifierMixin, _Consensus):
    """Combine several classifiers, of two or more classes, by consensus among the training rows.

    The base classifiers predict each training row out of fold, and a rule such as MixCOBRA [1]_ is
    tuned on those predictions. The base classifiers are then refitted on all rows.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        The base classifiers; by default `default_classifiers`, which take categories and missing
        values. Wrap a fitted one in ``FrozenEstimator``; it must have been trained on other rows.
    combiner : str or Combiner, default="stacked"
        One of "stacked" (`StackedCobra`), "mixcobra" (`MixCobra`), "kernel_cobra", "cobra",
        "exact_vote" and "kernel_vote"; or a rule with its parameters.
    cv : int, splitter or list of splits, default=5
        The folds for the base predictions. A number gives shuffled, stratified folds, at most one
        for each group. Groups, or else the copies of a row, are kept whole, whatever the splitter.
    stack_method : {"auto", "predict_proba", "decision_function", "predict"}, default="auto"
        What is asked of each base estimator; "auto" takes the first of these that it has. Scores
        go through a softmax. The MixCOBRA paper uses "predict".
    n_jobs : int, default=None
        The number of joblib workers for folds, base estimators and blocks of queries. None is 1.
    random_state : int or RandomState, default=None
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
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        Present if `X` had column names.

    See Also
    --------
    ConsensusRegressor : The same for a numeric outcome.
    ConsensusFeatures : Adds the consensus to a table, as a covariate.

    References
    ----------
    .. [1] A. Fischer and M. Mougeot (2019). Aggregation using input-output trade-off. Journal of
       Statistical Planning and Inference 200, 1-19. arXiv:1803.03166.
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
        """Return each row's class probabilities.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            A table with the columns that it had at fit.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return self._predict_in_blocks(X, combine)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable label.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            A table with the columns that it had at fit.

        Returns
        -------
        ndarray of shape (n_rows,)
            The labels. A tie goes to the first class.
        """
        best = most_probable(self._predict_in_blocks(X, combine))
        return self.classes_[best]
