"""Read a user's table into one float array, and check that later tables have the same columns."""

import json
import warnings
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from concordant._columns import Kind, learn_column, level_codes, read_categories, read_quantities
from concordant._containers import (
    Positions,
    Table,
    as_table,
    check_shape,
    column_labels,
    column_values,
    consolidated,
    declared_columns,
    narrow,
    numeric_block,
)
from concordant._text import quote

__all__ = [
    "ReadTable",
    "Schema",
    "consolidated",
    "read_table",
    "row_index",
    "table_shape",
    "take_rows",
]


@dataclass(frozen=True)
class Schema:
    """The columns of a training table.

    Attributes
    ----------
    names : tuple of str
        Column names as plain text; ``x0, x1, ...`` for an array.
    levels : dict of int to tuple of str
        The levels of each categorical column, by position. Codes are positions among them.
    dates : frozenset of int
        Columns read as days since 1970, in UTC.
    named : bool
        Whether the names came from the table.
    durations : frozenset of int
        Columns read as a number of days.
    empty : frozenset of int
        Columns with no value at fit. They are read as missing ever after.
    numbered : bool
        Whether the names were integers, which scikit-learn does not count as feature names.
    ordered : frozenset of int
        Categorical columns whose dtype declared an order. Their `levels` are all the declared
        ones, in that order, so some may have no training rows. Other columns' are those seen.
    """

    names: tuple[str, ...]
    levels: dict[int, tuple[str, ...]] = field(default_factory=dict)
    dates: frozenset[int] = frozenset()
    named: bool = False
    durations: frozenset[int] = frozenset()
    empty: frozenset[int] = frozenset()
    numbered: bool = False
    ordered: frozenset[int] = frozenset()

    def read(self, X: Any, columns: Positions | None = None) -> np.ndarray:
        """Read a table that has the training table's columns.

        Parameters
        ----------
        X : DataFrame, array-like of shape (n_rows, n_columns) or ReadTable
            The table, with all its columns. A `ReadTable` must have this schema.
        columns : sequence of int, optional
            The positions to convert. The cells of other columns are not looked at.

        Returns
        -------
        ndarray of shape (n_rows, len(columns))
            As from `read_table`, in the order of `columns`. An unseen level has code -1.
        """
        if isinstance(X, ReadTable):
            if X.schema != self:
                raise ValueError("X was read with another schema than the training table's.")
            return X.values if columns is None else X.values[:, np.asarray(columns, np.intp)]
        table = as_table(X)
        self._check_columns(table)
        positions = np.arange(len(self.names)) if columns is None else np.asarray(columns, np.intp)
        if not len(positions):
            return np.empty((len(table), 0))
        table, places = narrow(table, positions, self.names if self.named else None)
        done = self._is_plain[positions]
        numeric, block = numeric_block(table, places[done])
        done[done.nonzero()] = numeric
        return self._fill(table, places, positions, done, block)

    def describe(self, estimator: Any) -> None:
        """Set `n_features_in_` and `feature_names_in_` on an estimator, as scikit-learn does."""
        estimator.n_features_in_ = len(self.names)
        if self.named and not self.numbered:
            estimator.feature_names_in_ = np.array(self.names, dtype=object)
        else:
            vars(estimator).pop("feature_names_in_", None)

    def to_json(self) -> str:
        """Return the schema as JSON text."""
        state = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return json.dumps(state, default=sorted)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Rebuild a schema from the text of `to_json`."""
        state = json.loads(text)
        state["names"] = tuple(state["names"])
        state["levels"] = {int(j): tuple(levels) for j, levels in state["levels"].items()}
        for key in ("dates", "durations", "empty", "ordered"):
            state[key] = frozenset(state.get(key, ()))
        return cls(**state)

    @cached_property
    def _labels(self) -> list[str]:
        return list(self.names)

    @cached_property
    def _numbers(self) -> pd.Index:
        return pd.Index(list(map(int, self.names)))

    @cached_property
    def _codes(self) -> dict[int, dict[str, int]]:
        return {j: level_codes(levels) for j, levels in self.levels.items()}

    @cached_property
    def _is_plain(self) -> np.ndarray:
        plain = np.ones(len(self.names), dtype=bool)
        plain[[*self.levels, *self.dates, *self.durations, *self.empty]] = False
        return plain

    def _fill(
        self,
        table: Table,
        places: np.ndarray,
        positions: np.ndarray,
        done: np.ndarray,
        block: np.ndarray,
    ) -> np.ndarray:
        """Return the columns `positions`, found at `places`. `block` holds those marked `done`."""
        values = block
        if not done.all():
            values = np.empty((len(table), len(positions)))
            values[:, done] = block
            rest = np.flatnonzero(~done)
            for i, cells in zip(rest, column_values(table, places[rest]), strict=True):
                values[:, i] = self._read_column(cells, int(positions[i]))
        if np.isinf(values).any():
            names = [self.names[j] for j in positions[np.isinf(values).any(axis=0)]]
            raise ValueError(
                f"X contains infinite values (inf) in column {quote(names)}. Replace them with "
                "finite numbers, or with NaN if they are missing."
            )
        return values

    def _read_column(self, values: np.ndarray, j: int) -> np.ndarray | float:
        if j in self.empty:
            return np.nan
        if j in self.levels:
            return read_categories(values, self.names[j], self._codes[j])
        kind: Kind = (
            "dates" if j in self.dates else "durations" if j in self.durations else "numbers"
        )
        return read_quantities(values, self.names[j], kind)

    def _check_columns(self, table: Table) -> None:
        if (
            self.numbered
            and isinstance(table, pd.DataFrame)
            and self._numbers.equals(table.columns)
        ):
            return
        labels = column_labels(table)
        if self.named and labels == self._labels:
            return
        n_columns = table.shape[1]
        if labels is not None and not self.numbered and labels == list(range(n_columns)):
            labels = None  # The default labels of pandas name nothing.
        if self.named and labels is not None:
            names = _names(labels)
            if names != self.names:
                raise ValueError(_name_mismatch(self.names, names))
        elif n_columns != len(self.names):
            raise ValueError(
                f"X has {n_columns} features, but concordant is expecting {len(self.names)} "
                "features as input."
            )
        elif labels is not None or (self.named and not self.numbered):
            warnings.warn(
                "X does not have valid feature names, but the model was fitted with feature names"
                if labels is None
                else "X has feature names, but the model was fitted without feature names",
                UserWarning,
                stacklevel=4,
            )


@dataclass(frozen=True, eq=False)
class ReadTable:
    """A table that has been read, for a function that splits it to hand on in its place.

    `read_table`, `Schema.read`, `table_shape`, `row_index` and `take_rows` accept it. Every part
    keeps the whole table's schema, so what is fitted on a part reads the user's own tables. A part
    may thus have levels with no rows, and columns with no value that are not in `schema.empty`.

    Attributes
    ----------
    values, schema
        As from `read_table`.
    index : pandas.Index, optional
        The rows' labels, if the table had any.
    """

    values: np.ndarray
    schema: Schema
    index: pd.Index | None = None

    @classmethod
    def of(cls, X: Any) -> Self:
        """Read a user's table. One that has been read already is returned as it is."""
        if isinstance(X, cls):
            return X
        return cls(*read_table(X), X.index if isinstance(X, pd.DataFrame) else None)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)


