"""The error surface of the rules that have one bandwidth for inputs and one for predictions."""

from abc import abstractmethod
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .combiner import Combiner
from .predictors import Predictor

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ErrorSurface(NamedTuple):
    """Held-out error over a grid of bandwidths.

    Parameters
    ----------
    alphas : ndarray of shape (n_steps,)
        The bandwidths of the inputs.
    betas : ndarray of shape (n_steps,)
        The bandwidths of the base predictions.
    errors : ndarray of shape (n_steps, n_steps)
        `errors[i, j]` is the mean squared error, or Brier score, at `alphas[i]` and `betas[j]`.
    """

    alphas: np.ndarray
    betas: np.ndarray
    errors: np.ndarray


class MixedRule(Combiner):
    """A rule that compares rows by their inputs, at bandwidth alpha, and predictions, at beta."""

    alpha_: float
    beta_: float

    def error_surface(self, n_steps: int = 11) -> ErrorSurface:
        """Return the held-out error with alpha and beta from 1/16 to 16 times their fitted values.

        The same rows tuned the rule, so compare these errors only with each other.

        Parameters
        ----------
        n_steps : int, default=11
            The number of values of each bandwidth, evenly spaced on a log scale.

        Returns
        -------
        ErrorSurface
            The grid, and the leave-one-out mean squared error or Brier score on it.

        See Also
        --------
        held_out_errors : An estimate of the error on new rows.
        """
        check_is_fitted(self)
        if not isinstance(n_steps, Integral) or n_steps < 2:
            raise ValueError(f"n_steps must be a whole number of at least 2; got {n_steps!r}.")
        fitted = np.array([self.alpha_, self.beta_])
        centres = np.where(np.isinf(fitted), self._data.block_norms(), fitted)
        alphas, betas = centres[:, None] * np.geomspace(1 / 16, 16, n_steps)
        rows = self._data.subsample(2 * 10**6, at_least=250)
        errors = [[self._predictor_at(a, b).error(rows) for b in betas] for a in alphas]
        return ErrorSurface(alphas, betas, np.array(errors))

    def plot_error_surface(self, ax: "Axes | None" = None, n_steps: int = 11) -> "Axes":
        """Draw `error_surface`, and mark the fitted bandwidths.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        n_steps : int, default=11
            The number of values of each bandwidth.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from .._plots import draw_error_surface

        surface, fitted = self.error_surface(n_steps), (self.alpha_, self.beta_)
        flat = getattr(self, "correction_share_", None) == 0
        return draw_error_surface(surface, fitted, self._error_name(), flat, ax)

    @abstractmethod
    def _predictor_at(self, alpha: float, beta: float) -> Predictor:
        """Return the fitted predictor with other bandwidths."""
