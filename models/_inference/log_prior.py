"""The log prior density of draws whose scale has been dropped."""

import numpy as np
from scipy.special import gammaln, logsumexp

from .._moves.slab import Slab
from .._posterior.draws import Draws
from .._problem.problem import Problem

# A block's density is tabulated at these logs of its squared length.
_LOG_SQUARES = np.linspace(-40, 40, 4001)
# The log scale is integrated out on a grid of these points, which is centred and narrowed so often.
_GRID, _REFINEMENTS = np.linspace(-1, 1, 17), 3
_BLOCKS_AT_ONCE = 2**16


def log_model(problem: Problem, draws: Draws, levels: np.ndarray | None) -> np.ndarray:
    """Return the log prior probability of each draw's covariates, and of its pathways' levels."""
    if levels is None or (prior := problem.pathways) is None:
        return problem.law.log_size[draws.sizes] + draws.included @ problem.law.log_weight
    found, free = np.empty(len(draws)), prior.weight > 0
    models = np.split(draws.covariates, np.cumsum(draws.sizes)[:-1])
    for i, own in enumerate(levels.reshape(len(draws), -1).astype(np.intp)):
        log_odds = prior.log_odds(own)
        found[i] = (
            log_odds[models[i][free[models[i]]]].sum() - np.logaddexp(0, log_odds[free]).sum()
        )
        found[i] += prior.log_level_mass[own[:-1]].sum() + prior.log_base_mass[own[-1]]
    return found


def _log_density(slab: Slab, width: int) -> np.ndarray:
    """Tabulate a block's log density, without the Gaussian's constant."""
    square, df = np.exp(_LOG_SQUARES), slab.df
    if slab.mixture.size:
        variance, log_variance, log_weight = slab.mixture[..., None]
        return logsumexp(log_weight - (width * log_variance + square / variance) / 2, axis=0)
    constant = gammaln((df + width) / 2) - gammaln(df / 2) - width / 2 * np.log(df / 2)
    return constant - (df + width) / 2 * np.log1p(square / df)


def log_direction(slab: Slab, draws: Draws) -> np.ndarray:
    """Return the log density of each draw's direction, over that of a uniform one."""
    found = np.zeros(len(draws))
    if slab.df == np.inf and not slab.mixture.size:
        return found
    tables = {x: _log_density(slab, x) for x in np.unique(np.diff(draws.start)).tolist()}
    some = np.flatnonzero(draws.sizes)
    for part in np.array_split(some, 1 + draws.covariates.size // _BLOCKS_AT_ONCE):
        if part.size:
            found[part] = _integrate_scale(tables, draws.take(part))
    return found


def _integrate_scale(tables: dict[int, np.ndarray], draws: Draws) -> np.ndarray:
    widths, first = np.diff(draws.start)[draws.covariates], np.cumsum(draws.sizes) - draws.sizes
    squares = np.add.reduceat(draws.values.astype(float) ** 2, np.cumsum(widths) - widths) + 1e-100
    terms = np.add.reduceat(widths, first)
    shares = np.log(squares / np.add.reduceat(squares, first).repeat(draws.sizes))
    # The variable is the log of the squared length of all coefficients.
    centre, half = np.log(terms) * 1.0, np.full(terms.size, 8.0)
    for _ in range(_REFINEMENTS + 1):
        grid, step = centre[:, None] + half[:, None] * _GRID, half * (_GRID[1] - _GRID[0])
        by_block = shares[:, None] + grid.repeat(draws.sizes, axis=0)
        for width, table in tables.items():
            by_block[widths == width] = np.interp(by_block[widths == width], _LOG_SQUARES, table)
        heights = np.add.reduceat(by_block, first) + terms[:, None] / 2 * grid
        total = logsumexp(heights, axis=1)
        weights = np.exp(heights - total[:, None])
        centre = (weights * grid).sum(axis=1)
        half = 6 * np.sqrt((weights * (grid - centre[:, None]) ** 2).sum(axis=1) + step**2 / 16)
    return total + np.log(step) - gammaln(terms / 2) - terms / 2 * np.log(2)
