"""Tune a kernel regression of a model's residuals, which corrects the model locally.

With m the model's fit and w the Gaussian kernel weights, the correction at a query x is

    sum_i w_i [y_i - m(X_i) + h (m(X_i) - m(x))] / (c + sum_i w_i).

This is a Nadaraya-Watson estimator, shrunk toward 0 by the pseudocount c. With the coefficient
h = 0 it averages the neighbours' residuals; with h = 1 it moves m(x) toward their mean outcome.
Each input has its own precision (inverse squared bandwidth), as in automatic relevance
determination. The precisions, c and h minimise a penalised leave-one-cluster-out loss.

So many parameters can overfit. Each half of the rows therefore tunes one correction, and the other
half estimates a shrinkage factor for it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from .._numerics.scaling import to_single
from .._numerics.smoother import GaussianSmoother
from .stack import LinearStack, Stack

# Log precisions are relative to `KernelSpace.precision`. The optimiser starts all inputs at this.
_INITIAL_LOG_PRECISION = 1.5
# Their bound. Beyond it, a column either dominates the distance or has no effect on it.
_BOUND = 12.0
# The standard deviation of the normal prior on log c, which has mean 0. It keeps the intervals'
# scale from overfitting a small sample.
_PSEUDOCOUNT_SCALE = 2.0
# Each input's deviation from the common log precision has a Student t prior. Its heavy tails keep
# most inputs near the common value, and let a few depart far from it.
_STUDENT_DEGREES, _STUDENT_SCALE = 4, 1.2
# The optimiser varies h / _FIT_STEP, which changes the loss about as much as a log precision does.
_FIT_STEP = 0.1
_SEARCH = {"maxfun": 14, "ftol": 1e-3}
# Residuals are winsorised at this many standard deviations, to bound the influence of an outlier.
_WINSOR_LIMIT = 5
# For classes, a correction is dropped below this z-score: one that is mostly noise lowers the AUC.
_CRITICAL_Z = 2.0


class KernelSpace(NamedTuple):
    """The training rows' coordinates and weights, and the kernel before tuning."""

    points: np.ndarray
    #: Each column's precision before tuning.
    precision: np.ndarray
    #: Only the precisions of this many leading columns are tuned.
    n_inputs: int
    weights: np.ndarray
    #: A row is predicted without the rows of its cluster.
    clusters: np.ndarray


