"""Simulated problems with a known truth, for the ranker's suites."""

import numpy as np
from scipy.special import expit

type Sample = tuple[np.ndarray, np.ndarray]


def sparse_truth(n: int, d: int, seed: int, correlation: float = 0.0) -> Sample:
    """Normal covariates, correlated in runs of ten. Columns 0, 10 and 19 matter, one as a bend."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    if correlation:
        common = np.repeat(rng.standard_normal((n, -(-d // 10))), 10, axis=1)[:, :d]
        X = np.sqrt(1 - correlation) * X + np.sqrt(correlation) * common
    log_odds = 2 * X[:, 0] - 1.5 * X[:, 10] + 2.5 * (np.abs(X[:, 19]) - 0.8)
    return X, rng.random(n) < expit(log_odds)


TRUE_COLUMNS = [0, 10, 19]


def graded_truth(n: int, d: int, seed: int) -> Sample:
    """Correlated normal covariates, half of which have curved effects, from strong to faint."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) + 0.6 * rng.standard_normal((n, 1))
    k = np.arange(d // 2)
    log_odds = np.sin(X[:, : k.size] + k) @ (1.5 * 0.82**k)
    return X, rng.random(n) < expit(log_odds - log_odds.mean())


def paper_chance(X: np.ndarray) -> np.ndarray:
    """P(Y = 1 | x) in Guedj and Robbiano's synthetic test."""
    return (X[:, 2] + 7 * X[:, 2] ** 2 + 8 * np.sin(np.pi * X[:, 4])) / 16


def paper_sample(n: int, rng: np.random.Generator) -> Sample:
    X = rng.random((n, 10))
    return X, rng.random(n) < paper_chance(X)


def diffuse_truth(n: int, d: int, seed: int) -> Sample:
    """Covariates driven by ten hidden factors, two of which set the log odds."""
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((n, 10))
    X = factors[:, np.arange(d) % 10] * rng.uniform(0, 0.5, d) + rng.standard_normal((n, d))
    return X, rng.random(n) < expit(2 * factors[:, 0] + factors[:, 1])


def discrete_truth(n: int, d: int, seed: int) -> Sample:
    """Correlated codes from 0 to 2, of which a fifth matter, from strongly to faintly."""
    rng = np.random.default_rng(seed)
    X = np.digitize(sparse_truth(n, d, seed, correlation=0.6)[0], [0.3, 1.3]).astype(float)
    log_odds = X[:, ::5] @ (1.2 * 0.7 ** np.arange(len(X.T[::5])))
    return X, rng.random(n) < expit(log_odds - log_odds.mean() - 1)


def dominant_truth(n: int, d: int, seed: int) -> Sample:
    """One covariate nearly separates the classes, and a second adds a little."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    return X, rng.random(n) < expit(7 * X[:, 0] + 0.5 * X[:, 1])


def collinear_truth(n: int, d: int, seed: int) -> Sample:
    """Each covariate has two near copies, and three of these trios matter."""
    rng = np.random.default_rng(seed)
    common = rng.standard_normal((n, -(-d // 3)))
    X = np.repeat(common, 3, axis=1)[:, :d] + 0.08 * rng.standard_normal((n, d))
    return X, rng.random(n) < expit(common[:, :3] @ [2.5, 1.5, 0.7])
