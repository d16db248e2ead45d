"""How far a cross-validated concordance can lie from the fitted model's true one."""

from typing import NamedTuple, Self

import numpy as np

from .._risk.blocks import join_small_strata
from .._risk.count import concordance
from .._risk.outcome import Response
from .._risk.smoothing import null_standard_error
from .._support.intervals import wilson

# The jackknife leaves out one cluster at a time, or one of this many blocks of clusters.
_MOST_BLOCKS = 200


class Jackknife(NamedTuple):
    """The concordance of each repeat's held-out scores, and each block of rows' influence on it."""

    values: np.ndarray  # for each repeat
    influence: np.ndarray  # a row a repeat; its squares add up to the variance on new rows

    @classmethod
    def of(cls, response: Response, scores: np.ndarray) -> Self:
        clusters = join_small_strata(response.cluster, response.stratum, 2)
        blocks = np.random.default_rng(0).permutation(clusters.max() + 1)[clusters] % _MOST_BLOCKS
        values = np.array([concordance(response, score) for score in scores])
        without = np.tile(values[:, None], blocks.max() + 1)
        for block in range(blocks.max() + 1):
            rows = np.flatnonzero(blocks != block)
            if (rest := response.take(rows)).outcome.n_pairs > 0:
                without[:, block] = [concordance(rest, score[rows]) for score in scores]
        influence = without.mean(axis=1, keepdims=True) - without
        return cls(values, influence * np.sqrt(1 - 1 / influence.shape[1]))

    def minus(self, other: Self) -> Self:
        mine, theirs = (
            x.influence[: min(len(self.values), len(other.values))] for x in (self, other)
        )
        return type(self)(np.array([self.values.mean() - other.values.mean()]), mine - theirs)

    def variance(self, n_folds: int) -> float:
        """Return the variance of the mean over the repeats.

        The jackknife treats the held-out scores as fixed. But each row is also a training row for
        the others, which correlates the folds' errors. That covariance is about the part of the
        variance that comes from the choice of training rows. Two repeats differ in 1 / n_folds of
        a row's training rows, so it is estimated by n_folds times the variance of the influences
        between repeats, and capped at the jackknife's own variance.
        """
        usual = np.sum(self.influence.mean(axis=0) ** 2)
        between = self.influence.var(axis=0, ddof=1).sum()
        return float(usual + min(n_folds * between, usual))


def effective_sample_size(response: Response) -> float:
    """How many independent rows of two even classes would give a concordance as precise."""
    order = np.random.default_rng(0).permutation(response.cluster.max() + 1)[response.cluster]
    return 1 / (3 * null_standard_error(response, order) ** 2 + 1e-12)


def interval(response: Response, jackknife: Jackknife, n_folds: int) -> tuple[float, float]:
    """Return a 95% interval for the concordance, on new rows, of the fit to all these rows."""
    share, rows = float(jackknife.values.mean()), effective_sample_size(response)
    # Scores that misplace no row show no variance, so one misplaced row is added to those seen.
    n = (share * (1 - share) + 1 / rows) / (jackknife.variance(n_folds) + 1 / rows**2)
    return wilson(share, n)
