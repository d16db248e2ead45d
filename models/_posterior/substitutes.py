"""Groups of correlated covariates that can replace each other in the score.

The draws alone cannot tell. Any one signal raises the AUC more than a second does, so independent
signals also exclude each other. Substitutes must besides have correlated effects.
"""

import numpy as np
import pandas as pd

from .posterior import Posterior

_MOST_CANDIDATES, _MOST_ROWS = 500, 5000
_LEAST_INCLUSION = 0.005
# A group is reported only if it is this much surer than its likeliest member.
_LEAST_GAIN = 0.05
_LEAST_CORRELATION = 0.5
# In standard errors of Fisher's z: chance gets this far in about one pair in 300,000.
_BEYOND_CHANCE = 4.5
_MOST_ODDS_RATIO = 0.5
# In this share of draws, exactly one member must be included. In a large model, some members of
# any large group are always included, and that says nothing.
_LEAST_ALONE = 0.05


def alike_pairs(posterior: Posterior, codes: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the pairs of doubtful covariates whose mean effects agree on the training rows.

    `codes` are those rows' levels of the table's `columns`, as in a `Design`.
    """
    inclusion = posterior.draws.frequency
    doubtful = np.flatnonzero((inclusion >= _LEAST_INCLUSION) & (inclusion <= 1 - _LEAST_GAIN))
    doubtful = doubtful[np.argsort(-inclusion[doubtful], kind="stable")[:_MOST_CANDIDATES]]
    rows = np.arange(0, codes.shape[1], -(-codes.shape[1] // _MOST_ROWS))
    in_design = np.searchsorted(columns, posterior.basis.columns)
    effects = np.zeros((doubtful.size, rows.size))
    for effect, j in zip(effects, doubtful.tolist(), strict=True):
        curve = posterior.curves.at_levels(j)[2][codes[in_design[j], rows], 0]
        if np.ptp(curve):
            effect[:] = (curve - curve.mean()) / curve.std()
    chance = np.tanh(_BEYOND_CHANCE / np.sqrt(max(rows.size - 3, 1)))
    alike = effects @ effects.T / rows.size >= max(_LEAST_CORRELATION, chance)
    return doubtful[np.argwhere(np.triu(alike, 1))]


def substitute_groups(posterior: Posterior, pairs: np.ndarray) -> list[np.ndarray]:
    """Return disjoint groups of covariates, each with its likeliest member first."""
    candidates = np.unique(pairs)
    alike = np.eye(candidates.size, dtype=bool)
    first, second = np.searchsorted(candidates, pairs).T
    alike[first, second] = alike[second, first] = True
    included = posterior.draws.included[:, candidates].toarray().T > 0
    inclusion = posterior.draws.frequency[candidates]

    groups, pool = [], np.argsort(-inclusion, kind="stable")
    while pool.size:
        group = _mutually_exclusive(pool[alike[pool[0], pool]], included)
        probability = included[group].any(axis=0).mean()
        if probability < inclusion[group[0]] + _LEAST_GAIN:
            pool = pool[1:]
            continue
        groups.append(candidates[group])
        pool = pool[~np.isin(pool, group)]
    return groups


def substitutes(posterior: Posterior, pairs: np.ndarray) -> pd.DataFrame:
    rows, draws = [], posterior.draws
    for group in substitute_groups(posterior, pairs):
        present = draws.included[:, group].sum(axis=1)
        if np.mean(present == 1) >= _LEAST_ALONE:
            names = tuple(posterior.names[j] for j in group)
            rows.append((names, np.mean(present > 0), draws.frequency[group[0]]))
    table = pd.DataFrame(rows, columns=["covariates", "probability", "best_alone"])
    table = table.astype({"probability": float, "best_alone": float})
    return table.sort_values("probability", ascending=False, kind="stable", ignore_index=True)


def _mutually_exclusive(group: np.ndarray, included: np.ndarray) -> np.ndarray:
    """Drop members until each has at most half the odds of entering when another is in."""
    while group.size > 1:
        own = included[group]
        count = own.sum(axis=0)
        alone, neither = own[:, count == 1].sum(axis=1), np.sum(count == 0)
        both = own.sum(axis=1) - alone
        others = count.size - alone - both - neither
        # The halves keep an empty cell from passing for evidence.
        odds_ratio = (both + 0.5) * (neither + 0.5) / ((alone + 0.5) * (others + 0.5))
        if odds_ratio.max() <= _MOST_ODDS_RATIO:
            break
        group = np.delete(group, odds_ratio.argmax())
    return group
