"""Recognising training rows, from the distinct values of each covariate that a fit keeps."""

from typing import Any

import numpy as np
from scipy.stats import beta, binom

from .posterior import Posterior

# Both the bound on a chance match, and the test of the number of matches, have this level.
_LEVEL = 1e-4
_MOST_COVARIATES = 20


@np.errstate(over="ignore")
def _single(x: np.ndarray) -> np.ndarray:
    """Rows are still recognised if one of the tables was held in single precision."""
    return x.astype(np.float32)


def count_training_rows(posterior: Posterior, X: Any, rows: np.ndarray) -> int:
    """Count those of `rows` that have only training values, or return 0 if chance explains them.

    A new row repeats a training value of a column about as often as the training rows repeat each
    other's (Good and Turing). So discrete columns, and those that were grouped, show nothing.
    """
    basis, chance = posterior.basis, 1.0
    values = posterior.read(X, warn=False)[rows, :_MOST_COVARIATES]
    matches, rarest = np.ones(rows.size, bool), np.zeros(rows.size)
    for j, column in enumerate(values.T):
        levels = slice(*basis.level_start[j : j + 2])
        knots, place = np.unique(_single(basis.knots[levels]), return_inverse=True)
        counts = np.bincount(place, basis.counts[levels])
        if single := int(np.sum(counts == 1)):
            matches &= np.isin(_single(column), knots) | np.isnan(column)
            if (own := beta.isf(_LEVEL, counts.sum() - single + 1, single)) < chance:
                chance, rarest = own, column
    distinct = np.unique(rarest[matches & ~np.isnan(rarest)]).size
    return int(matches.sum()) if binom.sf(distinct - 1, rows.size, chance) < _LEVEL else 0