@dataclass(frozen=True)
class Correction:
    """One tuned correction; `precision` holds each column's inverse squared bandwidth."""

    precision: np.ndarray
    #: c and h in the formula.
    pseudocount: float
    fit_coefficient: float

    def terms(self, sums: np.ndarray, fits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the shrunken kernel averages of y_i - m(X_i) and of m(X_i) - m(x).

        `sums` holds the weighted sums of the `residuals_and_fits` and of 1, and `fits` is m(x).
        """
        width, total = fits.shape[1], sums[:, -1:]
        residuals, differences = sums[:, :width], sums[:, width:-1] - total * fits
        return residuals / (total + self.pseudocount), differences / (total + self.pseudocount)

    def shift(self, sums: np.ndarray, fits: np.ndarray) -> np.ndarray:
        """Return the correction, on the scale of the predictions."""
        residuals, differences = self.terms(sums, fits)
        return residuals + self.fit_coefficient * differences


def residuals_and_fits(fits: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the training rows' residuals, winsorised in regression, beside the model's fits."""
    residuals = targets - fits
    if targets.shape[1] == 1:
        limit = _WINSOR_LIMIT * residuals.std()
        residuals = np.clip(residuals, -limit, limit)
    return np.column_stack([residuals, fits])


class CorrectionTuner:
    """Tunes corrections to the `scores` of the stored rows, under the loss of `kind`.

    The optimiser's vector is (common, deviation_1, ..., deviation_d, log c, h / _FIT_STEP), where
    input j's precision is its untuned value times exp(common + deviation_j).
    """

    def __init__(
        self, space: KernelSpace, kind: type[Stack], scores: np.ndarray, targets: np.ndarray
    ) -> None:
        self.space, self.kind = space, kind
        values = residuals_and_fits(kind.mean(scores), targets)
        if kind is LinearStack:
            # Standardise and round the residuals, so that rescaling y cannot change the result.
            sd = (targets - scores).std() or 1.0
            values = ((values - [0, scores.mean()]) / sd).astype(np.float32)
            targets = to_single((targets - scores) / sd)
            scores = np.zeros_like(scores)
        self.scores, self.targets = scores, targets
        self.residuals, self.fits = targets - kind.mean(scores), np.hsplit(values, 2)[1]
        self.smoother = GaussianSmoother(
            space.points, values, space.weights, space.clusters, relative=False
        )
        self.starts = self._starts()

    def tune(self, rows: np.ndarray) -> Correction:
        """Return the correction that minimises `objective` on `rows`."""
        start = min(self.starts, key=lambda flat: self.objective(flat, rows, False)[0])
        # Keep |h| <= 1. A neighbour's out-of-fold prediction was trained on the outcome of the row
        # that is being predicted, and a larger h would exploit that leak, which new rows lack.
        bounds = [(-_BOUND, _BOUND)] * (len(start) - 1) + [(-1 / _FIT_STEP, 1 / _FIT_STEP)]
        found = minimize(
            self.objective, start, (rows,), "L-BFGS-B", jac=True, bounds=bounds, options=_SEARCH
        )
        return self._correction(found.x)

    def shrinkage_factor(self, corrections: list[Correction], held_out: list[np.ndarray]) -> float:
        """Estimate a factor in [0, 1] for the corrections, each on the rows that did not tune it.

        One Newton step from 0 gives U / I, where U and I are the score and the information of the
        factor. In regression, that is the least-squares slope of the residuals on the correction.

        For classes it is also multiplied by max(1 - _CRITICAL_Z^2 / z^2, 0), as in the
        positive-part James-Stein estimator, where z is U over its cluster-robust standard error.
        """
        pairs = zip(corrections, held_out, strict=True)
        parts = [c.shift(self.smoother.sums(c.precision, at), self.fits[at]) for c, at in pairs]
        shifts, rows = self.kind.link_slope * np.concatenate(parts), np.concatenate(held_out)
        weights = self.space.weights[rows]
        score_terms = weights * (shifts * self.residuals[rows]).sum(axis=1)
        if (score := score_terms.sum()) <= 0:
            return 0.0
        factor = score / max(weights @ self.kind.curvatures(self.scores[rows], shifts), score)
        if self.kind is not LinearStack:
            # The product of two neighbours' residuals is in both of their terms. That covariance
            # doubles the variance of the sum.
            variance = 2 * np.sum(np.bincount(self.space.clusters[rows], score_terms) ** 2)
            factor *= max(1 - _CRITICAL_Z**2 * variance / score**2, 0)
        return float(factor)

    def objective(
        self, flat: np.ndarray, rows: np.ndarray, gradient: bool = True
    ) -> tuple[float, np.ndarray]:
        """Return the negative log posterior on `rows`, up to a constant, and its gradient."""
        space, kind, correction = self.space, self.kind, self._correction(flat)
        c, h = correction.pseudocount, correction.fit_coefficient

        # Each d_name is the derivative of the loss with respect to name.
        def loss(rows: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            residuals, differences = correction.terms(sums, self.fits[rows])
            shift, weights = residuals + h * differences, space.weights[rows]
            scores, targets = self.scores[rows] + kind.link_slope * shift, self.targets[rows]
            d_shift = kind.link_slope * weights[:, None] * (kind.mean(scores) - targets)
            d_sum = d_shift / (sums[:, -1:] + c)
            d_total = -(d_sum * (shift + h * self.fits[rows])).sum(axis=1)
            d_log_c, d_h = -np.vdot(d_sum, shift) * c, np.vdot(d_shift, differences)
            totals = np.array([weights @ kind.losses(scores, targets), d_log_c, d_h * _FIT_STEP])
            return totals, np.column_stack([d_sum, d_sum * h, d_total])

        totals, d_columns = self.smoother.evaluate(correction.precision, rows, loss, gradient)
        total, d_inputs = totals[0], d_columns[: space.n_inputs]
        d_flat = np.hstack([d_inputs.sum(), d_inputs, totals[1:]])
        uncorrected = space.weights[rows] @ kind.losses(self.scores[rows], self.targets[rows])
        value = total - uncorrected
        if kind is LinearStack:  # the Gaussian likelihood, with its variance profiled out
            count = space.weights[rows].sum()
            value = count / 2 * np.log((total + 1e-9) / (uncorrected + 1e-9))
            d_flat *= count / 2 / (total + 1e-9)
        deviations, width = flat[1:-2], _STUDENT_DEGREES * _STUDENT_SCALE**2
        student = (_STUDENT_DEGREES + 1) * np.log1p(deviations**2 / width).sum()
        value += (student + (flat[-2] / _PSEUDOCOUNT_SCALE) ** 2) / 2
        d_flat[1:-2] += (_STUDENT_DEGREES + 1) * deviations / (width + deviations**2)
        d_flat[-2] += flat[-2] / _PSEUDOCOUNT_SCALE**2
        # L-BFGS-B's first step is as long as the gradient, so scale that to about 1.
        return value / 10, d_flat / 10

    def _starts(self) -> list[np.ndarray]:
        """Return two starting points: equal bandwidths, and a very narrow one for a single input.

        That input is the one along which the sorted residuals have the largest lag-1
        autocovariance. Such an input, a batch number for example, shifts the outcome at each of its
        values, and gradient descent from wide bandwidths does not find that optimum.
        """
        space = self.space
        # One row from each cluster, since copies are adjacent when sorted by any input.
        firsts = np.unique(space.clusters, return_index=True)[1]
        order = np.random.default_rng(0).permutation(firsts)
        inputs = space.points[order, : space.n_inputs].astype(np.float32)
        along = self.residuals[order, -1][np.argsort(inputs, axis=0, kind="stable")]
        autocovariance = np.einsum("ij,ij->j", along[1:], along[:-1])
        narrow = _BOUND * (np.arange(space.n_inputs) == autocovariance.argmax())
        return [np.hstack([_INITIAL_LOG_PRECISION, start, 0, 0]) for start in (0 * narrow, narrow)]

    def _correction(self, flat: np.ndarray) -> Correction:
        precision = to_single(self.space.precision)
        precision[: self.space.n_inputs] *= np.exp(flat[0] + flat[1:-2])
        return Correction(precision, np.exp(flat[-2]), _FIT_STEP * flat[-1])
