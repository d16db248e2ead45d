"""Quantiles of a new outcome, from the residuals of rows that did not tune the rule.

A residual is a local *spread* times an error with one distribution everywhere. The spread is built
as `StackedCobra` builds a prediction: a regression, corrected by the votes of nearby rows. Each
half of the rows fits one and divides the other half's residuals by it. These give the quantiles.
"""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from .._numerics.kernels import Euclidean, gaussian, weighted_sums
from .._numerics.scaling import (
    centre_and_scale,
    most_correlated,
    rescale,
    typical_gap,
    without_units,
)
from .._numerics.weights import effective_rows
from .correction import Correction, CorrectionTuner, Space, voting_values
from .stack import LinearStack

# The regression's ridge on each term; on inputs it grows with their number, as few of them matter.
_RIDGE, _INPUT_RIDGE = 20.0, 5.0
# Terms count up to this many standard deviations, so a query far from all rows has a finite spread.
_EDGE = 5.0
# The least size of a residual or a disagreement, as a share of the mean residual.
_LEAST = 0.05
# The bandwidth of the disagreement and of the rank starts this many times wider than the inputs'.
_WIDER = 2.0
# The share of outcomes that are exactly 0 is counted over this share of the rows, on either side.
_WINDOW = 0.1
# Residuals cannot pick among more inputs than this, so a wide table keeps those that the consensus
# follows most.
_MOST_INPUTS = 300


class Rows(NamedTuple):
    """What a spread may depend on."""

    inputs: np.ndarray
    base_predictions: np.ndarray
    consensus: np.ndarray


class Intervals:
    """A spread for any row, and the distribution of the held-out residuals over their spreads."""

    def __init__(
        self,
        rows: Rows,
        y: np.ndarray,
        weights: np.ndarray,
        units: np.ndarray,
        halves: np.ndarray,
        floor: float,
    ) -> None:
        self.floor, residuals = floor, y - rows.consensus
        # One freak outcome must not set the spread of all the rows like it.
        sizes = np.minimum(np.abs(residuals), np.quantile(np.abs(residuals), 0.99))
        self.unit = np.average(sizes, weights=weights) or np.abs(residuals).mean() or 1.0
        sizes = np.maximum(without_units(sizes / self.unit), _LEAST)
        order = np.argsort(rows.consensus, kind="stable")
        self.consensus = rows.consensus[order]
        self.zeros = _nearby_share(y[order] == 0, weights[order]) * (floor == 0)
        # An estimator that is far off has no say in how much the estimators disagree.
        gaps = weights @ np.abs(rows.base_predictions - y[:, None]) / weights.sum()
        self.says = (np.maximum(gaps.min(), self.unit) / np.maximum(gaps, self.unit)) ** 4
        self.inputs = most_correlated(
            rescale(rows.inputs, *centre_and_scale(rows.inputs)),
            rows.consensus[:, None] / self.unit,
            weights,
            _MOST_INPUTS,
        )
        n_inputs = len(self.inputs)
        self.centre, self.scale = centre_and_scale(self._columns(rows))
        points, parts = self._points(rows), [np.flatnonzero(halves == half) for half in (0, 1)]

        terms, ridge = _terms(points), _ridge(n_inputs)
        fits = [_fit_log_size(terms[part], sizes[part], weights[part], ridge) for part in parts]
        spreads = np.exp(np.where(halves == 0, terms @ fits[1], terms @ fits[0]))
        self.coefficients = np.mean(fits, axis=0)

        gaps = [typical_gap(points[:, :n_inputs]), _WIDER * typical_gap(points[:, n_inputs:])]
        space = Space(points, np.repeat(gaps, [n_inputs, 2]) ** -2.0, n_inputs + 2, weights, units)
        ones, ratios = np.ones((len(y), 1)), (sizes / spreads)[:, None]
        tuner = CorrectionTuner(space, LinearStack, ones, ratios)
        self.weights, self.excess = weights, voting_values(ones, ratios)[:, :1]
        for tuned_on, part in zip(parts, parts[::-1], strict=True):
            self._adopt(tuner.tune(tuned_on), points)
            spreads[part] *= self._factors(points[part], (units[part], units))
        self._adopt(tuner.tune(np.arange(len(y))), points)
        self._calibrate(residuals / spreads, units)

    def quantiles(self, rows: Rows, levels: np.ndarray) -> np.ndarray:
        """Return each row's quantiles, shape (n_rows, n_levels)."""
        tail = min(levels.min(), 1 - levels.max())
        if tail * (self.weights.sum() + 1) < 1 - 1e-9:
            raise ValueError(
                f"A tail of {tail:.3g} takes {np.ceil(1 / tail - 1 - 1e-9):.0f} held-out rows to "
                f"calibrate, but this fit has the worth of {self.weights.sum():.0f}. Ask for a "
                "lower coverage, or for quantiles nearer to 0.5."
            )
        points = self._points(rows)
        spreads = np.exp(_terms(points) @ self.coefficients) * self._factors(points)
        errors = np.interp(levels, self.positions, self.errors)
        found = rows.consensus[:, None] + spreads[:, None] * errors
        # Where many outcomes are exactly 0, a bound a hair above it would miss them all.
        zeros = np.interp(rows.consensus, self.consensus, self.zeros)
        return np.where(levels < zeros[:, None], 0.0, np.maximum(found, self.floor))

    def _calibrate(self, errors: np.ndarray, units: np.ndarray) -> None:
        """Set the chance that a new error lies below each held-out one: k / (n + 1) for the kth."""
        order = np.argsort(errors, kind="stable")
        self.errors, weights = errors[order], self.weights[order]
        shares = (np.cumsum(weights) - weights / 2) / weights.sum()
        # Rows of one unit tend to miss together, and then count for less.
        sides = shares, np.abs(shares - 0.5)
        n_rows = min(effective_rows(side, weights, units[order]) for side in sides)
        self.positions = (shares * n_rows + 0.5) / (n_rows + 1)

    def _adopt(self, correction: Correction, points: np.ndarray) -> None:
        self.distance = Euclidean(points, np.sqrt(correction.precision))
        self.prior = correction.prior

    def _factors(
        self, points: np.ndarray, units: tuple[np.ndarray, np.ndarray] | None = None
    ) -> np.ndarray:
        """Return how far the voters' residuals exceed what the regression expected of them."""
        sums = weighted_sums(points, self.distance, gaussian, self.excess, self.weights, units)
        return 1 + sums[:, 0] / (sums[:, 1] + self.prior)

    def _columns(self, rows: Rows) -> np.ndarray:
        """Return the inputs, how far the estimators disagree, and the rank of the consensus."""
        gaps = np.abs(rows.base_predictions - rows.consensus[:, None])
        disagreement = np.log(gaps @ (self.says / self.says.sum()) / self.unit + _LEAST)
        rank = np.interp(rows.consensus, self.consensus, np.linspace(0, 1, len(self.consensus)))
        return np.column_stack([rows.inputs[:, self.inputs], disagreement, rank])

    def _points(self, rows: Rows) -> np.ndarray:
        return np.clip(rescale(self._columns(rows), self.centre, self.scale), -_EDGE, _EDGE)


