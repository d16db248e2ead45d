"""What can be claimed: the covariates, or sets of substitutes, that very probably matter."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from .._priors import ModelLaw
from .._support.checks import check_number
from .posterior import Posterior
from .substitutes import substitute_groups

# A set stops growing at this size, or once it is this sure.
_MOST_MEMBERS, _SURE = 10, 0.99
# The data must have multiplied a finding's odds by this much, the usual bar for a Bayes factor.
# A prior that expects many covariates would otherwise pad the list with what it merely assumed.
_LEAST_BAYES_FACTOR = 3.0


class PriorInclusion(NamedTuple):
    """What the prior held before the data."""

    forced: Sequence[str]
    share: float  # the mean prior inclusion of the other covariates

    @classmethod
    def of(cls, law: ModelLaw, names: Sequence[str], n_searched: int = 0) -> Self:
        """The last `n_searched` names are pairs from a search, which count by their low weight."""
        forced = [names[j] for j in np.flatnonzero(law.forced).tolist()]
        size = law.size_probability @ np.arange(len(names) + 1) - len(forced)
        weight = np.exp(law.log_weight[~law.forced])
        count = weight.size - n_searched
        if n_searched and count:
            count *= weight.sum() / weight[:count].sum()
        return cls(forced, float(np.clip(size / (count or max(n_searched, 1)), 0, 1)))


def _candidates(posterior: Posterior, pairs: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Return disjoint sets of covariates, each with the probability that one of them is in."""
    draws, sets = posterior.draws, []
    alone = draws.inclusion > 0.5
    for group in substitute_groups(posterior, pairs):
        included = draws.included[:, group[:_MOST_MEMBERS]].toarray() > 0
        reached = np.logical_or.accumulate(included, axis=1).mean(axis=0)
        size = 1 + np.searchsorted(reached, min(_SURE, reached[-1]))
        sets.append((group[:size], reached[size - 1]))
        alone[group] = False
    return sets + [(np.array([j]), draws.inclusion[j]) for j in np.flatnonzero(alone)]


def discoveries(
    posterior: Posterior, pairs: np.ndarray, prior_inclusion: PriorInclusion, fdr: float
) -> pd.DataFrame:
    check_number("fdr", fdr, below=1)
    rows, forced = [], set(prior_inclusion.forced)
    if posterior.signal is None or posterior.signal.clear:
        for members, after in _candidates(posterior, pairs):
            before = 1 - (1 - prior_inclusion.share) ** members.size
            raised = after * (1 - before) >= _LEAST_BAYES_FACTOR * before * (1 - after)
            names = tuple(posterior.names[j] for j in members)
            if after > 0.5 and raised and names[0] not in forced:
                rows.append((names, after, posterior.mean_sizes[members].sum()))
    rows.sort(key=lambda row: (-row[1], -row[2]))
    doubts = np.cumsum([1 - row[1] for row in rows]) / np.arange(1, len(rows) + 1)
    found = [(*row[:2], so_far, False) for row, so_far in zip(rows, doubts, strict=True)]
    found = [row for row in found if row[2] <= fdr]
    found += [((name,), np.nan, np.nan, True) for name in prior_inclusion.forced]
    kinds = {"covariates": object, "probability": float, "fdr": float, "forced": bool}
    return pd.DataFrame(found, columns=list(kinds)).astype(kinds)
