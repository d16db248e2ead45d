"""For the tests of shaped scores: any small problem's exact posterior, and a fit with pairs."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import softmax
from small_fits import quick
from truth import sorted_risk

from concordant.models._moves.walker import Walker


def enumerate_blocks(terms, positive, y, temperature, mass, df=None, draws=20_000):
    """Return the inclusion probabilities and the mean risk.

    Block j has the terms `terms[j]`, a column each; the first `positive[j]` coefficients have a
    prior on the positive half-line.
    """
    rng, parts = np.random.default_rng(0), []
    for block, count in zip(terms, positive, strict=True):
        theta = rng.normal(size=(draws, block.shape[1]))
        if df:
            theta /= np.sqrt(rng.chisquare(df, (draws, 1)) / df)
        theta[:, :count] = abs(theta[:, :count])
        parts.append((theta @ block.T).round(9))
    models = np.array(list(itertools.product((0, 1), repeat=len(terms))))
    risk = np.array([sorted_risk(sum(map(np.multiply, m, parts)), y) for m in models])
    weight = softmax(np.log([mass(tuple(m)) for m in models])[:, None] - temperature * risk)
    return weight.sum(axis=1) @ models, np.sum(weight * risk)


def terms_of(problem):
    """Each block's terms on the rows, in the user's order."""
    codes = problem.design.codes[:, problem.rows.argsort()]
    return [problem.basis.at_levels(j)[2][own] for j, own in enumerate(codes)]


def walk(problem, draws, **work):
    """Return a chain's inclusion probabilities and mean risk."""
    walker = Walker(problem.target, np.random.default_rng(0))
    walker.warm_up(100)
    walker.work = walker.work._replace(**work)
    found = np.mean([np.r_[walker.draw()[0], walker.included] for _ in range(draws)], axis=0)
    return found[1:], found[0] * problem.response.outcome.risk_per_pair


@cache
def paired():
    """A ranker with two true pairs and a false one. Tests must not change it."""
    rng, n = np.random.default_rng(0), 500
    X = pd.DataFrame({"dose": rng.uniform(0, 10, n), "age": rng.integers(20, 80, n)}, dtype=float)
    X["site"], grade = rng.choice(["north", "$b_$", "south"], n), rng.choice([0, 1, 3, 4], n)
    X["grade"] = pd.Categorical.from_codes(grade, ["low", "mid", "rare", "high", "top"], True)
    X["noise"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D")
    score = (X["dose"] - 5) * (X["age"] - 50) / 25 + (grade - 2) * 2 * (X["site"] == "north")
    X.loc[:19, "age"] = np.nan
    y = (score + rng.logistic(size=n) > 0).to_numpy()
    pairs = [("dose", "age"), ("site", "grade"), ("noise", "dose")]
    return quick(interactions=pairs).fit(X, y), X, y