def read_levels(quantiles: Any) -> np.ndarray:
    """Read the levels of `predict_quantiles`."""
    levels = np.atleast_1d(quantiles)
    valid = levels.ndim == 1 and levels.size and levels.dtype.kind == "f"
    if not (valid and ((levels > 0) & (levels < 1)).all()):
        raise ValueError(f"quantiles must be numbers between 0 and 1; got {quantiles!r}.")
    return levels.astype(np.float64)


def interval_levels(coverage: Any) -> np.ndarray:
    """Return the levels of the two ends of an interval."""
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9; got {coverage!r}.")
    return 0.5 + np.array([-0.5, 0.5]) * float(coverage)


def _nearby_share(marked: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return for each row, in order, the weighted share of its neighbours that are marked."""
    window = np.ones(2 * int(_WINDOW * len(marked)) + 1)
    return np.convolve(weights * marked, window, "same") / np.convolve(weights, window, "same")


def _terms(points: np.ndarray) -> np.ndarray:
    """Return a constant, the columns, and their squares, which stop growing at 2 deviations."""
    return np.column_stack([np.ones(len(points)), points, np.minimum(points**2, 4) - 1])


def _ridge(n_inputs: int) -> np.ndarray:
    columns = np.repeat([_INPUT_RIDGE * n_inputs, _RIDGE], [n_inputs, 2])
    return np.concatenate([[0], columns, columns])


def _fit_log_size(
    terms: np.ndarray, sizes: np.ndarray, weights: np.ndarray, ridge: np.ndarray
) -> np.ndarray:
    """Regress the log of the mean size on the terms, with the likelihood of Laplace errors."""
    terms = without_units(terms)

    def objective(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logs = terms @ coefficients
        ratios = sizes * np.exp(np.minimum(-logs, 50))
        value = weights @ (logs + ratios) + ridge @ coefficients**2 / 2
        return value, (weights * (1 - ratios)) @ terms + ridge * coefficients

    return minimize(objective, np.zeros(len(ridge)), jac=True, method="L-BFGS-B").x
