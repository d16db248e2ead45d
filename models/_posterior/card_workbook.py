"""A scorecard as a workbook: its tables, and formulas that score cases by them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from xlsxwriter.utility import xl_col_to_name

from concordant._table import Schema

from .._outcomes.classes import Classes
from .._outcomes.survival import Survival
from .card_bins import Axis, kind_of
from .card_points import Binned
from .card_tables import bin_rows

MOST_ROWS, _MOST_COLUMNS = 2**20, 2**14
# A spreadsheet's number for the first day of 1970.
_EPOCH = 25569
# Times are compared in whole ticks, since a fraction of a day is rounded differently in a sheet.
_TICKS = {"date": 86_400_000, "duration": 86_400_000_000}
# What a case holds in place of a level that the fit did not know.
_UNSEEN = "(unseen)"


@dataclass(frozen=True, eq=False)
class Cases:
    """The rows of the sheet "cases", with what Python makes of them."""

    schema: Schema
    score: Binned
    columns: Mapping[int, np.ndarray]  # the values, by position in the training table
    parts: np.ndarray  # each term's points, a row a case


def write(
    path: str | os.PathLike[str], tables: Mapping[str, pd.DataFrame], cases: Cases | None
) -> None:
    if cases and (len(cases.parts) >= MOST_ROWS or 3 * len(cases.score.terms) > _MOST_COLUMNS - 2):
        raise ValueError("Too many rows or covariates for a sheet. Pass fewer, or use a Panel.")
    with pd.ExcelWriter(path, engine="xlsxwriter") as writer:
        for name, table in tables.items():
            sheet = writer.book.add_worksheet(name)
            sheet.add_write_handler(str, _write_text)
            table.to_excel(writer, sheet_name=name, index=False)
            if name == "card":
                sheet.set_column(0, 1, 28)
                sheet.set_column(3, 3, None, writer.book.add_format({"num_format": "0.0%"}))
        if cases:
            _write_cases(writer.book, cases, len(tables["calibration"]))


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> int:
    return sheet.write_string(row, column, text, *style) if text else 0


def _write_cases(book: Any, cases: Cases, n_segments: int) -> None:
    """Write a row a case: its values, and then formulas for its points, total and prediction."""
    sheet, schema, score = book.add_worksheet("cases"), cases.schema, cases.score
    used = list(dict.fromkeys(axis.column for term in score.terms for axis in term.axes))
    # In a formula, # stands for the row's number.
    cells = [f"{xl_col_to_name(k)}#" for k in range(len(used) + len(score.terms) + 1)]
    for k, column in enumerate(used):
        _write_values(book, sheet, k, schema, column, cases.columns[column])

    formulas, last = [], 2
    for term, points in zip(score.terms, score.points, strict=True):
        first, last = last + 1, last + len(bin_rows(schema, term.name, term.axes, points))
        span = f"points!${{0}}${first}:${{0}}${last}"
        matches = [
            _match(schema, axis, cells[used.index(axis.column)], *map(span.format, letters))
            for axis, letters in zip(term.axes, ("BCDE", "IJKL"), strict=False)
        ]
        formulas.append(f"SUMPRODUCT({'*'.join(matches)}*{span.format('F')})")
    formulas.append("points!$F$2" + (f"+SUM({cells[len(used)]}:{cells[-2]})" if used else ""))
    lower, upper, value, slope = (f"calibration!${x}$2:${x}${n_segments + 1}" for x in "ABCD")
    at, total = cells[-1], score.baseline + cases.parts.sum(axis=1)
    line = f"SUMPRODUCT(({lower}<={at})*({at}<{upper})*({value}+{slope}*({at}-{lower})))"
    # A total that the card cannot give, after an edit of its points, has no prediction.
    line = f"IF(AND(MIN({lower})<={at},{at}<MAX({upper})),{line},NA())"
    name, predicted = "mean outcome", score.family.curve(total)
    if isinstance(score.family, Classes):
        name, line = f"chance of {score.family.high}", f"1/(1+EXP(-{line}))"
        predicted = score.family.expected(total)
    elif isinstance(score.family, Survival):
        name, line, predicted = "hazard multiplier", f"EXP({line})", np.exp(predicted)

    headings = [schema.names[column] for column in used]
    headings += [*(f"points: {term.name}" for term in score.terms), "total", name]
    for k, heading in enumerate(headings):
        sheet.write_string(0, k, heading)
    sheet.freeze_panes(1, 0)
    for i, results in enumerate(np.column_stack([cases.parts, total, predicted]).tolist(), 1):
        for k, (formula, result) in enumerate(zip([*formulas, line], results, strict=True)):
            sheet.write_formula(i, len(used) + k, formula.replace("#", str(i + 1)), None, result)


def _write_values(
    book: Any, sheet: Any, k: int, schema: Schema, column: int, values: np.ndarray
) -> None:
    kind = kind_of(schema, column)
    shown = {"level": "@", "date": "yyyy-mm-dd hh:mm:ss"}.get(kind, "General")
    sheet.set_column(k, k, 19 if kind == "date" else 12, book.add_format({"num_format": shown}))
    for i in np.flatnonzero(~np.isnan(values)).tolist():
        if kind == "level":
            sheet.write_string(i + 1, k, (*schema.levels[column], _UNSEEN)[int(values[i])])
        else:
            sheet.write_number(i + 1, k, values[i] + _EPOCH * (kind == "date"))


def _match(
    schema: Schema, axis: Axis, cell: str, kinds: str, levels: str, lower: str, upper: str
) -> str:
    """Return a formula that is 1 for each row of ``points`` whose condition a cell meets."""
    text, kind = f'{cell}&""', kind_of(schema, axis.column)
    if kind == "level":
        for space in ("CHAR(9)", "CHAR(10)", "CHAR(13)", '"\xa0"'):
            text = f'SUBSTITUTE({text},{space}," ")'
        found = f"EXACT({levels},TRIM({text}))"
    else:
        # Multiplying makes a number of "12", and an error of other text.
        x = f"{cell}*1"
        if ticks := _TICKS.get(kind):
            x = f"ROUND(({cell}-{_EPOCH * (kind == 'date')})*{ticks},0)"
            x = f"({x}+0.5)/{ticks}"
        x = f'IF(TRIM({text})="",0,{x})'
        found = f"({lower}<={x})*({x}<{upper})"
    return f'((TRIM({text})="")*({kinds}="missing")+(TRIM({text})<>"")*{found})'
