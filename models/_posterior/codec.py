"""Labels and parameters as JSON, without pickle.

A value that JSON lacks becomes ``{kind: content}``. Decoding builds only the types listed here,
so a file can name no code to run.
"""

import datetime as dt
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from .._design.cells import Margin, Pair
from .._design.dictionaries import BSplines, Legendre, Linear, PaperDictionary, Trigonometric
from .._outcomes.amounts import Amounts
from .._outcomes.calibration import Calibration
from .._outcomes.classes import Classes
from .._outcomes.cumulative_link import CumulativeLink
from .._outcomes.curve import Curve
from .._outcomes.mixture import Mixture
from .._outcomes.survival import Survival
from .._priors.classes import AutoPrior, BetaBinomial, Dense, GroupedPrior, Horseshoe, SpikeSlab


@dataclass(frozen=True, repr=False)
class Unsaved:
    """Stands for a parameter that was the user's own code. A fit refuses it, by this text."""

    description: str

    def __repr__(self) -> str:
        return f"<{self.description}, which a file cannot hold: set it again to refit>"


def _bits(state: Any) -> np.random.BitGenerator:
    bits = {kind.__name__: kind for kind in _BIT_GENERATORS}[state["bit_generator"]]()
    bits.state = state
    return bits


def _legacy_generator(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(_bits(state))
    generator.set_state(state)
    return generator


def _array_parts(array: np.ndarray) -> list[Any]:
    if array.dtype.kind in "OT":
        return [array.dtype.kind, list(array.shape), array.ravel().tolist()]
    return [array.dtype.str, list(array.shape), array.tobytes().hex()]


def _array(parts: list[Any]) -> np.ndarray:
    dtype, shape, cells = parts
    if isinstance(cells, str):
        return np.frombuffer(bytearray.fromhex(cells), dtype=dtype).reshape(shape)
    return np.fromiter(cells, dtype=object).astype(dtype).reshape(shape)


def _moment(parts: list[Any]) -> pd.Timestamp:
    moment, zone = pd.Timestamp(parts[0]), parts[1]
    return moment.tz_convert(zone) if zone else moment


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _from_keywords(kind: type) -> Callable[[dict[str, Any]], Any]:
    return lambda keywords: kind(**keywords)


_BIT_GENERATORS = (
    *(np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937),
    *(np.random.Philox, np.random.SFC64),
)
# Their names, and those of their fields, are part of the file format.
_RECORDS = (
    *(SpikeSlab, BetaBinomial, Dense, AutoPrior, GroupedPrior, Horseshoe),
    *(Classes, Amounts, Survival, Calibration, CumulativeLink, Mixture, Curve, Margin, Pair),
    *(Linear, Legendre, Trigonometric, PaperDictionary, BSplines, Unsaved),
)
# For each type: how to take a value apart, and how to put it together again.
_KINDS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    tuple: (list, tuple),
    dict: (lambda x: [list(item) for item in x.items()], dict),
    bytes: (bytes.hex, bytes.fromhex),
    Decimal: (str, Decimal),
    Fraction: (str, Fraction),
    dt.date: (str, dt.date.fromisoformat),
    dt.time: (str, dt.time.fromisoformat),
    dt.datetime: (str, dt.datetime.fromisoformat),
    dt.timedelta: (lambda x: [x.days, x.seconds, x.microseconds], lambda x: dt.timedelta(*x)),
    pd.Timestamp: (lambda x: [x.isoformat(), getattr(x.tz, "key", None)], _moment),
    pd.Timedelta: (pd.Timedelta.to_timedelta64, pd.Timedelta),
    pd.Period: (lambda x: {"ordinal": x.ordinal, "freq": x.freqstr}, _from_keywords(pd.Period)),
    pd.Interval: (lambda x: [x.left, x.right, x.closed], lambda x: pd.Interval(*x)),
    pd.Series: (
        lambda x: {"data": x.to_numpy(), "index": x.index.tolist(), "name": x.name},
        _from_keywords(pd.Series),
    ),
    np.ndarray: (_array_parts, _array),
    np.generic: (lambda x: _array_parts(np.asarray(x)), lambda x: _array(x)[()]),
    np.random.Generator: (lambda x: x.bit_generator.state, lambda x: np.random.Generator(_bits(x))),
    np.random.RandomState: (lambda x: x.get_state(legacy=False), _legacy_generator),
    np.random.SeedSequence: (lambda x: x.state, _from_keywords(np.random.SeedSequence)),
    **dict.fromkeys(_BIT_GENERATORS, (lambda x: x.state, _bits)),
    **{kind: (_fields, _from_keywords(kind)) for kind in _RECORDS},
}
_BUILDERS = {kind.__name__: build for kind, (_, build) in _KINDS.items()}


def encode(value: Any) -> Any:
    """Return what `json.dumps` can write. A value of an unknown type becomes `Unsaved`."""
    kind = np.generic if isinstance(value, np.generic) else type(value)
    if kind in _KINDS:
        return {kind.__name__: encode(_KINDS[kind][0](value))}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return encode(dict(value))
    if isinstance(value, Collection):
        return [encode(item) for item in value]
    return encode(Unsaved(getattr(value, "__name__", None) or repr(value)))


def decode(content: Any) -> Any:
    """Undo `encode`."""
    if isinstance(content, list):
        return [decode(item) for item in content]
    if isinstance(content, dict):
        ((kind, parts),) = content.items()
        return _BUILDERS[kind](decode(parts))
    return content
