"""How far a figure measured on held-out rows can lie from the fitted model's true one."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit
from scipy.stats import rankdata

from .._inference.folds import null_variance
from .._inference.held_out import FoldPairs, HeldOut
from .._outcomes.regressions import Statistic
from .._risk.blocks import join_small_strata
from .._risk.outcome import Response
from .._support.intervals import wilson

# The jackknife leaves out one cluster at a time, or one of this many blocks of clusters.
_MOST_BLOCKS = 200
# More blocks make the variance depend less on which rows share one. A fine jackknife has as many
# as keep blocks times rows to this number, within these limits.
_FINE_CELLS, _FINE_BLOCKS = 5 * 10**6, (50, 1000)
# It also leaves out matched sets whole, as long as there are this many blocks.
_FEWEST_BLOCKS = 15
_CELLS_AT_ONCE = 2**19
FEWEST_ROWS = 10


def check_enough_rows(response: Response) -> None:
    if (count := np.unique(response.original).size) < FEWEST_ROWS:
        raise ValueError(f"An interval needs at least {FEWEST_ROWS} distinct rows; got {count}.")


class Blocks(NamedTuple):
    """The sets of rows that a jackknife leaves out in turn."""

    labels: np.ndarray  # of each row
    size: int

    @classmethod
    def of(cls, response: Response, fine: bool = False) -> Self:
        most = np.clip(_FINE_CELLS // len(response), *_FINE_BLOCKS) if fine else _MOST_BLOCKS
        labels = join_small_strata(response.cluster, response.stratum, 2, _FEWEST_BLOCKS)
        labels = np.random.default_rng(0).permutation(labels.max() + 1)[labels] % most
        return cls(labels, int(labels.max()) + 1)


class Jackknife(NamedTuple):
    """A figure from each repeat's held-out scores, and each block of rows' influence on it."""

    values: np.ndarray  # for each repeat
    influence: np.ndarray  # its squares add up to the variance, if the folds' models were fixed
    # The share of the scores' variance that those models learned by chance. Selection can make the
    # estimate exceed one, and the error then grows about as its root.
    noise: float

    @classmethod
    def of(
        cls, response: Response, repeats: Sequence[HeldOut], blocks: Blocks | None = None
    ) -> Self:
        """Return that of the concordance, which is NaN if no fold has a pair."""
        blocks, found = blocks or Blocks.of(response), []
        if not (response.weight.any() and response.outcome.n_pairs > 0):
            return cls(np.full(1, np.nan), np.full(blocks.size, np.nan), 0.0)
        for held in repeats:
            pairs, score = FoldPairs(response, held.fold), held.score
            without = (pairs.concordance(score, blocks.labels != k) for k in range(blocks.size))
            found.append([pairs.concordance(score), *without])
        values, rest = np.hsplit(np.array(found), [1])
        rest = np.where(np.isnan(rest), 0.5, rest)
        known = np.flatnonzero(response.weight)
        noise = np.mean([_noise_share(response.take(known), x.scores[:, known]) for x in repeats])
        return cls(values.ravel(), _influence(rest.mean(axis=0)), float(min(noise, noise**0.5)))

    @classmethod
    def of_statistic(
        cls, statistic: Statistic, weight: np.ndarray, blocks: Blocks, noise: float
    ) -> Self:
        count = min(blocks.size, 1 + blocks.size * weight.size // _CELLS_AT_ONCE)
        parts = np.array_split(np.arange(blocks.size), count)
        rest = [statistic(weight[:, None] * (blocks.labels[:, None] != part)) for part in parts]
        return cls(statistic(weight[:, None]), _influence(np.concatenate(rest)), noise)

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


def _influence(rest: np.ndarray) -> np.ndarray:
    """Given the figure without each block, return terms whose squares add up to its variance."""
    return (rest.mean() - rest) * np.sqrt(1 - 1 / rest.size)


def _noise_share(response: Response, scores: np.ndarray) -> float:
    """Estimate it from the rank correlations of k folds' models, given a row of scores for each.

    Two of them differ in 1 / (k - 1) of their training rows, and so in that share of their noise.
    """
    if len(scores) == 1:
        return 0.0
    ranks = response.centre(rankdata(scores, axis=1).T)
    ranks /= np.linalg.norm(ranks, axis=0) + 1e-9
    correlations = (ranks.T @ ranks)[np.triu_indices(len(scores), 1)]
    return float((len(scores) - 1) * (1 - correlations.mean()))


def effective_sample_size(response: Response) -> float:
    """How many independent rows of two even classes would give a concordance as precise."""
    rows = response.weight.sum() ** 2 / np.sum(response.weight**2)
    return float(response.effective_weight.sum() / rows / (3 * null_variance(response)))


def interval(response: Response, jackknife: Jackknife) -> tuple[float, float]:
    """Return a 95% interval for the concordance, on new rows, of the model that is judged."""
    share, rows = float(jackknife.values.mean()), effective_sample_size(response)
    # Scores that misplace no row show no variance, so one misplaced row is added to those seen.
    n = (share * (1 - share) + 1 / rows) / (jackknife.variance + 1 / rows**2)
    return wilson(share, n, jackknife.quantile)
