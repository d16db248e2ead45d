"""For the tests of shaped scores: any small problem's exact posterior, and a fit with pairs."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
from seeds import generator
from small_fits import quick
from tolerance import chain_mean
from truth import BATCHES, rounded_risk, weighted_mean

from concordant.models._moves.chain import Chain


def enumerate_blocks(terms, positive, y, temperature, mass, df=None, *, draws):
    """Estimate the inclusion probabilities and the mean risk.

    Block j has the terms `terms[j]`, a column each; the first `positive[j]` coefficients have a
    prior on the positive half-line.
    """
    rng, size = generator(1000), draws // BATCHES
    models = np.array(list(itertools.product((0, 1), repeat=len(terms))))
    prior = np.array([mass(tuple(m)) for m in models])
    weights, risks = np.empty((BATCHES, len(models))), np.empty(BATCHES)
    for batch in range(BATCHES):
        parts = []
        for block, count in zip(terms, positive, strict=True):
            theta = rng.normal(size=(size, block.shape[1]))
            if df:
                theta /= np.sqrt(rng.chisquare(df, (size, 1)) / df)
            theta[:, :count] = abs(theta[:, :count])
            parts.append(theta @ block.T)
        risk = rounded_risk(np.tensordot(models, parts, 1), y)
        weight = prior[:, None] * np.exp(-temperature * risk)
        weights[batch], risks[batch] = weight.sum(axis=1), np.sum(weight * risk)
    return tuple(weighted_mean(x, weights.sum(axis=1)) for x in (weights @ models, risks))


def terms_of(problem):
    """Each block's terms on the rows, in the user's order."""
    codes = problem.design.codes[:, problem.rows.argsort()]
    return [problem.basis.at_levels(j)[2][own] for j, own in enumerate(codes)]


def run_chain(problem, draws, **work):
    """Estimate the inclusion probabilities and the mean risk from one chain."""
    chain = Chain(problem.target, generator())
    chain.warm_up(100)
    chosen = chain.adaptation.work(chain.target, 1.0)._replace(**work)
    chain.adaptation.work = lambda *_: chosen
    included, pairs = np.empty((draws, chain.included.size), dtype=bool), np.empty(draws)
    for i in range(draws):
        pairs[i] = chain.draw()[-2]
        included[i] = chain.included
    return chain_mean(included), chain_mean(pairs * problem.response.outcome.risk_per_pair)


@cache
def paired():
    """A ranker with two true pairs and a false one. Tests must not change it.

    The table is a constant, since the tests of the displays need a pair that stays doubtful. The
    chains follow ``--seed``.
    """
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
