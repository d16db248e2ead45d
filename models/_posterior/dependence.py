"""How the strongest effects go together on the training rows, as a Gaussian copula."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import norm

if TYPE_CHECKING:
    from .posterior import Posterior

_MOST_EFFECTS, _MOST_ROWS = 32, 20_000


class Dependence(NamedTuple):
    covariates: np.ndarray = np.zeros(0, np.intp)
    correlation: np.ndarray = np.zeros((0, 0))  # of normal variables that rise with their effects


def _normal_scores(effect: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Return the mean of a standard normal variable over each value's range of quantiles."""
    place = np.unique(effect, return_inverse=True)[1]
    mass = np.bincount(place, share)
    density = norm.pdf(ndtri(np.r_[0, np.cumsum(mass)].clip(0, 1)))
    return (-np.diff(density) / np.maximum(mass, 1e-300))[place]


def dependence(posterior: "Posterior", codes: np.ndarray, columns: np.ndarray) -> Dependence:
    """`codes` are the training rows' levels of `columns`."""
    if not len(posterior.basis):
        return Dependence()
    chosen = np.argsort(-posterior.mean_sizes, kind="stable")[:_MOST_EFFECTS]
    codes = codes[np.searchsorted(columns, posterior.basis.columns[chosen])]
    codes, scores = codes[:, :: -(-codes.shape[1] // _MOST_ROWS)], []
    for j, own in zip(chosen.tolist(), codes, strict=True):
        _, share, effect = posterior.curves.at_levels(j)
        scores.append(_normal_scores(effect[:, 0], share)[own])
    covariance = np.atleast_2d(np.cov(scores, ddof=0))
    # To first order, ties weaken a covariance by the share of each variance that they leave.
    kept = np.maximum(covariance.diagonal(), 1e-9)
    correlation = (covariance / np.outer(kept, kept)).clip(-1, 1)
    np.fill_diagonal(correlation, 1)
    return Dependence(chosen, correlation)
