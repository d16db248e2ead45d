"""What a user passes to `fit`, read and checked."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from concordant._cautions import (
    warn_if_coded,
    warn_if_counts,
    warn_if_levels_split,
    warn_if_misaligned,
)
from concordant._clusters import read_groups
from concordant._leakage import refuse_leakage
from concordant._limits import require_memory
from concordant._table import ReadTable, table_shape, take_rows

from .._design.build import design_bytes
from .._design.dictionaries import (
    DictionaryLike,
    count_terms,
    resolve_dictionary,
)
from .._outcomes.family import OutcomeFamily
from .._outcomes.reading import read_response, with_clusters
from .._risk.outcome import Response


class Sample(NamedTuple):
    """A user's rows, read once, so that any part of them can be fitted."""

    table: ReadTable
    family: OutcomeFamily
    response: Response
    rows: np.ndarray  # their positions in the user's table
    n_given: int  # the rows of that table, some of which may have had no weight

    @property
    def n_varying(self) -> int:
        """The number of columns that differ within some stratum."""
        values = comparable_values(self)
        return int(np.sum(~((values == values[0]).all(axis=0) | np.isnan(values).all(axis=0))))

    def take(self, rows: np.ndarray) -> "Sample":
        response = self.family.refine(self.response.take(rows)).separable()
        return self._replace(
            table=take_rows(self.table, rows), response=response, rows=self.rows[rows]
        )


def read_sample(
    X: Any,
    y: Any,
    learn_family: Callable[[Any, int], OutcomeFamily],
    dictionary: DictionaryLike = "auto",
    *,
    groups: Any = None,
    sample_weight: Any = None,
    strata: Any = None,
) -> Sample:
    """Read what a user passes to `fit`. A table that is too large is refused from its shape."""
    (n, d), functions = table_shape(X), resolve_dictionary(dictionary)
    job = f"Ranking {n} rows of {d} columns with {count_terms(functions)} terms each"
    require_memory(design_bytes(n, d, functions), job)
    table = ReadTable.of(X)
    family = learn_family(y, n)
    response, rows = read_response(family, y, n, sample_weight, strata)
    labels = None if groups is None else read_groups(groups, n)[rows]
    warn_if_misaligned(
        X, y=y, groups=groups, sample_weight=sample_weight, strata=strata, stacklevel=4
    )
    if rows.size < n:
        table = take_rows(table, rows)
    response = with_clusters(response, table.values, labels)
    parts = family.as_given(response)
    refuse_leakage(table.values, table.schema.names, y, parts, response.cluster)
    blocks = response.stratum if labels is None else np.column_stack([response.stratum, labels])
    warn_if_counts(table.values, np.column_stack(parts), response.weight, blocks, stacklevel=4)
    warn_if_coded(parts[0], stacklevel=4)
    warn_if_levels_split(table.schema, stacklevel=4)
    return Sample(table, family, response, rows, n)


def comparable_values(sample: Sample) -> np.ndarray:
    """The table, with the columns emptied that vary only between strata, which no pair tests."""
    values, stratum = sample.table.values, sample.response.stratum
    _, first, own = np.unique(stratum, return_index=True, return_inverse=True)
    if first.size == 1:
        return values
    leader = values[first[own]]
    same = (values == leader) | (np.isnan(values) & np.isnan(leader))
    return np.where(same.all(axis=0), np.nan, values)