def table_shape(X: Any) -> tuple[int, int]:
    """Return the numbers of rows and columns of `X` without converting its values."""
    shape: tuple[int, ...]
    if isinstance(X, list | tuple) and X and isinstance(X[0], list | tuple | np.ndarray):
        shape = (len(X), len(X[0]))
    elif isinstance(X, np.ndarray | ReadTable) and len(X.shape) == 2:
        shape = X.shape
    else:
        shape = as_table(X).shape
    check_shape(shape)
    return shape[0], shape[1]


def take_rows(X: Any, rows: Any) -> Any:
    """Select rows by positions, boolean mask or slice. A frame or `ReadTable` keeps its type."""
    if isinstance(X, ReadTable):
        return ReadTable(X.values[rows], X.schema, None if X.index is None else X.index[rows])
    table = as_table(X)
    if isinstance(table, pd.DataFrame):
        return table.iloc[rows if isinstance(rows, slice) else np.asarray(rows)]
    if isinstance(table, nw.DataFrame):
        return table[np.arange(len(table))[rows]].to_native()
    return table[rows]


def row_index(X: Any) -> pd.Index:
    """Return the labels for results on the rows of `X`: its pandas index, or 0, 1, 2, ..."""
    index = X.index if isinstance(X, pd.DataFrame | ReadTable) else None
    return pd.RangeIndex(table_shape(X)[0]) if index is None else index


