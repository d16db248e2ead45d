"""Plain formulas and exact enumeration, which share no code with the package."""

import itertools
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp
from scipy.stats import rankdata

FUNCTIONS = [lambda x: x, lambda x: x**2 - 1 / 3]


def plain_risk(score, y):
    """L_n as a sum over pairs, for scores along the last axis."""
    y = np.asarray(y, dtype=bool)
    gap = score[..., y][..., :, None] - score[..., ~y][..., None, :]
    wrong = (gap < 0).sum(axis=(-1, -2)) + (gap == 0).sum(axis=(-1, -2)) / 2
    return 2 * wrong / (y.size * (y.size - 1))


def sorted_risk(score, y):
    """The same from ranks, for many rows."""
    n_positive = y.sum()
    wrong = rankdata(score, axis=-1)[..., ~y].sum(axis=-1) - comb(y.size - n_positive + 1, 2)
    return 2 * wrong / (y.size * (y.size - 1))


def pair_weights(value, censored=None, weight=None, strata=None):
    """For each (i, j), the weight with which row i should outscore row j, by a plain loop.

    For survival, `value` is minus the time. The weights are scaled to add up to L_n.
    """
    n = len(value)
    censored, strata = (np.zeros(n) if x is None else x for x in (censored, strata))
    weight, pairs, total = np.ones(n) if weight is None else weight, np.zeros((n, n)), 0.0
    for i, j in itertools.permutations(range(n), 2):
        if strata[i] == strata[j]:
            total += weight[i] * weight[j]
            if not censored[i] and (value[i] > value[j] or (value[i] == value[j] and censored[j])):
                pairs[i, j] = weight[i] * weight[j]
    return 2 * pairs / (total or 1)


def pair_risk(score, pairs):
    """L_n from `pair_weights`, for scores along the last axis."""
    high, low = np.nonzero(pairs)
    above, below = score[..., high], score[..., low]
    return ((above < below) + (above == below) / 2) @ pairs[high, low]


def tiny_problem(n=36, d=4, seed=5, signal=2.5):
    """Correlated columns, a clipped one and a binary one, so that scores tie."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, d))
    X[:, 1] = np.clip(X[:, 0] + rng.normal(0, 0.35, n), -0.8, 0.8)
    X[:, -1] = rng.random(n) < 0.4
    return X.round(2), rng.random(n) < 1 / (1 + np.exp(-signal * (X[:, 0] + 0.3 * X[:, -1])))


def paper_mass(alpha):
    return lambda m: alpha ** sum(m) / comb(len(m), sum(m))


class Exact(NamedTuple):
    inclusion: np.ndarray
    size: np.ndarray
    risk: float
    log_z: float
    theta: np.ndarray  # its mean, on the unit ball


def enumerate_posterior(X, y, temperature, mass, df=None, draws=40_000):
    """List every model, and weight prior draws within each: uniform on the ball, or t blocks.

    `y` holds two classes, or is a matrix from `pair_weights`.
    """
    rng = np.random.default_rng(0)
    terms = np.stack([f(X) for f in FUNCTIONS], axis=2)
    d, width = terms.shape[1:]
    models = np.array([m for m in itertools.product((0, 1), repeat=d) if mass(m) > 0])
    prior = np.array([mass(tuple(m)) for m in models], dtype=float)
    evidence, risks, thetas = [], [], []
    for m in models:
        theta = rng.normal(size=(draws, d, width)) * m[:, None]
        if df is not None:
            theta /= np.sqrt(rng.chisquare(df, (draws, d, 1)) / df)
        if m.any():
            radius = rng.random(draws) ** (1 / (m.sum() * width))
            theta *= (radius / np.sqrt((theta**2).sum(axis=(1, 2))))[:, None, None]
        risk = (pair_risk if y.ndim == 2 else sorted_risk)(
            np.einsum("ijk,sjk->si", terms, theta), y
        )
        evidence.append(logsumexp(-temperature * risk) - np.log(draws))
        weight = np.exp(-temperature * (risk - risk.min()))
        risks.append(weight @ risk / weight.sum())
        thetas.append(np.tensordot(weight, theta, 1) / weight.sum())
    joint = np.log(prior / prior.sum()) + evidence
    p = np.exp(joint - logsumexp(joint))
    size = np.bincount(models.sum(axis=1), p, d + 1)
    return Exact(p @ models, size, p @ risks, logsumexp(joint), np.tensordot(p, thetas, 1))
