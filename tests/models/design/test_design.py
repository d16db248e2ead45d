"""Dictionaries, their terms on the training rows, and their terms elsewhere."""

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.legendre import Legendre as Polynomial
from scipy.interpolate import BSpline
from scipy.stats import rankdata
from seeds import generator
from small_fits import problem_of

from concordant.models import BSplines, Legendre, SpikeSlab, Trigonometric
from concordant.models._design.score import additive_score

SKEWED = generator().lognormal(size=120)
NAMES = ["auto", "legendre", "linear", "trigonometric", "paper", "bspline"]


def terms_of(X, dictionary="legendre", at=None):
    problem = problem_of(X, np.arange(len(X)) % 2, dictionary, SpikeSlab(), 1.0)
    values = problem.schema.read(X if at is None else at, problem.basis.columns)
    return problem.basis.terms(values, problem.schema.names)


def assert_same_span(terms, functions):
    functions = functions - functions.mean(axis=0)
    fitted = terms @ np.linalg.lstsq(terms, functions)[0]
    np.testing.assert_allclose(fitted, functions, atol=1e-4)


def test_legendre_is_orthogonal_polynomials_of_the_rank():
    terms = terms_of(SKEWED[:, None])
    np.testing.assert_allclose(terms.T @ terms / 120, np.diag(np.arange(1.0, 5) ** -3), atol=1e-6)
    assert_same_span(terms, (rankdata(SKEWED)[:, None] / 120) ** np.arange(1, 5))


def test_the_other_dictionaries_span_what_they_name():
    X, u = SKEWED[:, None], (rankdata(SKEWED) - 0.5) / 120
    assert_same_span(terms_of(X, "linear"), X)
    waves = np.column_stack([f(k * np.pi * u) for k in (1, 2) for f in (np.sin, np.cos)])
    assert_same_span(terms_of(X, Trigonometric(2)), waves)
    splines = BSpline.design_matrix(u, np.r_[0, 0, 0, np.linspace(0, 1, 4), 1, 1, 1], 3)
    assert_same_span(terms_of(X, BSplines(6)), splines.toarray())


def test_the_papers_dictionary_is_its_13_functions():
    t = 2 * (SKEWED - SKEWED.min()) / np.ptp(SKEWED) - 1
    expected = [Polynomial.basis(k)(t) for k in range(1, 8)]
    expected = np.array(
        expected + [f(k * np.pi * t) for k in (1, 2, 3) for f in (np.cos, np.sin)]
    ).T
    found = terms_of(SKEWED[:, None], "paper")
    np.testing.assert_allclose(found, expected - expected.mean(axis=0), atol=1e-6)


def test_a_users_functions_see_raw_values_even_new_ones():
    new = np.array([[0.123], [500.0]])
    found = terms_of(SKEWED[:, None], [np.log, np.sqrt], at=new)
    expected = np.c_[np.log(new), np.sqrt(new)] - [np.log(SKEWED).mean(), np.sqrt(SKEWED).mean()]
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("dictionary", [*NAMES, [np.sin, np.abs]])
@pytest.mark.parametrize("stream", range(4))
def test_the_sampler_and_prediction_use_the_same_terms(dictionary, stream):
    rng, n = generator(stream), 70
    X = pd.DataFrame(
        {
            "plain": rng.normal(size=n),
            "tied": rng.integers(3, size=n),
            "gaps": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
            "present": np.where(rng.random(n) < 0.5, np.nan, 1.0),
            "level": rng.choice(np.array(["a", "b", "c", None]), n),
            "shares a table": rng.normal(size=n),
        }
    )
    problem = problem_of(X, rng.random(n) < 0.5, dictionary, SpikeSlab(), 1.0)
    values, theta = problem.schema.read(X), rng.normal(size=problem.design.start[-1])
    score = additive_score(problem.design, np.ones(6, dtype=np.int8), theta)
    terms = problem.basis.terms(values, X.columns)
    np.testing.assert_allclose((terms @ theta)[problem.rows], score - score.mean(), atol=1e-5)
    kept = np.array([5, 2, 4])
    subset = problem.basis.select(kept).terms(values[:, kept], X.columns)
    blocks = np.split(terms, problem.basis.start[1:-1], axis=1)
    np.testing.assert_array_equal(subset, np.hstack([blocks[j] for j in kept]))


def test_values_outside_the_training_data_follow_the_documented_rules():
    X = pd.DataFrame({"x": [1.0, 2, 4, 8, 9, 10], "level": list("aabbcc")})
    new = pd.DataFrame({"x": [100, 10, 3, 2, 4, np.nan], "level": [*"zaaaa", None]})
    far, last, between, low, high, gap = terms_of(X, at=new)
    np.testing.assert_array_equal(far[:4], last[:4])
    np.testing.assert_allclose(between, (low + high) / 2, atol=1e-7)
    assert not far[4:].any()
    assert not gap.any()


def test_many_distinct_values_share_levels_but_a_common_one_keeps_its_own():
    x = generator(1).normal(size=6000)
    x[:2000], x[-50:] = 0.3, np.nan
    problem = problem_of(x[:, None], np.arange(6000) % 2, "auto", SpikeSlab(), 1.0)
    knots, share, _ = problem.basis.at_levels(0)
    assert 500 < knots.size <= 1026
    assert (np.diff(knots[:-1]) > 0).all()
    assert share[knots == 0.3] == 2000 / 6000
    assert share[-1] == 50 / 6000


@pytest.mark.parametrize("common", [0.0, np.nan])
@pytest.mark.parametrize("distinct", [1023, 1100, 5000])
def test_a_mostly_zero_or_missing_column_keeps_its_shape(common, distinct):
    x = np.r_[np.full(100_000 - distinct, common), generator(1).lognormal(size=distinct)]
    knots = problem_of(x[:, None], np.arange(x.size) % 2, "linear", SpikeSlab(), 1.0).basis.knots
    assert 500 < knots.size < 1030
    assert (np.nanmin(knots), np.nanmax(knots)) == (np.nanmin(x), np.nanmax(x))


def test_a_rare_value_gets_no_huge_term():
    assert np.abs(terms_of((np.arange(2000) < 3)[:, None])).max() == pytest.approx(3)


@pytest.mark.parametrize(
    ("dictionary", "message"),
    [
        ("cubic", "dictionary must be one of"),
        ([], "dictionary must be one of"),
        ([lambda x: np.log(x - 1)], r"dictionary\[0\] gives nan .* column 'x0'"),
        ([np.sin, lambda x: x[:3]], r"dictionary\[1\] failed on column 'x0'"),
        ([lambda x: x - x.mean()], "alone and among others"),
    ],
)
def test_a_bad_dictionary_is_named(dictionary, message):
    with pytest.raises(ValueError, match=message):
        terms_of(SKEWED[:, None], dictionary)


def test_bad_dictionary_parameters_are_named():
    with pytest.raises(ValueError, match="degree"):
        Legendre(0)
    with pytest.raises(ValueError, match="scale"):
        Legendre(scale="log")
