"""Place rows in the space of scaled inputs and predictions, where the rules measure distance."""

from copy import copy
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._numerics.kernels import Euclidean
from .._numerics.scaling import centre_and_scale, rescale, typical_gap
from .combiner import Combiner
from .engine import Cases

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ErrorSurface(NamedTuple):
    """Held-out error over a grid of bandwidths: `errors[i, j]` is at `alphas[i]`, `betas[j]`."""

    alphas: np.ndarray
    betas: np.ndarray
    errors: np.ndarray


class OpinionRule(Combiner):
    """A rule that compares rows by their base predictions, as numbers or class probabilities."""

    standardize: bool

    def _learn_scales(self, inputs: np.ndarray, opinions: np.ndarray) -> None:
        self._opinion_centre, spread = centre_and_scale(opinions.reshape(len(opinions), -1))
        self._opinion_scale = np.ones_like(spread)
        if self.classes_ is not None:
            # Two different labels are then at distance 1, however many classes there are.
            self._opinion_scale *= 1 if len(self.classes_) == 2 else np.sqrt(2)
        elif self.standardize:
            # A nearly constant estimator must not be blown up to the size of the others.
            floor = np.nan_to_num(centre_and_scale(self._targets)[1], posinf=0.0)
            self._opinion_scale = np.maximum(spread, floor)

    def _opinion_points(self, opinions: np.ndarray) -> np.ndarray:
        flat = opinions.reshape(len(opinions), -1)
        points = rescale(flat, self._opinion_centre, self._opinion_scale)
        return points[:, 1::2] if opinions.shape[2] == 2 else points


class MixedRule(OpinionRule):
    """A rule that compares rows by their inputs, at bandwidth alpha, and predictions, at beta."""

    alpha_: float
    beta_: float

    def error_surface(self, n_steps: int = 11) -> ErrorSurface:
        """Return the held-out error with alpha and beta from 1/16 to 16 times their fitted values.

        Parameters
        ----------
        n_steps : int, default=11
            Values of each bandwidth.

        Returns
        -------
        ErrorSurface
            `alphas`, `betas` and `errors`: mean squared errors, or Brier scores. These rows tuned
            the rule, so compare the errors with each other, and report `held_out_errors`.
        """
        self._require_fit()
        if not isinstance(n_steps, Integral) or n_steps < 2:
            raise ValueError(f"n_steps must be a whole number of at least 2; got {n_steps!r}.")
        factors = np.geomspace(1 / 16, 16, n_steps)
        fitted = np.array([self.alpha_, self.beta_])
        alphas, betas = np.where(np.isinf(fitted), self._typical_gaps(), fitted)[:, None] * factors
        rows = self._scored_rows(2 * 10**6, at_least=250)
        trial = copy(self)
        errors = [[trial._error_at(alpha, beta, rows) for beta in betas] for alpha in alphas]
        return ErrorSurface(alphas, betas, np.array(errors))

    def plot_error_surface(self, ax: "Axes | None" = None, n_steps: int = 11) -> "Axes":
        """Draw `error_surface` on `ax`, or on a new figure, and return the axes."""
        from .._plots import draw_error_surface

        surface, fitted = self.error_surface(n_steps), (self.alpha_, self.beta_)
        return draw_error_surface(surface, fitted, self._measure(), self._surface_title(), ax)

    def _surface_title(self) -> str:
        return ""

    def _learn_scales(self, inputs: np.ndarray, opinions: np.ndarray) -> None:
        super()._learn_scales(inputs, opinions)
        self._input_centre, spread = centre_and_scale(inputs)
        self._input_scale = spread if self.standardize else np.ones_like(spread)

    def _input_points(self, inputs: np.ndarray) -> np.ndarray:
        return rescale(inputs, self._input_centre, self._input_scale)

    def _place(self, inputs: np.ndarray, opinions: np.ndarray) -> Cases:
        parts = self._input_points(inputs), self._opinion_points(opinions)
        return Cases(np.concatenate(parts, axis=1), opinions)

    def _blocks(self) -> np.ndarray:
        """Return 0 for each column of the points that is an input, and 1 for the rest."""
        return (np.arange(self._stored.points.shape[1]) >= len(self._input_centre)).astype(int)

    def _typical_gaps(self) -> np.ndarray:
        parts = np.split(self._stored.points, [len(self._input_centre)], axis=1)
        return np.array([typical_gap(part) for part in parts])

    def _set_bandwidths(self, alpha: float, beta: float) -> None:
        stretch = 1 / np.array([alpha, beta])[self._blocks()]
        self._distance = Euclidean(self._stored.points, stretch)

    def _error_at(self, alpha: float, beta: float, rows: np.ndarray) -> float:
        self._set_bandwidths(alpha, beta)
        return self._error(rows)
