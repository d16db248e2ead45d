"""The few covariates whose draws ArviZ is shown, and the verdict tests."""

import numpy as np

from .._design.basis import Basis
from .draws import Draws

# How many effects, and how many indicators, are in the posterior of `idata_`.
N_EFFECTS, N_DOUBTFUL = 2, 1
# Covariates of equal inclusion are put in order by their effects in this many draws.
_DRAWS = 50


def _sizes(basis: Basis, j: int, block: np.ndarray) -> np.ndarray:
    _, share, terms = basis.at_levels(j)
    covariance = terms.T @ (terms * share[:, None])
    return np.sqrt(np.maximum(((block @ covariance) * block).sum(axis=1), 0))


def effect_sizes(basis: Basis, draws: Draws, j: int) -> np.ndarray:
    """In each draw, the standard deviation of covariate j's effect over the training rows."""
    (including, block), sizes = draws.block(j), np.zeros(len(draws))
    sizes[including] = _sizes(basis, j, block)
    return sizes


def strongest(basis: Basis, draws: Draws, inclusion: np.ndarray, count: int) -> np.ndarray:
    """Return the first covariates by inclusion, to two places, and then by effect."""
    rounded, few = inclusion.round(2), draws.take(draws.spread(_DRAWS))
    seen = np.flatnonzero(draws.frequency)
    rivals = seen[rounded[seen] >= np.sort(rounded[seen])[-count:].min(initial=1)]
    sizes = [effect_sizes(basis, few, j).sum() for j in rivals.tolist()]
    return rivals[np.lexsort((-np.array(sizes), -rounded[rivals]))[:count]]


def doubtful(draws: Draws, inclusion: np.ndarray, count: int) -> np.ndarray:
    """Return the covariates whose inclusion is nearest one half, of those that come and go."""
    moving = np.flatnonzero((draws.frequency > 0) & (draws.frequency < 1))
    return moving[np.argsort(np.abs(inclusion[moving] - 0.5), kind="stable")[:count]]


def leading_traces(
    basis: Basis, draws: Draws, inclusion: np.ndarray, names: list[str]
) -> dict[str, np.ndarray]:
    """Return the draws of the strongest effects and of the most doubtful indicator, by chain."""
    traces = {
        f"the importance of {names[j]!r}": effect_sizes(basis, draws, j)
        for j in strongest(basis, draws, inclusion, N_EFFECTS)
    }
    for j in doubtful(draws, inclusion, N_DOUBTFUL):
        traces[f"the indicator of {names[j]!r}"] = draws.indicators(j).astype(float)
    return {name: draws.by_chain(trace) for name, trace in traces.items()}
