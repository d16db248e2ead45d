"""Decide what one column holds, and turn its cells into numbers.

Cells are judged by their values, not by the column's dtype, so that every container agrees and a
single row is read as it would be in a batch. Python code sees each distinct value only once.
"""

import datetime as dt
import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from itertools import compress
from numbers import Complex, Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from concordant._containers import Declared, holds_numbers
from concordant._disguises import NUMBER, PADDED_CODE, refuse_disguised, refuse_identifier
from concordant._text import quote

type Kind = Literal["numbers", "dates", "durations", "categories"]

_MICROSECONDS_A_DAY = 86_400_000_000
# Below this many rows, finding the distinct values costs more than reading every cell.
_FEW_ROWS = 32

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_POINT_ZERO = re.compile(r"\.0\b")
# Left by fixed-width exports, web pages and joined files: NUL, zero-width spaces, byte order marks.
_INVISIBLE = re.compile("[\x00\u200b\u2060\ufeff]")
_TRUTHS = {"false": 0, "0": 0, "true": 1, "1": 1}


def learn_column(
    values: np.ndarray, name: str, declared: Declared | None
) -> tuple[Kind, tuple[str, ...]]:
    """Return the kind of a training column and its levels, in declared or else canonical order."""
    if not declared and holds_numbers(values):
        return "numbers", ()
    if not declared and values.dtype.kind in "Mm":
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
        refuse_disguised(levels, name)
    n_present = int(np.array([cell is not None for cell in cells])[codes].sum())
    refuse_identifier(len(levels), n_present, name)
    if levels and declared and declared.order is not None:
        order = (_level(cell) for cell in map(_tidy, declared.order) if cell is not None)
        return "categories", tuple(dict.fromkeys(order))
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


def level_codes(levels: Sequence[str]) -> dict[str, int]:
    """Return the code of each level, for `read_categories`."""
    code_of: dict[str, int] = {}
    for code, level in enumerate(levels):
        # The levels in a saved file may hold marks that are tidied out of cells.
        code_of.setdefault(_level(_tidy(level) or level), code)
    return code_of


def distinct_levels(values: np.ndarray, name: str) -> list[str]:
    """Return the levels that occur among some cells."""
    cells, _ = _distinct(values, name)
    return sorted({_level(cell) for cell in cells if cell is not None}, key=_level_order)


def label_codes(values: np.ndarray, name: str) -> np.ndarray:
    """Number the distinct labels of a vector as its levels would be, with -1 where missing."""
    cells, codes = _distinct(values, name)
    labels = [None if cell is None else _level(cell) for cell in cells]
    levels = sorted({label for label in labels if label is not None}, key=_level_order)
    code_of = {None: -1} | {level: code for code, level in enumerate(levels)}
    return np.array([code_of[label] for label in labels])[codes]


def label_texts(values: np.ndarray, name: str) -> np.ndarray:
    """Return each cell as text, equal where the levels would be, and empty if it is missing."""
    cells, codes = _distinct(values, name)
    texts = ("" if x is None else _level(x) for x in cells)
    return np.array([{"True": "1", "False": "0"}.get(x, x) for x in texts], object)[codes]


def _distinct(values: np.ndarray, name: str) -> tuple[list[Any], np.ndarray | slice]:
    """Return the cleaned cells, and each row's index into them."""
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
    """Return None for a missing cell, and text without stray spaces or invisible marks."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    if isinstance(cell, str):
        if not cell.isprintable():
            cell = _INVISIBLE.sub("", cell)
        return unicodedata.normalize("NFC", " ".join(cell.split())) or None
    return None if pd.isna(cell) is True else cell


def _kind(cell: Any, name: str) -> Kind:
    if isinstance(cell, str):
        is_number = NUMBER.fullmatch(cell) and not PADDED_CODE.fullmatch(cell)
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
    if kind == "numbers" and isinstance(cell, str) and NUMBER.fullmatch(cell):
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
    return float(level) if NUMBER.fullmatch(level) else math.nan


def _level_order(level: str) -> tuple[float, str]:
    number = _level_number(level)
    return (math.inf if math.isnan(number) else number), level


def _code(cell: Any, name: str, code_of: Mapping[str, int]) -> float:
    if cell is None:
        return math.nan
    level = _level(cell)
    if level in code_of:
        return code_of[level]
    if isinstance(cell, float | np.floating) and math.isinf(cell):
        return float(cell)  # Refused by the caller, with the other infinite values.
    alike = _retyped(cell, level, code_of)
    if len(alike) > 1:
        raise ValueError(
            f"Column {name!r} holds {level}, which could be any of the levels {quote(alike)}. "
            "Read the column as text."
        )
    if alike:
        return code_of[alike[0]]
    if isinstance(cell, str):
        return -1
    only_words = not any(k.lstrip("+-")[:1].isdigit() or k in ("True", "False") for k in code_of)
    if only_words and _kind(cell, name) != "categories":
        raise ValueError(
            f"Column {name!r} held categories such as {quote(code_of)} at fit, but now holds "
            f"{level}. Pass the levels themselves, not codes for them."
        )
    return -1


def _retyped(cell: Any, level: str, levels: Collection[str]) -> list[str]:
    """Return the levels that a cell, spelled `level`, could be after a change of type."""
    is_text = isinstance(cell, str)
    # If there are other levels, such as 2, the level 1 need not mean True.
    if level.lower() in _TRUTHS and all(k.lower() in _TRUTHS for k in levels):
        truths = [k for k in levels if _TRUTHS[k.lower()] == _TRUTHS[level.lower()]]
        return [k for k in truths if k.lower() == level.lower()] or truths
    if not math.isnan(number := _level_number(level)):
        # Seeing only a few rows, a CSV reader turns "01" into 1. As text, those two differ.
        equal = [] if is_text else [k for k in levels if _level_number(k) == number]
        if equal or number.is_integer():
            return equal
        return [k for k in levels if _differ_by_precision(_level_number(k), number)]
    if isinstance(cell, dt.date | np.datetime64):
        moments = pd.to_datetime([level, *levels], errors="coerce", format="ISO8601", utc=True)
        return list(compress(levels, moments[1:] == moments[0]))
    if level[0] in "([":  # pandas makes an interval's integer ends floats if a cell is NaN.
        return [k for k in levels if _POINT_ZERO.sub("", k) == _POINT_ZERO.sub("", level)]
    return [] if is_text else [k for k in levels if k.lower() == level.lower()]


def _differ_by_precision(one: float, other: float) -> bool:
    """Tell whether one number is the other, rounded to a float32."""
    if one == other or not math.isclose(one, other, rel_tol=2**-23) or abs(one) > 2**24:
        return False
    return float(np.float32(one)) == other or float(np.float32(other)) == one
