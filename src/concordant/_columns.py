"""Decide what one column holds, and turn its cells into numbers.

Cells are judged by their values, not by the column's dtype, so that every container agrees and a
single row is read as it would be in a batch. Python code sees each distinct value only once.
"""

import datetime as dt
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Complex, Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from concordant._containers import holds_numbers

type Kind = Literal["numbers", "dates", "durations", "categories"]

_MICROSECONDS_A_DAY = 86_400_000_000
# Below this many rows, finding the distinct values costs more than reading every cell.
_FEW_ROWS = 32
# More distinct numbers than this among text are measurements, not levels such as 1, 2, 3+.
_MOST_NUMERIC_LEVELS = 15

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.I)
_PADDED_CODE = re.compile(r"0\d+")
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_FORMATTED_NUMBER = re.compile(r"[(+\-−]?[$€£¥]?\s?[+\-−]?[.,]?\d([\d.,'’\s]*\d)?\s?[%‰$€£¥]?\)?")
_MEASUREMENT = re.compile(r"[<>≤≥~=]*\s?[+\-−]?\d[\d.,]*\s?(?P<unit>[^\d\s]\D{0,8}\d?)?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]?{_MONTH}[- ,]*\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([T ,]+\d\d?:\d\d.*)?",
    re.I,
)
_MISSING_MARK = re.compile(r"[?.*_\-–—]+|#.+[!?]|#?n[./]?a\.?|<na>|nan|null|none|missing", re.I)
_DECLARE = "If these are categories, give the column a categorical dtype."


def learn_column(values: np.ndarray, name: str, declared: bool) -> tuple[Kind, tuple[str, ...]]:
    """Return the kind of a training column and, for categories, its levels in canonical order."""
    if not declared and holds_numbers(values):
        return "numbers", ()
    if values.dtype.kind in "Mm":
        return ("dates" if values.dtype.kind == "M" else "durations"), ()
    cells, codes = _distinct(values, name)
    present = [cell for cell in cells if cell is not None]
    if not declared:
        kinds = {_kind(cell, name): cell for cell in present}
        if len(kinds) > 1 and kinds.keys() & {"dates", "durations"}:
            raise ValueError(
                f"Column {name!r} mixes different kinds of value, such as "
                f"{quote(kinds.values())}. Convert them to one kind."
            )
        if "categories" not in kinds:
            return next(iter(kinds), "numbers"), ()
    levels = sorted({_level(cell) for cell in present}, key=_level_order)
    if not declared:
        _refuse_disguised(levels, name)
    n_present = int(np.array([cell is not None for cell in cells])[codes].sum())
    _refuse_identifier(len(levels), n_present, name)
    return "categories", tuple(levels)


def read_quantities(values: np.ndarray, name: str, kind: Kind) -> np.ndarray:
    """Read a column of numbers, or of dates or durations as days. Missing cells become NaN."""
    if kind == "numbers" and holds_numbers(values):
        return values.astype(np.float64)
    if (kind, values.dtype.kind) in (("dates", "M"), ("durations", "m")):
        ticks = values.astype(f"{values.dtype.kind}8[us]").view(np.int64)
        return np.where(np.isnat(values), np.nan, ticks.astype(np.float64) / _MICROSECONDS_A_DAY)
    cells, codes = _distinct(values, name)
    return np.array([_quantity(cell, name, kind) for cell in cells])[codes]


def read_categories(values: np.ndarray, name: str, code_of: Mapping[str, int]) -> np.ndarray:
    """Read a column as level codes: NaN where missing, and -1 for an unseen level."""
    cells, codes = _distinct(values, name)
    return np.array([_code(cell, name, code_of) for cell in cells], dtype=np.float64)[codes]


def quote(values: Iterable[Any], most: int = 4) -> str:
    """List the first few values for an error message."""
    shown = list(values)
    return ", ".join(map(repr, shown[:most])) + (", ..." if len(shown) > most else "")


def _distinct(values: np.ndarray, name: str) -> tuple[list[Any], np.ndarray | slice]:
    """Return tidied cells, and the index that spreads them over the rows."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r} holds complex numbers.")
    if len(values) <= _FEW_ROWS:
        return [_tidy(cell) for cell in values], slice(None)
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:  # Unhashable cells; the one at fault is named when it is read.
        return [_tidy(cell) for cell in values], slice(None)
    # Missing cells have code -1, which picks the last entry.
    return [*map(_tidy, distinct), None], codes


def _tidy(cell: Any) -> Any:
    """Return None for a missing cell, and text without stray spaces."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", " ".join(cell.split())) or None
    return None if pd.isna(cell) is True else cell


def _kind(cell: Any, name: str) -> Kind:
    if isinstance(cell, str):
        is_number = _NUMBER.fullmatch(cell) and not _PADDED_CODE.fullmatch(cell)
        return "numbers" if is_number else "categories"
    if isinstance(cell, dt.date | np.datetime64 | pd.Period):
        return "dates"
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return "durations"
    if isinstance(cell, Real | Decimal | np.bool_):
        return "numbers"
    if isinstance(cell, pd.Interval):
        return "categories"
    if isinstance(cell, Complex):
        raise ValueError(f"Complex data not supported: column {name!r} holds {cell!r}.")
    raise TypeError(
        f"Column {name!r} holds a {type(cell).__name__}, but each cell of the argument must be "
        "a string, a number, a date or a duration."
    )


