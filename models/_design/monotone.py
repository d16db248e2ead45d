"""Effects that can only rise, or only fall.

Such a block's terms all go one way, and its coefficients count by their absolute values. So the
prior and the jumps are those of any other block, and no draw can go the other way.
"""

from dataclasses import replace

import numpy as np

from .basis import Basis
from .build import INDICATOR, LARGEST_TERM
from .dictionaries import Dictionary, Functions, Linear

# More ramps would follow a sharper step, but their sum would be straighter a priori.
_N_RAMPS = 6


def _rising_terms(
    knots: np.ndarray, counts: np.ndarray, dictionary: Dictionary | Functions
) -> np.ndarray:
    """Return ramps, a row each, that climb one after another. Their variances add up to one."""
    share = counts / counts.sum()
    by_range = isinstance(dictionary, Dictionary) and dictionary.scale == "range"
    edges = position = knots if by_range else np.cumsum(share) - share / 2
    n_ramps = 1 if isinstance(dictionary, Linear) else _N_RAMPS
    if knots.size > n_ramps + 1:
        even = np.linspace(position[0], position[-1], n_ramps + 1)
        edges = np.unique(position[np.abs(position - even[:, None]).argmin(axis=1)])
    ramps = np.clip((position - edges[:-1, None]) / np.diff(edges)[:, None], 0, 1)
    ramps -= (ramps @ share)[:, None]
    size = np.maximum(np.sqrt(ramps**2 @ share), np.abs(ramps).max(axis=1) / LARGEST_TERM)
    return ramps / size[:, None] / np.sqrt(len(ramps))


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
