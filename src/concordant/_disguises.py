"""Refuse text that stands for numbers, dates or identifiers: reading it would take a guess."""

import re
from collections import Counter

import pandas as pd

from concordant._text import quote

NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.I)
PADDED_CODE = re.compile(r"0\d+")

# More distinct numbers than this among text are measurements, not levels such as 1, 2, 3+.
_MOST_NUMERIC_LEVELS = 15
# The date parser is slow, and this many levels tell whether most are dates.
_LEVELS_PARSED = 100

_FORMATTED_NUMBER = re.compile(r"[(+\-−]?[$€£¥]?\s?[+\-−]?[.,]?\d([\d.,'’\s]*\d)?\s?[%‰$€£¥]?\)?")
_MEASUREMENT = re.compile(r"[<>≤≥~=]*\s?[+\-−]?\d[\d.,]*\s?(?P<unit>[^\d\s]\D{0,8}\d?)?")
_MISSING_MARK = re.compile(r"[?.*_\-–—]+|#.+[!?]|#?n[./]?a\.?|<na>|nan|null|none|missing", re.I)
# What clinical and survey exports write for a missing value, such as "[Not Available]".
_UNKNOWN = re.compile(
    r"\W*(unk|un(known|available|specified|determined|reported|recorded|answered|assessed|tested)"
    r"|not?[ _](available|applicable|known|reported|recorded|stated|specified|provided|collected"
    r"|done|performed|tested|measured|assessed|evaluated|evaluable|determined|asked|answer(ed)?"
    r"|data|information|result|value)|(do not|don['’]?t) know|missing([ _](data|value))?"
    r"|n/a|refused|prefer not to (say|answer))\W*",
    re.I,
)
# These can be grades too, but among numbers they stand for a missing one: "'--", ".a", "Refused".
_NO_NUMBER = re.compile(
    r"['\"][?._\-–—]*['\"]?|\[[a-z ]+\]|<[a-z ]+>|\.[a-z]|\W*(n[./ ]?[adkr]|dk|tbd|null|blank|empty"
    r"|(not|unable to|cannot|prefer not|declined|refused|unknown|missing)([ _/][a-z _/'’]*)?"
    r"|no response|unsure|undefined|indeterminate|inapplicable|pending|invalid|error)\W*",
    re.I,
)
_MONTH = re.compile(r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", re.I)
_TIME_OF_DAY = re.compile(r"[T ,:_]+\d\d?:\d\d.*")
_YEAR = re.compile(r"(?<!\d)(1[6-9]|2[01])\d\d|^\d\d?([-/.])\d\d?\2\d\d$")
_DECLARE = "If these are categories, give the column a categorical dtype."


def refuse_disguised(levels: list[str], name: str) -> None:
    """Refuse the levels of a text column if they are numbers or dates."""
    values = [level for level in levels if not _is_placeholder(level)]
    odd = [level for level in levels if not NUMBER.fullmatch(level)]
    if not odd or not values:
        return
    sample = values[:: 1 + len(values) // _LEVELS_PARSED]
    dates = list(filter(_is_date, sample))
    if 2 * len(dates) > len(sample):
        raise ValueError(
            f"Column {name!r} holds dates as text, such as {quote(dates)}. Convert it with "
            f"pandas.to_datetime, or drop it. {_DECLARE}"
        )
    only_numbers = all(NUMBER.fullmatch(k) or _FORMATTED_NUMBER.fullmatch(k) for k in values)
    if all(map(NUMBER.fullmatch, values)) and not all(map(_MISSING_MARK.fullmatch, odd)):
        # "Unknown" can be an answer. Beside codes, or two numbers, it hides no order.
        only_numbers = len(values) > 2 and not any(map(PADDED_CODE.fullmatch, values))
    units = Counter(unit for unit in map(_unit, levels) if unit is not None)
    n_numbers = max(units.values(), default=0)
    if only_numbers or n_numbers > max(_MOST_NUMERIC_LEVELS, len(values) / 2):
        raise ValueError(
            f"Column {name!r} holds numbers as text: {quote(odd)} cannot be read as plain numbers. "
            "Convert it, leaving missing cells empty (pandas.read_csv takes decimal=, thousands= "
            f"and na_values=). {_DECLARE}"
        )


def refuse_identifier(n_levels: int, n_values: int, name: str) -> None:
    """Refuse a column with nearly a level for every value."""
    # A small column may be all distinct by chance. Past 100 levels, two rows a level is too few.
    if n_levels >= 10 and n_levels >= (0.5 if n_levels > 100 else 0.9) * n_values:
        raise ValueError(
            f"Column {name!r} has {n_levels} levels among {n_values} values, so it looks like an "
            "identifier or free text. Drop it, make it the index, or group its levels."
        )


def means_unknown(text: str) -> bool:
    """Tell whether the text says in words that a value is missing, as "Not reported" does."""
    return bool(_UNKNOWN.fullmatch(text))


def _is_placeholder(text: str) -> bool:
    return any(kind.fullmatch(text) for kind in (_MISSING_MARK, _UNKNOWN, _NO_NUMBER))


def _is_date(text: str) -> bool:
    """Tell whether pandas reads the text as a date.

    Its parser also takes the band "10-19", the genotype "1/1" and the stage "T1", so it is asked
    only about text with a number beside a year or a month's name.
    """
    day = _TIME_OF_DAY.sub("", text)  # pandas fails on some zones, and a colon after the day.
    n_numbers = len(re.findall(r"\d+", day))
    if not n_numbers or not (_MONTH.search(day) or (n_numbers > 1 and _YEAR.search(day))):
        return False
    if NUMBER.fullmatch(text):
        return False
    if n_numbers > 1:
        day = _MONTH.sub(r"\1", day)  # Many languages' months begin as the English ones do.
    try:
        pd.Period(day, "D")  # Unlike a Timestamp, it can be a quarter or a day of no known year.
    except (ValueError, OverflowError):
        return False
    return True


def _unit(text: str) -> str | None:
    """Return the unit after a number ("kg" in "12 kg", "" in "<5"), or None for other text."""
    if NUMBER.fullmatch(text) or _FORMATTED_NUMBER.fullmatch(text):
        return ""
    match = _MEASUREMENT.fullmatch(text)
    return (match["unit"] or "") if match else None
