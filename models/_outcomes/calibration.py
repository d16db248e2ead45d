"""An outcome's distribution given the score: pooled over the strata, and in each large one."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from .._risk.outcome import Response
from .cumulative_link import CumulativeLink, fit_cumulative_link

# The rows' strata, as `name_strata` gives them, if they are known.
type Strata = np.ndarray | None

# A stratum gets a baseline of its own if it has this many rows, and if this many of them lack the
# commonest outcome, or would be expected to.
_LEAST_ROWS, _LEAST_RARE = 20, 5


@dataclass(frozen=True, eq=False)
class Calibration:
    pooled: CumulativeLink  # fitted as if there were no strata
    own: dict[str, CumulativeLink] = field(default_factory=dict)
    pooling: dict[str, float] = field(default_factory=dict)  # the average's weight in each
    n_strata: int = 0  # zero if the fit was given none

    @classmethod
    def fit(cls, link: str, score: np.ndarray, response: Response, shrinkage: float) -> Self:
        pooled = fit_cumulative_link(link, score, response, [np.arange(score.size)], shrinkage)[0]
        if not response.stratum_name[0]:
            return cls(pooled)
        strata = rows_by_name(response.stratum_name)
        outcome = np.where(response.censored, np.inf, response.value)
        values, counts = np.unique(outcome, return_counts=True)
        is_rare = pd.Series(outcome != values[counts.argmax()])
        sizes = pd.Series(response.original).groupby(response.stratum_name).nunique()
        rare = sizes * is_rare.groupby(response.stratum_name).mean().clip(lower=is_rare.mean())
        sizes = sizes[(sizes >= _LEAST_ROWS) & (rare >= _LEAST_RARE)]
        if sizes.empty or len(strata) == 1:
            return cls(pooled, n_strata=len(strata))
        large = [strata[name] for name in sizes.index]
        models = fit_cumulative_link(link, score, response, large, shrinkage)
        # The average counts as one rare outcome, so no outcome is impossible in any stratum.
        pooling = (1 / (1 + rare[sizes.index])).to_dict()
        return cls(pooled, dict(zip(sizes.index, models, strict=True)), pooling, len(strata))

    def split(self, strata: Strata) -> Iterator[tuple[np.ndarray, CumulativeLink, float]]:
        """Yield the rows of each stratum that has a baseline, its model and its `pooling`."""
        if strata is not None and self.own:
            for name, rows in rows_by_name(strata).items():
                if name in self.own:
                    yield rows, self.own[name], self.pooling[name]

    def below(
        self, score: np.ndarray, at: np.ndarray, strata: Strata, average: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the chance of an outcome below each of `at`, a row a score.

        `average` holds those chances for an unknown stratum; by default they are the pooled ones.
        """
        chance = self.pooled.below(score[:, None], at) if average is None else average
        for rows, model, pooling in self.split(strata):
            chance[rows] += (1 - pooling) * (model.below(score[rows, None], at) - chance[rows])
        return chance

    def shifted(self, offset: float) -> Self:
        """Return the same model of the score plus `offset`."""
        own = {name: model.shifted(offset) for name, model in self.own.items()}
        return replace(self, pooled=self.pooled.shifted(offset), own=own)


def rows_by_name(names: np.ndarray) -> dict[str, np.ndarray]:
    return pd.Series(names).groupby(names).indices
