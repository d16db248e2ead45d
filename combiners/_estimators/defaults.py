"""The default base estimators, which take any table in any units."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, SplineTransformer
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from concordant._cautions import warn_if_misaligned
from concordant._clusters import find_copies
from concordant._fitting import atomic_fit
from concordant._table import Schema, read_table
from concordant._target import read_labels, read_outcome
from concordant._vectors import read_weights

from .._numerics.scaling import centre_and_scale, log_tails, most_correlated, rescale, to_single
from .indicators import Indicators
from .metadata import fit_with, takes_weights

# Trees and splines gain little from more columns than this, and their time grows with each.
_TREE_COLUMNS, _SPLINE_COLUMNS = 300, 100
# The least leaf size, as a share of the rows. It bounds a tree at about 10,000 leaves.
_LEAF_SHARE = 1e-4


class TableModel(MetaEstimatorMixin, BaseEstimator):
    """Let a scikit-learn regressor or classifier take a table as it is, in any units.

    Categories become indicators. A missing number becomes its column's median, with an indicator.
    Columns are standardised, compressed logarithmically beyond five standard deviations, and scaled
    to a total variance of 1. A numeric outcome is standardised too. `n_neighbors` and
    `n_components` are capped at the number of rows. An estimator that takes weights gets the copies
    of a row as one row with their total weight, so that they cannot bias its own cross-validation.

    Parameters
    ----------
    estimator : estimator
        The regressor or classifier.
    max_columns : int, default=None
        Keep only this many columns: those most correlated with the outcome in the training rows.
    schema : Schema, default=None
        The columns of the whole table, where the training rows are only a fold of it. The
        consensus estimators set this.

    Attributes
    ----------
    estimator_ : estimator
        The fitted copy.
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    def __init__(
        self, estimator: Any, max_columns: int | None = None, schema: Schema | None = None
    ) -> None:
        self.estimator = estimator
        self.max_columns = max_columns
        self.schema = schema

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the encoding, and the estimator on its result.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The training table.
        y : array-like of shape (n_rows,)
            The outcomes or labels.
        sample_weight : array-like of shape (n_rows,), default=None
            Passed on with a mean of 1, so that only the ratios matter.
        groups : array-like of shape (n_rows,), default=None
            Passed on if the estimator asks for them. Rows of different groups are never copies.

        Returns
        -------
        self
            The fitted estimator.
        """
        warn_if_misaligned(X, y=y, sample_weight=sample_weight, groups=groups, stacklevel=3)
        return self._fit(X, y, sample_weight, groups)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, copies: np.ndarray | None = None
    ) -> Self:
        """Fit, with the `copies` that a consensus estimator has found in the whole table."""
        if self.schema is None:
            values, self._schema = read_table(X)
        else:
            values, self._schema = self.schema.read(X), self.schema
        self._schema.describe(self)
        if classify := is_classifier(self.estimator):
            self.classes_, outcome = read_labels(y, len(values))
        else:
            outcome = read_outcome(y, len(values))
        if copies is None:
            copies = find_copies(values, outcome, groups)
        rows, weights = self._distinct_rows(copies, read_weights(sample_weight, len(values)))
        values, outcome = values[rows], outcome[rows]

        self._indicators = Indicators(values, self._schema)
        columns = self._indicators(values)
        self._centre, self._scale = centre_and_scale(columns)
        columns = log_tails(rescale(columns, self._centre, self._scale))
        if classify:
            self.classes_, outcome = np.unique(self.classes_[outcome], return_inverse=True)
            y, targets = self.classes_[outcome], np.eye(len(self.classes_))[outcome]
        else:
            self._y_centre, self._y_scale = np.median(outcome), outcome.std() or 1.0
            y = to_single((outcome - self._y_centre) / self._y_scale)
            targets = y[:, None]
        self._kept = most_correlated(columns, targets, weights, self.max_columns)
        self._norm = np.sqrt(columns[:, self._kept].var(axis=0).sum()) or 1.0

        estimator = clone(self.estimator)
        counts = {
            name: min(value, len(values))
            for name, value in estimator.get_params().items()
            if name.endswith(("n_neighbors", "n_components")) and isinstance(value, int)
        }
        columns = to_single(columns[:, self._kept] / self._norm)
        self.estimator_ = estimator.set_params(**counts)
        fit_with(
            estimator, columns, y, weights, None if groups is None else np.asarray(groups)[rows]
        )
        return self

    def _distinct_rows(
        self, copies: np.ndarray, given: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the rows to fit on, and their weights unless those are all equal."""
        merge = takes_weights(self.estimator)
        if given is not None and not merge:
            raise ValueError(f"{self.estimator!r} cannot take sample_weight.")
        codes = copies if merge else np.arange(len(copies))
        _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
        totals = np.bincount(codes, given)
        rows, weights = first[totals > 0], totals[totals > 0]
        return rows, weights / weights.mean() if np.ptp(weights) else None

    def predict(self, X: Any) -> np.ndarray:
        """Return the estimator's predictions.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            A table with the columns that it had at fit.

        Returns
        -------
        ndarray of shape (n_rows,)
            The predictions, in the units or labels of `y`.
        """
        columns = self._encode(X)
        predictions = self.estimator_.predict(columns)
        if is_classifier(self.estimator):
            return predictions
        return predictions * self._y_scale + self._y_centre

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the estimator's class probabilities.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            A table with the columns that it had at fit.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.
        """
        columns = self._encode(X)
        return self.estimator_.predict_proba(columns)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the estimator's class scores.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            A table with the columns that it had at fit.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            The scores; for two classes, that of the second.
        """
        columns = self._encode(X)
        return self.estimator_.decision_function(columns)

    def score(self, X: Any, y: Any) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            A table with the columns that it had at fit.
        y : array-like of shape (n_rows,)
            The true outcomes or labels.

        Returns
        -------
        float
            The score. Higher is better.
        """
        return (accuracy_score if is_classifier(self) else r2_score)(y, self.predict(X))

    def _encode(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        columns = self._indicators(self._schema.read(X))[:, self._kept]
        columns = rescale(columns, self._centre[self._kept], self._scale[self._kept])
        return to_single(log_tails(columns) / self._norm)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags


def default_regressors(random_state: int | None = None) -> list[tuple[str, TableModel]]:
    """Return the base estimators of `ConsensusRegressor`, as named pairs to use or extend.

    Parameters
    ----------
    random_state : int, default=None
        Seeds the kernel approximation, the forest and the boosting.

    Returns
    -------
    list of (str, TableModel)
        Unfitted models named "linear", "additive", "kernel", "forest" and "boosting".
    """
    kernel = Nystroem(gamma=0.5, n_components=300, random_state=random_state)
    forest = ExtraTreesRegressor(
        max_features=0.5, min_samples_leaf=_LEAF_SHARE, random_state=random_state
    )
    boosting = HistGradientBoostingRegressor(random_state=random_state)
    return [
        ("linear", TableModel(RidgeCV(np.logspace(-4, 3, 15)))),
        ("additive", TableModel(_on_splines(RidgeCV(np.logspace(-5, 2, 15))), _SPLINE_COLUMNS)),
        ("kernel", TableModel(make_pipeline(kernel, RidgeCV(np.logspace(-4, 2, 13))))),
        ("forest", TableModel(forest, _TREE_COLUMNS)),
        ("boosting", TableModel(boosting, _TREE_COLUMNS)),
    ]


def default_classifiers(random_state: int | None = None) -> list[tuple[str, TableModel]]:
    """Return the base estimators of `ConsensusClassifier`, as named pairs to use or extend.

    Parameters
    ----------
    random_state : int, default=None
        Seeds the kernel approximation, the forest and the boosting.

    Returns
    -------
    list of (str, TableModel)
        Unfitted models named "linear", "additive", "kernel", "forest" and "boosting".
    """
    additive = _on_splines(LogisticRegression(alpha=0.02, max_iter=1000))
    kernel = Nystroem(gamma=1.0, n_components=300, random_state=random_state)
    forest = ExtraTreesClassifier(min_samples_leaf=_LEAF_SHARE, random_state=random_state)
    boosting = HistGradientBoostingClassifier(
        learning_rate=0.07,
        max_depth=4,
        max_features=0.3,
        early_stopping=False,  # its validation split fails on a class of one row
        random_state=random_state,
    )
    return [
        ("linear", TableModel(LogisticRegression(alpha=0.3, max_iter=1000))),
        ("additive", TableModel(additive, _SPLINE_COLUMNS)),
        ("kernel", TableModel(make_pipeline(kernel, LogisticRegression(alpha=0.1, max_iter=1000)))),
        ("forest", TableModel(forest, _TREE_COLUMNS)),
        ("boosting", TableModel(boosting, _TREE_COLUMNS)),
    ]


def _on_splines(linear: Any) -> Pipeline:
    splines = SplineTransformer(n_knots=4, degree=2)
    return make_pipeline(splines, FunctionTransformer(_per_column), linear)


def _per_column(columns: np.ndarray) -> np.ndarray:
    """Scale so that one penalty suits any number of columns."""
    return columns / np.sqrt(columns.shape[1])
