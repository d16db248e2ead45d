"""Steps in the main effects, which a pair must not be taken in to mend."""

import numpy as np
import pytest
from seeds import generator, seed
from small_fits import problem_of
from tolerance import assert_usually

from concordant import OrdinalRanker

SHORT = {"draws": 40, "tune": 60, "chains": 1, "random_state": seed(), "progressbar": False}


def table(truth, n=600, stream=0):
    """The first three columns are correlated."""
    rng = generator(stream)
    X = rng.normal(size=(n, 4))
    X[:, 1:3] = 0.8 * X[:, :1] + 0.6 * X[:, 1:3]
    return X, truth(X) + 0.3 * rng.normal(size=n)


def widths(problem):
    return np.diff(problem.basis.start)[:4]


@pytest.mark.parametrize(
    ("interactions", "place"),
    [
        ("auto", 0.3),
        ([(0, 1)], 0.1),
        *(
            pytest.param(x, at, marks=pytest.mark.slow)
            for x in ("auto", [(0, 1)])
            for at in (-1, 0)
        ),
    ],
)
def test_a_step_is_not_taken_for_a_pair(interactions, place):
    def holds(stream):
        X, y = table(lambda X: 2 * (X[:, 0] > place) + X[:, 1], stream=stream)
        ranker = OrdinalRanker(interactions=interactions, **SHORT).fit(X, y)
        below, above = ranker.effect("x0", [place - 0.1, place + 0.1])["effect"]
        assert above - below > 0.7 * 2 / y.std()
        return ranker.inclusion_[4:].max() < 0.7

    assert_usually(holds, rate=0.03, trials=4)


def test_a_pair_is_found_beside_a_step():
    X, y = table(lambda X: 2 * (X[:, 0] > 0.3) + X[:, 1] + 0.5 * X[:, 0] * X[:, 3])
    assert OrdinalRanker(interactions="auto", **SHORT).fit(X, y).inclusion_["x0:x3"] > 0.9


def test_a_column_outside_the_pair_gets_its_step_and_keeps_its_gaps_apart():
    X, y = table(lambda X: 2 * (X[:, 2] > 0.3) + X[:, 0])
    X[:10, 2] = np.nan
    terms = problem_of(X, y, interactions=[(0, 1)]).basis.at_levels(2)[2]
    assert np.unique(terms[:-1, 8]).size == np.unique(terms[:, -1]).size == 2
    np.testing.assert_allclose(terms[-1, :-1], 0, atol=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_monotone_covariate_gets_steps_only_its_own_way(sign):
    X, y = table(lambda X: 3 * sign * (X[:, 3] > 0.2) + X[:, 0])
    problem = problem_of(X, y, interactions=[(0, 1)], monotone={3: sign})
    assert problem.basis.folded[3] == widths(problem)[3] > 6
    assert (sign * np.diff(problem.basis.at_levels(3)[2], axis=0)).min() >= 0


@pytest.mark.parametrize("copies", [1, 4])
def test_a_straight_line_gets_no_step_whatever_the_link(copies):
    def holds(stream):
        X, y = table(lambda X: X[:, 0] + X[:, 1], stream=stream)
        rows = np.arange(y.size).repeat(copies)
        problem = problem_of(X[rows], y[rows] > 1, "linear", interactions=[(0, 1)])
        return widths(problem).max() == 1

    assert_usually(holds, rate=0.02, trials=4)


def test_without_pairs_no_step_is_added():
    X, y = table(lambda X: 2 * (X[:, 0] > 0.3))
    assert widths(problem_of(X, y, "legendre")).max() == 4
