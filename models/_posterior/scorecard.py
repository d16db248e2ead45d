"""A score and its calibration as look-up tables, for use where Python is not."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._outcomes.amounts import Amounts
from .._outcomes.classes import Classes
from .._outcomes.scale import Scale
from .._outcomes.survival import Survival
from .posterior import Posterior

# Stands for infinity, which neither spreadsheets nor most databases can hold.
_FAR = 1e300
_POINTS = ["covariate", "kind", "level", "lower", "upper", "points", "slope"]


@dataclass(frozen=True, repr=False, eq=False)
class Scorecard:
    """The result of `scorecard`: three tables that reproduce the predictions.

    Attributes
    ----------
    points : DataFrame
        A case's score is the sum over the rows that it matches. The row of ``kind`` "baseline"
        matches every case, "missing" one whose ``covariate`` is empty, and "level" one whose text
        is ``level``; each gives its ``points``. "number", "date" (as days since 1970) and
        "duration" (as days) match if ``lower <= x < upper``, and give
        ``points + slope * (x - lower)``.
    calibration : DataFrame
        The row with ``lower <= score < upper`` gives ``value + slope * (score - lower)``: the log
        odds of the class that ranks high, the mean outcome, or the log of the hazard ratio.
    outcome : DataFrame
        For classes, each ``label`` and whether it ``ranks_high``. For grades, the ``grade`` at
        each ``value``, to which the mean is rounded. For times, the baseline's cumulative
        ``hazard`` from each ``time`` on. For amounts it has no rows.
    """

    points: pd.DataFrame
    calibration: pd.DataFrame
    outcome: pd.DataFrame

    def __repr__(self) -> str:
        count = self.points["covariate"].nunique()
        return f"Scorecard of {count:,} covariates, in {len(self.points):,} rows of points"

    def to_excel(self, path: str | os.PathLike[str]) -> None:
        """Write a workbook with a sheet for each table. It needs the package XlsxWriter.

        Names and levels are cells of text, whereas a spreadsheet that opens a CSV file takes
        "SEPT2" for a date and "=A1" for a formula.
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
    rows = [(None, "baseline", None, np.nan, np.nan, posterior.offset, 0.0)]
    reach = abs(posterior.offset) + 1
    for j in np.argsort(-posterior.mean_sizes, kind="stable").tolist():
        knots, _, effects = posterior.curves.at_levels(j)
        rows += _rows_of(posterior, j, knots, effects[:, 0])
        reach += np.abs(effects).max()
    points = pd.DataFrame(rows, columns=_POINTS)
    return Scorecard(points, _calibration(posterior.scale, reach), _outcome(posterior.scale))


def _stretches(knots: np.ndarray, heights: np.ndarray) -> list[tuple]:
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
    else:
        kind = "duration" if column in schema.durations else "number"
        kind = "date" if column in schema.dates else kind
        rows = [(name, kind, None, *line) for line in _stretches(knots[~gap], effects[~gap])]
    return rows + [(name, "missing", None, *blank, effect, 0.0) for effect in effects[gap]]


def _calibration(scale: Scale, reach: float) -> pd.DataFrame:
    """Tabulate the curve. No score is as far from zero as `reach`."""
    knots, low, high = np.r_[-reach, scale.curve.knots, reach], -np.inf, np.inf
    if isinstance(scale, Amounts):
        low, high = scale.lowest, scale.highest
        knots = np.r_[knots, scale.curve.inverse()(np.array([low, high]))]
    knots = np.unique(knots[np.abs(knots) <= reach])
    lines = _stretches(knots, np.clip(scale.curve(knots), low, high))[1:-1]
    return pd.DataFrame(lines, columns=["lower", "upper", "value", "slope"])


def _outcome(scale: Scale) -> pd.DataFrame:
    if isinstance(scale, Classes):
        labels = list(map(str, scale.labels.tolist()))
        return pd.DataFrame({"label": labels, "ranks_high": np.arange(2) == scale.positive_index})
    if isinstance(scale, Survival):
        return pd.DataFrame({"time": scale.times, "hazard": scale.hazard})
    grades = (
        scale.grades.tolist() if isinstance(scale, Amounts) and scale.grades is not None else []
    )
    return pd.DataFrame({"value": np.arange(len(grades)), "grade": list(map(str, grades))})
