"""Dictionaries: the functions of one covariate from which its effect is built.

A built-in dictionary sees a covariate through its position in [0, 1]: its mid-rank among the
training rows or, with ``scale="range"``, its place between their extremes. So units never matter.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.interpolate import BSpline

from .._support.checks import check_count, check_number

type Functions = Sequence[Callable[[np.ndarray], np.ndarray]]
type DictionaryLike = str | Dictionary | Functions


@dataclass(frozen=True)
class Dictionary(ABC):
    """Base class of the built-in dictionaries.

    Parameters
    ----------
    scale : {"rank", "range"}, default="rank"
        How a value becomes a position in [0, 1]. Ranks resist skew and outliers.
    decay : float, default=1.5
        Term k is scaled by k^-decay, so larger values favour smoother effects.
    """

    _: KW_ONLY
    scale: Literal["rank", "range"] = "rank"
    decay: float = 1.5
    # Whether the terms are made orthonormal on the training rows, in order.
    orthonormal: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.scale not in ("rank", "range"):
            raise ValueError(f"scale must be 'rank' or 'range'; got {self.scale!r}.")
        check_number("decay", self.decay, zero=True)

    @abstractmethod
    def evaluate(self, position: np.ndarray) -> np.ndarray:
        """Evaluate the functions.

        Parameters
        ----------
        position : ndarray of shape (n_values,)
            Values in [0, 1].

        Returns
        -------
        ndarray of shape (n_values, n_terms)
            A column for each function.
        """


@dataclass(frozen=True)
class Linear(Dictionary):
    """One term, the standardised covariate.

    Parameters
    ----------
    scale : {"range", "rank"}, default="range"
        Linear in the values, or in their ranks.
    decay : float, default=1.5
        It has no effect on a single term.
    """

    _: KW_ONLY
    scale: Literal["rank", "range"] = "range"

    def evaluate(self, position: np.ndarray) -> np.ndarray:
        return position[:, None]


@dataclass(frozen=True)
class Legendre(Dictionary):
    """Polynomials, orthonormal on the training rows.

    Parameters
    ----------
    degree : int, default=4
        The highest degree, which is also the number of terms.
    scale : {"rank", "range"}, default="rank"
        See `Dictionary`.
    decay : float, default=1.5
        See `Dictionary`.
    """

    degree: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("degree", self.degree)

    def evaluate(self, position: np.ndarray) -> np.ndarray:
        return legvander(2 * position - 1, self.degree)[:, 1:]


@dataclass(frozen=True)
class Trigonometric(Dictionary):
    """The waves cos(k pi u) and sin(k pi u) for k = 1, 2, ..., orthonormal on the training rows.

    The covariate spans half a period, so effects need not end where they begin.

    Parameters
    ----------
    harmonics : int, default=3
        The number of frequencies; each gives two terms.
    scale : {"rank", "range"}, default="rank"
        See `Dictionary`.
    decay : float, default=1.5
        See `Dictionary`.
    """

    harmonics: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("harmonics", self.harmonics)

    def evaluate(self, position: np.ndarray) -> np.ndarray:
        return _waves(np.pi * position, self.harmonics)


@dataclass(frozen=True)
class PaperDictionary(Dictionary):
    """The 13 functions of Guedj and Robbiano's experiments, on the range mapped to t in [-1, 1].

    They are the Legendre polynomials of degrees 1 to 7, and cos(k pi t) and sin(k pi t) for
    k = 1, 2, 3, neither rescaled nor made orthonormal.

    Parameters
    ----------
    scale : {"range", "rank"}, default="range"
        See `Dictionary`.
    decay : float, default=0.0
        See `Dictionary`.

    References
    ----------
    Guedj and Robbiano. PAC-Bayesian high dimensional bipartite ranking. arXiv:1511.02729.
    """

    _: KW_ONLY
    scale: Literal["rank", "range"] = "range"
    decay: float = 0.0
    orthonormal: ClassVar[bool] = False

    def evaluate(self, position: np.ndarray) -> np.ndarray:
        t = 2 * position - 1
        return np.hstack([legvander(t, 7)[:, 1:], _waves(np.pi * t, 3)])


@dataclass(frozen=True)
class BSplines(Dictionary):
    """Cubic B-splines on evenly spaced knots, for effects with local features.

    The terms are running sums of the splines, so the prior is a random walk on the splines'
    coefficients, as in P-splines.

    Parameters
    ----------
    n_splines : int, default=8
        At least 4. There is one term fewer, since a constant changes no ranking.
    scale : {"rank", "range"}, default="rank"
        See `Dictionary`.
    decay : float, default=0.0
        See `Dictionary`.

    References
    ----------
    Eilers and Marx (1996). Flexible smoothing with B-splines and penalties. Statistical Science 11.
    """

    n_splines: int = 8
    _: KW_ONLY
    decay: float = 0.0
    orthonormal: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("n_splines", self.n_splines, least=4)

    def evaluate(self, position: np.ndarray) -> np.ndarray:
        knots = np.arange(-3, self.n_splines + 1) / (self.n_splines - 3)
        return BSpline(knots, np.tri(self.n_splines)[:, 1:], 3)(position)


def _waves(angle: np.ndarray, harmonics: int) -> np.ndarray:
    return np.column_stack(
        [wave(k * angle) for k in range(1, harmonics + 1) for wave in (np.cos, np.sin)]
    )


_NAMED: dict[str, Dictionary] = {
    "auto": Legendre(),
    "linear": Linear(),
    "legendre": Legendre(),
    "trigonometric": Trigonometric(),
    "paper": PaperDictionary(),
    "bspline": BSplines(),
}


def resolve_dictionary(dictionary: DictionaryLike) -> Dictionary | Functions:
    if isinstance(dictionary, Dictionary):
        return dictionary
    if isinstance(dictionary, str) and dictionary in _NAMED:
        return _NAMED[dictionary]
    if isinstance(dictionary, list | tuple) and dictionary and all(map(callable, dictionary)):
        return tuple(dictionary)
    raise ValueError(
        f"dictionary must be one of {', '.join(map(repr, _NAMED))}, a Dictionary such as "
        f"Legendre(6), or a list of functions; got {dictionary!r}."
    )


def count_terms(dictionary: Dictionary | Functions) -> int:
    if isinstance(dictionary, Dictionary):
        return dictionary.evaluate(np.zeros(1)).shape[1]
    return len(dictionary)


def apply_functions(functions: Functions, values: np.ndarray, column: str) -> np.ndarray:
    """Apply a user's functions to one column's raw values, giving one row of terms for each."""
    terms = np.empty((len(functions), values.size))
    for t, function in enumerate(functions):
        try:
            with np.errstate(all="ignore"):
                terms[t] = function(values.copy())
        except Exception as error:
            raise ValueError(
                f"dictionary[{t}] failed on column {column!r}: {error}. Each function must map an "
                "array of values to an array of the same shape."
            ) from error
        # The sampler multiplies terms in single precision, which ends near 1e38.
        if (bad := ~(np.abs(terms[t]) < 1e30)).any():
            raise ValueError(
                f"dictionary[{t}] gives {terms[t, bad][0]} at the value {values[bad][0]} of column "
                f"{column!r}. Terms must be finite and smaller than 1e30."
            )
    return terms
