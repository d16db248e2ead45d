"""The outcome record: which pairs of rows are compared, and how much each pair counts.

Each outcome family fills in a `Response`, and the risk is computed from that alone. So the count,
its derivatives and the moves are the same for all families.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from concordant._clusters import effective_weights


class Outcome(NamedTuple):
    """Rows sorted by stratum, and within one from the highest outcome down.

    Row i should outscore each row j of its stratum that has a later level. If it does not, the
    pair adds ``lead[i] * trail[j]`` to the discordance, and half of that if they tie.
    """

    strata: np.ndarray  # stratum s holds the rows strata[s]:strata[s + 1]
    level: np.ndarray  # 0, 1, ... within each stratum
    lead: np.ndarray
    trail: np.ndarray
    n_high: int  # if there are just two levels and all weights are one, the first's rows; else 0
    n_pairs: float  # the weight of the pairs that are compared
    risk_per_pair: float  # L_n is this times the discordance


def net_pairs(outcome: Outcome) -> np.ndarray:
    """For each row, the weight of the pairs that it should win, less those it should lose."""
    first, sizes = outcome.strata[:-1], np.diff(outcome.strata)
    opens = np.r_[True, np.diff(outcome.level) != 0]
    opens[first] = True
    block = np.cumsum(opens) - 1
    lead, trail = (np.r_[0, np.bincount(block, x).cumsum()] for x in (outcome.lead, outcome.trail))
    above = lead[block] - np.repeat(lead[block[first]], sizes)
    below = np.repeat(trail[block[first + sizes - 1] + 1], sizes) - trail[block + 1]
    return outcome.lead * below - outcome.trail * above


def contrast(outcome: Outcome) -> np.ndarray:
    """Return `net_pairs`, scaled to length one.

    This is the direction of steepest descent of the smoothed risk at a constant score. For two
    classes it is the centred label, and for times Gehan's score.
    """
    net = net_pairs(outcome)
    return net / (np.linalg.norm(net) or 1.0)


@dataclass(frozen=True)
class Response:
    """What is known of each row's outcome, in the order of the user's table."""

    value: np.ndarray  # a row should outscore those of lower value
    censored: np.ndarray  # the row's value is known only to be lower than the one given
    weight: np.ndarray  # positive; a pair counts by the product of its rows'
    emphasis: np.ndarray  # a further weight of the pairs in which the row is the higher
    stratum: np.ndarray  # rows are compared only within one
    stratum_name: np.ndarray  # the user's label as text; empty if no strata were given
    cluster: np.ndarray  # rows of different clusters are independent
    original: np.ndarray  # only the copies of a row share one; they lie in one cluster

    @classmethod
    def of(cls, value: np.ndarray, **known: np.ndarray | None) -> Self:
        """Describe exact, independent rows of equal weight in one stratum, unless `known`."""
        n = len(value)
        usual: dict[str, Any] = {
            "censored": np.zeros(n, dtype=bool),
            "weight": np.ones(n),
            "emphasis": np.ones(n),
            "stratum": np.zeros(n, dtype=np.intp),
            "stratum_name": np.full(n, ""),
            "cluster": np.arange(n),
            "original": np.arange(n),
        }
        given = {name: x for name, x in known.items() if x is not None}
        return cls(np.asarray(value, dtype=np.float64), **usual | given)

    def __len__(self) -> int:
        return self.value.size

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def within(self, labels: np.ndarray) -> Self:
        """Compare only rows that also share one of these labels, which are whole numbers."""
        cells = self.stratum * (labels.max() + 1) + labels
        return replace(self, stratum=np.unique(cells, return_inverse=True)[1])

    def has_pairs(self, rows: np.ndarray) -> bool:
        """Whether some two of these rows can be compared."""
        return bool(rows.size and self.take(rows).outcome.n_pairs > 0)

    @cached_property
    def effective_weight(self) -> np.ndarray:
        """The weights, scaled to add up to the effective number of independent rows.

        Copies count once. Larger clusters divide that number by the design effect of the outcome,
        so a cluster counts as one row only if its rows have the same outcome.
        """
        least, most = (effective_weights(self.weight, x) for x in (self.cluster, self.original))
        count = np.unique(self.cluster).size
        if count == np.unique(self.original).size:
            return most
        net = net_pairs(self.outcome)
        between, within = (
            np.sum(np.bincount(x[self.order], net) ** 2) for x in (self.cluster, self.original)
        )
        if count == 1 or not within:
            return least
        return np.maximum(most / max(between / within * count / (count - 1), 1), least)

    def centre(self, columns: np.ndarray) -> np.ndarray:
        """Subtract from each column its weighted mean in each stratum."""
        stratum, weight = np.unique(self.stratum, return_inverse=True)[1], self.effective_weight
        shares = weight / np.bincount(stratum, weight)[stratum]
        return columns - (csr_array((shares, (stratum, np.arange(len(self))))) @ columns)[stratum]

    @cached_property
    def order(self) -> np.ndarray:
        """The rows in the order of `outcome`."""
        return np.lexsort((self.censored, -self.value, self.stratum))

    @cached_property
    def outcome(self) -> Outcome:
        rows = self.take(self.order)
        opens = np.r_[True, np.diff(rows.stratum) != 0]
        strata = np.r_[np.flatnonzero(opens), len(self)]
        # A censored row outranks nobody, so it can share a level with the exact rows after it.
        drops = np.r_[False, (np.diff(rows.value) != 0) | rows.censored[1:]]
        drops[1:] &= ~rows.censored[:-1]
        block = np.cumsum(opens | drops) - 1
        level = block - np.repeat(block[strata[:-1]], np.diff(strata))

        trail = rows.weight / rows.weight.max()
        lead = np.where(rows.censored, 0.0, trail * rows.emphasis)
        own = np.bincount(block, trail)
        later = np.repeat(np.cumsum(own)[block[strata[1:] - 1]], np.diff(strata))
        later -= np.cumsum(own)[block]
        ordered_pairs = (np.add.reduceat(trail, strata[:-1]) ** 2).sum() - trail @ trail
        plain = block[-1] == level[-1] == 1 and (lead == 1).all() and (trail == 1).all()
        return Outcome(
            strata=strata,
            level=level.astype(np.uint32),
            lead=lead,
            trail=trail,
            n_high=int(np.sum(level == 0)) if plain else 0,
            n_pairs=float(lead @ later),
            risk_per_pair=2 / ordered_pairs if ordered_pairs > 0 else 0.0,
        )
