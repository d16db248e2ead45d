"""Prediction intervals by conformal prediction with locally weighted residuals (Lei et al. 2018).

The model is y = consensus(x) + scale(x) * error, where the error has one distribution for all x.
The scale is fitted to the absolute held-out residuals, in the way that `StackedCobra` fits y: a
log-linear regression, times a kernel correction from nearby rows. It is cross-fitted: each half's
residuals are divided by the scale that was fitted on the other half. The empirical quantiles of
these ratios estimate those of the error.
"""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from .._numerics.kernels import Euclidean, gaussian, weighted_sums
from .._numerics.scaling import centre_and_scale, median_norm, most_correlated, rescale, to_single
from .._numerics.weights import least_sample_size
from .correction import Correction, CorrectionTuner, KernelSpace, residuals_and_fits
from .stack import LinearStack
from .training import TrainingSet

# Ridge penalties of the scale regression. That of the inputs is multiplied by their number, since
# few of them matter.
_RIDGE, _INPUT_RIDGE = 20.0, 5.0
# Columns are clipped at this many standard deviations, so that the scale is always finite.
_CLIP = 5.0
# A floor on absolute residuals and on the estimators' disagreement, relative to the mean residual.
_MIN_SIZE = 0.05
# The initial bandwidth of the disagreement and of the rank, relative to that of the inputs.
_WIDER = 2.0
# P(y = 0) is a moving average over rows sorted by consensus. This share is the window's half-width.
_WINDOW = 0.1
# Of a wider table, the scale uses only the inputs that are most correlated with the consensus.
_MOST_INPUTS = 300
# A run of equal outcomes is no accident if it is this long, and chance gives so few like it.
_LEAST_RUN, _CHANCE_RUNS = 10, 0.01
# Enough rows to calibrate a 90% interval.
_FEWEST_NOISY = 19


class ScaleInputs(NamedTuple):
    """The variables on which the scale of a residual may depend."""

    inputs: np.ndarray
    base_predictions: np.ndarray
    consensus: np.ndarray


