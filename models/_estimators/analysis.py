"""The methods of a fitted ranker that explain it: tables, and a plot of each."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._posterior import cases, effects, substitutes
from .._posterior.credible_sets import Correlations
from .._posterior.discoveries import discoveries
from .scorer import Scorer

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plots() -> Any:
    # pyplot is slow to import, and a fit does not need it.
    return import_module(".._posterior.plots", __package__)


class AnalysisMixin(Scorer, ABC):
    """Effects, explanations and their plots.

    Effects are in standard deviations of the score on the training rows, average zero over those
    rows, and are positive where they raise a case's score.
    """

    _saved_pairs: np.ndarray
    _saved_correlations: Correlations

    @abstractmethod
    def _alike_pairs(self) -> np.ndarray: ...

    @abstractmethod
    def _correlations(self) -> Correlations: ...

    def summary(self, top: int | None = 10) -> pd.DataFrame:
        """Describe the leading covariates, by inclusion and then by importance.

        Parameters
        ----------
        top : int or None, default=10
            How many to show; None shows every column.

        Returns
        -------
        DataFrame
            A row a covariate, with these columns.

            ``inclusion``
                The posterior probability of being in the score.
            ``prior``
                The same before the data were seen.
            ``mcse``
                The Monte Carlo standard error of ``inclusion``.
            ``importance``
                The posterior mean of the effect's standard deviation over the training rows, as
                a share of the score's. Draws without the covariate count as zero.
            ``direction``
                The correlation of the mean effect with the covariate's rank: near 1 if higher
                values raise the score, near -1 if lower ones do, near 0 for a U shape.
            ``nonlinearity``
                The share of the mean effect's variance that a straight line in the covariate's
                own units leaves unexplained.
            ``forced``
                Whether the prior forced it in.

            The direction and the nonlinearity leave out missing cells. They are NaN for pairs, for
            levels in no order and where there is no effect.
        """
        return effects.summary(self._fitted(), top)

    def effect(
        self, name: Any, at: Any = None, *, ci_prob: float = 0.9, if_included: bool = False
    ) -> pd.DataFrame:
        """Return one covariate's effect, in standard deviations of the score on the training rows.

        Parameters
        ----------
        name : str, int or tuple
            The column's name or, for an array, its position. A pair is "a:b" or ``("a", "b")``.
        at : array-like, default=None
            Values of the covariate. By default, the training values, at most about a thousand.
            These are not kept for a covariate that no draw includes, whose table is then empty.
            For a pair, give a DataFrame with its two columns; the default is its grid of cells.
        ci_prob : float, default=0.9
            The probability of the pointwise, equal-tailed credible band.
        if_included : bool, default=False
            Use only the draws that include the covariate. By default the others count as zero.

        Returns
        -------
        DataFrame
            The posterior-mean ``effect``, ``lower`` and ``upper``, indexed by the covariate's
            numbers, dates or levels, with NaN or NaT for "missing". Without `at`, ``rows`` counts
            the training rows that each value stands for.
        """
        return effects.effect(self._fitted(), name, at, ci_prob, if_included)

    def top_models(self, top: int | None = 10) -> pd.DataFrame:
        """Return the most visited sets of covariates.

        Parameters
        ----------
        top : int or None, default=10
            How many to show; None shows all.

        Returns
        -------
        DataFrame
            ``covariates`` (a tuple of names), ``size``, and ``probability``, the share of draws.
        """
        return effects.top_models(self._fitted(), top)

    def substitutes(self) -> pd.DataFrame:
        """Return the groups of covariates that can replace each other in the score.

        In a group, the mean effects are correlated over the training rows, by at least 0.5 and
        beyond chance; each member has at most half the odds of entering when another is in; and
        the group is likelier than its likeliest member by at least 0.05.

        Returns
        -------
        DataFrame
            A row a group: ``covariates`` (a tuple of names, likeliest first), the ``probability``
            that at least one is included, and ``best_alone``, the first one's inclusion.
        """
        return substitutes.substitutes(self._fitted(), self._alike_pairs())

    def discoveries(self, fdr: float = 0.1) -> pd.DataFrame:
        """Return what can be claimed, with an expected share of false findings of at most `fdr`.

        A finding is a covariate, or a set of up to 50 correlated ones of which at least one
        belongs. It must be likelier than not, and the data must have tripled its prior odds. If
        `diagnose` sees no signal there is none. The default prior is made for prediction, and
        `discover` finds more.

        Parameters
        ----------
        fdr : float, default=0.1
            The highest posterior expected false discovery rate.

        Returns
        -------
        DataFrame
            A row a finding, surest first: ``covariates`` (a tuple of names, likeliest first), the
            ``probability`` that at least one belongs, ``fdr``, the expected share of false findings
            down to this row, the set's ``size``, the ``least_correlation`` between two members, and
            ``by_missingness``, whether the effect lies mostly in which cells are missing.
            Covariates that the prior ``forced`` in are no findings; they come last, so marked.
            With no finding, the table prints why, and has that text in ``attrs["note"]``.

        See Also
        --------
        discover : Findings from a posterior that is made for them, and a list of markers.

        References
        ----------
        Spector and Janson. Controlled discovery and localization of signals via Bayesian linear
        programming. arXiv:2203.17208.
        """
        return discoveries(self._fitted(), self._correlations(), fdr)

    def contributions(self, X: Any, top: int | None = 10) -> pd.DataFrame:
        """Split each row's score among the covariates. Each row adds up to `score_samples`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to explain.
        top : int or None, default=10
            How many covariates get a column, in the order of `summary`; None gives one to each
            that was ever included.

        Returns
        -------
        DataFrame
            A row a case. The columns are ``baseline``, which is the training rows' mean score, the
            covariates, and ``all others``.
        """
        return cases.contributions(self._fitted(), X, top)

    def explain(self, case: Any, top: int | None = 10, *, ci_prob: float = 0.9) -> pd.DataFrame:
        """Show the covariates that move one case's score most.

        Parameters
        ----------
        case : Series, dict, 1D array or table of one row
            The case to explain.
        top : int or None, default=10
            How many covariates to show; None shows each that was ever included.
        ci_prob : float, default=0.9
            The probability of the equal-tailed credible intervals.

        Returns
        -------
        DataFrame
            The case's ``value``, the ``contribution``, ``lower`` and ``upper``, for ``baseline``,
            the covariates and ``all others``. The contributions add up to `score_samples`. Each
            covariate also has its ``inclusion``, and its contribution ``if_included``.
        """
        return cases.explain(self._fitted(), case, top, ci_prob)

    def rank_intervals(
        self, X: Any, *, ci_prob: float = 0.9, n_draws: int | None = 1000
    ) -> pd.DataFrame:
        """Rank the rows of `X` among themselves, with a credible interval for each rank.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to rank.
        ci_prob : float, default=0.9
            The probability of the equal-tailed intervals.
        n_draws : int or None, default=1000
            The most draws to use; None uses all.

        Returns
        -------
        DataFrame
            In the order of `X`: the posterior-mean ``score``, its ``rank``, and the ``lower`` and
            ``upper`` ranks over the draws. Rank 1 is the highest, and ties share their mean rank.
        """
        return cases.rank_intervals(self._fitted(), X, ci_prob, n_draws)

    def plot_inclusion(self, top: int | None = 15, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the inclusion probabilities of the leading covariates.

        Parameters
        ----------
        top : int or None, default=15
            How many to show; None shows every column.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        Axes
            A bar for each row of `summary`, with a mark at its prior probability.
        """
        return plots().inclusion(self.summary(top), ax)

    def plot_effect(
        self,
        name: Any,
        *,
        ci_prob: float = 0.9,
        if_included: bool = True,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Plot one covariate's effect.

        A curve has a band and a rug of the training values. Categories, "missing" and a covariate
        with at most five values are points with intervals. Averaged with the zeros of the draws
        that leave it out, a doubtful covariate's curve would be flat, so by default the plot shows
        its shape if included, under its inclusion probability. A pair is a heat map, in which a
        cell with no training row is hatched, and one whose band over all draws omits zero
        is dotted.

        Parameters
        ----------
        name : str, int or tuple
            The covariate, as in `effect`.
        ci_prob : float, default=0.9
            The probability of the pointwise band.
        if_included : bool, default=True
            Use only the draws that include the covariate.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        Axes
            The plot of `effect`.
        """
        posterior = self._fitted()
        column = effects.find_covariate(posterior, name)
        inclusion = posterior.inclusion.iloc[column]
        if_included = bool(if_included and 0 < inclusion < 1)
        table = self.effect(name, ci_prob=ci_prob, if_included=if_included)
        title = f"Inclusion {inclusion:.2f}\nEffect{' if included' * if_included}"
        band, graded = f"{100 * ci_prob:g}% band", column in posterior.schema.ordered
        if posterior.pair_at(column):
            # A dot makes a claim, so the draws that leave the pair out count against it.
            ends = self.effect(name, ci_prob=ci_prob)[["lower", "upper"]]
            table[["lower", "upper"]] = ends.to_numpy()
            title += f"; dots: the {band} omits 0"
        else:
            title += f", {band}"
        return plots().effect(table, title, posterior.family.high, ax, graded)

    def plot_effects(
        self,
        names: Sequence[Any] | None = None,
        *,
        top: int = 6,
        ci_prob: float = 0.9,
        if_included: bool = True,
        ax: Any = None,
    ) -> np.ndarray:
        """Plot several effects, a panel each.

        Parameters
        ----------
        names : sequence of str or int, default=None
            The covariates. None takes the first `top` of `summary`.
        top : int, default=6
            How many to show if `names` is None.
        ci_prob : float, default=0.9
            The probability of the pointwise bands.
        if_included : bool, default=True
            As in `plot_effect`.
        ax : array of Axes, default=None
            One for each covariate. None makes a new grid with one vertical scale.

        Returns
        -------
        ndarray of Axes
            The panels.
        """
        if names is None:
            inclusion = self.summary(top)["inclusion"]
            names = inclusion.index[: max(np.count_nonzero(inclusion), 1)]
        names = [names] if np.isscalar(names) else list(names)
        maps = effects.are_pairs(self._fitted(), names)
        draw = partial(self.plot_effect, ci_prob=ci_prob, if_included=if_included)
        return plots().grid([partial(draw, name) for name in names], maps, ax)

    def plot_explanation(
        self, case: Any, top: int | None = 10, *, ci_prob: float = 0.9, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot the covariates that move one case's score most.

        Parameters
        ----------
        case : Series, dict, 1D array or table of one row
            The case to explain.
        top : int or None, default=10
            How many covariates to show; None shows each that was ever included.
        ci_prob : float, default=0.9
            The probability of the intervals.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        Axes
            The plot of `explain`.
        """
        table = self.explain(case, top, ci_prob=ci_prob)
        n_others = len(self._fitted().basis) - (len(table) - 2)
        return plots().explanation(table, n_others, ci_prob, self._fitted().family.high, ax)
