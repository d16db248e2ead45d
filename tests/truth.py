"""Plain formulas and exact enumeration, which share no code with the package."""

import itertools
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata
from seeds import generator
from tolerance import Estimate

FUNCTIONS = [lambda x: x, lambda x: x**2 - 1 / 3]
# The importance samples come in independent batches, whose spread gives the standard errors.
BATCHES = 100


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


def rounded_risk(score, y):
    """The same, faster, for scores that count as tied if they agree to nine decimals."""
    key, n_negative = 2 * np.rint(1e9 * score).astype(np.int64), np.sum(~y)
    # The last bit carries the class through the sort, and breaks the ties each way in turn.
    negatives_last, positives_last = (
        (np.sort(key + last, axis=-1) & 1) @ np.arange(y.size) for last in (~y, y)
    )
    places = (negatives_last + comb(y.size, 2) - positives_last) / 2
    return (places - comb(n_negative, 2)) / comb(y.size, 2)


def pair_weights(value, censored=None, weight=None, strata=None):
    """For each (i, j), the weight with which row i should outscore row j, by a plain loop.

    For survival, `value` is minus the time. The weights are scaled to add up to L_n.
    """
    n = len(value)
    censored, strata = (np.zeros(n) if x is None else x for x in (censored, strata))
    weight, pairs, total = np.ones(n) if weight is None else weight, np.zeros((n, n)), 0.0
    value, censored, weight, strata = (
        np.asarray(x).tolist() for x in (value, censored, weight, strata)
    )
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


def tiny_problem(n=36, d=4, table=5, signal=2.5):
    """Correlated columns, a clipped one and a binary one, so that scores tie.

    It is a constant table, the same under every ``--seed``: the tests' numbers of draws are chosen
    for its posterior. The chains and the importance samples on it do follow the option.
    """
    rng = np.random.default_rng(table)
    X = rng.uniform(-1, 1, (n, d))
    X[:, 1] = np.clip(X[:, 0] + rng.normal(0, 0.35, n), -0.8, 0.8)
    X[:, -1] = rng.random(n) < 0.4
    return X.round(2), rng.random(n) < 1 / (1 + np.exp(-signal * (X[:, 0] + 0.3 * X[:, -1])))


def paper_mass(alpha):
    return lambda m: alpha ** sum(m) / comb(len(m), sum(m))


def weighted_mean(totals, weights):
    """Estimate a ratio from each batch's weighted total and weight, by the delta method."""
    value = totals.sum(axis=0) / weights.sum()
    residuals = (totals - np.multiply.outer(weights, value)) / weights.mean()
    return Estimate(value, residuals.std(axis=0, ddof=1) / np.sqrt(len(weights)), len(weights) - 1)


class Exact(NamedTuple):
    inclusion: Estimate
    size: Estimate
    risk: Estimate
    log_z: Estimate
    theta: Estimate  # its mean, on the unit ball


_known = {}


def _integrate(X, y, temperature, df, m, draws):
    """Return each batch's prior means of w, w L_n and w theta in model m, for w = exp(-λ L_n)."""
    key = X.tobytes(), y.tobytes(), temperature, df, m.tobytes(), draws
    if key not in _known:
        rng, size = generator(1000 + m @ 2 ** np.arange(m.size)), draws // BATCHES
        terms, batches = np.stack([f(X) for f in FUNCTIONS], axis=2), []
        for _ in range(BATCHES):
            theta = rng.normal(size=(size, *terms.shape[1:])) * m[:, None]
            if df is not None:
                theta /= np.sqrt(rng.chisquare(df, (size, m.size, 1)) / df)
            theta = theta.reshape(size, -1)
            if m.any():
                radius = rng.random(size) ** (1 / (m.sum() * len(FUNCTIONS)))
                theta *= (radius / np.linalg.norm(theta, axis=1))[:, None]
            score = theta @ terms.reshape(len(X), -1).T
            risk = pair_risk(score.round(9), y) if y.ndim == 2 else rounded_risk(score, y)
            batches.append(np.exp(-temperature * risk) @ np.c_[np.ones(size), risk, theta] / size)
        _known[key] = np.array(batches)
    return _known[key]


def enumerate_posterior(X, y, temperature, mass, df=None, *, draws):
    """List every model, and weight prior draws within each: uniform on the ball, or t blocks.

    `y` holds two classes, or is a matrix from `pair_weights`. A model with under a hundredth of
    the posterior gets a tenth of the `draws`.
    """
    d = X.shape[1]
    models = np.array([m for m in itertools.product((0, 1), repeat=d) if mass(m) > 0])
    prior = np.array([mass(tuple(m)) for m in models], dtype=float)
    prior /= prior.sum()
    means = np.array([_integrate(X, y, temperature, df, m, draws // 10) for m in models])
    rough = prior * means[..., 0].mean(axis=1)
    for k in np.flatnonzero(rough > rough.sum() / 100):
        means[k] = _integrate(X, y, temperature, df, models[k], draws)
    joint = prior[:, None, None] * means
    by_model, totals = joint[..., 0].T, joint.sum(axis=0)
    z = totals[:, 0]
    return Exact(
        inclusion=weighted_mean(by_model @ models, z),
        size=weighted_mean(by_model @ np.eye(d + 1)[models.sum(axis=1)], z),
        risk=weighted_mean(totals[:, 1], z),
        log_z=Estimate(np.log(z.mean()), z.std(ddof=1) / z.mean() / np.sqrt(BATCHES), BATCHES - 1),
        theta=weighted_mean(totals[:, 2:], z),
    )
