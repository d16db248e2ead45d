"""Random variates that the moves share."""

import math
from typing import NamedTuple

import numpy as np

from .._support.compile import helper


@helper
def draw_index(rng: np.random.Generator, count: int) -> int:
    """Draw uniformly from range(count)."""
    return int(rng.random() * count)


class Categorical(NamedTuple):
    """A categorical distribution, with a guide table so that a draw takes constant time."""

    cumulative: np.ndarray
    guide: np.ndarray  # guide[b]: the first item whose running sum passes b / len(guide)


def make_categorical(weights: np.ndarray) -> Categorical:
    cumulative = np.cumsum(weights)
    cumulative /= cumulative[-1]
    steps = np.arange(weights.size) / weights.size
    return Categorical(cumulative, np.searchsorted(cumulative, steps, side="right"))


# Adding this to a uniform variate, modulo one, gives a low-discrepancy sequence. It visits the
# categories more evenly than independent draws do.
GOLDEN_STEP = (5**0.5 - 1) / 2


@helper
def categorical_quantile(selection: Categorical, uniform: float) -> int:
    """Invert the cumulative distribution function at a value in [0, 1]."""
    uniform *= 1 - 2**-52
    item = selection.guide[int(uniform * selection.guide.size)]
    while selection.cumulative[item] <= uniform:
        item += 1
    return item


@helper
def draw_categorical(selection: Categorical, rng: np.random.Generator) -> int:
    return categorical_quantile(selection, rng.random())


@helper
def sum_of_squares(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value * value
    return total


@helper
def draw_above(floor: float, rng: np.random.Generator) -> float:
    """Draw a standard normal value, given that it is above `floor` (Robert, 1995)."""
    rate = (floor + math.sqrt(floor**2 + 4)) / 2
    while floor > 0:
        value = floor + rng.standard_exponential() / rate
        if (value - rate) ** 2 < 2 * rng.standard_exponential():
            return value
    value = rng.standard_normal()
    while value <= floor:
        value = rng.standard_normal()
    return value


@helper
def log_twice_above(floor: float) -> float:
    """Log of twice the probability that a standard normal value is above `floor`."""
    if floor < 35:
        return math.log(math.erfc(floor / math.sqrt(2)))
    # Further out the probability underflows, and this asymptotic series is right to eight digits.
    series = math.log1p(3 / floor**4 - 1 / floor**2)
    return series - floor**2 / 2 - math.log(floor * math.sqrt(math.pi / 2))
