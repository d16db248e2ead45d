"""Priors over which covariates enter the score, and over their coefficients.

Every prior has the same three parts, which is why one sampler serves them all: a law for the
number of covariates, a weight for each covariate, and a slab for an included block. The risk
sees only the direction of the coefficients, so the slab has no scale.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaln, logsumexp

from concordant._text import quote

from ._support.arrays import log_choose
from ._support.checks import check_number
from ._support.compile import kernel


class ModelLaw(NamedTuple):
    """A prior on given covariates: log P(m) = log_size[size of m] + sum of log_weight over m."""

    size_probability: np.ndarray  # of 0..d covariates, the forced ones counted
    log_size: np.ndarray
    log_weight: np.ndarray
    forced: np.ndarray


@dataclass(frozen=True, repr=False)
class Prior(ABC):
    """Base class of the priors. A new prior needs only `log_size_mass`.

    Parameters
    ----------
    weights : mapping, Series or sequence of float, default=None
        Relative prior odds of the covariates, by name (1 for the rest) or one for each column.
        They decide which covariates enter and leave the law of their number unchanged.
    forced : sequence of str or int, default=()
        Covariates that are always included, by name or, for an array, by position. The law of
        the number of covariates then applies to the others.
    slab_df : float, default=None
        Degrees of freedom of a multivariate Student t slab, whose heavy tails let strong and
        weak effects stand side by side. None gives a Gaussian slab.
    """

    _: KW_ONLY
    weights: Mapping[Any, float] | pd.Series | Sequence[float] | None = None
    forced: Sequence[str | int] = ()
    slab_df: float | None = None

    def __post_init__(self) -> None:
        if self.slab_df is not None:
            check_number("slab_df", self.slab_df)
            if self.slab_df < 1:
                raise ValueError(f"slab_df must be at least 1; got {self.slab_df!r}.")
        if isinstance(self.forced, str | int):
            raise ValueError(f"forced must be a list of covariates; got {self.forced!r}.")

    def __repr__(self) -> str:
        shown = []
        for field in sorted(fields(self), key=lambda field: bool(field.kw_only)):
            value = getattr(self, field.name)
            if field.name == "weights" and value is not None:
                shown.append(f"weights=<{len(value)} values>")
            elif value is not None and np.size(value):
                shown.append(f"{field.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"

    @abstractmethod
    def log_size_mass(self, d: int) -> np.ndarray:
        """Return the prior on the number of included covariates.

        Parameters
        ----------
        d : int
            The number of covariates to choose from.

        Returns
        -------
        ndarray of shape (d + 1,)
            The log probabilities of 0, 1, ..., `d` covariates, up to a constant.
        """


@dataclass(frozen=True, repr=False)
class SpikeSlab(Prior):
    """The prior of Guedj and Robbiano: a model of size k has mass alpha^k / C(d, k).

    Parameters
    ----------
    alpha : float, default=0.9
        Smaller is sparser. Among many covariates the mean size is alpha / (1 - alpha).
    weights, forced, slab_df : optional
        See `Prior`.

    References
    ----------
    Guedj and Robbiano. PAC-Bayesian high dimensional bipartite ranking. arXiv:1511.02729.
    """

    alpha: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("alpha", self.alpha)

    def log_size_mass(self, d: int) -> np.ndarray:
        return np.arange(d + 1) * np.log(self.alpha)


@dataclass(frozen=True, repr=False)
class BetaBinomial(Prior):
    """Covariates enter independently, with a common probability that has a Beta prior.

    Parameters
    ----------
    expected_size : float, default=5.0
        The prior mean of the number of covariates. It must be less than the number there are.
    concentration : float, default=1.0
        The Beta prior's first parameter; larger values hold the size closer to its mean.
    weights, forced, slab_df : optional
        See `Prior`.

    References
    ----------
    Scott and Berger (2010). Bayes and empirical-Bayes multiplicity adjustment in the
    variable-selection problem. Annals of Statistics 38.
    """

    expected_size: float = 5.0
    concentration: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("expected_size", self.expected_size)
        check_number("concentration", self.concentration)

    def log_size_mass(self, d: int) -> np.ndarray:
        if self.expected_size >= d:
            raise ValueError(
                f"expected_size={self.expected_size!r} must be less than the number of "
                f"covariates to choose from, {d}."
            )
        k, a = np.arange(d + 1), self.concentration
        return log_choose(d) + betaln(k + a, d - k + a * (d / self.expected_size - 1))


@dataclass(frozen=True, repr=False)
class Dense(Prior):
    """No selection: every covariate is included, as in ridge regression.

    Parameters
    ----------
    weights, forced, slab_df : optional
        See `Prior`. Only `slab_df` has an effect.
    """

    def log_size_mass(self, d: int) -> np.ndarray:
        return np.where(np.arange(d + 1) == d, 0.0, -np.inf)


@dataclass(frozen=True, repr=False)
class AutoPrior(Prior):
    """The prior of ``prior="auto"``, with what you know added. A fit fills in the rest.

    Parameters
    ----------
    expected_size : float, default=None
        The prior mean of the number of covariates. None estimates it from the data.
    weights, forced, slab_df : optional
        See `Prior`. The automatic slab has heavy tails.
    """

    expected_size: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.expected_size is not None:
            check_number("expected_size", self.expected_size)

    def log_size_mass(self, d: int) -> np.ndarray:
        raise TypeError("An AutoPrior has no law of its own; a fit's prior_ has.")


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
        log_models = _log_symmetric_sums(np.exp(log_weight[~forced]))
    else:
        log_models = log_choose(n_free)
    impossible = np.full(n_forced, -np.inf)
    return ModelLaw(
        np.exp(np.r_[impossible, log_mass]),
        np.r_[impossible, log_mass - log_models],
        log_weight,
        forced,
    )


@kernel
def _log_symmetric_sums(weights: np.ndarray) -> np.ndarray:
    """Return the logs of the elementary symmetric polynomials of the weights, of every degree.

    The sums overflow, so the recursion runs on the ratio of each to the one before.
    """
    ratio, previous = np.zeros(weights.size), np.zeros(weights.size)
    for j, weight in enumerate(weights):
        ratio, previous = previous, ratio
        ratio[0] = previous[0] + weight
        for k in range(j):
            ratio[k + 1] = previous[k] * (previous[k + 1] + weight) / (previous[k] + weight)
    log_sums = np.zeros(weights.size + 1)
    log_sums[1:] = np.cumsum(np.log(ratio))
    return log_sums


def find_columns(what: str, keys: Any, names: Sequence[str], named: bool) -> np.ndarray:
    """Return the positions of columns, given their names or, for an array, those positions."""
    keys = [str(key) if named or isinstance(key, str) else f"x{key}" for key in keys]
    positions = pd.Index(names).get_indexer(keys) if keys else np.empty(0, dtype=int)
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
