"""How far a cross-validated concordance can lie from the fitted model's true one."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from .._inference.folds import null_variance
from .._inference.held_out import FoldPairs, HeldOut
from .._risk.blocks import join_small_strata
from .._risk.outcome import Response
from .._support.intervals import wilson

# The jackknife leaves out one cluster at a time, or one of this many blocks of clusters.
_MOST_BLOCKS = 200
# It also leaves out matched sets whole, as long as there are this many blocks.
_FEWEST_BLOCKS = 15


class Jackknife(NamedTuple):
    """The concordance of each repeat's held-out scores, and each block of rows' influence on it."""

    values: np.ndarray  # for each repeat
    influence: np.ndarray  # a row a repeat; its squares add up to the variance on new rows

    @classmethod
    def of(cls, response: Response, repeats: Sequence[HeldOut]) -> Self:
        blocks = join_small_strata(response.cluster, response.stratum, 2, _FEWEST_BLOCKS)
        blocks = np.random.default_rng(0).permutation(blocks.max() + 1)[blocks] % _MOST_BLOCKS
        found = []
        for held in repeats:
            pairs, score = FoldPairs(response, held.fold), held.score
            without = (pairs.concordance(score, blocks != k) for k in range(blocks.max() + 1))
            found.append([pairs.concordance(score), *without])
        values, rest = np.hsplit(np.array(found), [1])
        rest = np.where(np.isnan(rest), 0.5, rest)
        influence = rest.mean(axis=1, keepdims=True) - rest
        return cls(values.ravel(), influence * np.sqrt(1 - 1 / influence.shape[1]))

    def minus(self, other: Self) -> Self:
        mine, theirs = (
            x.influence[: min(len(self.values), len(other.values))] for x in (self, other)
        )
        return type(self)(np.array([self.values.mean() - other.values.mean()]), mine - theirs)

    @property
    def quantile(self) -> float:
        return float(stdtrit(self.influence.shape[1] - 1, 0.975))

    def variance(self, n_folds: int) -> float:
        usual = np.sum(self.influence.mean(axis=0) ** 2)
        between = self.influence.var(axis=0, ddof=1).sum()
        return float(usual + min(n_folds * between, usual))


def effective_sample_size(response: Response) -> float:
    """How many independent rows of two even classes would give a concordance as precise."""
    rows = response.weight.sum() ** 2 / np.sum(response.weight**2)
    return float(response.effective_weight.sum() / rows / (3 * null_variance(response)))


def interval(response: Response, jackknife: Jackknife, n_folds: int) -> tuple[float, float]:
    """Return a 95% interval for the concordance, on new rows, of the fit to all these rows."""
    share, rows = float(jackknife.values.mean()), effective_sample_size(response)
    # Scores that misplace no row show no variance, so one misplaced row is added to those seen.
    n = (share * (1 - share) + 1 / rows) / (jackknife.variance(n_folds) + 1 / rows**2)
    return wilson(share, n, jackknife.quantile)
