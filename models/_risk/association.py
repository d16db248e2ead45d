"""Each covariate's association with the outcome by itself: its concordance, and a rank test.

The test statistic is T = sum of g * r over the rows that have a value. Here g is the outcome's
`contrast`, and r is the covariate's rank within its stratum, centred. That is the Mann-Whitney test
for two classes, Spearman's for amounts, and Gehan's for survival times.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.stats import chi2

from .count import count_pairs
from .outcome import Response, contrast

_CELLS_AT_ONCE = 2**18


def _summer(labels: np.ndarray) -> csr_array:
    """Return the matrix that adds up the rows of each label."""
    codes = np.unique(labels, return_inverse=True)[1]
    return csr_array((np.ones(codes.size), (codes, np.arange(codes.size))))


def _ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.divide(a, b, out=np.zeros(np.broadcast(a, b).shape), where=b > 0)


def _permutation_variance(
    g: np.ndarray, r: np.ndarray, seen: np.ndarray, blocks: csr_array
) -> np.ndarray:
    """The variance of the sum of g * r when the rows that are `seen` are permuted within blocks."""
    n = blocks @ seen
    squares = [blocks @ x**2 - _ratio((blocks @ x) ** 2, n) for x in (g, r)]
    return _ratio(squares[0] * squares[1], n - 1).sum(axis=0).clip(0)


class RankTest:
    """Tests the columns of any table against one outcome. Rows are in the outcome's order."""

    def __init__(self, response: Response) -> None:
        self.response, self.contrast = (
            response.plain(),
            contrast(response.balanced().outcome)[:, None],
        )
        self.weight = response.effective_weight[:, None]
        self.strata, self.clusters = _summer(response.stratum), _summer(response.cluster)
        # A cell is the rows of one cluster in one stratum.
        cell = response.within(response.cluster).stratum
        first = np.unique(cell, return_index=True)[1]
        # The ways to permute: rows within the first grouping, and those groups within the second.
        self.schemes = [(_summer(cell), _summer(response.stratum[first]))]
        if first.size > (n_clusters := self.clusters.shape[0]):
            self.schemes.append((self.clusters, _summer(np.zeros(n_clusters))))
        self.stratum_size = self.strata.T @ self.strata.sum(axis=1)[:, None]
        alone = self.clusters.shape[0] == len(response)
        exchangeable = alone and not (np.ptp(response.weight) or response.censored.any())
        # The units of the sandwich variance. A few large groups can hide the copies within them.
        self.units = [] if exchangeable else [self.clusters]
        if n_clusters < (copies := _summer(response.original)).shape[0] < len(response):
            self.units.append(copies)
        # For two plain classes, T moves in steps, and half a step is the continuity correction.
        self.correction = (
            np.ptp(self.contrast) / (2 * len(response)) * (response.outcome.n_high > 0)
        )

    def ranks(self, values: np.ndarray) -> np.ndarray:
        """Mid-ranks within each stratum, over its size. A missing cell stays NaN."""
        ranks = pd.DataFrame(values).groupby(self.response.stratum).rank().to_numpy()
        return ranks / self.stratum_size

    def _means(self, weighted: np.ndarray, seen: np.ndarray) -> np.ndarray:
        return self.strata.T @ _ratio(self.strata @ weighted, self.strata @ (self.weight * seen))

    def centre(self, r: np.ndarray) -> np.ndarray:
        """Subtract each stratum's weighted mean. A missing cell becomes zero."""
        seen, r = ~np.isnan(r), np.nan_to_num(r)
        return seen * (r - self._means(self.weight * r, seen))

    def squared_z(self, r: np.ndarray) -> np.ndarray:
        """Return T^2 over its variance when the column has nothing to do with the outcome.

        That variance is from permuting rows within cells, and cells within strata; or, if
        it is larger, whole clusters that cross strata. Rows with clusters, weights or censoring
        need not be exchangeable, so there the sandwich variance is taken if it is larger still.
        """
        seen, r = 1.0 * ~np.isnan(r), self.centre(r)
        g = seen * (self.contrast - self.weight * self._means(self.contrast * seen, seen))
        total, variance = np.sum(g * r, axis=0), np.zeros(r.shape[1])
        for groups, blocks in self.schemes:
            n = groups @ seen
            own = _permutation_variance(groups @ g, _ratio(groups @ r, n), 1.0 * (n > 0), blocks)
            if groups.shape[0] < len(r):
                own += _permutation_variance(g, r, seen, groups)
            variance = np.maximum(variance, own)
        for units in self.units:
            size, count = units @ g**2, units.shape[0]
            terms = units @ (g * r) - total * _ratio(size, size.sum(axis=0))
            variance = np.maximum(variance, np.sum(terms**2, axis=0) * count / max(count - 1, 1))
        # Rounding leaves a trace of variance in a column that is constant within the strata.
        excess = np.maximum(np.abs(total) - self.correction, 0)
        return _ratio(excess**2, np.where(variance > 1e-18 / len(r), variance, 0))

    def z(self, score: np.ndarray) -> float:
        """Return the z-score of a fitted score, positive if high values rank high.

        Its values take the place of ranks, which would hide a large effect in a few rows.
        """
        values = score[:, None] / (np.sqrt(12) * score.std() or 1.0)
        sign = np.sign(np.sum(self.contrast * self.centre(values)))
        return float(sign * np.sqrt(self.squared_z(values)[0]))

    def levels(self, codes: np.ndarray) -> tuple[np.ndarray, float]:
        """For levels in no order, return each row's level's mean outcome, and the p-value.

        With exchangeable rows this is Pearson's or Kruskal and Wallis's test. Otherwise each level
        is corrected for its own design effect, after Rao and Scott.
        """
        seen, statistic, df = ~np.isnan(codes), 0.0, 0.0
        levels, means = np.unique(codes[seen]), np.full(codes.size, np.nan)
        for part in np.array_split(levels, 1 + levels.size * codes.size // _CELLS_AT_ONCE):
            member = codes[:, None] == part
            indicators = np.where(seen[:, None], member, np.nan)
            # The level's share of the degrees of freedom, which is 1 - its share of the rows.
            share = np.sum(member * self.centre(indicators), axis=0) / member.sum(axis=0)
            statistic += share @ self.squared_z(indicators / self.stratum_size)
            df += share.sum()
            mean = np.round((self.contrast.T @ member) / (self.weight.T @ member), 12)
            means[member.any(axis=1)] = mean[0, member.nonzero()[1]]
        return means, float(chi2.sf(statistic, max(df, 1.0)))

    def concordance(self, score: np.ndarray) -> float:
        """Return that of one column, over the rows that have a value; NaN if they make no pair."""
        seen = ~np.isnan(score)
        kept = () if seen.all() else (seen,)
        wrong, pairs = count_pairs(self.response, np.where(seen, score, 0), *kept)
        return 1 - wrong / pairs if pairs > 0 else np.nan

    def test(self, values: np.ndarray, unordered: Collection[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's concordance and p-value. `unordered` are the columns of levels."""
        d = values.shape[1]
        concordance, p_value = np.empty(d), np.empty(d)
        for part in np.array_split(np.arange(d), min(d, 1 + values.size // _CELLS_AT_ONCE)):
            p_value[part] = chi2.sf(self.squared_z(self.ranks(values[:, part])), 1)
            for j, score in zip(part.tolist(), values[:, part].T.copy(), strict=True):
                if j in unordered:
                    score, p_value[j] = self.levels(score)
                concordance[j] = self.concordance(score)
        return concordance, p_value