def read_table(X: Any) -> tuple[np.ndarray, Schema]:
    """Read a training table.

    Parameters
    ----------
    X : DataFrame, array-like of shape (n_rows, n_columns) or ReadTable
        Numbers, booleans, categories, text, dates and durations, with or without missing cells.

    Returns
    -------
    values : ndarray of shape (n_rows, n_columns)
        Floats: NaN where missing, codes 0, 1, ... for levels, days for dates and durations.
        It may be a view of `X`, so never write to it.
    schema : Schema
        What is needed to read later tables in the same way.
    """
    if isinstance(X, ReadTable):
        check_shape(X.shape)
        return X.values, X.schema
    table = as_table(X)
    n_columns = table.shape[1]
    labels = column_labels(table)
    names = tuple(map("x{}".format, range(n_columns))) if labels is None else _names(labels)
    positions = np.arange(n_columns)
    done, block = numeric_block(table, positions)
    rest = positions[~done]
    learned, ordered = {}, set()
    for j, (cells, declared) in zip(rest.tolist(), declared_columns(table, rest), strict=True):
        _, levels = learned[j] = learn_column(cells, names[j], declared)
        if levels and declared and declared.order is not None:
            ordered.add(j)
    schema = Schema(
        names,
        levels={j: levels for j, (_, levels) in learned.items() if levels},
        dates=frozenset(j for j, (kind, _) in learned.items() if kind == "dates"),
        durations=frozenset(j for j, (kind, _) in learned.items() if kind == "durations"),
        named=labels is not None,
        numbered=labels is not None and set(map(type, labels)) == {int},
        ordered=frozenset(ordered),
    )
    values = schema._fill(table, positions, positions, done, block)
    suspects = np.flatnonzero(np.isnan(values[0]))
    empty = frozenset(suspects[np.isnan(values)[:, suspects].all(axis=0)].tolist())
    return values, replace(
        schema, empty=empty, dates=schema.dates - empty, durations=schema.durations - empty
    )


def _names(labels: list[Any]) -> tuple[str, ...]:
    names = tuple(map(str, labels))
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"X has repeated column names: {quote(repeated)}. Rename or drop them.")
    return names


def _name_mismatch(fitted: tuple[str, ...], given: tuple[str, ...]) -> str:
    """Explain how the columns differ, in the words that scikit-learn's checks look for."""
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in (
        ("Feature names unseen at fit time:", sorted(set(given) - set(fitted))),
        ("Feature names seen at fit time, yet now missing:", sorted(set(fitted) - set(given))),
    ):
        if names:
            lines += [heading, *(f"- {name}" for name in names[:5])]
        if len(names) > 5:
            lines.append(f"- ... and {len(names) - 5} more")
    if len(lines) == 1:
        expected, found = next((a, b) for a, b in zip(fitted, given, strict=True) if a != b)
        lines.append("Feature names must be in the same order as they were in fit.")
        lines.append(f"Column {found!r} stands where {expected!r} was.")
    return "\n".join(lines) + "\n"
