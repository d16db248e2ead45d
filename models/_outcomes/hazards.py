"""A test of proportional hazards: is an effect the same in the early and the late follow-up?

The calibrated model gives each row a martingale residual in each half of the events. Their
regression on a column estimates what the model lacks of that column's effect in that half.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import exprel, ndtri

from concordant._text import quote

from .._risk.outcome import Response
from .calibration import Calibration
from .cumulative_link import CumulativeLink

# The chance of a false alarm, over all columns.
_LEVEL = 0.005
# Many rows show even a harmless departure. So the log hazard ratio for a standard deviation must
# also change by this much, and by this share of the score's own.
_LEAST_CHANGE = 0.3
_CELLS_AT_ONCE = 2**20


def _exposure(
    model: CumulativeLink, g: np.ndarray, value: np.ndarray, event: np.ndarray
) -> np.ndarray:
    """Return the events that the model expects of each row, with ties counted exactly."""
    hazard = np.exp(-np.r_[-np.inf, model.thresholds, np.inf])
    place = np.searchsorted(model.values, value).clip(1, model.values.size - event)
    before = hazard[place + event]
    risk = np.exp(np.minimum(g, 100))
    return risk * before + event * (1 - 1 / exprel(risk * (hazard[place] - before)))


def non_proportional(
    calibration: Calibration,
    score: np.ndarray,
    response: Response,
    codes: np.ndarray,
    names: Sequence[str],
) -> str:
    """Name the column, or the score, whose effect changes most clearly; return "" if none does."""
    value, event, weight = response.value, ~response.censored, response.effective_weight
    split = np.quantile(value[event], 0.5, method="higher")
    early = event & (value >= split)
    if (early == event).all():
        return ""
    g, expected = np.empty(score.size), np.empty((2, score.size))
    everyone = np.arange(score.size), calibration.pooled, 0.0
    for rows, model, _ in (everyone, *calibration.split(response.stratum_name)):
        g[rows] = model.curve(score[rows])
        expected[0, rows] = _exposure(model, g[rows], np.maximum(value[rows], split), early[rows])
        expected[1, rows] = _exposure(model, g[rows], value[rows], event[rows]) - expected[0, rows]
    seen, expected = weight * [early, event & ~early], weight * expected.clip(0)

    parts = np.array_split(codes, 1 + codes.size // _CELLS_AT_ONCE)
    change, z = np.hstack([_change(x.astype(float), seen, expected) for x in (g[None], *parts)])
    clear = (z > -ndtri(_LEVEL / 2 / z.size)) & (change > _LEAST_CHANGE * max(g.std(), 1))
    if not clear.any():
        return ""
    j = int(np.argmax(z * clear))
    return quote([names[j - 1]]) if j else "the score"


def _change(columns: np.ndarray, seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """For each column, the size of the change in its standardised effect, and its z-score."""
    effects, variance = [], 0.0
    for events, exposure in zip(seen, expected, strict=True):
        centred = columns - (columns @ exposure / exposure.sum())[:, None]
        # A few events in a rare value would look like many standard errors of the expected ones.
        information = np.maximum(centred**2 @ exposure, centred**2 @ events) + 1e-12
        effects.append(centred @ (events - exposure) / information)
        variance += 1 / information
    change = np.abs(effects[0] - effects[1])
    return np.array([change * columns.std(axis=1), change / np.sqrt(variance)])