class Intervals:
    """The scale model and the error distribution, fitted on the rows `subset` of `data`."""

    def __init__(self, rows: ScaleInputs, data: TrainingSet, subset: np.ndarray) -> None:
        y, weights = data.targets[subset, 0], data.weights[subset]
        clusters, halves = data.clusters[subset], data.halves[subset]
        self.floor, residuals = data.floor, y - rows.consensus
        # Winsorise, so that one outlier does not inflate the scale of all its neighbours.
        sizes = np.minimum(np.abs(residuals), np.quantile(np.abs(residuals), 0.99))
        self.mean_size = np.average(sizes, weights=weights) or np.abs(residuals).mean() or 1.0
        sizes = np.maximum(to_single(sizes / self.mean_size), _MIN_SIZE)
        order = np.argsort(rows.consensus, kind="stable")
        self.consensus = rows.consensus[order]
        self.zeros = _nearby_share(y[order] == 0, weights[order]) * (self.floor == 0)
        # In the disagreement, an estimator has the weight (mean absolute error) ** -4.
        gaps = weights @ np.abs(rows.base_predictions[..., 0] - y[:, None]) / weights.sum()
        relative = (np.maximum(gaps.min(), self.mean_size) / np.maximum(gaps, self.mean_size)) ** 4
        self.estimator_weights = relative / relative.sum()
        inputs = rescale(rows.inputs, *centre_and_scale(rows.inputs))
        consensus = rows.consensus[:, None] / self.mean_size
        self.inputs = most_correlated(inputs, consensus, weights, _MOST_INPUTS)
        n_inputs = len(self.inputs)
        self.centre, self.scale = centre_and_scale(self._columns(rows))
        points, parts = self._points(rows), [np.flatnonzero(halves == half) for half in (0, 1)]

        ridge = np.repeat([_INPUT_RIDGE * n_inputs, _RIDGE], [n_inputs, 2])
        terms, ridge = _terms(points), np.concatenate([[0], ridge, ridge])
        fits = [_fit_log_size(terms[part], sizes[part], weights[part], ridge) for part in parts]
        scales = np.exp(np.where(halves == 0, terms @ fits[1], terms @ fits[0]))
        self.coefficients = np.mean(fits, axis=0)

        gaps = [median_norm(points[:, :n_inputs]), _WIDER * median_norm(points[:, n_inputs:])]
        untuned = np.repeat(gaps, [n_inputs, 2]) ** -2.0
        space = KernelSpace(points, untuned, n_inputs + 2, weights, clusters)
        ones, ratios = np.ones((len(y), 1)), (sizes / scales)[:, None]
        tuner = CorrectionTuner(space, LinearStack, ones, ratios)
        self.weights, self.excess = weights, residuals_and_fits(ones, ratios)[:, :1]
        for tuned_on, part in zip(parts, parts[::-1], strict=True):
            self._set_correction(tuner.tune(tuned_on), points)
            scales[part] *= self._factors(points[part], (clusters[part], clusters))
        self._set_correction(tuner.tune(np.arange(len(y))), points)
        noisy = order[~_predictable(y[order], data.copies[subset][order])]
        noisy = np.sort(noisy) if len(noisy) >= _FEWEST_NOISY else order
        self._calibrate((residuals / scales)[noisy], weights[noisy], clusters[noisy])

    def check(self, levels: np.ndarray) -> None:
        """Refuse tails that are too small for the effective sample size."""
        tail = min(levels.min(), 1 - levels.max())
        if tail * (self.size + 1) < 1 - 1e-9:
            n_rows, size = len(self.errors), int(self.size + 1e-6)
            within = f" in {self.n_clusters} groups or sets of copies" * (self.n_clusters < n_rows)
            most = 100 * (size - 1) // (size + 1) / 100
            raise ValueError(
                f"A tail of {tail:.3g} takes {np.ceil(1 / tail - 1 - 1e-9):.0f} held-out rows that "
                f"are independent, but this fit's {n_rows} rows{within} have an effective size of "
                f"{size}. Ask for a coverage of at most {most:g}, or for quantiles nearer to 0.5."
            )

    def quantiles(self, rows: ScaleInputs, levels: np.ndarray) -> np.ndarray:
        """Return each row's quantiles, shape (n_rows, n_levels)."""
        self.check(levels)
        points = self._points(rows)
        scales = np.exp(_terms(points) @ self.coefficients) * self._factors(points)
        errors = np.interp(levels, self.positions, self.errors)
        found = rows.consensus[:, None] + scales[:, None] * errors
        # Where many outcomes are exactly 0, a lower bound just above 0 would exclude them all.
        zeros = np.interp(rows.consensus, self.consensus, self.zeros)
        return np.where(levels < zeros[:, None], 0.0, np.maximum(found, self.floor))

    def _calibrate(self, errors: np.ndarray, weights: np.ndarray, clusters: np.ndarray) -> None:
        """Give the kth smallest error the level k / (n + 1), generalised to weighted rows."""
        order = np.argsort(errors, kind="stable")
        self.errors, weights = errors[order], weights[order]
        shares = (np.cumsum(weights) - weights / 2) / weights.sum()
        # Errors within a cluster are correlated, in sign or in size, so n is an effective size.
        sides = shares, np.abs(shares - 0.5)
        self.size = min(least_sample_size(side, weights, clusters[order]) for side in sides)
        self.n_clusters = len(np.unique(clusters))
        self.positions = (shares * self.size + 0.5) / (self.size + 1)

    def _set_correction(self, correction: Correction, points: np.ndarray) -> None:
        self.distance = Euclidean(points, np.sqrt(correction.precision))
        self.pseudocount = correction.pseudocount

    def _factors(
        self, points: np.ndarray, clusters: tuple[np.ndarray, np.ndarray] | None = None
    ) -> np.ndarray:
        """Return the kernel average of |residual| / regression scale, shrunk toward 1."""
        sums = weighted_sums(points, self.distance, gaussian, self.excess, self.weights, clusters)
        return 1 + sums[:, 0] / (sums[:, 1] + self.pseudocount)

    def _columns(self, rows: ScaleInputs) -> np.ndarray:
        """Return the inputs, how far the estimators disagree, and the rank of the consensus."""
        gaps = np.abs(rows.base_predictions[..., 0] - rows.consensus[:, None])
        disagreement = np.log(gaps @ self.estimator_weights / self.mean_size + _MIN_SIZE)
        rank = np.interp(rows.consensus, self.consensus, np.linspace(0, 1, len(self.consensus)))
        return np.column_stack([rows.inputs[:, self.inputs], disagreement, rank])

    def _points(self, rows: ScaleInputs) -> np.ndarray:
        return np.clip(rescale(self._columns(rows), self.centre, self.scale), -_CLIP, _CLIP)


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


def _predictable(y: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Mark the long runs of one outcome among rows in order of consensus, as blank rows make.

    Any interval would cover them. If they calibrated it, the other rows would take all the misses.
    """
    _, first, copies = np.unique(copies, return_index=True, return_inverse=True)
    first, places = np.sort(first), np.argsort(np.argsort(first))
    _, values, counts = np.unique(y[first], return_inverse=True, return_counts=True)
    runs = np.cumsum(np.diff(values, prepend=values[0]) != 0)
    lengths, shares = np.bincount(runs)[runs], counts[values] / len(first)
    marked = (lengths >= _LEAST_RUN) & (len(first) * shares**lengths < _CHANCE_RUNS)
    return marked[places[copies]]


def _nearby_share(marked: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return for each row, in order, the weighted share of its neighbours that are marked."""
    window = np.ones(2 * int(_WINDOW * len(marked)) + 1)
    return np.convolve(weights * marked, window, "same") / np.convolve(weights, window, "same")


def _terms(points: np.ndarray) -> np.ndarray:
    """Return a constant, the columns, and their squares, which are capped at 4."""
    return np.column_stack([np.ones(len(points)), points, np.minimum(points**2, 4) - 1])


def _fit_log_size(
    terms: np.ndarray, sizes: np.ndarray, weights: np.ndarray, ridge: np.ndarray
) -> np.ndarray:
    """Fit log E|residual| = terms @ b, by the ridge-penalised likelihood of Laplace errors."""
    terms = to_single(terms)

    def objective(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logs = terms @ coefficients
        ratios = sizes * np.exp(np.minimum(-logs, 50))
        value = weights @ (logs + ratios) + ridge @ coefficients**2 / 2
        return value, (weights * (1 - ratios)) @ terms + ridge * coefficients

    return minimize(objective, np.zeros(len(ridge)), jac=True, method="L-BFGS-B").x
