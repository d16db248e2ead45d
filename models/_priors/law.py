"""A prior as probabilities of models, given the covariates of a table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from concordant._text import quote

from .._support.arrays import log_choose
from .classes import GroupedPrior, Horseshoe, Prior

# Neighbouring scales of the horseshoe's quadrature have this ratio. The least is this share of the
# median scale.
_SCALE_RATIO, _LEAST_SCALE = 2**0.5, 1 / 16


class ModelLaw(NamedTuple):
    """A prior on given covariates: log P(m) = log_size[size of m] + sum of log_weight over m."""

    size_probability: np.ndarray  # of 0..d covariates, the forced ones counted
    log_size: np.ndarray
    log_weight: np.ndarray
    forced: np.ndarray

    @property
    def inclusion(self) -> np.ndarray:
        """Each covariate's prior probability of being included."""
        n_forced, inclusion = self.forced.sum(), np.ones(self.forced.size)
        weights, which = np.unique(np.exp(self.log_weight[~self.forced]), return_inverse=True)
        mass = self.size_probability[n_forced:]
        if weights.size > 1:
            own = _weighted_inclusion(weights, _symmetric_ratios(weights[which]), mass)
            inclusion[~self.forced] = own[which].clip(0, 1)
        elif which.size:
            inclusion[~self.forced] = mass @ np.arange(mass.size) / which.size
        return inclusion


def _weighted_inclusion(weights: np.ndarray, ratios: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Average, over the sizes k with this `mass`, the inclusion p(k) of a covariate of each weight.

    With a(k) = weight * e(k - 1) / e(k), it is p(k) = a(k) (1 - p(k - 1)). That recursion is stable
    upwards from p(0) = 0 while a(k) <= 1, and downwards from p(d) = 1 for the larger sizes.
    """
    total, p = np.zeros(weights.size), np.zeros(weights.size)
    for k, ratio in enumerate(ratios, 1):
        p = np.where(weights <= ratio, weights / ratio * (1 - p), 0.0)
        total += mass[k] * p
    p = np.ones(weights.size)
    for k in range(ratios.size, 0, -1):
        total += mass[k] * p * (stable := weights > ratios[k - 1])
        p = np.where(stable, 1 - p * ratios[k - 1] / weights, 0.0)
    return total


def model_law(
    prior: Prior,
    names: Sequence[str],
    usable: np.ndarray,
    named: bool,
    pairs: Sequence[str] = (),
    pair_weight: float = 1.0,
) -> ModelLaw:
    """Compute a prior on the columns `usable` among a table's `names` and then its `pairs`."""
    weights = _weights(prior.weights, names, named, pairs)
    weights[len(names) :] *= pair_weight
    names = [*names, *pairs]
    forced = np.zeros(len(names), dtype=bool)
    forced[find_columns("The prior's forced", prior.forced, names, named)] = True
    forced = forced[usable]
    log_weight = np.log(weights)[usable]
    n_forced, n_free = forced.sum(), (~forced).sum()
    log_mass = prior.log_size_mass(n_free) if n_free else np.zeros(1)
    log_mass = log_mass - logsumexp(log_mass)
    if np.isneginf(log_mass[:-1]).all():
        forced, n_forced, n_free, log_mass = np.ones_like(forced), forced.size, 0, np.zeros(1)

    log_weight[forced] = 0.0
    if log_weight.any():
        log_weight[~forced] -= log_weight[~forced].mean()
        log_models = np.r_[0, np.log(_symmetric_ratios(np.exp(log_weight[~forced]))).cumsum()]
    else:
        log_models = log_choose(n_free)
    impossible = np.full(n_forced, -np.inf)
    return ModelLaw(
        np.exp(np.r_[impossible, log_mass]),
        np.r_[impossible, log_mass - log_models],
        log_weight,
        forced,
    )


def _symmetric_ratios(weights: np.ndarray) -> np.ndarray:
    """Return e(k) / e(k - 1) for k = 1, ..., d, since the e(k) themselves would overflow.

    The elementary symmetric polynomial e(k) sums, over all sets of k weights, their product.
    """
    ratio = np.zeros(weights.size)
    for j, weight in enumerate(weights.tolist()):
        grown = ratio[: j + 1] + weight
        ratio[1 : j + 1] = ratio[:j] * grown[1:] / grown[:j]
        ratio[0] = grown[0]
    return ratio


def horseshoe_components(prior: Horseshoe, d: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the variances and the weights of a block's components, among `d` covariates."""
    if not (size := prior.expected_size or 0) < d:
        raise ValueError(f"expected_size={size!r} must be less than the number of covariates, {d}.")
    # If t is half-Cauchy with the scale tau, the mean of t^2 / (1 + t^2) is tau / (1 + tau).
    tau = size / (d - size)
    steps = np.ceil(-np.log(_LEAST_SCALE * min(tau, 1)) / np.log(_SCALE_RATIO))
    scales = _SCALE_RATIO ** np.arange(-steps, 1)
    edges = scales[1:] / np.sqrt(_SCALE_RATIO)
    below = np.arctan(edges / np.sqrt(1 - edges**2) / tau) * 2 / np.pi
    return scales**2, np.diff(below, prepend=0, append=1)


def pathway_columns(prior: GroupedPrior, names: Sequence[str], named: bool) -> list[np.ndarray]:
    """Return the positions of each pathway's columns."""
    index = pd.Index(names)
    return [
        np.unique(find_columns(f"The pathway {name!r}", columns, index, named))
        for name, columns in prior.pathways.items()
    ]


def find_columns(what: str, keys: Any, names: Sequence[str], named: bool) -> np.ndarray:
    """Return the positions of columns, given their names or, for an array, those positions."""
    keys = [str(key) if named or isinstance(key, str) else f"x{key}" for key in keys]
    index = names if isinstance(names, pd.Index) else pd.Index(names)
    positions = index.get_indexer(keys) if keys else np.empty(0, dtype=int)
    if unknown := [key for key, position in zip(keys, positions, strict=True) if position < 0]:
        raise ValueError(f"{what} names columns that X lacks: {quote(unknown)}.")
    return positions


def _weights(given: Any, names: Sequence[str], named: bool, pairs: Sequence[str]) -> np.ndarray:
    d, names = len(names), [*names, *pairs]
    weights = np.ones(len(names))
    if isinstance(given, Mapping | pd.Series):
        given = dict(given)
        weights[find_columns("The prior's weights", given, names, named)] = list(given.values())
    elif given is not None:
        if np.shape(given) != (d,):
            raise ValueError(
                f"The prior's weights has shape {np.shape(given)}, but X has {d} columns."
            )
        weights[:d] = given
    if (bad := np.flatnonzero(~(np.isfinite(weights) & (weights > 0)))).size:
        raise ValueError(
            "The prior's weights must be positive and finite, and are not for "
            f"{quote([names[j] for j in bad.tolist()])}. To rule a covariate out, drop its column."
        )
    return weights
