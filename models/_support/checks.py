"""Checks on parameters, with errors that name the value received and the values allowed."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}; got {value!r}.")


def check_number(name: str, value: Any, below: float = math.inf, zero: bool = False) -> None:
    """Require a number between zero, which only `zero` allows, and `below`."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and (0 < float(value) < below or (zero and value == 0))):
        interval = f"{'[' if zero else '('}0, {below:g})"
        hint = " For a random inclusion rate, see sparse_score." * hasattr(value, "owner")
        raise ValueError(f"{name} must be a number in {interval}; got {value!r}.{hint}")


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def as_generator(random_state: Any) -> np.random.Generator:
    """Turn any of scikit-learn's or NumPy's kinds of seed into a generator that can spawn."""
    try:
        return np.random.default_rng(np.random.default_rng(random_state).integers(2**63))
    except (TypeError, ValueError):
        raise ValueError(
            "random_state must be None, a non-negative integer, a RandomState or a Generator; "
            f"got {random_state!r}."
        ) from None
