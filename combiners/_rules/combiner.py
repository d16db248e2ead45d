"""The public interface of every rule."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from concordant._clusters import read_groups
from concordant._containers import as_row
from concordant._fitting import atomic_fit
from concordant._limits import require_memory
from concordant._vectors import read_weights

from .._numerics.arrays import TASKS, Encoding
from .._numerics.kernels import KERNELS
from .._numerics.weights import centre_within, effective_sample_size
from .embedding import Embedding, Rows, most_probable
from .intervals import Intervals, ScaleInputs, interval_levels, read_levels
from .predictors import Predictor
from .training import Dependence, TrainingSet

#: A tuned predictor, and the fitted attributes that describe it, such as ``alpha_``.
type Tuned = tuple[Predictor, dict[str, Any]]

# Copies of the inputs and predictions that a fit holds at its peak.
_COPIES = 8
# With this many, a coverage of 90% has the standard error sqrt(0.9 * 0.1 / 2000) = 0.7%.
_CALIBRATION_ROWS = 2000
# Rows of each half on which `_cross_predict` tunes the bandwidths again.
_RETUNING_ROWS = 300
# The critical values of the two tests in `_beats_chance`.
_CRITICAL_Z, _CRITICAL_DEVIANCE = 3.0, 30.0
_PARAMETER_CHOICES = {"kernel": KERNELS, "task": TASKS, "standardize": (True, False)}


@dataclass(frozen=True)
class Votes:
    """The training rows behind one prediction, in decreasing order of weight.

    Parameters
    ----------
    rows : ndarray of int, shape (n_voters,)
        Positions in the training data of the rows with positive weight.
    weights : ndarray of shape (n_voters,)
        They add up to 1, except in `StackedCobra`, where the rest stays with the stack.
    contributions : ndarray of shape (n_voters,) or (n_voters, n_classes)
        What each row adds to `baseline`. The total is the prediction, or the class probabilities;
        for classes in `StackedCobra` it is their logarithms, up to a constant.
    baseline : float or ndarray of shape (n_classes,)
        Zero, except in `StackedCobra`: the stack's prediction, raised if the total would otherwise
        be negative for an outcome that never is.
    effective_neighbours : float
        Kish's effective sample size of the weights, ``sum(w)**2 / sum(w**2)``.
    """

    rows: np.ndarray
    weights: np.ndarray
    contributions: np.ndarray
    baseline: float | np.ndarray
    effective_neighbours: float


@dataclass(eq=False)
class _Calibration:
    """A fitted rule, some of its training rows, and their inputs."""

    rule: "Combiner"
    rows: np.ndarray
    inputs: np.ndarray

    @cached_property
    def intervals(self) -> Intervals:
        data, consensus = self.rule._data, self.rule._cross_predict(self.rows)[:, 0]
        known = ScaleInputs(self.inputs, data.predictions[self.rows], consensus)
        return Intervals(known, data, self.rows)


class Combiner(BaseEstimator, ABC):
    """Base class of the consensus rules, which combine base predictions into one.

    Attributes
    ----------
    classes_ : ndarray or None
        The sorted labels; None for regression.

    See Also
    --------
    StackedCobra : The default rule.
    MixCobra : The rule of Fischer and Mougeot.
    """

    task: str
    # The arguments of `TrainingSet.subsample` for the rows on which the rule is tuned.
    _tuning_pairs, _tuning_rows = 5 * 10**6, 500

    @atomic_fit
    def fit(
        self, X: Any, predictions: Any, y: Any, *, groups: Any = None, sample_weight: Any = None
    ) -> Self:
        """Store the training rows, and tune the parameters that are None by cross-validation.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_inputs)
            Numbers. A missing value counts as its column's median.
        predictions : array-like of shape (n_rows, n_estimators[, n_classes])
            From estimators that were not trained on the row in question: numbers, labels, or
            probabilities in the order of the sorted labels. With two classes, the probability of
            the second is enough.
        y : array-like of shape (n_rows,)
            Outcomes or class labels.
        groups : array-like of shape (n_rows,), default=None
            Rows of one group are held out together. Without groups, the copies of a row are.
        sample_weight : array-like of shape (n_rows,), default=None
            Each row's weight, in the kernel averages and in every error. Only the ratios matter.

        Returns
        -------
        self
            The fitted rule.
        """
        return self._fit(X, predictions, y, sample_weight, groups=groups)

    def _fit(
        self,
        X: Any,
        predictions: Any,
        y: Any,
        sample_weight: Any,
        *,
        groups: Any = None,
        dependence: Dependence | None = None,
    ) -> Self:
        """Fit, with the `dependence` of the rows if a consensus estimator has decided it."""
        self._check_parameters()
        shape: tuple[int, ...] = getattr(X, "shape", ())
        if len(shape) == 2:
            require_memory(
                8.0 * _COPIES * shape[0] * (shape[1] + np.prod(np.shape(predictions)[1:])),
                f"Combining {shape[0]:,} rows of {shape[1]:,} columns",
            )
        self._encoding, targets = Encoding.learn(X, predictions, y, self.task)
        self.classes_ = self._encoding.classes
        inputs, predictions = self._encoding.read(X, predictions)
        weights = read_weights(sample_weight, len(targets))
        weights = np.ones(len(targets)) if weights is None else weights
        self._positions = kept = np.flatnonzero(weights)
        if len(kept) < 2:
            raise ValueError("A combiner needs 2 rows with sample_weight above zero; got 1 sample.")
        if dependence is None:
            labels = None if groups is None else read_groups(groups, len(targets))[kept]
            dependence = Dependence.of(inputs[kept], targets[kept], labels)
        else:
            dependence = dependence.take(kept)
        arrays = inputs[kept], predictions[kept], targets[kept]
        data = self._data = TrainingSet(
            self._embedding(*arrays), *arrays, weights[kept], dependence
        )
        self._predictor, fitted = self._tune(
            data, data.subsample(self._tuning_pairs, self._tuning_rows)
        )
        self.__dict__.update(fitted)
        # Calibrating intervals takes several times as long as the rest, so it waits for a request.
        # The copy keeps the parameters as they are now.
        self.__dict__.pop("_calibration", None)
        if self.classes_ is None:
            rows = data.subsample(at_least=_CALIBRATION_ROWS)
            self._calibration = _Calibration(copy(self), rows, arrays[0][rows])
        return self

    def predict(self, X: Any, predictions: Any) -> np.ndarray:
        """Return the consensus: an outcome or a label for each row. A tie goes to the first class.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_inputs)
            The queries' inputs, with the columns that they had at fit.
        predictions : array-like of shape (n_rows, n_estimators[, n_classes])
            The queries' base predictions, in the form that they had at fit.

        Returns
        -------
        ndarray of shape (n_rows,)
            The predicted outcomes or labels.
        """
        queries = self._embed(X, predictions)
        combined = self._predictor.predict(queries)
        if self.classes_ is None:
            return combined[:, 0]
        return self.classes_[most_probable(combined)]

    def predict_proba(self, X: Any, predictions: Any) -> np.ndarray:
        """Return the probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_inputs)
            The queries' inputs, with the columns that they had at fit.
        predictions : array-like of shape (n_rows, n_estimators[, n_classes])
            The queries' base predictions, in the form that they had at fit.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Each row adds up to 1.
        """
        queries = self._embed(X, predictions)
        if self.classes_ is None:
            raise ValueError("This fit is a regression. For labels, set task='classification'.")
        return self._predictor.predict(queries)

    def predict_interval(self, X: Any, predictions: Any, coverage: float = 0.9) -> np.ndarray:
        """Return a prediction interval for each row's outcome.

        The ends are two of the conformal quantiles of `predict_quantiles`.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_inputs)
            The queries' inputs, with the columns that they had at fit.
        predictions : array-like of shape (n_rows, n_estimators[, n_classes])
            The queries' base predictions, in the form that they had at fit.
        coverage : float, default=0.9
            The probability that an interval contains the outcome. The two tails are equal.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper ends.
        """
        return self.predict_quantiles(X, predictions, interval_levels(coverage))

    def predict_quantiles(
        self, X: Any, predictions: Any, quantiles: Any = (0.05, 0.5, 0.95)
    ) -> np.ndarray:
        """Return quantiles of each row's outcome. They never cross.

        The method is conformal prediction with locally weighted residuals [1]_, cross-fitted on
        two halves of the training rows. Coverage is marginal, and approximate.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_inputs)
            The queries' inputs, with the columns that they had at fit.
        predictions : array-like of shape (n_rows, n_estimators[, n_classes])
            The queries' base predictions, in the form that they had at fit.
        quantiles : float or sequence of float, default=(0.05, 0.5, 0.95)
            Levels between 0 and 1. A tail of 1 / k needs an effective sample size of k - 1, and k
            up to 2,000.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
            A column for each level.

        References
        ----------
        .. [1] J. Lei, M. G'Sell, A. Rinaldo, R. J. Tibshirani and L. Wasserman (2018).
           Distribution-free predictive inference for regression. Journal of the American
           Statistical Association 113, 1094-1111.
        """
        check_is_fitted(self)
        if self.classes_ is not None:
            raise ValueError("This fit is a classification, so use predict_proba.")
        levels = read_levels(quantiles)
        inputs, predictions = self._encoding.read(X, predictions)
        consensus = self._predictor.predict(self._data.embedding(inputs, predictions))[:, 0]
        return self._calibration.intervals.quantiles(
            ScaleInputs(inputs, predictions, consensus), levels
        )

    def explain(self, X: Any, predictions: Any) -> Votes:
        """Return the training rows that vote on one query, and their weights.

        Parameters
        ----------
        X : array-like of shape (n_inputs,) or (1, n_inputs)
            The query's inputs.
        predictions : array-like of shape (n_estimators,) or (1, n_estimators[, n_classes])
            The query's base predictions.

        Returns
        -------
        Votes
            The rows, with their weights and their contributions to the prediction.
        """
        query = self._embed(as_row(X), as_row(predictions))
        if len(query.points) != 1:
            raise ValueError(f"explain takes one row; got {len(query.points)}.")
        weights, contributions, baseline = self._predictor.votes(query)
        rows = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        weights, contributions = weights[rows], contributions[rows]
        if self.classes_ is None:
            baseline, contributions = baseline[0], contributions[:, 0]
        effective = weights.sum() ** 2 / (weights @ weights) if len(rows) else 0.0
        return Votes(self._positions[rows], weights, contributions, baseline, float(effective))

    def held_out_errors(self) -> tuple[float, np.ndarray]:
        """Return the consensus's held-out error, and each base estimator's on the same rows.

        The error is the mean squared error, or for classes the Brier score summed over them. Each
        row is predicted by a rule that other rows tuned.

        Returns
        -------
        consensus : float
            The error of the rule.
        estimators : ndarray of shape (n_estimators,)
            The error of each base estimator.
        """
        check_is_fitted(self)
        data, rows = self._data, self._data.subsample(10**8)
        columns = self._cross_predict(rows), *data.predictions[rows].swapaxes(0, 1)
        consensus, *errors = (data.mean_squared_error(column, rows) for column in columns)
        return consensus, np.array(errors)

    def influence(self) -> np.ndarray:
        """Return each base estimator's permutation importance for the consensus.

        One estimator's predictions are shuffled among the held-out rows. Its influence is the root
        mean square change in their consensus, as a share of the total over the estimators.

        Returns
        -------
        ndarray of shape (n_estimators,)
            The shares. They add up to 1, unless no estimator changes the consensus.
        """
        check_is_fitted(self)
        data, rows = self._data, self._data.subsample(5 * 10**6)
        inputs = data.points[rows, : data.embedding.n_inputs]
        original = self._predictor.predict(data.take(rows), rows)
        changes = []
        for position in range(data.predictions.shape[1]):
            permuted = data.predictions[rows]
            # The rows are in random order, so a cyclic shift is a random permutation.
            permuted[:, position] = np.roll(permuted[:, position], 1, axis=0)
            points = np.hstack([inputs, data.embedding.prediction_points(permuted)])
            change = self._predictor.predict(Rows(points, permuted), rows) - original
            changes.append(np.sqrt(data.weights[rows] @ (change**2).sum(axis=1)))
        return np.array(changes) / (sum(changes) or 1.0)

    @abstractmethod
    def _embedding(self, inputs: np.ndarray, predictions: np.ndarray, y: np.ndarray) -> Embedding:
        """Learn the rule's coordinates from the training inputs, base predictions and targets."""

    @abstractmethod
    def _tune(self, data: TrainingSet, rows: np.ndarray) -> Tuned:
        """Minimise the leave-one-cluster-out error on `rows`. This must not change the rule."""

    def _cross_predict(self, rows: np.ndarray) -> np.ndarray:
        """Predict some training rows, each with parameters that were tuned on the other half."""
        data, predicted = self._data, np.empty_like(self._data.targets)
        tuning = data.split(data.subsample(at_least=2 * _RETUNING_ROWS))
        for tuned_on, scored in zip(tuning, data.split(rows)[::-1], strict=True):
            predicted[scored] = self._tune(data, tuned_on)[0].predict(data.take(scored), scored)
        return predicted[rows]

    def _beats_chance(self) -> bool:
        """Test the null hypothesis that neither a base estimator nor the consensus predicts y.

        First comes a z-test of the largest correlation r between a base estimator and the targets
        within folds. It is z = r sqrt(n (n_classes - 1)), or r sqrt(n) for regression, where n is
        the effective sample size.
        Then the consensus is compared with the mean, by the Gaussian deviance n log(MSE0 / MSE).
        The critical values are high, because out-of-fold statistics vary more than those of
        independent rows, and the consensus was tuned on these rows.
        """
        data, weights = self._data, self._data.weights
        mean = np.average(data.targets, 0, weights)
        targets, predictions = (
            centre_within(part, weights, data.folds) for part in (data.targets, data.predictions)
        )
        products = np.einsum("ipk,ik->ip", predictions, targets)
        norms = np.sqrt(weights @ (predictions**2).sum(axis=2) * (weights @ targets**2).sum())
        # What is constant within each fold leaves only rounding errors.
        varies = norms > 1e-9 * (weights @ (data.targets - mean) ** 2).sum()
        correlations = weights @ products / np.where(varies, norms, np.inf)
        terms = products[:, correlations.argmax()] if varies.any() else data.targets[:, -1]
        size = min(effective_sample_size(terms, weights, data.clusters), weights.sum())
        if correlations.max() * np.sqrt(size * max(targets.shape[1] - 1, 1)) > _CRITICAL_Z:
            return True
        rows = data.subsample(at_least=10_000)
        ratio = np.exp(-_CRITICAL_DEVIANCE / (size * len(rows) / len(targets)))
        return bool(self._predictor.error(rows) < ratio * data.mean_squared_error(mean, rows))

    def _error_name(self) -> str:
        return "mean squared error" if self.classes_ is None else "Brier score"

    def _embed(self, X: Any, predictions: Any) -> Rows:
        check_is_fitted(self)
        return self._data.embedding(*self._encoding.read(X, predictions))

    def _check_parameters(self) -> None:
        for name, value in self.get_params().items():
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if choices := _PARAMETER_CHOICES.get(name):
                valid, allowed = value in choices, f"one of {choices}"
            elif name == "quorum":
                valid = value is None or (is_number and 0 < value <= 1)
                allowed = "a share in (0, 1], or None"
            else:
                valid, allowed = value is None or (is_number and value > 0), "positive or None"
            if not valid:
                raise ValueError(f"{name} must be {allowed}; got {value!r}.")
