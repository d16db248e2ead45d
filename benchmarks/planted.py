"""Outcomes with known effects, planted in real columns or in simulated genotypes."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm, rankdata

from benchmarks.data import load

HOSTS = ("gravier_breast", "arcene", "dbcd")
_ROWS, _COLUMNS = 252, 1000


class Planted(NamedTuple):
    X: np.ndarray
    y: Any
    truth: set[str]  # the names of the columns that a true finding must hold one of
    groups: np.ndarray | None = None


@cache
def _host(data: Path | None, name: str) -> np.ndarray:
    X = load(data, name)[0].to_numpy(float)
    return X[:, np.ptp(X, axis=0) > 0]


def real_columns(data: Path | None, seed: int, rng: np.random.Generator) -> np.ndarray:
    X = _host(data, HOSTS[seed % len(HOSTS)])
    return X[np.ix_(rng.permutation(len(X))[:_ROWS], rng.permutation(X.shape[1])[:_COLUMNS])]


def genotypes(rng: np.random.Generator, n: int = 300, block: int = 20) -> np.ndarray:
    """Two haplotypes a row. Within a block, neighbours have a latent correlation of 0.95."""
    latent = rng.standard_normal((2, n, _COLUMNS // block, block))
    for k in range(1, block):
        latent[..., k] = 0.95 * latent[..., k - 1] + np.sqrt(1 - 0.95**2) * latent[..., k]
    frequency = rng.uniform(0.15, 0.45, (_COLUMNS // block, 1)) * rng.uniform(0.9, 1.1, block)
    X = (latent < norm.ppf(frequency)).sum(axis=0).reshape(n, -1)
    return X[:, rng.permutation(_COLUMNS)].astype(float)


def log_odds(X: np.ndarray, signal: str, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """Return the log odds, and how many of the first columns count as true."""
    u = rankdata(X, axis=0)
    u = (u - u.mean(axis=0)) / np.maximum(u.std(axis=0), 1e-9)
    if signal == "four":
        return 1.5 * (u[:, 0] - u[:, 1] + u[:, 2] + 2 * (np.abs(u[:, 3]) - 0.866)), 4
    if signal == "two over a background":
        background = u @ rng.standard_normal(u.shape[1])
        return 1.5 * (u[:, 0] - u[:, 1]) + 2 * background / background.std(), 2
    if signal == "twenty":
        total = u[:, :20] @ (rng.exponential(size=20) * rng.choice([-1, 1], 20))
        return 3 * total / total.std(), 20
    return np.zeros(len(X)), 0


def plant(data: Path | None, signal: str, design: str, seed: int) -> Planted:
    """`design` is "classes", "times", "genotypes" or "groups"."""
    rng, groups = np.random.default_rng(seed), None
    X = genotypes(rng) if design == "genotypes" else real_columns(data, seed, rng)
    noise = rng.logistic(size=len(X))
    if design == "groups":
        # Three visits a patient, with noisy measurements and an outcome that mostly persists.
        groups = np.arange(len(X)).repeat(3)
        X = X[groups] + 0.3 * X.std(axis=0) * rng.standard_normal((groups.size, X.shape[1]))
        noise = 0.9 * noise[groups] + 0.44 * rng.logistic(size=groups.size)
    signal_part, count = log_odds(X, signal, rng)
    y: Any = signal_part + noise > 0
    if design == "times":
        time, end = np.exp(-signal_part - noise), np.exp(rng.normal(0, 3, len(X)))
        y = pd.DataFrame({"time": np.minimum(time, end), "event": time < end})
    return Planted(X, y, {f"x{j}" for j in range(count)}, groups)
