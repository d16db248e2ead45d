"""From binned effects to whole points on the user's scale."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._outcomes.amounts import Amounts
from .._outcomes.calibration import Calibration
from .._outcomes.classes import Classes, logistic
from .._outcomes.curve import Curve
from .._outcomes.family import OutcomeFamily
from .._support.checks import check_count, check_number
from .card_bins import Term, bin_effect
from .card_calibration import Bands, Population
from .posterior import Posterior

# Totals stay whole numbers in a spreadsheet far beyond this.
_MOST_POINTS = 1e9


class Binned(NamedTuple):
    """A score of whole points: `baseline`, plus those of one bin of each term."""

    terms: list[Term]
    points: list[np.ndarray]
    baseline: int
    family: OutcomeFamily  # it predicts from the total
    points_to_double: float
    kept: float  # the share of the exact score's variance that the total explains
    usual: np.ndarray  # the totals between which 98% of the training rows lie


def bin_score(
    posterior: Posterior, bins: int, to_double: float, base_points: int, base_odds: float | None
) -> Binned:
    exact = posterior.family
    _check(exact, bins, to_double, base_points, base_odds)
    order = np.argsort(-posterior.mean_sizes, kind="stable").tolist()
    terms = [bin_effect(posterior, j, bins) for j in order]
    rows, effects = Population(posterior, terms), [term.effect for term in terms]
    scale = Bands.of(rows, effects).slope(exact.fitted.pooled) * to_double / np.log(2)
    points = [np.round(scale * effect).astype(np.int64) for effect in effects]
    family, total = Bands.of(rows, points).family(exact), rows.total(points)
    baseline = int(base_points)
    if isinstance(family, Classes):
        model = family.fitted.pooled
        log_odds = Curve(model.curve.knots, model.curve.heights - model.thresholds[0])
        family = replace(family, calibration=Calibration(logistic(log_odds)))
        if base_odds is not None:
            baseline -= round(_total_at(log_odds, np.log(base_odds), to_double))
    kept = np.corrcoef(total, rows.score)[0, 1] ** 2 if np.ptp(total) else 0.0
    merged = [_merged(*own) for own in zip(terms, points, strict=True) if own[1].any()]
    return Binned(
        [term for term, _ in merged],
        [own for _, own in merged],
        baseline,
        _shifted(family, baseline),
        to_double,
        float(kept),
        baseline + np.quantile(total, [0.01, 0.99], method="nearest"),
    )


def _check(
    family: OutcomeFamily, bins: int, to_double: float, base_points: int, base_odds: float | None
) -> None:
    check_count("bins, unless None,", bins, least=2)
    check_number("points_to_double", to_double, below=_MOST_POINTS)
    whole = isinstance(base_points, Integral) and not isinstance(base_points, bool)
    if not (whole and abs(base_points) < _MOST_POINTS):
        raise ValueError(f"base_points must be an integer, such as 600; got {base_points!r}.")
    if base_odds is not None:
        check_number("base_odds, unless None,", base_odds)
        if not isinstance(family, Classes):
            raise ValueError("base_odds is for two classes. Leave it out for this outcome.")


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
        first: Sequence[int] = [*np.flatnonzero(begins), *[axis.size] * axis.gaps]
        term, points = term.joined(k, np.cumsum(begins) - 1), points.take(first, k)
    return term, points
