"""The default rule: a linear stack, corrected by a MixCOBRA of what it gets wrong."""

import numpy as np

from concordant._clusters import assign_folds

from .._numerics.kernels import Euclidean, gaussian
from .._numerics.scaling import soften_tails
from .correction import CorrectionTuner, Space, voting_values
from .engine import Cases
from .spaces import MixedRule
from .stack import LinearStack, LogisticStack, Stack

# Standard errors that a correction's benefit must pass. Labels are noisier, and a ranking fragile.
_DOUBT = {LinearStack: 1.0, LogisticStack: 2.0}
# The bandwidth of the base predictions, in typical gaps, is wide and not tuned. A forest predicts
# each of two similar rows from the other's outcome, so their out-of-fold predictions agree just
# when their outcomes do. A narrow bandwidth would pick voters by that, and show a false gain.
_OPINION_WIDTH = 2.0
_STACK_FOLDS = 10


class StackedCobra(MixedRule):
    """Stack the base predictions linearly, then let nearby rows correct the stack.

    The stack is a non-negative ridge regression, or for classes logistic. The correction is a
    Gaussian MixCOBRA of its residuals, with a bandwidth tuned for each input. It fades
    where neighbours are few, so a query far from all rows gets the stack's answer. It is kept only
    as far as it helps on rows that did not tune it.

    Parameters
    ----------
    task : {"auto", "regression", "classification"}, default="auto"
        As in `MixCobra`.

    Attributes
    ----------
    stack_weights_ : ndarray of shape (n_estimators,)
        The stack's coefficients; for classes, those of the log-probabilities.
    correction_share_ : float
        How much of the tuned correction is kept, from 0 (the stack alone) to 1.
    input_bandwidths_, estimator_bandwidths_ : ndarray
        In standard deviations, or for classes' predictions in probability. Smaller matters more.
        The estimators all have one wide bandwidth, which is not tuned.
    alpha_, beta_ : float
        Their averages, taken over the inverse squares.
    classes_ : ndarray or None
        The sorted labels; None for regression.
    """

    kernel = "gaussian"
    standardize = True
    _tuning_pairs, _tuning_rows = 16 * 10**6, 2000

    def __init__(self, task: str = "auto") -> None:
        self.task = task

    def _opinion_points(self, opinions: np.ndarray) -> np.ndarray:
        return soften_tails(super()._opinion_points(opinions))

    def _input_points(self, inputs: np.ndarray) -> np.ndarray:
        return soften_tails(super()._input_points(inputs))

    def _tune(self, rows: np.ndarray) -> None:
        points, opinions = self._stored
        kind = LinearStack if self.classes_ is None else LogisticStack
        self._stack: Stack = kind(opinions, self._targets, self._weights)
        self.stack_weights_ = self._stack.weights
        scores = self._stack.scores(opinions)
        self._values = voting_values(kind.mean(scores), self._targets)

        blocks, n_inputs = self._blocks(), len(self._input_centre)
        untuned = (self._typical_gaps() * [1, _OPINION_WIDTH])[blocks] ** -2.0
        space = Space(points, untuned, n_inputs, self._weights, self._units)
        tuner = CorrectionTuner(space, kind, scores, self._targets)
        if self.classes_ is not None:
            # Classes get less effort: their base estimators are quicker, and they gain less.
            rows = rows[: self._tuning_rows]
        halves = self._split(rows)
        self._corrections = [tuner.tune(half) for half in halves]
        self.correction_share_ = tuner.share_to_keep(self._corrections, halves[::-1], _DOUBT[kind])

        precision = np.mean([one.precision for one in self._corrections], axis=0)
        self.input_bandwidths_ = precision[:n_inputs] ** -0.5
        self.estimator_bandwidths_ = np.full(opinions.shape[1], precision[-1] ** -0.5)
        self.alpha_, self.beta_ = (float(precision[blocks == b].mean() ** -0.5) for b in (0, 1))
        self._set_bandwidths(self.alpha_, self.beta_)

    def _set_bandwidths(self, alpha: float, beta: float) -> None:
        factors = np.array([self.alpha_ / alpha, self.beta_ / beta])[self._blocks()]
        self._distances = [
            Euclidean(self._stored.points, factors * np.sqrt(one.precision))
            for one in self._corrections
        ]

    def _surface_title(self) -> str:
        flat = "No local correction helped, so neither bandwidth matters"
        return "" if self.correction_share_ else flat

    def _weigh(self, squared: np.ndarray) -> np.ndarray:
        return gaussian(squared)

    def _combine(self, queries: Cases, held_out: np.ndarray | None = None) -> np.ndarray:
        shifts = [self._shift(half, queries, held_out) for half in (0, 1)]
        return self._answer(self._stack.scores(queries.opinions) + np.mean(shifts, axis=0))

    def _unseen(self, rows: np.ndarray) -> np.ndarray:
        """Cross-validate the stack, and add the correction that the other half tuned."""
        opinions, scores = self._stored.opinions, np.empty_like(self._targets)
        n_folds = min(_STACK_FOLDS, self._units.max() + 1)
        folds = assign_folds(self._units, None, n_folds, np.random.default_rng(0))
        for out in folds == np.arange(n_folds)[:, None]:
            stack = type(self._stack)(opinions[~out], self._targets[~out], self._weights[~out])
            scores[out] = stack.scores(opinions[out])
        for half, scored in enumerate(self._split(rows)[::-1]):
            scores[scored] += self._shift(half, self._stored.take(scored), held_out=scored)
        return self._answer(scores[rows])

    def _shift(self, half: int, queries: Cases, held_out: np.ndarray | None) -> np.ndarray:
        """Return what one half's correction would add to the scores."""
        if not self.correction_share_:
            return np.zeros_like(queries.opinions[:, 0])
        means = self._stack.mean(self._stack.scores(queries.opinions))
        sums = self._sums(queries, self._values, self._distances[half], held_out)
        shift = self._corrections[half].shift(sums, means)
        return self.correction_share_ * self._stack.gain * shift

    def _answer(self, scores: np.ndarray) -> np.ndarray:
        return np.maximum(self._stack.mean(scores), self._floor)

    def _votes(self, query: Cases) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scores = self._stack.scores(query.opinions)
        residuals, levels = np.hsplit(self._values, 2)
        shares, pulls = [], []
        for one, distance in zip(self._corrections, self._distances, strict=True):
            weights = self._weigh(distance(query.points))[0] * self._weights
            shares.append(weights / (weights.sum() + one.prior))
            pull = residuals + one.level * (levels - self._stack.mean(scores))
            pulls.append(shares[-1][:, None] * pull)
        contributions = self.correction_share_ * self._stack.gain * np.mean(pulls, axis=0)
        baseline = scores[0]
        if self.classes_ is None:
            baseline = np.maximum(baseline, self._floor - contributions.sum())
        return np.mean(shares, axis=0), contributions, baseline
