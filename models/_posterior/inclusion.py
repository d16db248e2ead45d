"""Inclusion probabilities and their Monte Carlo errors, by batch means."""

from typing import NamedTuple, Self

import numpy as np

_BATCHES = 12
LEAST_DRAWS = 20


class Records(NamedTuple):
    """For each draw, chain after chain, a value for each of some covariates."""

    sizes: np.ndarray
    covariates: np.ndarray
    values: np.ndarray | None = None  # one, by default

    def sums(self, lengths: np.ndarray, seen: np.ndarray, d: int) -> np.ndarray:
        """Add up the values of the covariates `seen`, in batches of draws of these `lengths`."""
        ends = np.cumsum(self.sizes)[np.cumsum(lengths)[:-1] - 1]
        values = [None] * lengths.size if self.values is None else np.split(self.values, ends)
        parts = zip(np.split(self.covariates, ends), values, strict=True)
        return np.array([np.bincount(own, weights, d)[seen] for own, weights in parts])


class Inclusion(NamedTuple):
    """Each covariate's estimate. Where there are too few draws to tell, its errors are NaN."""

    mean: np.ndarray
    error: np.ndarray
    spread: np.ndarray  # the range of the chains' estimates

    @classmethod
    def estimate(
        cls, d: int, n_chains: int, included: Records, conditional: Records | None = None
    ) -> Self:
        """Average the indicators. Their excess over `conditional` probabilities has a mean of zero,
        and serves as a control variate.
        """
        n, counts = included.sizes.size, np.bincount(included.covariates, minlength=d)
        if n < LEAST_DRAWS * n_chains:
            return cls(counts / n, *np.full((2, d), np.nan))
        seen, length = np.flatnonzero(counts), n // n_chains
        lengths = np.tile(np.bincount(np.arange(length) * _BATCHES // length), n_chains)
        batches = lengths, seen, d
        means, found = included.sums(*batches) / lengths[:, None], np.zeros((3, d))
        found[0] = counts / n
        if conditional is not None:
            tried = conditional._replace(values=None).sums(*batches)
            excess = (tried > 0) * (means - conditional.sums(*batches) / np.maximum(tried, 1))
            centred = excess - excess.mean(axis=0)
            slope = np.sum(centred * means, axis=0) / (np.sum(centred**2, axis=0) + 1e-12)
            excess *= slope.clip(0, 1)
            means -= excess
            found[0, seen] -= lengths @ excess / n
        found[1, seen] = means.std(axis=0, ddof=1 + (conditional is not None)) / len(means) ** 0.5
        found[2, seen] = np.ptp(means.reshape(n_chains, _BATCHES, -1).mean(axis=1), axis=0)
        return cls(found[0].clip(0, 1), found[1], found[2])

    def take(self, covariates: np.ndarray) -> Self:
        return type(self)(*(x[covariates] for x in self))
