"""The rows on which a binned score is compared with the exact one: the user's, or simulated."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from concordant._cautions import warn_if_misaligned
from concordant._vectors import read_weights

from .card_bins import Term
from .posterior import Posterior

_FEWEST_ROWS = 50
# The simulation has this many cells, within these bounds on its rows.
_CELLS, _ROWS = 2**21, (2**11, 2**15)


class Rows(NamedTuple):
    score: np.ndarray  # the exact one
    weight: np.ndarray
    # Each row's sum, given a value for each bin of each term.
    total: Callable[[Sequence[np.ndarray]], np.ndarray]
    # For simulated rows, the score's variance over what the known correlations would give.
    unexplained: float = 1.0


def given_rows(posterior: Posterior, terms: Sequence[Term], X: Any, sample_weight: Any) -> Rows:
    values = posterior.read_columns(X, stacklevel=5)
    weight = read_weights(sample_weight, len(values))
    warn_if_misaligned(X, sample_weight=sample_weight, stacklevel=4)
    weight = np.ones(len(values)) if weight is None else weight / weight.max()
    values, weight = values[weight > 0], weight[weight > 0]
    if weight.size < _FEWEST_ROWS:
        raise ValueError(
            f"X must have at least {_FEWEST_ROWS} rows to calibrate a card; got {weight.size}. "
            "Pass the training rows, or leave X out."
        )
    columns = dict(zip(posterior.needed.tolist(), values.T, strict=True))

    def total(points: Sequence[np.ndarray]) -> np.ndarray:
        parts = (term.look_up(own, columns) for term, own in zip(terms, points, strict=True))
        return sum(parts, np.zeros(weight.size))

    return Rows(posterior.score(posterior.with_cells(values)), weight, total)


def simulated_rows(posterior: Posterior, terms: Sequence[Term], covariates: Sequence[int]) -> Rows:
    """Draw rows in which each effect has its training distribution, and the score its variance.

    The effects are joined by a Gaussian copula. The strongest have their training correlations, and
    then all are stretched or squeezed along the direction of the score.
    """
    n = int(np.clip(_CELLS // max(len(terms), 1), *_ROWS))
    # The seed is fixed, so that one fit always gives one card.
    rng, grid = np.random.default_rng(0), ndtri((np.arange(n) + 0.5) / n)
    noise = rng.permuted(np.tile(grid, (len(terms), 1)), axis=1)
    known = np.argsort(covariates)[posterior.dependence.covariates]
    variances, axes = np.linalg.eigh(posterior.dependence.correlation)
    noise[known] = (axes * np.sqrt(variances.clip(0))) @ axes.T @ noise[known]
    effects, shares = [x.fine.effect for x in terms], [x.fine.share for x in terms]
    sizes = np.sqrt([np.sum(w * f**2) for w, f in zip(shares, effects, strict=True)])
    loadings = sizes / (np.linalg.norm(sizes) or 1.0)
    common, orders = loadings @ noise, [np.argsort(f.ravel(), kind="stable") for f in effects]
    bounds = [
        ndtri(np.cumsum(w.ravel()[order])[:-1].clip(0, 1))
        for w, order in zip(shares, orders, strict=True)
    ]

    def draw(log_stretch: float) -> Iterator[np.ndarray]:
        for own, loading, order, edges in zip(noise, loadings, orders, bounds, strict=True):
            normal = own + np.expm1(log_stretch) * loading * common
            yield order[np.searchsorted(edges, normal / normal.std())]

    def add(cells: Iterable[np.ndarray], values: Sequence[np.ndarray]) -> np.ndarray:
        return sum((x.ravel()[own] for x, own in zip(values, cells, strict=True)), np.zeros(n))

    def total(points: Sequence[np.ndarray]) -> np.ndarray:
        return add(cells, [x[np.ix_(*term.places)] for x, term in zip(points, terms, strict=True)])

    stretch, unexplained, wanted = 0.0, 1.0, _score_variance(posterior)
    if np.count_nonzero(sizes) > 1:
        unexplained = wanted / (add(draw(0), effects).var() or 1.0)
        stretch = _root(lambda x: add(draw(x), effects).var() - wanted, -2, 4)
    cells = list(draw(stretch))
    return Rows(add(cells, effects) + posterior.offset, np.ones(n), total, unexplained)


def _score_variance(posterior: Posterior) -> float:
    """Estimate the mean score's variance over the training rows.

    Each draw's is one, which is that of the mean plus that of the draws about the mean.
    """
    scores = posterior.run.scores
    return max(1 - float(scores.var(axis=(0, 1)).mean()), 0.0) if scores.size else 1.0


def _root(rising: Callable[[float], float], low: float, high: float) -> float:
    """Return where a function crosses zero, or else the nearer end."""
    if rising(low) >= 0:
        return low
    return high if rising(high) <= 0 else brentq(rising, low, high, xtol=0.01)
