"""How far a cross-validated concordance can lie from the fitted model's true one."""

from typing import NamedTuple, Self

import numpy as np
from scipy.stats import norm

from .._outcomes.reading import whole_sets
from .._risk.count import concordance
from .._risk.outcome import Response
from .._risk.smoothing import chance_error

Z = float(norm.ppf(0.975))
# The jackknife leaves out one unit at a time, or one of this many lots of units.
_MOST_LOTS = 200


class Jackknife(NamedTuple):
    """The concordance of each repeat's held-out scores, and what each lot of rows adds to it."""

    values: np.ndarray  # for each repeat
    influence: np.ndarray  # a row a repeat; its squares add up to the variance on new rows

    @classmethod
    def of(cls, response: Response, scores: np.ndarray) -> Self:
        units = np.unique(whole_sets(response, 2), return_inverse=True)[1]
        lots = np.random.default_rng(0).permutation(units.max() + 1)[units] % _MOST_LOTS
        values = np.array([concordance(response, score) for score in scores])
        without = np.tile(values[:, None], lots.max() + 1)
        for lot in range(lots.max() + 1):
            rows = np.flatnonzero(lots != lot)
            if (rest := response.take(rows)).outcome.n_pairs > 0:
                without[:, lot] = [concordance(rest, score[rows]) for score in scores]
        influence = without.mean(axis=1, keepdims=True) - without
        return cls(values, influence * np.sqrt(1 - 1 / influence.shape[1]))

    def minus(self, other: Self) -> Self:
        mine, theirs = (
            x.influence[: min(len(self.values), len(other.values))] for x in (self, other)
        )
        return type(self)(np.array([self.values.mean() - other.values.mean()]), mine - theirs)

    def variance(self, n_folds: int) -> float:
        """Return the variance of the mean over the repeats.

        Two rows each help to score the other, so the part of a score that comes from the luck of
        the training rows counts twice, and the usual variance counts it once. That part shows in
        how a row's influence moves between repeats, which exchange 1 / n_folds of the rows.
        """
        usual = np.sum(self.influence.mean(axis=0) ** 2)
        between = self.influence.var(axis=0, ddof=1).sum()
        return float(usual + min(n_folds * between, usual))


def wilson(share: float, n: float, z: float = Z) -> tuple[float, float]:
    """Return Wilson's interval for a share of `n` independent trials."""
    centre, half = share + z**2 / (2 * n), z * np.sqrt((share * (1 - share) + z**2 / (4 * n)) / n)
    lower, upper = np.clip(np.array([centre - half, centre + half]) / (1 + z**2 / n), 0, 1)
    return float(min(lower, share)), float(max(upper, share))


def worth_in_rows(response: Response) -> float:
    """How many independent rows of two even classes would give a concordance as precise."""
    order = np.random.default_rng(0).permutation(response.unit.max() + 1)[response.unit]
    return 1 / (3 * chance_error(response, order) ** 2 + 1e-12)


def interval(response: Response, jackknife: Jackknife, n_folds: int) -> tuple[float, float]:
    """Return a 95% interval for the concordance, on new rows, of the fit to all these rows."""
    share, rows = float(jackknife.values.mean()), worth_in_rows(response)
    # Scores that misplace no row show no variance, so one misplaced row is added to those seen.
    n = (share * (1 - share) + 1 / rows) / (jackknife.variance(n_folds) + 1 / rows**2)
    return wilson(share, n)
