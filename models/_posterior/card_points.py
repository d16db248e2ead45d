"""From binned effects to whole points on the user's scale."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._outcomes.amounts import Amounts
from .._outcomes.calibration import Calibration
from .._outcomes.classes import Classes, logistic
from .._outcomes.curve import Curve
from .._outcomes.family import OutcomeFamily
from .._support.checks import check_count, check_number
from .card_bins import Term, bin_effect
from .card_calibration import Bands
from .card_rows import Rows, given_rows, simulated_rows
from .posterior import Posterior

# Totals stay whole numbers in a spreadsheet far beyond this.
_MOST_POINTS = 1e9
# Bins are coarse if they keep less than this share of the score's variance, and what they lose has
# this standard deviation in the log odds. Unknown correlations matter if they change the variance
# of the score by this factor.
_COARSE, _BLUR, _DEPENDENT = 0.9, 0.4, 1.5
_NEEDS_ROWS = (
    "These bins are coarse and the covariates are correlated, so the card's predictions can be "
    "well off. Pass the training rows as X, or use more bins."
)


class Scale(NamedTuple):
    """What the points mean."""

    to_double: float = 20
    base_points: int = 600
    base_odds: float | None = None

    def check(self, family: OutcomeFamily) -> None:
        check_number("points_to_double", self.to_double, below=_MOST_POINTS)
        base = self.base_points
        if isinstance(base, bool) or not isinstance(base, Integral) or abs(base) >= _MOST_POINTS:
            raise ValueError(f"base_points must be an integer, such as 600; got {base!r}.")
        if self.base_odds is not None:
            check_number("base_odds, unless None,", self.base_odds)
            if not isinstance(family, Classes):
                raise ValueError("base_odds is for two classes. Leave it out for this outcome.")


class Binned(NamedTuple):
    """A score of whole points: `baseline`, plus those of one bin of each term."""

    terms: list[Term]
    points: list[np.ndarray]
    baseline: int
    family: OutcomeFamily  # it predicts from the total
    points_to_double: float
    kept: float  # the share of the exact score's variance that the total explains
    usual: np.ndarray  # the totals between which 98% of the training rows lie


def bin_score(posterior: Posterior, bins: int, scale: Scale, X: Any, sample_weight: Any) -> Binned:
    """Bin each effect, scale and round the bins' means, and calibrate their total."""
    exact = posterior.family
    check_count("bins, unless None,", bins, least=2)
    scale.check(exact)
    if X is None and sample_weight is not None:
        raise ValueError("sample_weight is for the rows of X. Pass X too.")
    order = np.argsort(-posterior.mean_sizes, kind="stable").tolist()
    terms = [bin_effect(posterior, j, bins) for j in order]
    if X is None:
        rows = simulated_rows(posterior, terms, order)
    else:
        rows = given_rows(posterior, terms, X, sample_weight)
    effects = [term.effect for term in terms]
    slope = (unrounded := Bands(rows, effects)).slope(exact.fitted.pooled)
    if _needs_rows(exact, rows, unrounded):
        warnings.warn(_NEEDS_ROWS, UserWarning, stacklevel=3)
    points = [np.round(x * slope * scale.to_double / np.log(2)).astype(np.int64) for x in effects]
    family, baseline = (bands := Bands(rows, points)).family(exact), int(scale.base_points)
    if isinstance(family, Classes):
        model = family.fitted.pooled
        log_odds = Curve(model.curve.knots, model.curve.heights - model.thresholds[0])
        family = replace(family, calibration=Calibration(logistic(log_odds)))
        if scale.base_odds is not None:
            baseline -= round(_total_at(log_odds, np.log(scale.base_odds), scale.to_double))
    merged = [_merged(*own) for own in zip(terms, points, strict=True) if own[1].any()]
    usual = np.quantile(
        rows.total(points), [0.01, 0.99], method="inverted_cdf", weights=rows.weight
    )
    return Binned(
        [term for term, _ in merged],
        [own for _, own in merged],
        baseline,
        _shifted(family, baseline),
        float(scale.to_double),
        bands.kept,
        baseline + usual,
    )


def _needs_rows(exact: OutcomeFamily, rows: Rows, bands: Bands) -> bool:
    """Whether the calibration depends on correlations of the effects that are not known."""
    lost = exact.fitted.pooled.curve(rows.score).var() * (1 - bands.kept)
    coarse = bands.kept < _COARSE and lost > _BLUR**2
    return coarse and not 1 / _DEPENDENT < rows.unexplained < _DEPENDENT


def _total_at(log_odds: Curve, wanted: float, to_double: float) -> float:
    """Return the total that has these log odds. Beyond the card's reach, the odds double evenly."""
    within = np.clip(wanted, *log_odds.heights[[0, -1]])
    beyond = (wanted - within) * to_double / np.log(2)
    return float(np.interp(within, log_odds.heights, log_odds.knots) + beyond)


def _shifted(family: OutcomeFamily, baseline: int) -> OutcomeFamily:
    if isinstance(family, Amounts):
        family = replace(family, mean=family.curve.shifted(baseline))
    return replace(family, offset=baseline, calibration=family.fitted.shifted(baseline))


def _merged(term: Term, points: np.ndarray) -> tuple[Term, np.ndarray]:
    """Join neighbouring bins that rounding has given the same points."""
    for k, axis in enumerate(term.axes):
        begins = np.r_[True, np.diff(term.along(k, points), axis=0).any(axis=1)]
        first = [*np.flatnonzero(begins), *[axis.size] * axis.gaps]
        term, points = term.joined(k, np.cumsum(begins) - 1), points.take(first, k)
    return term, points
