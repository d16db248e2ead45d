"""Credible sets: small sets of correlated covariates, of which at least one is in the model.

Each is grown greedily from its likeliest member. Its size maximises probability / sqrt(size), as in
BLiP (Spector and Janson).
"""

from typing import NamedTuple

import numpy as np

from .._risk.blocks import thin
from .._risk.outcome import Response
from .posterior import Posterior

_MOST_CANDIDATES, _MOST_ROWS, _MOST_MEMBERS = 500, 5000, 50
# Every two members are correlated by this much, and each adds this much to the set's probability.
# Other covariates would only pad the set.
_LEAST_CORRELATION, _LEAST_GAIN = 0.25, 0.005
# Covariates correlated by this much are copies. The data cannot tell them apart, so they count as
# one member.
_COPIES = 0.999
# A set stands for one effect, so the draws that hold it have at most this many members on average.
# In a large model, some members of any large set are always included, and that is no finding.
_MOST_INCLUDED = 1.5
# The data must have multiplied a set's odds by this much, the usual bar for a Bayes factor. A prior
# that expects many covariates, or favours some, would otherwise report what it merely assumed.
_LEAST_BAYES_FACTOR = 3.0


class Correlations(NamedTuple):
    """The absolute correlations among the likeliest covariates, over the training rows."""

    covariates: np.ndarray
    matrix: np.ndarray  # NaN where an older file says only that two are correlated


class CredibleSet(NamedTuple):
    members: np.ndarray  # likeliest first
    probability: float
    least_correlation: float


def correlations(
    posterior: Posterior, codes: np.ndarray, columns: np.ndarray, response: Response
) -> Correlations:
    """Correlate ranks within strata. `codes` are the training rows' levels of `columns`.

    For levels in no order, and for an effect that lies in missing cells, the mean effect is used.
    """
    likeliest = np.argsort(-posterior.run.inclusion.mean, kind="stable")[:_MOST_CANDIDATES]
    rows = thin(response, _MOST_ROWS)
    in_design = np.searchsorted(columns, posterior.basis.columns)
    values = np.zeros((rows.size, likeliest.size))
    for value, j in zip(values.T, likeliest.tolist(), strict=True):
        knots, share, curve = posterior.curves.at_levels(j)
        if not (posterior.basis.categorical[j] or posterior.is_missingness(j)):
            seen = ~np.isnan(knots)
            curve = seen[:, None] * (np.cumsum(share) - (share + share @ seen) / 2)[:, None]
        value[:] = curve[codes[in_design[j], rows], 0]
    response = response.take(rows)
    values = response.centre(values) * np.sqrt(response.effective_weight)[:, None]
    values /= np.linalg.norm(values, axis=0) + 1e-300
    return Correlations(likeliest, np.abs(values.T @ values).astype(np.float16))


def raises_odds(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return after * (1 - before) >= _LEAST_BAYES_FACTOR * before * (1 - after)


def _grow(
    first: int, included: np.ndarray, related: np.ndarray, free: np.ndarray, n_draws: int
) -> tuple[list[int], np.ndarray]:
    """Add one member at a time, each the one that is in most of the draws that have no member yet.

    `included` has a row of packed bits for each member. Returns the members, and the set's
    probability after each has joined.
    """
    members, covered, allowed = [first], included[first], free & related[first]
    counts = [np.bitwise_count(covered).sum()]
    while len(members) < _MOST_MEMBERS and (rivals := np.flatnonzero(allowed)).size:
        gains = np.bitwise_count(included[rivals] & ~covered).sum(axis=1)
        if gains.max() < _LEAST_GAIN * n_draws:
            break
        members.append(best := rivals[gains.argmax()])
        counts.append(counts[-1] + gains.max())
        covered, allowed = covered | included[best], allowed & related[best]
    return members, np.array(counts) / n_draws


def credible_sets(posterior: Posterior, known: Correlations, level: float) -> list[CredibleSet]:
    """Return disjoint sets. Each reaches the probability `level`, or comes as near as it can."""
    assert posterior.prior is not None
    inclusion, forced = posterior.run.inclusion.mean, set(posterior.prior.forced)
    candidates = np.union1d(known.covariates, np.flatnonzero(inclusion > 0.5)).astype(np.intp)
    matrix = np.zeros((candidates.size, candidates.size), np.float16)
    matrix[np.ix_(*[np.searchsorted(candidates, known.covariates)] * 2)] = known.matrix
    np.fill_diagonal(matrix, 1)
    order = np.argsort(-inclusion[candidates], kind="stable")
    order = order[np.array([posterior.names[j] not in forced for j in candidates[order]], bool)]
    if not order.size:
        return []
    candidates, matrix = candidates[order], matrix[np.ix_(order, order)]

    # The likeliest of some copies stands for them all.
    leader = (matrix >= _COPIES).argmax(axis=1)
    included = np.packbits(posterior.draws.included[:, candidates].astype(bool).toarray().T, axis=1)
    np.bitwise_or.at(included, leader, included.copy())
    prior, _, learned = posterior.prior
    prior = prior if learned is None else np.maximum(prior, learned)
    prior = prior[posterior.basis.columns[candidates]]
    log_absent = np.bincount(leader, np.log1p(-prior.clip(0, 1 - 1e-12)), leader.size)
    own = np.bitwise_count(included).sum(axis=1) / len(posterior.draws)
    related, free = ~(matrix < _LEAST_CORRELATION), np.isin(np.arange(leader.size), leader)

    found = []
    for first in np.argsort(-own, kind="stable"):
        if not (free[first] and own[free & related[first]].sum() > 0.5):
            continue
        members, after = _grow(first, included, related, free, len(posterior.draws))
        # The first member's inclusion is known better than these draws alone would tell.
        j = candidates[first]
        if (absent := 1 - posterior.draws.frequency[j]) > 0:
            after = 1 - (1 - after) * ((1 - inclusion[j]) / absent)
        before = -np.expm1(np.cumsum(log_absent[members]))
        valid = (after > 0.5) & raises_odds(before, after)
        valid &= np.cumsum(own[members]) <= _MOST_INCLUDED * after
        # Where the prior already expects one of the members, they must also exclude each other.
        # Each was picked for covering these very draws, so two Monte Carlo errors are taken off.
        independent = np.r_[0, 1 - np.cumprod(1 - own[members])[1:]]
        sizes = np.arange(1, after.size + 1)
        error = np.sqrt(sizes * independent * (1 - independent) / len(posterior.draws))
        valid &= (before <= 0.5) | raises_odds(independent, after - 2 * error)
        if valid.any():
            valid &= after >= min(level, after[valid].max())
            last = int(np.argmax(valid * after / np.sqrt(sizes)))
            free[members[: last + 1]] = False
            whole = np.flatnonzero(np.isin(leader, members[: last + 1]))
            least = float(matrix[np.ix_(whole, whole)].min())
            found.append(CredibleSet(candidates[whole], float(after[last]), least))
        else:
            free[first] = False
    return found
