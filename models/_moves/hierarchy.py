"""A `GroupedPrior` as arrays.

Given a base level and a level for each pathway, covariates enter independently. A covariate's log
odds are the logs of its weight and of the base odds, plus level * step for each of its pathways.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, softmax

# A level doubles the odds, unless that could move the number of a pathway's included members by
# more than so many standard deviations. A chain could not cross so wide a gap.
WIDEST_GAP = 2.5
# Every step is a multiple of this.
STEP_UNIT = np.log(2) / 16
# Past these log odds, a covariate is as good as sure to be included.
_SURE = 25.0


class Pathways(NamedTuple):
    """The prior, on the covariates that are not forced in."""

    start: np.ndarray  # pathway g holds members[start[g]:start[g + 1]]
    members: np.ndarray
    step: np.ndarray  # by pathway
    weight: np.ndarray  # by covariate; zero if it is forced
    log_base: np.ndarray  # the log of the base odds, at each base level
    log_base_mass: np.ndarray
    log_level_mass: np.ndarray  # of a pathway; at level 0 it is not enriched

    @property
    def membership(self) -> csr_array:
        """Indicators, a row a pathway and a column a covariate."""
        shape = self.start.size - 1, self.weight.size
        return csr_array((np.ones(self.members.size), self.members, self.start), shape=shape)

    def log_odds(self, levels: np.ndarray) -> np.ndarray:
        """Return each covariate's, given the pathways' levels and last the base level."""
        with np.errstate(divide="ignore"):
            own = np.where(self.weight > 0, np.log(self.weight), np.inf)
        added = np.repeat(levels[:-1] * self.step, np.diff(self.start))
        return own + self.log_base[levels[-1]] + np.bincount(self.members, added, own.size)

    def draw_levels(self, rng: np.random.Generator) -> np.ndarray:
        own, base = softmax(self.log_level_mass), softmax(self.log_base_mass)
        return np.r_[
            rng.choice(own.size, self.start.size - 1, p=own), rng.choice(base.size, p=base)
        ]

    @property
    def inclusion(self) -> np.ndarray:
        """Each covariate's prior probability of being included."""
        inclusion, free = np.ones(self.weight.size), np.flatnonzero(self.weight > 0)
        weights, by_weight = np.unique(self.weight[free], return_inverse=True)
        log_odds, inclusion[free] = np.log(weights[:, None]) + self.log_base, 0
        mass, kind = self._gains(int((_SURE - log_odds.min(initial=0)) / STEP_UNIT))
        for gain in np.flatnonzero(mass.max(axis=0) > 1e-12):
            chance = expit(log_odds + gain * STEP_UNIT) @ softmax(self.log_base_mass)
            inclusion[free] += mass[kind[free], gain] * chance[by_weight]
        return inclusion

    def _gains(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Tabulate the chance that its pathways add 0, 1, ... `most` units to a covariate.

        Returns the table's distinct rows, and which of them is each covariate's.
        """
        units, which = np.unique(np.rint(self.step / STEP_UNIT).astype(int), return_inverse=True)
        counts = self.membership.T @ np.eye(units.size)[which]
        counts, kind = np.unique(counts, axis=0, return_inverse=True)
        mass, levels = np.zeros((len(counts), most + 1)), softmax(self.log_level_mass)
        mass[:, 0], (before, level) = 1, np.indices((most + 1, levels.size)).reshape(2, -1)
        for unit, own in zip(units, counts.T, strict=True):
            after = np.minimum(before + unit * level, most)
            transition = csr_array((levels[level], (before, after)))
            for earlier in range(int(own.max())):
                mass[own > earlier] = mass[own > earlier] @ transition
        return mass, kind
