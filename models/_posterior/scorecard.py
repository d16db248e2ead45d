"""A score and its calibration as look-up tables, for use where Python is not."""

import os
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from concordant._limits import require_memory
from concordant._table import Schema

from .._design.cells import Margin, Pair
from .._outcomes.family import OutcomeFamily
from .posterior import Posterior

# Stands for infinity, which neither spreadsheets nor most databases can hold.
_FAR = 1e300
_POINTS = ["covariate", "kind", "level", "lower", "upper", "points", "slope"]
_SECOND = [f"{name}_2" for name in _POINTS[:5]]


@dataclass(frozen=True, repr=False, eq=False)
class Scorecard:
    """The result of `scorecard`: three tables that reproduce the predictions.

    The parameters are also the attributes.

    Parameters
    ----------
    points : DataFrame
        A case's score is the sum over the rows that it matches. The row of ``kind`` "baseline"
        matches every case, "missing" one whose ``covariate`` is empty, and "level" one whose text
        is ``level``; each gives its ``points``. "number", "date" (as days since 1970) and
        "duration" (as days) match if ``lower <= x < upper``, and give
        ``points + slope * (x - lower)``. With interactions, the row of a pair's cell has a second
        condition, in five more columns from ``covariate_2`` on, and a case must match both.
    calibration : DataFrame
        The row with ``lower <= score < upper`` gives ``value + slope * (score - lower)``: the log
        odds of the class that ranks high, the mean outcome, or the log of the hazard ratio.
    outcome : DataFrame
        For classes, each ``label`` and whether it ``ranks_high``. For grades, the ``value`` of
        each ``grade`` that occurs; the one nearest to the mean is predicted. For times, the
        baseline's cumulative ``hazard`` from each ``time`` on. For amounts it has no rows.
    """

    points: pd.DataFrame
    calibration: pd.DataFrame
    outcome: pd.DataFrame

    def __repr__(self) -> str:
        count = self.points.filter(like="covariate").stack().nunique()
        return f"Scorecard of {count:,} covariates, in {len(self.points):,} rows of points"

    def to_excel(self, path: str | os.PathLike[str]) -> None:
        """Write a workbook with a sheet for each table. It needs the package XlsxWriter.

        Names and levels are cells of text, whereas a spreadsheet that opens a CSV file takes
        "SEPT2" for a date and "=A1" for a formula.

        Parameters
        ----------
        path : str or Path
            The file to write.
        """
        tables = vars(self)
        if len(self.points) >= 2**20:
            raise ValueError(f"{self!r}: too many for a sheet. Use a Panel's scorecard.")
        with pd.ExcelWriter(path, engine="xlsxwriter") as writer:
            for name, table in tables.items():
                sheet = writer.book.add_worksheet(name)
                sheet.add_write_handler(str, _write_text)
                table.to_excel(writer, sheet_name=name, index=False)


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> int:
    return sheet.write_string(row, column, text, *style) if text else 0


def scorecard(posterior: Posterior) -> Scorecard:
    if posterior.basis.functions is not None:
        raise ValueError(
            "No table can hold your own functions, which are applied afresh to each value. Fit "
            "with a built-in dictionary."
        )
    rows: list[tuple] = [(None, "baseline", None, np.nan, np.nan, posterior.offset, 0.0)]
    reach, cells = abs(posterior.offset) + 1, []
    for j in np.argsort(-posterior.mean_sizes, kind="stable").tolist():
        knots, _, effects = posterior.curves.at_levels(j)
        if pair := posterior.pair_at(posterior.basis.columns[j]):
            cells += _cells_of(posterior.schema, pair, effects[:, 0])
        else:
            rows += _rows_of(posterior, j, knots, effects[:, 0])
        reach += np.abs(effects).max()
    if cells:
        rows = [(*row, None, None, None, np.nan, np.nan) for row in rows] + cells
    points = pd.DataFrame(rows, columns=_POINTS + _SECOND * bool(cells))
    return Scorecard(points, _calibration(posterior.family, reach), posterior.family.table())


def _segments(knots: np.ndarray, heights: np.ndarray) -> list[tuple]:
    """Straight lines between the knots, and level ones beyond: lower, upper, height and slope."""
    slopes = np.r_[0, np.diff(heights) / np.diff(knots), 0]
    columns = np.r_[-_FAR, knots], np.r_[knots, _FAR], np.r_[heights[0], heights], slopes
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _rows_of(posterior: Posterior, j: int, knots: np.ndarray, effects: np.ndarray) -> list[tuple]:
    schema, column, gap = posterior.schema, posterior.basis.columns[j], np.isnan(knots)
    name, blank = schema.names[column], (np.nan, np.nan)
    rows: list[tuple]
    if posterior.basis.categorical[j]:
        levels = (schema.levels[column][int(code)] for code in knots[~gap])
        pairs = zip(levels, effects[~gap], strict=True)
        rows = [(name, "level", level, *blank, effect, 0.0) for level, effect in pairs]
    elif posterior.basis.graded[j]:
        grades = schema.levels[column]
        heights = np.interp(np.arange(len(grades)), knots[~gap], effects[~gap])
        rows = [(name, "level", x, *blank, y, 0.0) for x, y in zip(grades, heights, strict=True)]
    else:
        kind = _kind(schema, column)
        rows = [(name, kind, None, *line) for line in _segments(knots[~gap], effects[~gap])]
    return rows + [(name, "missing", None, *blank, effect, 0.0) for effect in effects[gap]]


def _kind(schema: Schema, column: int) -> str:
    kind = "duration" if column in schema.durations else "number"
    return "date" if column in schema.dates else kind


def _conditions(schema: Schema, margin: Margin) -> list[tuple[int, tuple]]:
    """Return the ways to fall in a bin: the bin, and the first five fields of a row."""
    name, blank = schema.names[margin.column], (np.nan, np.nan)
    found: list[tuple[int, tuple]]
    if levels := schema.levels.get(margin.column):
        bins = zip(margin.locate(np.arange(len(levels), dtype=float)), levels, strict=True)
        found = [(k, (name, "level", level, *blank)) for k, level in bins if k >= 0]
    else:
        kind, bounds = _kind(schema, margin.column), pairwise([-_FAR, *margin.cuts, _FAR])
        found = [(k, (name, kind, None, *ends)) for k, ends in enumerate(bounds)]
    return found + [(len(margin) - 1, (name, "missing", None, *blank))] * margin.gaps


def _cells_of(schema: Schema, pair: Pair, effects: np.ndarray) -> list[tuple]:
    first, second = (_conditions(schema, margin) for margin in pair.margins)
    require_memory(500 * len(first) * len(second), f"Listing the levels of {pair.name!r}")
    grid = effects.reshape(len(pair.first), -1)
    return [(*a, grid[i, k], 0.0, *b) for i, a in first for k, b in second]


def _calibration(family: OutcomeFamily, reach: float) -> pd.DataFrame:
    """Tabulate the curve. No score is as far from zero as `reach`."""
    knots = np.r_[-reach, family.curve.knots, reach]
    knots = np.unique(knots[np.abs(knots) <= reach])
    lines = _segments(knots, family.curve(knots))[1:-1]
    return pd.DataFrame(lines, columns=["lower", "upper", "value", "slope"])
