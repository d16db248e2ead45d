"""Priors over which covariates enter the score, and over their coefficients.

Every prior has the same three parts, which is why one sampler serves them all: a law for the
number of covariates, a weight for each covariate, and a slab for an included block. The risk
sees only the direction of the coefficients, so the slab has no scale, except that of the forced
covariates relative to the others.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import betaln

from .._support.arrays import log_choose
from .._support.checks import check_number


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
    forced_scale : float, default=None
        The scale of the forced covariates' coefficients, as a multiple of the others'. None is 1,
        except that `AutoPrior` estimates it.
    """

    _: KW_ONLY
    weights: Mapping[Any, float] | pd.Series | Sequence[float] | None = None
    forced: Sequence[str | int] = ()
    slab_df: float | None = None
    forced_scale: float | None = None

    # Whether a fit fills in the parameters that are None, among them `expected_size`.
    _automatic: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self._automatic and (size := vars(self)["expected_size"]) is not None:
            check_number("expected_size", size)
        if self.forced_scale is not None:
            check_number("forced_scale", self.forced_scale, below=1e6)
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
            if field.name in ("weights", "pathways") and value is not None:
                shown.append(f"{field.name}=<{len(value)} values>")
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
    weights, forced, slab_df, forced_scale : optional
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
    weights, forced, slab_df, forced_scale : optional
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
    weights, forced, slab_df, forced_scale : optional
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
    weights, forced, slab_df, forced_scale : optional
        See `Prior`. The automatic slab has heavy tails, and the data set `forced_scale`.
    """

    expected_size: float | None = None

    _automatic = True

    def log_size_mass(self, d: int) -> np.ndarray:
        raise TypeError("An AutoPrior has no law of its own; a fit's prior_ has.")


@dataclass(frozen=True, repr=False)
class GroupedPrior(Prior):
    """Learn an inclusion rate for each pathway, or any other named set of columns.

    All covariates share a base rate. A pathway may be enriched, which multiplies its members' odds.
    Beforehand, it is as likely as not that any pathway is. A fitted ranker's `pathways` method
    reports on each.

    Parameters
    ----------
    pathways : mapping
        From a name to a list of columns, by name or, for an array, by position. Pathways may
        overlap, and need not cover the table.
    expected_size : float, default=None
        About the prior mean of the number of covariates if no pathway is enriched. None estimates
        it from the data.
    weights, forced, slab_df, forced_scale : optional
        As in `AutoPrior`. A forced covariate says nothing about its pathways.

    Examples
    --------
    >>> from concordant.models import GroupedPrior
    >>> GroupedPrior({"repair": ["BRCA1", "BRCA2", "ATM"], "cycle": ["CDK4", "RB1", "ATM"]})
    GroupedPrior(pathways=<2 values>)
    """

    pathways: Mapping[Any, Sequence[str | int]]
    expected_size: float | None = None

    _automatic = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.pathways, Mapping | pd.Series) or not len(self.pathways):
            raise ValueError(
                f"pathways must be a dict from names to lists of columns; got {self.pathways!r}."
            )
        for name, columns in self.pathways.items():
            if not (pd.api.types.is_list_like(columns) and len(columns := list(columns))):
                raise ValueError(
                    f"pathways[{name!r}] must be a list of one or more columns; got {columns!r}."
                )
        object.__setattr__(self, "pathways", {k: list(x) for k, x in self.pathways.items()})

    @property
    def enriched(self) -> float:
        """The prior probability that any one pathway is enriched."""
        return 1 - 0.5 ** (1 / len(self.pathways))

    def log_size_mass(self, d: int) -> np.ndarray:
        if self.expected_size is None:
            raise TypeError("This GroupedPrior has no law of its own; a fit's prior_ has.")
        # It is about that of the models in which no pathway is enriched.
        return BetaBinomial(self.expected_size, max(self.expected_size, 1)).log_size_mass(d)


@dataclass(frozen=True, repr=False)
class Horseshoe(Dense):
    """No selection, but most effects are shrunk nearly to zero: the regularised horseshoe.

    A covariate's coefficients are Gaussian with a scale of their own, t / sqrt(1 + t^2), where t
    is half-Cauchy. So a few scales are near one, and the others near zero. Every inclusion
    probability is 1; judge the covariates by their importance and their effects' bands.

    Parameters
    ----------
    expected_size : float, default=None
        The prior mean of the sum of the squared scales, which is about the number of covariates
        that escape the shrinkage. None estimates it from the data.
    weights, forced, slab_df, forced_scale : optional
        They must be left out.

    References
    ----------
    Piironen and Vehtari (2017). Sparsity information and regularization in the horseshoe and other
    shrinkage priors. Electronic Journal of Statistics 11.
    """

    expected_size: float | None = None

    _automatic = True

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.weights, self.slab_df, self.forced_scale
        if len(self.forced) or any(x is not None for x in given):
            raise ValueError(
                "Horseshoe shrinks every covariate alike, so it takes no weights, forced, slab_df "
                "or forced_scale. AutoPrior does."
            )
