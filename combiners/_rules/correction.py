"""Tune the local correction that `StackedCobra` adds to its stack.

With m the stack's prediction and w the Gaussian weights, the correction at a query x is

    sum of w_i * (residual_gain * (y_i - m_i) + level_gain * (m_i - m(x))) / (prior + sum of w_i).

Every input and estimator has a bandwidth of its own, which is freedom enough to fit noise. So each
half of the rows tunes one correction, the other half says how much of it to keep, and the two are
averaged.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from .._numerics.smoother import GaussianSmoother
from .stack import LinearStack, Stack

# The tuned vector holds the log precisions common to the inputs and to the estimators, the log
# prior weight, the two gains, and then each input's and estimator's own log factor.
_N_COMMON = 5
_BOUNDS = [(-6, 9), (-6, 9), (-5, 5), (0, 6), (-10, 15)]
_OWN_BOUNDS = (-7, 12)
# The gains are stored in these units, which give every entry a like effect on the loss.
_GAIN_UNITS = np.array([0.3, 0.1])
# Normal priors: a prior weight near 1, a residual gain of 1 +- 0.5, a level gain of 0 +- 0.5.
_PRIOR_MEAN = np.array([0, 0, 0, 1 / 0.3, 0])
_PRIOR_PRECISION = np.array([0, 0, 1 / 4, (0.3 / 0.5) ** 2, (0.1 / 0.5) ** 2])
# Own factors have a Student prior: most stay near the common value, and a few may leave it far.
_OWN_DEGREES, _OWN_SCALE = 4, 1.2
_EVALUATIONS = 14
# Base estimators refitted on all rows absorb part of the residuals that their folds left.
# The allowance for that fades as the squared z-score passes 50, or it would be a lasting bias.
_REFIT_ALLOWANCE, _OVERWHELMING = 0.2, 50


@dataclass(frozen=True)
class Correction:
    """One tuned correction; `precision` holds each column's inverse squared bandwidth."""

    precision: np.ndarray
    prior: float
    gains: np.ndarray

    def pulls(self, sums: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Return the residual and level terms before their gains, shape (n_rows, n_outputs, 2).

        `sums` holds the weighted sums of the residuals, of the stack's predictions, and of 1.
        """
        width, total = means.shape[1], sums[:, -1:]
        terms = np.stack([sums[:, :width], sums[:, width:-1] - total * means], axis=-1)
        return terms / (total + self.prior)[..., None]

    def shift(self, sums: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Return what the correction adds to the stack's scores."""
        return self.pulls(sums, means) @ self.gains


def voting_values(stack: Stack, opinions: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each stored row's residuals, then the stack's predictions for it."""
    means = stack.mean(stack.scores(opinions))
    residuals = targets - means
    if isinstance(stack, LinearStack):
        bound = 5 * residuals.std()  # one freak outcome must not drag its neighbours along
        residuals = np.clip(residuals, -bound, bound)
    return np.column_stack([residuals, means])


class CorrectionTuner:
    """Tunes corrections on the stored rows.

    Column j of `points` is an input if `blocks[j]` is 0 and an opinion if it is 1. It belongs to
    the input or estimator numbered `owners[j]`. `typical` is each block's usual norm.
    """

    def __init__(
        self,
        stack: Stack,
        opinions: np.ndarray,
        targets: np.ndarray,
        points: np.ndarray,
        folds: np.ndarray,
        blocks: np.ndarray,
        owners: np.ndarray,
        typical: np.ndarray,
    ) -> None:
        self.stack, self.points, self.blocks, self.owners = stack, points, blocks, owners
        self.unit_precision = typical[blocks] ** -2.0
        self.regression = isinstance(stack, LinearStack)
        values, scores = voting_values(stack, opinions, targets), stack.scores(opinions)
        if self.regression:
            # Work on residuals of spread 1, rounded so that the units of y leave no trace.
            unit = (targets - scores).std() or 1.0
            values = ((values - [0, scores.mean()]) / unit).astype(np.float32)
            targets = ((targets - scores) / unit).astype(np.float32).astype(np.float64)
            scores = np.zeros_like(scores)
        self.scores, self.targets = scores, targets
        self.residuals, self.means = targets - stack.mean(scores), np.hsplit(values, 2)[1]
        # A probability moves by at most half as much as the score of its class.
        self.gain_units = _GAIN_UNITS * (1 if self.regression else 2)
        self.smoother = GaussianSmoother(points, values, folds, relative=False)

    def tune(self, rows: np.ndarray) -> tuple[list[Correction], float]:
        """Return two corrections to add up, tuned on the shuffled `rows`, and the share kept."""
        halves = rows[::2], rows[1::2]
        starts = self._starts()
        tuned = [self._descend(starts, half) for half in halves]
        shifts = [self._shifts(one, half) for one, half in zip(tuned, halves[::-1], strict=True)]
        kept = self._share_to_keep(np.concatenate(shifts), np.concatenate(halves[::-1]))
        return [replace(one, gains=one.gains * kept / 2) for one in tuned], kept

    def _starts(self) -> np.ndarray:
        """Start broad, narrow, or sharp in the one input along which residuals persist most.

        A descent does not find that last kind, in which the outcome shifts with each value of an
        input, such as a batch or a setting.
        """
        order = np.random.default_rng(0).permutation(len(self.points))
        inputs = self.points[order][:, self.blocks == 0].astype(np.float32)
        along = self.residuals[order, -1][np.argsort(inputs, axis=0, kind="stable")]
        starts = np.zeros((3, _N_COMMON + self.owners.max() + 1))
        starts[:, 0], starts[:, 3] = (1.5, 3.5, 0), 0.7 / _GAIN_UNITS[0]
        starts[2, _N_COMMON + np.einsum("ij,ij->j", along[1:], along[:-1]).argmax()] = 9
        return starts

    def _descend(self, starts: np.ndarray, rows: np.ndarray) -> Correction:
        start = min(starts, key=lambda vector: self._objective(vector, rows, False)[0])
        found = minimize(
            self._objective,
            start,
            args=(rows,),
            jac=True,
            method="L-BFGS-B",
            bounds=_BOUNDS + [_OWN_BOUNDS] * (len(start) - _N_COMMON),
            options={"maxfun": _EVALUATIONS, "maxls": 5, "ftol": 1e-3},
        )
        return self._unpack(found.x)

    def _unpack(self, vector: np.ndarray) -> Correction:
        factors = np.exp(vector[self.blocks] + vector[_N_COMMON + self.owners])
        gains = vector[3:_N_COMMON] * self.gain_units
        return Correction(self.unit_precision * factors, np.exp(vector[2]), gains)

    def _objective(
        self, vector: np.ndarray, rows: np.ndarray, gradient: bool = True
    ) -> tuple[float, np.ndarray]:
        """Return the negative log posterior on `rows`, with the bare stack at 0, and its slope."""
        correction = self._unpack(vector)
        gains, slope_of_rest = correction.gains, np.zeros(3)

        def loss(rows: np.ndarray, sums: np.ndarray) -> tuple[float, np.ndarray]:
            pulls = correction.pulls(sums, self.means[rows])
            shift = pulls @ gains
            scores, targets = self.scores[rows] + shift, self.targets[rows]
            slope = self.stack.mean(scores) - targets
            scaled = slope / (sums[:, -1:] + correction.prior)
            slope_of_rest[0] -= np.vdot(scaled, shift) * correction.prior
            slope_of_rest[1:] += slope.ravel() @ pulls.reshape(-1, 2) * self.gain_units
            of_total = -(scaled * (shift + gains[1] * self.means[rows])).sum(axis=1, keepdims=True)
            in_sums = np.concatenate([scaled * gains[0], scaled * gains[1], of_total], axis=1)
            return self.stack.loss(scores, targets), in_sums

        total, of_columns = self.smoother.evaluate(correction.precision, rows, loss, gradient)
        slope = np.concatenate(
            [
                np.bincount(self.blocks, of_columns),
                slope_of_rest,
                np.bincount(self.owners, of_columns),
            ]
        )
        bare = self.stack.loss(self.scores[rows], self.targets[rows])
        value = total - bare
        if self.regression:  # the noise level is unknown, and takes its best value
            value = len(rows) / 2 * np.log((total + 1e-9) / (bare + 1e-9))
            slope *= len(rows) / 2 / (total + 1e-9)
        penalty, penalty_slope = _penalty(vector)
        # The first step of the optimiser is as long as the slope, so keep that near 1.
        return (value + penalty) / 10, (slope + penalty_slope) / 10

    def _shifts(self, correction: Correction, rows: np.ndarray) -> np.ndarray:
        shifts = np.empty_like(self.scores)

        def record(rows: np.ndarray, sums: np.ndarray) -> tuple[float, np.ndarray]:
            shifts[rows] = correction.shift(sums, self.means[rows])
            return 0.0, sums

        self.smoother.evaluate(correction.precision, rows, record, False)
        return shifts[rows]

    def _share_to_keep(self, shifts: np.ndarray, rows: np.ndarray) -> float:
        """Fit one multiplier of the shifts by a Newton step, and shrink it by its uncertainty."""
        benefits = (shifts * self.residuals[rows]).sum(axis=1)
        benefit = benefits.sum()
        if benefit <= 0:
            return 0.0
        curvature = (shifts**2).sum()
        if not self.regression:
            shares = self.means[rows]
            curvature = (shares * shifts**2).sum() - ((shares * shifts).sum(axis=1) ** 2).sum()
        # Doubled, since two neighbours' residuals enter each other's benefit.
        variance = 2 * (benefits @ benefits)
        # Standard errors that a benefit must pass. Labels are noisier, and a ranking is fragile.
        bar = 1 if self.regression else 2
        trust = max(1 - bar**2 * variance / benefit**2, 0)
        trust *= 1 - _REFIT_ALLOWANCE / (1 + benefit**2 / variance / _OVERWHELMING)
        return float(trust * min(benefit / (curvature + 2), 1.25))


def _penalty(vector: np.ndarray) -> tuple[float, np.ndarray]:
    common, own = vector[:_N_COMMON] - _PRIOR_MEAN, vector[_N_COMMON:]
    width = _OWN_DEGREES * _OWN_SCALE**2
    value = _PRIOR_PRECISION @ common**2 + (_OWN_DEGREES + 1) * np.log1p(own**2 / width).sum()
    slopes = _PRIOR_PRECISION * common, (_OWN_DEGREES + 1) * own / (width + own**2)
    return value / 2, np.concatenate(slopes)
