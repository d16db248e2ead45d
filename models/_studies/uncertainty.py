"""How far a cross-validated concordance can lie from the fitted model's true one."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit
from scipy.stats import rankdata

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
    influence: np.ndarray  # its squares add up to the variance, if the folds' models were fixed
    # The share of the scores' variance that those models learned by chance. Selection can make the
    # estimate exceed one, and the error then grows about as its root.
    noise: float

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
        influence = influence.mean(axis=0) * np.sqrt(1 - 1 / influence.shape[1])
        noise = np.mean([_noise_share(response, held.scores) for held in repeats])
        return cls(values.ravel(), influence, float(min(noise, noise**0.5)))

    def minus(self, other: Self) -> Self:
        difference = np.array([self.values.mean() - other.values.mean()])
        return type(self)(
            difference, self.influence - other.influence, max(self.noise, other.noise)
        )

    @property
    def quantile(self) -> float:
        return float(stdtrit(self.influence.size - 1, 0.975))

    @property
    def variance(self) -> float:
        """Each row is tested, and also trains the models that test the others.

        So a chance likeness of two rows counts twice. That doubles the variance from the part of
        the score that is noise, and leaves the rest.
        """
        return float(self.influence @ self.influence * (1 + self.noise))


def _noise_share(response: Response, scores: np.ndarray) -> float:
    """Estimate it from the rank correlations of k folds' models, given a row of scores for each.

    Two of them differ in 1 / (k - 1) of their training rows, and so in that share of their noise.
    """
    ranks = response.centre(rankdata(scores, axis=1).T)
    ranks /= np.linalg.norm(ranks, axis=0) + 1e-9
    correlations = (ranks.T @ ranks)[np.triu_indices(len(scores), 1)]
    return float((len(scores) - 1) * (1 - correlations.mean()))


def effective_sample_size(response: Response) -> float:
    """How many independent rows of two even classes would give a concordance as precise."""
    rows = response.weight.sum() ** 2 / np.sum(response.weight**2)
    return float(response.effective_weight.sum() / rows / (3 * null_variance(response)))


def interval(response: Response, jackknife: Jackknife) -> tuple[float, float]:
    """Return a 95% interval for the concordance, on new rows, of the fit to all these rows."""
    share, rows = float(jackknife.values.mean()), effective_sample_size(response)
    # Scores that misplace no row show no variance, so one misplaced row is added to those seen.
    n = (share * (1 - share) + 1 / rows) / (jackknife.variance + 1 / rows**2)
    return wilson(share, n, jackknife.quantile)
