"""Round cuts and the least-squares split, on arrays."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from seeds import generator

from concordant.models._posterior.card_cuts import _TOLL, round_cuts, segment


def cuts_of(values, kind="number"):
    values = np.asarray(values, dtype=float)
    return round_cuts(values, np.ones(values.size), kind)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 1, 2, 3], [1, 2, 3]),
        ([-3.2, 0.4, 0.61, 9.7, 1234], [0, 0.5, 5, 1000]),
        ([0.29, 0.3, 0.31], [0.3, 0.31]),
        ([1.4e-9, 2.1e-9, 9e14, 1.1e15], [2e-9, 5e14, 1e15]),
        # In single precision 0.7 lies just below 0.7, and must not be parted from it.
        (np.float32([0.7, 0.78]), [0.75]),
    ],
)
def test_a_cut_is_the_roundest_number_in_its_gap(values, expected):
    assert cuts_of(values)[0].tolist() == expected


def test_cuts_part_any_values_and_survive_a_spreadsheet():
    rng = generator()
    values = np.unique(rng.normal(size=300) * 10.0 ** rng.integers(-40, 40, 300))
    cuts, price = cuts_of(values)
    assert ((values[:-1] < cuts) & (cuts <= values[1:]) & (price >= 1 - 1e-9)).all()
    assert all(float(f"{cut:.15g}") == cut for cut in cuts)
    assert cuts_of([0.1 + 0.2, np.nextafter(0.1 + 0.2, 1)])[1].tolist() == [np.inf]


def test_times_are_cut_by_the_calendar_and_the_clock():
    def days(texts):
        return (
            (pd.to_datetime(texts, format="ISO8601") - pd.Timestamp(0)) / pd.Timedelta("1D")
        ).values

    moments = ["1959-11-03", "1960-02-10", "1960-04-20", "1960-04-21 03:10", "1960-04-21 13:00"]
    expected = ["1960-01-01", "1960-04-01", "1960-04-21", "1960-04-21 12:00"]
    assert cuts_of(days(moments), "date")[0].tolist() == days(expected).tolist()
    months = days(pd.date_range("2001-01-01", periods=30, freq="MS"))
    assert cuts_of(months, "date")[0].tolist() == months[1:].tolist()
    assert cuts_of([0.03, 0.05, 0.4, 8.2, 11], "duration")[0].tolist() == [1 / 24, 0.25, 5, 10]


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize("most", [2, 4, 12])
def test_no_split_is_better(most, columns):
    rng = generator(most)
    weight, effect = rng.random((9, columns)), rng.normal(size=(9, columns))
    price = rng.uniform(1, 20, 8)

    def error(gaps):
        runs = np.split(np.arange(9), np.array(gaps, dtype=int) + 1)
        means = [np.average(effect[run], axis=0, weights=weight[run]) for run in runs]
        return sum(
            np.sum(weight[r] * (effect[r] - m) ** 2) for r, m in zip(runs, means, strict=True)
        )

    def cost(gaps):
        return error(gaps) + _TOLL * error([]) * price[list(gaps)].sum()

    best = min((gaps for k in range(most) for gaps in combinations(range(8), k)), key=cost)
    assert segment(weight, effect, price, most).tolist() == list(best)
