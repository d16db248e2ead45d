"""Effects that can only rise, or only fall.

Such a block's terms all go one way, and its coefficients count by their absolute values. So the
prior and the jumps are those of any other block, and no draw can go the other way.
"""

from dataclasses import replace

import numpy as np
from scipy.interpolate import BSpline

from .basis import Basis
from .build import INDICATOR, TALLEST
from .dictionaries import Dictionary, Functions, Linear

# Running sums of quadratic B-splines: each climbs from 0 to 1 over a part of the range.
_N_RAMPS = 5
_RAMPS = BSpline(np.r_[0, 0, np.linspace(0, 1, _N_RAMPS), 1, 1], np.tri(_N_RAMPS + 1)[:, 1:], 2)
# The ramps together weigh this much beside the straight line, as the usual higher terms do.
_BEND = 0.6


def _rising_terms(
    knots: np.ndarray, counts: np.ndarray, dictionary: Dictionary | Functions
) -> np.ndarray:
    """Return rising terms, a row each: a line, and ramps that bend it."""
    share = counts / counts.sum()
    by_range = isinstance(dictionary, Dictionary) and dictionary.scale == "range"
    position = knots if by_range else np.cumsum(share) - share / 2
    position = (position - position[0]) / (position[-1] - position[0])
    families = [(position[None], 1.0)]
    if knots.size > 2 and not isinstance(dictionary, Linear):
        steps = knots.size <= _N_RAMPS + 1
        ramps = np.tri(knots.size)[:, 1:] if steps else _RAMPS(position)
        # Rounding must not let a flat stretch dip.
        families.append((np.maximum.accumulate(ramps.T, axis=1), _BEND))
    scaled = []
    for terms, weight in families:
        terms = terms - (terms @ share)[:, None]
        total = terms.sum(axis=0)
        scaled.append(terms * weight / max(np.sqrt(share @ total**2), abs(total).max() / TALLEST))
    return np.vstack(scaled)


def constrain(basis: Basis, direction: np.ndarray, dictionary: Dictionary | Functions) -> Basis:
    """Give new terms to the covariates whose `direction` is 1 or -1. "Missing" stays free."""
    tables, layout, widths = [basis.table], basis.layout.copy(), np.diff(basis.start)
    direction, used = direction.astype(np.int8), basis.table.size
    for j in np.flatnonzero(direction):
        levels = slice(*basis.level_start[j : j + 2])
        knots, counts = basis.knots[levels], basis.counts[levels]
        seen = np.count_nonzero(~np.isnan(knots))
        table = np.zeros((0, seen))
        if seen > 1:
            table = direction[j] * _rising_terms(knots[:seen], counts[:seen], dictionary)
        if seen < knots.size:
            table = np.pad(table, (0, 1))
            table[-1, -1] = INDICATOR
        tables.append(table.astype(np.float32).ravel())
        layout[j, 0], widths[j], used = used, len(table), used + table.size
    start = np.r_[0, np.cumsum(widths)]
    table = np.concatenate(tables)
    return replace(basis, direction=direction, table=table, layout=layout, start=start)
