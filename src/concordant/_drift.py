"""Warn when a batch to be scored is unlike the training rows in the columns that matter."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.stats import hypergeom

from concordant._cautions import warn_if_outside, worth_naming
from concordant._columns import distinct_levels
from concordant._containers import as_table, column_labels, column_values
from concordant._table import Schema
from concordant._text import folded, quote

# The level of Fisher's test that a count has fallen. It is applied to every column of every batch.
_SIGNIFICANCE = 1e-6
# Fewer cells than this can be one subject's, so they say nothing of the source of a batch.
_FEWEST_CELLS = 5


class Tally(NamedTuple):
    """The training values of one column."""

    values: np.ndarray  # NaN for missing; for categories the codes, or -1 for several together
    counts: np.ndarray  # the rows of each
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Profile:
    """What some columns held at fit.

    Attributes
    ----------
    schema : Schema
        That of the training table.
    columns : ndarray of int
        The columns' positions in it.
    importance : ndarray of float
        Each one's share of the predictions' variance. Faults are reported if the columns that
        have them matter together.
    low, high : ndarray of float
        The least and the greatest value, or code.
    present : ndarray of float
        The number of cells that were not missing, out of `n_rows`.
    levels : dict of int to ndarray
        For each categorical column, by its place in `columns`, the number of rows of each level.
    n_rows : int
        The number of training rows.
    """

    schema: Schema
    columns: np.ndarray
    importance: np.ndarray
    low: np.ndarray
    high: np.ndarray
    present: np.ndarray
    levels: dict[int, np.ndarray]
    n_rows: int

    @classmethod
    def of(cls, values: np.ndarray, schema: Schema, columns: np.ndarray) -> Self:
        """Describe some columns of a training table, each of which matters."""
        tallies = {}
        for j in columns.tolist():
            distinct, counts = np.unique(values[:, j], return_counts=True)
            tallies[j] = Tally(distinct, counts, distinct[0], np.fmax.reduce(distinct))
        return cls.of_tallies(tallies, schema, np.ones(columns.size))

    @classmethod
    def of_tallies(
        cls, tallies: Mapping[int, Tally], schema: Schema, importance: np.ndarray
    ) -> Self:
        """Describe the columns at the positions that are the keys of `tallies`."""
        levels = {
            i: np.bincount(x[x >= 0].astype(np.intp), counts[x >= 0], len(schema.levels[j]))
            for i, (j, (x, counts, _, _)) in enumerate(tallies.items())
            if j in schema.levels
        }
        return cls(
            schema,
            np.array(list(tallies), dtype=np.intp),
            importance,
            np.array([tally.low for tally in tallies.values()]),
            np.array([tally.high for tally in tallies.values()]),
            np.array([counts[~np.isnan(x)].sum() for x, counts, _, _ in tallies.values()], float),
            levels,
            max((int(tally.counts.sum()) for tally in tallies.values()), default=1),
        )

    @cached_property
    def _names(self) -> np.ndarray:
        return np.array(self.schema.names, dtype=object)[self.columns]

    def warn(self, X: Any, values: np.ndarray, stacklevel: int = 2) -> None:
        """Warn of a batch `X`, whose `columns` were read as `values`. A column is named once."""
        named = np.zeros(self.columns.size, dtype=bool)
        is_sample = len(values) >= _FEWEST_CELLS and not _is_one_case(values)

        def report(findings: dict[int, str], advice: str) -> None:
            if leading := worth_naming(np.fromiter(findings, np.intp), self.importance).tolist():
                more = f" So it is in {len(leading) - 3} more columns." * (len(leading) > 3)
                text = " ".join(findings[i] for i in leading[:3])
                warnings.warn(f"{text}{more} {advice}", UserWarning, stacklevel=stacklevel + 2)
                named[leading] = True

        report(
            self._blank_columns(values) if is_sample else {},
            "The results may mislead. Check that the values were loaded and joined as at fit.",
        )
        lost = {}
        for i in self.levels.keys() - set(np.flatnonzero(named).tolist()):
            unseen = self._unseen_levels(X, values[:, i], i)
            lost[i] = self._respelt_level(unseen, i)
            if is_sample and not lost[i]:
                lost[i] = self._lost_level(values[:, i], unseen, i)
        report(
            {i: finding for i, finding in lost.items() if finding},
            "Such rows do not get that level's effect. Check that it is spelt as at fit.",
        )
        rest = np.flatnonzero(~named) if named.any() else slice(None)
        warn_if_outside(
            values[:, rest],
            self.low[rest],
            self.high[rest],
            self._names[rest],
            importance=self.importance[rest],
            stacklevel=stacklevel + 1,
        )

    def _blank_columns(self, values: np.ndarray) -> dict[int, str]:
        n, present = len(values), np.count_nonzero(~np.isnan(values), axis=0)
        return {
            i: f"Column {self._names[i]!r} is missing in {n - present[i]:,} of "
            f"{n:,} rows, against {1 - self.present[i] / self.n_rows:.0%} at fit."
            for i in self._halved(present, self.present, n).tolist()
        }

    def _respelt_level(self, unseen: list[str], i: int) -> str:
        """Describe an unseen level of column i that is a known one but for case or punctuation."""
        if not unseen:
            return ""
        known = {folded(level): level for level in self.schema.levels[self.columns[i]]}
        if not (alike := [level for level in unseen if folded(level) in known]):
            return ""
        return (
            f"Column {self._names[i]!r} holds the unseen level {alike[0]!r}, where it held "
            f"{known[folded(alike[0])]!r} at fit."
        )

    def _lost_level(self, codes: np.ndarray, unseen: list[str], i: int) -> str:
        """Describe a level of column i whose rows now hold an unseen level, or nothing."""
        name, levels = self._names[i], self.schema.levels[self.columns[i]]
        n, known_codes = len(codes), codes[codes >= 0].astype(np.intp)
        if (strays := n * self.present[i] / self.n_rows - known_codes.size) < _FEWEST_CELLS:
            return ""
        counts = np.bincount(known_codes, minlength=len(levels))
        shortfall = n * self.levels[i] / self.n_rows - counts
        fallen = self._halved(counts, self.levels[i], n)
        if not (fallen := fallen[shortfall[fallen] < 2 * strays]).size:
            return ""
        k = fallen[shortfall[fallen].argmax()]
        return (
            f"Column {name!r} has the level {levels[k]!r} in {counts[k]:,} of {n:,} rows, against "
            f"{self.levels[i][k] / self.n_rows:.0%} at fit, and "
            + (f"the unseen level {quote(unseen)}" if unseen else "missing cells")
            + " instead."
        )

    def _halved(self, counts: np.ndarray, before: np.ndarray, n: int) -> np.ndarray:
        """Find the counts, of `n` rows, whose share is significantly less than half what it was."""
        low = np.flatnonzero(2 * counts < n * before / self.n_rows)
        if not low.size:
            return low
        chance = hypergeom.cdf(counts[low], n + self.n_rows, counts[low] + before[low], n)
        return low[chance < _SIGNIFICANCE]

    def _unseen_levels(self, X: Any, codes: np.ndarray, i: int) -> list[str]:
        if not (codes < 0).any():
            return []
        # A panel's table may hold just the columns that it needs.
        table, column, name = as_table(X), self.columns[i], self._names[i]
        labels = list(map(str, column_labels(table) or ())) if self.schema.named else []
        if name in labels:
            column = labels.index(name)
        elif table.shape[1] != len(self.schema.names):
            column = np.count_nonzero(self.columns < column)
        return distinct_levels(next(column_values(table, np.array([column])))[codes < 0], name)


def _is_one_case(values: np.ndarray) -> bool:
    """Tell whether the rows are one case with at most one column varied, as for a what-if curve."""
    if len(values) > 2 and not _is_one_case(values[[0, -1]]):
        return False
    equal = values == values[0]
    varied = ~(equal | (np.isnan(values) & np.isnan(values[0]))).all(axis=0)
    return bool(np.count_nonzero(varied) <= 1 and equal.all(axis=0).any())
