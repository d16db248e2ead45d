"""Quick fits that several tests share. Tests must not change them."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from seeds import generator, seed
from tolerance import chain_mean

from concordant import GibbsRanker
from concordant.models import SpikeSlab
from concordant.models._outcomes.reading import infer_family
from concordant.models._problem.problem import Choices, build_problem
from concordant.models._problem.sample import read_sample

ODD = "é $a_$ <b>/x"


def problem_of(X, y, *choices, groups=None, sample_weight=None, strata=None, **named):
    rows = {"groups": groups, "sample_weight": sample_weight, "strata": strata}
    return build_problem(read_sample(X, y, infer_family, **rows), Choices(*choices, **named))


def assert_same_choices(problem, other):
    """Assert that the automatic rules chose the same, up to the rounding of their results.

    They keep three digits of sums in single precision, so now and then the third digit differs.
    """

    def figures(x):
        prior, dictionary = x.prior, x.dictionary
        return x.inverse_temperature, prior.expected_size, prior.slab_df, dictionary.decay

    assert figures(problem) == pytest.approx(figures(other), rel=0.011)
    assert problem.dictionary.degree == other.dictionary.degree


def quick(**changes):
    settings = {"prior": SpikeSlab(0.5), "inverse_temperature": 600, "draws": 60, "tune": 30}
    return GibbsRanker(
        **settings | {"chains": 2, "random_state": seed()} | changes, progressbar=False
    )


def indicators(ranker, names):
    """Return which of these covariates each draw includes. `idata_` has only the leading ones."""
    exact, inclusion = ranker.idata_["exact"], ranker.inclusion_[names]
    included = np.tile(inclusion == 1, (exact["risk"].size, 1))
    for j, (name, share) in enumerate(inclusion.items()):
        if 0 < share < 1:
            included[:, j] = exact["included"].sel(doubtful=name).values.ravel()
    return included


def estimates(ranker):
    """Return a ranker's inclusion probabilities and mean risk, with their Monte Carlo errors."""
    included, risk = indicators(ranker, ranker.inclusion_.index), ranker.idata_["exact"]["risk"]
    # The error of the indicators' mean is a bound on that of the reported estimate.
    inclusion = chain_mean(included)._replace(value=ranker.inclusion_.to_numpy())
    return inclusion, chain_mean(risk.values.ravel())


@cache
def mixed():
    """A ranker of a table with every kind of column, where the first label ranks high."""
    rng, n = generator(), 400
    X = pd.DataFrame(
        {
            ODD: rng.uniform(100, 200, n),
            "bowl": rng.uniform(-1, 1, n),
            "site": rng.choice(["missing", "$b_$", "c", None], n),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
            "stay": pd.to_timedelta(rng.integers(0, 30, n), "D"),
            7: rng.normal(size=n),
            "constant": 1.0,
        },
        index=[f"case {i}" for i in range(n)],
    )
    score = -X[ODD] / 20 + 5 * X["bowl"] ** 2 + 3 * (X["site"] == "c")
    score += (X["seen"] - X["seen"].min()).dt.days / 250 + X["stay"].dt.days / 10
    y = np.where(score + rng.logistic(size=n) / 4 > score.median(), "<ill>", "well")
    X.iloc[:20, 1], X.iloc[15:30, 3] = np.nan, pd.NaT
    return quick(pos_label="<ill>").fit(X, y), X, y


@cache
def plain(n=80, d=4):
    X = generator(1).normal(size=(n, d))
    return X, X[:, 0] + X[:, 1] > 0


@cache
def empty():
    """A ranker whose draws include no covariate."""
    X, y = plain()
    ranker = quick(prior=SpikeSlab(1e-12), inverse_temperature=0).fit(X, y)
    assert not ranker.inclusion_.any()
    return ranker, X, y
