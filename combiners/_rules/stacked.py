"""The default rule: a linear stack, corrected by a MixCOBRA of what it gets wrong."""

import numpy as np

from .._numerics.kernels import Euclidean, exp_or_zero
from .._numerics.scaling import soften_tails
from .combiner import Cases
from .correction import CorrectionTuner, voting_values
from .spaces import MixedRule
from .stack import LinearStack, LogisticStack, Stack

# Pairs of rows in one evaluation of the held-out error, and the fewest rows scored in it.
_TUNING_PAIRS, _TUNING_ROWS = 16 * 10**6, 2000


class StackedCobra(MixedRule):
    """Stack the base predictions linearly, then let nearby rows correct the stack.

    The stack is a ridge regression, or a logistic regression for classes. The correction is a
    Gaussian MixCOBRA of its residuals, with a bandwidth for each input and each estimator. It fades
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
        How much of the tuned correction is kept, from 0 (the stack alone) to about 1.
    input_bandwidths_, estimator_bandwidths_ : ndarray
        In standard deviations, or for classes' predictions in probability. Smaller matters more.
    alpha_, beta_ : float
        Their averages, taken over the inverse squares.
    classes_ : ndarray or None
        The sorted labels; None for regression.
    """

    kernel = "gaussian"
    standardize = True

    def __init__(self, task: str = "auto") -> None:
        self.task = task

    def _opinion_points(self, opinions: np.ndarray) -> np.ndarray:
        return soften_tails(super()._opinion_points(opinions))

    def _input_points(self, inputs: np.ndarray) -> np.ndarray:
        return soften_tails(super()._input_points(inputs))

    def _tune(self) -> None:
        points, opinions = self._stored
        self._stack: Stack = (LinearStack if self.classes_ is None else LogisticStack)(
            opinions, self._targets
        )
        self.stack_weights_ = self._stack.weights
        self._values = voting_values(self._stack, opinions, self._targets)

        blocks, n_estimators = self._blocks(), opinions.shape[1]
        n_inputs, n_coordinates = np.bincount(blocks)
        widths = [1] * n_inputs + [n_coordinates // n_estimators] * n_estimators
        owners = np.repeat(np.arange(len(widths)), widths)
        # Rounded, so that the units of the columns leave no trace in the optimiser's path.
        typical = self._typical_gaps().astype(np.float32).astype(np.float64)
        tuner = CorrectionTuner(
            self._stack, opinions, self._targets, points, self._folds, blocks, owners, typical
        )
        # Classes get half the effort: their base estimators are quicker, and they gain less.
        thrift = 1 if self.classes_ is None else 2
        rows = self._scored_rows(_TUNING_PAIRS // thrift, _TUNING_ROWS // thrift)
        self._corrections, self.correction_share_ = tuner.tune(rows)

        precision = np.mean([one.precision for one in self._corrections], axis=0)
        bandwidths = (np.bincount(owners, precision) / widths) ** -0.5
        self.input_bandwidths_, self.estimator_bandwidths_ = np.split(bandwidths, [n_inputs])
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
        return exp_or_zero(np.negative(squared, out=squared))

    def _combine(self, queries: Cases, held_out: np.ndarray | None = None) -> np.ndarray:
        scores = self._stack.scores(queries.opinions)
        means = self._stack.mean(scores)
        if self.correction_share_ > 0:
            for one, distance in zip(self._corrections, self._distances, strict=True):
                sums = self._sums(queries, self._values, distance, held_out)
                scores = scores + one.shift(sums, means)
        return self._stack.mean(scores)

    def _votes(self, query: Cases) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scores = self._stack.scores(query.opinions)
        residuals, levels = np.hsplit(self._values, 2)
        pulls = np.stack([residuals, levels - self._stack.mean(scores)], axis=-1)
        shares, contributions = [], []
        for one, distance in zip(self._corrections, self._distances, strict=True):
            weights = self._weigh(distance(query.points))[0]
            shares.append(weights / (weights.sum() + one.prior))
            contributions.append(shares[-1][:, None] * (pulls @ one.gains))
        return np.mean(shares, axis=0), np.sum(contributions, axis=0), scores[0]
