"""The default rule: stacking, plus a MixCOBRA estimate of the stack's residual."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from concordant._clusters import assign_folds

from .._numerics.kernels import Euclidean, gaussian, weighted_sums
from .combiner import Tuned
from .correction import Correction, CorrectionTuner, KernelSpace, residuals_and_fits
from .embedding import Embedding, Rows
from .predictors import Predictor
from .stack import LinearStack, LogisticStack, Stack
from .surface import MixedRule
from .training import TrainingSet

# The bandwidth of the base predictions, in multiples of their median norm. It is wide and fixed,
# because tuning it leaks the outcome. Out of fold, a forest predicts each of two similar rows from
# the other's outcome, so their predictions agree when their outcomes do. A narrow bandwidth would
# select neighbours by that agreement, and lower the held-out error but not the error on new rows.
_PREDICTION_BANDWIDTH = 2.0
_STACK_FOLDS = 10


class StackedCobra(MixedRule):
    """Stack the base predictions linearly, then correct the stack from nearby rows.

    The stack [1]_ is a non-negative ridge regression, or for classes a logistic regression. The
    correction is a Gaussian MixCOBRA [2]_ of its residuals, with a bandwidth tuned for each input.
    It shrinks to 0 where neighbours are few, so a query far from all rows gets the stack's
    prediction. It is kept only as far as it helps on rows that did not tune it.

    Parameters
    ----------
    task : {"auto", "regression", "classification"}, default="auto"
        With "auto", the task is classification if `y` is text or boolean, if the predictions are
        3D, or if they are integers that all occur in an integer `y`.

    Attributes
    ----------
    stack_weights_ : ndarray of shape (n_estimators,)
        The stack's coefficients; for classes, those of the log-probabilities.
    correction_share_ : float
        The shrinkage factor of the correction, from 0 (the stack alone) to 1.
    input_bandwidths_, estimator_bandwidths_ : ndarray
        In standard deviations, or for classes' predictions in probability. Smaller matters more.
        The estimators all have one wide bandwidth, which is not tuned.
    alpha_, beta_ : float
        Their averages, ``mean(bandwidths**-2) ** -0.5``.
    classes_ : ndarray or None
        The sorted labels; None for regression.

    See Also
    --------
    MixCobra : The kernel average alone.
    ConsensusRegressor : Fits the base estimators too.

    References
    ----------
    .. [1] L. Breiman (1996). Stacked regressions. Machine Learning 24, 49-64.
    .. [2] A. Fischer and M. Mougeot (2019). Aggregation using input-output trade-off. Journal of
       Statistical Planning and Inference 200, 1-19. arXiv:1803.03166.
    """

    _predictor: "CorrectedStack"
    _tuning_pairs, _tuning_rows = 16 * 10**6, 2000

    def __init__(self, task: str = "auto") -> None:
        self.task = task

    def _embedding(self, inputs: np.ndarray, predictions: np.ndarray, y: np.ndarray) -> Embedding:
        return Embedding(inputs, predictions, y, standardize=True, compress=True)

    def _tune(self, data: TrainingSet, rows: np.ndarray) -> Tuned:
        kind = LinearStack if self.classes_ is None else LogisticStack
        stack = kind(data.predictions, data.targets, data.weights, data.folds)
        scores, n_inputs = stack.scores(data.predictions), data.embedding.n_inputs
        untuned = (data.block_norms() * [1, _PREDICTION_BANDWIDTH])[data.blocks] ** -2.0
        space = KernelSpace(data.points, untuned, n_inputs, data.weights, data.clusters)
        tuner = CorrectionTuner(space, kind, scores, data.targets)
        # Classes are tuned on fewer rows: their base estimators are quicker, and they gain less.
        halves = data.split(rows if kind is LinearStack else rows[: self._tuning_rows])
        corrections = [tuner.tune(half) for half in halves]
        shrinkage = tuner.shrinkage_factor(corrections, halves[::-1])

        precision = np.mean([one.precision for one in corrections], axis=0)
        values = residuals_and_fits(stack.mean(scores), data.targets)
        return CorrectedStack(data, stack, values, corrections, shrinkage), {
            "stack_weights_": stack.weights,
            "correction_share_": shrinkage,
            "input_bandwidths_": precision[:n_inputs] ** -0.5,
            "estimator_bandwidths_": np.full(data.predictions.shape[1], precision[-1] ** -0.5),
            "alpha_": float(precision[:n_inputs].mean() ** -0.5),
            "beta_": float(precision[n_inputs:].mean() ** -0.5),
        }

    def _predictor_at(self, alpha: float, beta: float) -> Predictor:
        stretch = np.array([self.alpha_ / alpha, self.beta_ / beta])[self._data.blocks]
        return replace(self._predictor, stretch=stretch)

    def _cross_predict(self, rows: np.ndarray) -> np.ndarray:
        return self._predictor.cross_predict(rows)


@dataclass(frozen=True)
class CorrectedStack(Predictor):
    """A stack, plus `shrinkage` times the mean of the two halves' corrections."""

    stack: Stack
    #: The training rows' `residuals_and_fits`.
    values: np.ndarray
    corrections: list[Correction]
    shrinkage: float
    #: A factor on each column's inverse bandwidth, for the error surface.
    stretch: np.ndarray | float = 1.0

    @cached_property
    def distances(self) -> list[Euclidean]:
        points = self.data.points
        return [Euclidean(points, self.stretch * np.sqrt(c.precision)) for c in self.corrections]

    def predict(self, queries: Rows, held_out: np.ndarray | None = None) -> np.ndarray:
        shifts = [self._shift(half, queries, held_out) for half in (0, 1)]
        return self._response(self.stack.scores(queries.predictions) + np.mean(shifts, axis=0))

    def cross_predict(self, rows: np.ndarray) -> np.ndarray:
        """Cross-validate the stack, and add the correction that the other half tuned."""
        data, scores = self.data, np.empty_like(self.data.targets)
        n_folds = min(_STACK_FOLDS, data.clusters.max() + 1)
        folds = assign_folds(data.clusters, None, n_folds, np.random.default_rng(0))
        for out in folds == np.arange(n_folds)[:, None]:
            parts = data.predictions, data.targets, data.weights, data.folds
            stack = type(self.stack)(*(part[~out] for part in parts))
            scores[out] = stack.scores(data.predictions[out])
        for half, scored in enumerate(data.split(rows)[::-1]):
            scores[scored] += self._shift(half, data.take(scored), held_out=scored)
        return self._response(scores[rows])

    def votes(self, query: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scores = self.stack.scores(query.predictions)
        residuals, fits = np.hsplit(self.values, 2)
        weights, terms = [], []
        for one, distance in zip(self.corrections, self.distances, strict=True):
            kernel = gaussian(distance(query.points))[0] * self.data.weights
            weights.append(kernel / (kernel.sum() + one.pseudocount))
            adjusted = residuals + one.fit_coefficient * (fits - self.stack.mean(scores))
            terms.append(weights[-1][:, None] * adjusted)
        contributions = self.shrinkage * self.stack.link_slope * np.mean(terms, axis=0)
        baseline = scores[0]
        if len(baseline) == 1:
            baseline = np.maximum(baseline, self.data.floor - contributions.sum())
        return np.mean(weights, axis=0), contributions, baseline

    def _shift(self, half: int, queries: Rows, held_out: np.ndarray | None) -> np.ndarray:
        """Return what one half's correction would add to the stack's scores."""
        if not self.shrinkage:
            return np.zeros_like(queries.predictions[:, 0])
        weights, excluded = self.data.weights, self.data.exclusions(held_out)
        sums = weighted_sums(
            queries.points, self.distances[half], gaussian, self.values, weights, excluded
        )
        fits = self.stack.mean(self.stack.scores(queries.predictions))
        return self.shrinkage * self.stack.link_slope * self.corrections[half].shift(sums, fits)

    def _response(self, scores: np.ndarray) -> np.ndarray:
        return np.maximum(self.stack.mean(scores), self.data.floor)
