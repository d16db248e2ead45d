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

# Pairs within clusters get extra weight if one of these would raise the effective sample size by
# the first factor. They then get twice the least that brings it to this share of its maximum, since
# the rule for lambda trusts a few clusters less than their variance alone would say.
_EXTRA_WEIGHTS, _LEAST_GAIN, _ENOUGH = np.r_[0, 2 ** np.arange(-2, 20, 0.25)], 3.0, 0.95

# The rule of three: where no row or cluster is misplaced, up to three might have been.
UNSEEN_UNITS = 3


class Outcome(NamedTuple):
    """Rows sorted by stratum, and within one from the highest outcome down.

    Row i should outscore each row j of its stratum that has a later level. If it does not, the
    pair adds ``lead[i] * trail[j]`` to the discordance, and half of that if they tie.
    """

    strata: np.ndarray  # stratum s holds the rows strata[s]:strata[s + 1]
    level: np.ndarray  # 0, 1, ... within each stratum
    lead: np.ndarray
    trail: np.ndarray
    rows: np.ndarray  # if rows are listed twice, the position of each entry's score; else empty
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
    return by_row(outcome, outcome.lead * below - outcome.trail * above)


def by_row(outcome: Outcome, values: np.ndarray) -> np.ndarray:
    """Add up the entries of each row."""
    return np.bincount(outcome.rows, values) if outcome.rows.size else values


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
    extra: np.ndarray  # a pair within a cluster counts 1 + this many times; the same in all rows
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
            "extra": np.zeros(n),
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
        return replace(self.plain(), stratum=np.unique(cells, return_inverse=True)[1])

    def separable(self) -> Self:
        """If all rows are of one group, let them count as independent: no pair reaches outside."""
        return self if np.ptp(self.cluster) else replace(self, cluster=self.original)

    def plain(self) -> Self:
        """Give pairs within clusters no extra weight, as a concordance requires."""
        return replace(self, extra=np.zeros(len(self))) if self.extra.any() else self

    def balanced(self) -> Self:
        """Give pairs within clusters extra weight, as generalised least squares would.

        Among a few large clusters that differ, nearly all pairs repeat the same few comparisons of
        one cluster with another. Those would drown the evidence from within each.
        """
        if (count := np.unique(self.cluster).size) == np.unique(self.original).size:
            return self
        plain = self.plain()
        overall, inner = np.empty((2, len(self)))
        for net, own in (overall, plain), (inner, self.within(self.cluster)):
            net[own.order] = net_pairs(own.outcome)

        def size(net: np.ndarray) -> float:
            squares = (np.sum(np.bincount(x, net) ** 2) for x in (self.cluster, self.original))
            return float(np.abs(net).sum() ** 2 / (max(squares) or 1.0))

        sizes = np.array([size(overall + extra * inner) for extra in _EXTRA_WEIGHTS])
        if not sizes.max() * (1 + UNSEEN_UNITS / count) > _LEAST_GAIN * sizes[0]:
            return plain
        extra = 2 * _EXTRA_WEIGHTS[np.argmax(sizes >= _ENOUGH * sizes.max())]
        return replace(self, extra=np.full(len(self), extra))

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
        """Subtract from each column its weighted mean in each stratum.

        As far as the pairs lie within clusters, subtract each cluster's mean too.
        """
        columns = columns - self._means(columns, self.stratum)
        if not self.extra.any():
            return columns
        cell = self.within(self.cluster).stratum
        inner, total = (np.bincount(x, self.weight)[x] for x in (cell, self.stratum))
        share = self.extra * inner / (self.extra * inner + total)
        return columns - share[:, None] * self._means(columns, cell)

    def _means(self, columns: np.ndarray, labels: np.ndarray) -> np.ndarray:
        labels, weight = np.unique(labels, return_inverse=True)[1], self.effective_weight
        shares = weight / np.bincount(labels, weight)[labels]
        return (csr_array((shares, (labels, np.arange(len(self))))) @ columns)[labels]

    @cached_property
    def order(self) -> np.ndarray:
        """The rows in the order of `outcome`."""
        return np.lexsort((self.censored, -self.value, self.stratum))

    @cached_property
    def outcome(self) -> Outcome:
        rows = self.take(self.order)
        if self.extra.any():
            return _with_inner_pairs(rows.plain().outcome, rows.within(rows.cluster), self.extra[0])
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
            rows=np.zeros(0, np.intp),
            n_high=int(np.sum(level == 0)) if plain else 0,
            n_pairs=float(lead @ later),
            risk_per_pair=2 / ordered_pairs if ordered_pairs > 0 else 0.0,
        )


def _with_inner_pairs(first: Outcome, inner: Response, extra: float) -> Outcome:
    """List the rows once more, with their clusters as strata and this weight on each pair."""
    second, n = inner.outcome, len(inner)
    if not second.n_pairs > 0:
        return first
    return Outcome(
        strata=np.r_[first.strata, n + second.strata[1:]],
        level=np.r_[first.level, second.level],
        lead=np.r_[first.lead, extra * second.lead],
        trail=np.r_[first.trail, second.trail],
        rows=np.r_[np.arange(n), inner.order],
        n_high=0,
        n_pairs=first.n_pairs + extra * second.n_pairs,
        risk_per_pair=1 / (1 / first.risk_per_pair + extra / second.risk_per_pair),
    )