def _quantity(cell: Any, name: str, kind: Kind) -> float:
    if cell is None:
        return math.nan
    if kind == "numbers" and isinstance(cell, str) and _NUMBER.fullmatch(cell):
        return float(cell)
    if _kind(cell, name) != kind:
        raise ValueError(
            f"Column {name!r} held {kind} at fit, but now holds {cell!r}. Convert it to {kind}, "
            "leaving missing cells empty, or fit again with a categorical dtype for it."
        )
    if kind == "numbers":
        return float(cell)
    if kind == "dates":
        moment = cell.start_time if isinstance(cell, pd.Period) else pd.Timestamp(cell)
        ticks = moment.to_datetime64().astype("M8[us]")
    else:
        ticks = pd.Timedelta(cell).to_timedelta64().astype("m8[us]")
    return float(ticks.view(np.int64)) / _MICROSECONDS_A_DAY


def _level(cell: Any) -> str:
    """Spell a level so that 1, 1.0 and "1.0" agree."""
    if isinstance(cell, str):
        whole = _WHOLE_NUMBER.fullmatch(cell)
        return whole[1] if whole else cell
    if isinstance(cell, float | np.floating | Decimal):
        number = float(cell)
        return str(int(cell)) if number.is_integer() else repr(number)
    if isinstance(cell, dt.date | np.datetime64):
        return str(pd.Timestamp(cell)).removesuffix(" 00:00:00")
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return str(pd.Timedelta(cell))
    return str(cell)


def _level_number(level: str) -> float:
    return float(level) if _NUMBER.fullmatch(level) else math.nan


def _level_order(level: str) -> tuple[float, str]:
    number = _level_number(level)
    return (math.inf if math.isnan(number) else number), level


def _code(cell: Any, name: str, code_of: Mapping[str, int]) -> float:
    if cell is None:
        return math.nan
    level = _level(cell)
    if level in code_of:
        return code_of[level]
    if isinstance(cell, str):
        return -1
    if isinstance(cell, float | np.floating) and math.isinf(cell):
        return float(cell)  # Refused by the caller, with the other infinite values.
    # Seeing only a few rows, a CSV reader turns "01" into 1 and "TRUE" into True.
    number = _level_number(level)
    alike = [k for k in code_of if k.lower() == level.lower() or _level_number(k) == number]
    if len(alike) > 1:
        raise ValueError(
            f"Column {name!r} holds {level}, which could be any of the levels {quote(alike)}. "
            "Read the column as text."
        )
    if alike:
        return code_of[alike[0]]
    only_words = not any(k.lstrip("+-")[:1].isdigit() or k in ("True", "False") for k in code_of)
    if only_words and _kind(cell, name) != "categories":
        raise ValueError(
            f"Column {name!r} held categories such as {quote(code_of)} at fit, but now holds "
            f"{level}. Pass the levels themselves, not codes for them."
        )
    return -1


def _refuse_disguised(levels: list[str], name: str) -> None:
    """Refuse text that stands for numbers or dates, since reading it would take a guess."""
    dates = [level for level in levels if _DATE.fullmatch(level)]
    marks = [level for level in levels if _MISSING_MARK.fullmatch(level)]
    n_values = len(levels) - len(marks)
    if 2 * len(dates) > n_values:
        raise ValueError(
            f"Column {name!r} holds dates as text, such as {quote(dates)}. Convert it with "
            f"pandas.to_datetime, or drop it. {_DECLARE}"
        )
    odd = [level for level in levels if not _NUMBER.fullmatch(level)]
    if not odd or not n_values:
        return
    only_numbers = all(_FORMATTED_NUMBER.fullmatch(k) or _MISSING_MARK.fullmatch(k) for k in odd)
    units = Counter(unit for unit in map(_unit, levels) if unit is not None)
    n_numbers = max(units.values(), default=0)
    if only_numbers or n_numbers > max(_MOST_NUMERIC_LEVELS, n_values / 2):
        raise ValueError(
            f"Column {name!r} holds numbers as text: {quote(odd)} cannot be read as plain numbers. "
            "Convert it, leaving missing cells empty (pandas.read_csv takes decimal=, thousands= "
            f"and na_values=). {_DECLARE}"
        )


def _unit(text: str) -> str | None:
    """Return the unit after a number ("kg" in "12 kg", "" in "<5"), or None for other text."""
    if _NUMBER.fullmatch(text) or _FORMATTED_NUMBER.fullmatch(text):
        return ""
    match = _MEASUREMENT.fullmatch(text)
    return (match["unit"] or "") if match else None


def _refuse_identifier(n_levels: int, n_values: int, name: str) -> None:
    # A handful of distinct values proves nothing; past a hundred, two rows a level is too few.
    if n_levels >= 10 and n_levels >= (0.5 if n_levels > 100 else 0.9) * n_values:
        raise ValueError(
            f"Column {name!r} has {n_levels} levels among {n_values} values, so it looks like an "
            "identifier or free text. Drop it, make it the index, or group its levels."
        )
