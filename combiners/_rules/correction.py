"""Tune a local correction to a model's scores, from what it gets wrong on nearby rows.

With m the model's prediction and w the Gaussian weights, the correction at a query x is

    sum of w_i * (y_i - m_i + level * (m_i - m(x))) / (prior + sum of w_i).

Every input has a bandwidth of its own, which is freedom enough to fit noise. So each
half of the rows tunes one correction, and the other half says how much of it to keep.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from .._numerics.scaling import without_units
from .._numerics.smoother import GaussianSmoother
from .stack import LinearStack, Stack

# The log precision of every input at the start of the descent.
_BROAD = 1.5
# Log precisions stay within this of 0, past which a column decides everything or nothing.
_REACH = 12.0
# The standard deviation of the log prior weight, whose own prior is centred on one row's weight.
_PRIOR_SCALE = 2.0
# Own factors have a Student prior: most stay near the common value, and a few may leave it far.
_OWN_DEGREES, _OWN_SCALE = 4, 1.2
# The level is searched in this unit, which gives it about as much effect as a log precision.
_LEVEL_UNIT = 0.1
_SEARCH = {"maxfun": 14, "ftol": 1e-3}
# Residuals count up to this many standard deviations: a freak must not drag its neighbours along.
_FREAK = 5


class Space(NamedTuple):
    """The stored rows as a correction sees them."""

    points: np.ndarray
    #: Each column's precision before tuning.
    precision: np.ndarray
    #: Only this many leading columns have theirs tuned.
    n_inputs: int
    weights: np.ndarray
    #: Rows of one unit do not vote on each other.
    units: np.ndarray


@dataclass(frozen=True)
class Correction:
    """One tuned correction; `precision` holds each column's inverse squared bandwidth."""

    precision: np.ndarray
    prior: float
    level: float

    def pulls(self, sums: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the residual term, and the level term before its factor.

        `sums` holds the weighted sums of the `voting_values`, and of 1.
        """
        width, total = means.shape[1], sums[:, -1:]
        residuals, levels = sums[:, :width], sums[:, width:-1] - total * means
        return residuals / (total + self.prior), levels / (total + self.prior)

    def shift(self, sums: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Return the correction, in the units of the predictions `means`."""
        residuals, levels = self.pulls(sums, means)
        return residuals + self.level * levels


class Settings(NamedTuple):
    """What the descent varies, or else the slope or a bound of each."""

    #: The log factor on the precision of all the inputs, and each one's own addition to it.
    common: float
    own: np.ndarray
    log_prior: float
    level: float

    def flat(self) -> np.ndarray:
        return np.hstack(self)

    @classmethod
    def of(cls, flat: np.ndarray) -> "Settings":
        common, *own, log_prior, level = flat
        return cls(common, np.array(own), log_prior, level)


def voting_values(means: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each stored row's residuals, then the model's predictions for it."""
    residuals = targets - means
    if targets.shape[1] == 1:
        residuals = np.clip(residuals, -_FREAK * residuals.std(), _FREAK * residuals.std())
    return np.column_stack([residuals, means])


class CorrectionTuner:
    """Tunes corrections to the `scores` of the stored rows, under the loss of `kind`."""

    def __init__(
        self, space: Space, kind: type[Stack], scores: np.ndarray, targets: np.ndarray
    ) -> None:
        self.space, self.kind = space, kind
        values = voting_values(kind.mean(scores), targets)
        if kind is LinearStack:
            # Work on residuals of spread 1, rounded so that the units of y leave no trace.
            unit = (targets - scores).std() or 1.0
            values = ((values - [0, scores.mean()]) / unit).astype(np.float32)
            targets = without_units((targets - scores) / unit)
            scores = np.zeros_like(scores)
        self.scores, self.targets = scores, targets
        self.residuals, self.means = targets - kind.mean(scores), np.hsplit(values, 2)[1]
        self.smoother = GaussianSmoother(
            space.points, values, space.weights, space.units, relative=False
        )
        self.starts = self._starts()

    def tune(self, rows: np.ndarray) -> Correction:
        """Return the correction that suits `rows` best."""
        start = min(self.starts, key=lambda flat: self.objective(flat, rows, False)[0])
        # A voter's out-of-fold prediction has seen the query's outcome, as none will for a new
        # row. Above a level of 1 the correction would read that outcome back from it.
        reach = np.full(len(start), _REACH)
        bounds = Settings.of(reach)._replace(level=1 / _LEVEL_UNIT).flat()
        found = minimize(
            self.objective,
            start,
            args=(rows,),
            jac=True,
            method="L-BFGS-B",
            bounds=np.column_stack([-bounds, bounds]),
            options=_SEARCH,
        )
        return self._correction(Settings.of(found.x))

    def share_to_keep(
        self, corrections: list[Correction], unseen: list[np.ndarray], doubt: float
    ) -> float:
        """Fit one multiplier of the corrections, each on its `unseen` rows, by a Newton step.

        It is shrunk by its uncertainty, to 0 if the benefit is under `doubt` standard errors.
        """
        shifts = self.kind.gain * np.concatenate(list(map(self._shifts, corrections, unseen)))
        rows = np.concatenate(unseen)
        weights = self.space.weights[rows]
        benefits = weights * (shifts * self.residuals[rows]).sum(axis=1)
        if (benefit := benefits.sum()) <= 0:
            return 0.0
        # Doubled, since two neighbours' residuals enter each other's benefit.
        variance = 2 * np.sum(np.bincount(self.space.units[rows], benefits) ** 2)
        curvature = weights @ self.kind.curvatures(self.scores[rows], shifts)
        trust = max(1 - doubt**2 * variance / benefit**2, 0)
        return float(trust * benefit / max(curvature, benefit))

    def objective(
        self, flat: np.ndarray, rows: np.ndarray, gradient: bool = True
    ) -> tuple[float, np.ndarray]:
        """Return the negative log posterior on `rows`, with the bare model at 0, and its slope."""
        settings, space, kind = Settings.of(flat), self.space, self.kind
        correction = self._correction(settings)

        def loss(rows: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            residuals, levels = correction.pulls(sums, self.means[rows])
            shift, weights = residuals + correction.level * levels, space.weights[rows]
            scores, targets = self.scores[rows] + kind.gain * shift, self.targets[rows]
            in_shift = kind.gain * weights[:, None] * (kind.mean(scores) - targets)
            scaled = in_shift / (sums[:, -1:] + correction.prior)
            in_total = -(scaled * (shift + correction.level * self.means[rows])).sum(axis=1)
            in_prior = -np.vdot(scaled, shift) * correction.prior
            in_level = np.vdot(in_shift, levels) * _LEVEL_UNIT
            totals = np.array([weights @ kind.losses(scores, targets), in_prior, in_level])
            return totals, np.column_stack([scaled, scaled * correction.level, in_total])

        totals, in_columns = self.smoother.evaluate(correction.precision, rows, loss, gradient)
        total, in_prior, in_level = totals
        in_own = in_columns[: space.n_inputs]
        slope = Settings(in_own.sum(), in_own, in_prior, in_level).flat()
        bare = space.weights[rows] @ kind.losses(self.scores[rows], self.targets[rows])
        value = total - bare
        if kind is LinearStack:  # the noise level is unknown, and takes its best value
            count = space.weights[rows].sum()
            value = count / 2 * np.log((total + 1e-9) / (bare + 1e-9))
            slope *= count / 2 / (total + 1e-9)
        penalty, penalty_slope = _penalty(settings)
        # The first step of the optimiser is as long as the slope, so keep that near 1.
        return (value + penalty) / 10, (slope + penalty_slope.flat()) / 10

    def _starts(self) -> list[np.ndarray]:
        """Start broad, or sharp in the one input along which residuals persist most.

        A descent does not find that second kind, in which the outcome shifts with each value of an
        input, such as a batch or a setting.
        """
        space = self.space
        # One row a unit, since copies lie side by side in every input.
        order = np.random.default_rng(0).permutation(np.unique(space.units, return_index=True)[1])
        inputs = space.points[order, : space.n_inputs].astype(np.float32)
        along = self.residuals[order, -1][np.argsort(inputs, axis=0, kind="stable")]
        persistence = np.einsum("ij,ij->j", along[1:], along[:-1])
        sharp = _REACH * (np.arange(space.n_inputs) == persistence.argmax())
        return [Settings(_BROAD, own, log_prior=0, level=0).flat() for own in (0 * sharp, sharp)]

    def _correction(self, settings: Settings) -> Correction:
        precision = without_units(self.space.precision)
        precision[: self.space.n_inputs] *= np.exp(settings.common + settings.own)
        return Correction(precision, np.exp(settings.log_prior), _LEVEL_UNIT * settings.level)

    def _shifts(self, correction: Correction, rows: np.ndarray) -> np.ndarray:
        return correction.shift(self.smoother.sums(correction.precision, rows), self.means[rows])


def _penalty(settings: Settings) -> tuple[float, Settings]:
    own, width = settings.own, _OWN_DEGREES * _OWN_SCALE**2
    student = (_OWN_DEGREES + 1) * np.log1p(own**2 / width).sum()
    value = (student + (settings.log_prior / _PRIOR_SCALE) ** 2) / 2
    in_own = (_OWN_DEGREES + 1) * own / (width + own**2)
    return value, Settings(0, in_own, settings.log_prior / _PRIOR_SCALE**2, level=0)
