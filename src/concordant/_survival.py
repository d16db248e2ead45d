"""Read right-censored times with their events."""

import re
from typing import Any

import numpy as np
import pandas as pd

from concordant._columns import read_quantities
from concordant._containers import as_array, as_table, column_values, named_columns, text_in
from concordant._text import folded, quote
from concordant._vectors import as_numbers, check_rows, refuse_negative

_NAMES = ("time", "event")
_CODE_EVENTS = "Pass True or 1 where the event happened, and False or 0 where the time is censored"
_USE_FRAME = "Use pandas.DataFrame({'time': ..., 'event': ...})."

# What a flag's name says that True means. "cens" and "censor" say nothing: in scikit-survival's
# own data they mark the events.
_NAMES_AN_EVENT = re.compile(r"event|death|dead|died|deceased|fail|relapse|recur|progress")
_NAMES_NO_EVENT = re.compile(
    r"censor(ed|ing|ship)|cnsr|alive|living|surviv(ed|or|es)|free|lost|ongoing|retained|still"
    rf"|^(is|has|was)?active|(not?|non|without|never)({_NAMES_AN_EVENT.pattern})"
)


def is_survival(y: Any) -> bool:
    """Tell whether `y` is meant as times with their events, even if it cannot be read."""
    names = [folded(name) for name, _ in named_columns(y)]
    return len(names) > 1 and (isinstance(y, np.ndarray) or not set(_NAMES).isdisjoint(names))


def read_survival(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Read right-censored times, with at least one event.

    `y` is a DataFrame or structured array with just the columns ``time`` and ``event``, or a
    structured array of a boolean event and then a time, as scikit-survival makes it.

    Returns
    -------
    time : ndarray of float, shape (n_rows,)
        Finite and not negative; days, if given as durations. Never write to it.
    event : ndarray of bool, shape (n_rows,)
        True where the event happened at that time, False where follow-up ended without it.
    """
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    positions = np.array(_find_columns(y))
    if isinstance(y, np.ndarray):
        time, event = (as_array(named_columns(y)[j][1]) for j in positions)
    else:
        time, event = column_values(as_table(y), positions)
    check_rows(time, n_rows, "y's time")
    return read_times(time, "y's time"), _read_events(event, n_rows)


def read_times(cells: np.ndarray, name: str) -> np.ndarray:
    """Read lengths of time, which are finite and not negative; durations become days."""
    kind = pd.api.types.infer_dtype(cells)
    if kind.startswith(("date", "period")):
        raise ValueError(f"{name} holds dates. Subtract the date at which follow-up began.")
    if kind == "boolean":
        raise ValueError(f"{name} holds booleans. Have the time and the event changed places?")
    if kind.startswith("timedelta"):
        cells = read_quantities(cells, "time", "durations")
    time = as_numbers(cells, name)
    refuse_negative(time, name)
    return time


def _find_columns(y: Any) -> tuple[int, int]:
    """Return the positions of the time and the event, which must be all that `y` holds."""
    names = [name for name, _ in named_columns(y)]
    if all(names.count(name) == 1 for name in _NAMES):
        if others := [name for name in names if name not in _NAMES]:
            raise ValueError(
                f"y has {quote(others, most=10)} beside 'time' and 'event', and only those two can "
                "be used. Delayed entry (left truncation), intervals and competing risks are not "
                "modelled, and ignoring them biases the results. If no other column is part of "
                "the outcome, pass y[['time', 'event']]."
            )
        return names.index("time"), names.index("event")
    if isinstance(y, np.ndarray) and len(names) == 2:
        is_flag = [y.dtype[name].kind == "b" for name in names]
        if sum(is_flag) == 1:
            _refuse_doubtful_flag(names[is_flag.index(True)], comes_first=is_flag[0])
            return is_flag.index(False), is_flag.index(True)
    found = f" It has {quote(names, most=10)}." if names else ""
    if alike := [name for name in names if name not in _NAMES and folded(name) in _NAMES]:
        found += f" Rename {quote(alike)}: case and spaces matter."
    raise ValueError(
        "y must be a DataFrame with just the columns 'time' and 'event', or a structured array of "
        f"a boolean event and a time.{found} {_USE_FRAME}"
    )


def _refuse_doubtful_flag(name: str, comes_first: bool) -> None:
    """Refuse a boolean field unless its name, or scikit-survival's layout, makes it the event."""
    if _NAMES_NO_EVENT.search(folded(name)):
        raise ValueError(
            f"y's field {name!r} seems, by its name, to mark the rows without an event. If so, the "
            f"event is ~y[{name!r}]. {_USE_FRAME}"
        )
    if not (comes_first or _NAMES_AN_EVENT.search(folded(name))):
        raise ValueError(
            f"y's field {name!r} could mark the events or the censored times. {_CODE_EVENTS}. "
            f"{_USE_FRAME}"
        )


def _read_events(cells: np.ndarray, n_rows: int) -> np.ndarray:
    name = "y's event"
    check_rows(cells, n_rows, name)
    if text := text_in(cells):
        _refuse_competing(text, f"{name} holds text, {quote(text)}")
        raise ValueError(f"{name} holds text, {quote(text)}, which is ambiguous. {_CODE_EVENTS}.")
    codes = as_numbers(cells, name)
    if not np.isin(codes, (0, 1)).all():
        seen = [int(code) if code.is_integer() else code for code in np.unique(codes).tolist()]
        _refuse_competing(seen, f"{name} is coded {quote(seen)}")
        raise ValueError(
            f"{name} is coded {quote(seen)}, which is ambiguous. {_CODE_EVENTS}: for example, "
            f"status == {seen[-1]}, if every other row is censored. Two kinds of event are "
            "competing risks, which are not modelled."
        )
    if not codes.any():
        raise ValueError(f"y has no events: every time is censored. {_CODE_EVENTS}.")
    return codes == 1


def _refuse_competing(codes: list[Any], finding: str) -> None:
    if len(codes) > 2:
        raise ValueError(
            f"{finding}. Several kinds of event are competing risks, which are not modelled. "
            "Counting the other kinds as censored would overstate the risk of the one that is "
            "kept: use a model of cumulative incidence, such as Fine and Gray's. To rank by the "
            "first event of any kind, pass True for every kind, and False where the time is "
            "censored."
        )
