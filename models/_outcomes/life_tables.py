"""Kaplan and Meier's estimates: of survival, of censoring, and for groups of rows by their risk."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from .._risk.outcome import Response
from .._support.intervals import Z_95


class LifeTable(NamedTuple):
    """Sums of the rows' weights at each distinct time, in rising order."""

    times: np.ndarray
    place: np.ndarray  # each row's position among the times
    events: np.ndarray
    losses: np.ndarray  # the rows censored then
    at_risk: np.ndarray

    @classmethod
    def of(cls, response: Response, weight: np.ndarray) -> Self:
        """`weight` may have several columns, and the sums then have them too."""
        times, place = np.unique(-response.value, return_inverse=True)
        events, losses = (
            csr_array((1.0 * x, (place, np.arange(place.size)))) @ weight
            for x in (~response.censored, response.censored)
        )
        return cls(times, place, events, losses, np.cumsum((events + losses)[::-1], axis=0)[::-1])

    @property
    def survival(self) -> np.ndarray:
        """The chance to outlast each time."""
        return np.cumprod(np.maximum(1 - self.events / self.at_risk, 0), axis=0)

    @property
    def uncensored(self) -> np.ndarray:
        """G(t-), the chance not to be censored before each time. At one time, events come first."""
        later, kept = self.at_risk[1:], np.ones_like(self.at_risk)
        np.divide(later, later + self.losses[:-1], out=kept[1:], where=later > 0)
        return np.cumprod(kept, axis=0)

    @np.errstate(divide="ignore", invalid="ignore")
    def band(self) -> tuple[np.ndarray, np.ndarray]:
        """Return pointwise 95% limits of `survival`: Greenwood's, on the scale of log(-log)."""
        survival, left = self.survival, np.maximum(self.at_risk - self.events, 0)
        spread = np.sqrt(np.cumsum(self.events / (self.at_risk * left))) / -np.log(survival)
        lower, upper = (survival ** np.exp(z * spread) for z in (Z_95, -Z_95))
        # A curve that reaches zero has no variance, so it keeps its last upper limit.
        return np.where(survival > 0, lower, 0), np.where(survival > 0, upper, np.r_[1, upper[:-1]])


def equal_cuts(score: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the scores that part rows into equal groups, or into fewer if ties demand that."""
    values, counts = np.unique(score, return_counts=True)
    group = np.floor((np.cumsum(counts) - counts / 2) / score.size * n_groups)
    return (values[:-1] + np.diff(values) / 2)[np.diff(group) > 0]


def curves_by_risk(response: Response, score: np.ndarray, cuts: np.ndarray) -> pd.DataFrame:
    """Return the survival of the rows between each two cuts, from the lowest scores up."""
    group, curves = np.searchsorted(cuts, score), {}
    for k in np.unique(group).tolist():
        own = response.take(np.flatnonzero(group == k))
        table, rows = (LifeTable.of(own, x) for x in (own.effective_weight, np.ones(len(own))))
        lower, upper = table.band()
        counts = {"at_risk": rows.at_risk, "events": rows.events, "censored": rows.losses}
        curve = pd.DataFrame(counts, index=table.times).astype(int).assign(lower=lower, upper=upper)
        curve.insert(0, "survival", table.survival)
        curves[k + 1] = curve
    return pd.concat(curves, names=["group", "time"])
