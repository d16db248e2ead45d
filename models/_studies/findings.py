"""`discover`: which covariates matter, from a posterior that is made for finding them."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from .._estimators.base import Ranker, fitted_copy, warn_of_problems
from .._estimators.choice import read_for
from .._inference.fit import fit_posterior
from .._inference.settings import Settings
from .._priors.classes import AutoPrior, GroupedPrior, Prior
from .._problem.automatic import sparse_dictionary, sparse_size
from .._problem.opposition import warn_if_opposed
from .._problem.sample import Sample
from .._support.checks import check_number, is_auto
from .._support.threads import one_blas_thread
from .markers import marker_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SETS_SHOWN, _NAMES_SHOWN = 10, 3
# A small model of correlated columns mixes slowly, and its draws are quick, so it gets more.
_BUDGET_FACTOR = 4


def _some(names: Sequence[str], count: int) -> str:
    more = f" and {count - _NAMES_SHOWN:,} more" * (count > _NAMES_SHOWN)
    return ", ".join(names[:_NAMES_SHOWN]) + more


@dataclass(frozen=True, repr=False, eq=False)
class Findings:
    """The result of `discover`. Printing it gives the answer in words.

    The parameters are also the attributes.

    Parameters
    ----------
    sets : DataFrame
        What adds to the other covariates, with the columns of `GibbsRanker.discoveries`.
    markers : DataFrame
        What each covariate does alone, by rising p-value. ``concordance`` is that of the covariate
        as a score, so it is below 0.5 if low values rank high. ``p_value`` is from a rank test,
        and ``q_value`` is Benjamini and Hochberg's. ``inclusion`` is that in `ranker`, and ``set``
        is the row of `sets` that holds the covariate. ``explained_by`` is the first covariate of
        the set, or the forced covariate, that accounts for at least half of the association of a
        marker which is significant but in no set.
    ranker : ranker
        The fit behind `sets`, for effects and diagnostics. A default fit usually predicts better.
    fdr : float
        The false discovery rate that was asked for.
    _high : str
        Private: what a high score points to.
    """

    sets: pd.DataFrame
    markers: pd.DataFrame
    ranker: Ranker
    fdr: float
    _high: str = field(kw_only=True)

    def __repr__(self) -> str:
        found, lines = self.sets[~self.sets["forced"]], []
        if len(found):
            count = f"{len(found)} findings add" if len(found) > 1 else "1 finding adds"
            lines.append(
                f"{count} to the other covariates, at a false discovery rate of {self.fdr:g}:"
            )
        else:
            lines.append(self.sets.attrs["note"])
        for row in found.head(_SETS_SHOWN).itertuples():
            text = f"{_some(row.covariates, row.size)} (probability {row.probability:.2f}"
            if row.size > 1:
                text = f"at least one of {text}; correlated by {row.least_correlation:.2f} or more"
            lines.append(f"- {text})" + ", through which cells are missing" * row.by_missingness)
        if len(found) > _SETS_SHOWN:
            lines.append(f"- and {len(found) - _SETS_SHOWN} more, in .sets")
        if forced := [names[0] for names in self.sets["covariates"][self.sets["forced"]]]:
            lines.append(f"Forced in, and so not tested: {_some(forced, len(forced))}.")
        if isinstance(self.ranker.prior_, GroupedPrior):
            table = self.ranker.pathways().query("found")
            named = [f"{name} (probability {x:.2f})" for name, x in table["enriched"].items()]
            lines.append(f"Enriched pathways: {_some(named, len(named)) or 'none'}.")
        markers = self.markers.index[self.markers["q_value"] <= self.fdr]
        lines.append(
            f"Markers that go with the outcome by themselves (q at most {self.fdr:g}): "
            f"{len(markers):,} of {len(self.markers):,}"
            + (f", led by {', '.join(markers[:_NAMES_SHOWN])}." if len(markers) else ".")
        )
        if not self.ranker.diagnose().converged:
            lines.append(
                "The fit has not converged, so do not report its sets. See ranker.diagnose()."
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{html.escape(repr(self))}</pre>'

    def plot(self, ax: "Sequence[Axes] | None" = None) -> "Sequence[Axes]":
        """Plot the sets, and each covariate's inclusion against its concordance by itself.

        Parameters
        ----------
        ax : sequence of two Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        sequence of Axes
            The two plots.
        """
        from .figures import findings  # pyplot is slow to import.

        return findings(self, ax)


def _sparse_choices(ranker: Ranker, sample: Sample) -> dict[str, Any]:
    """Return the parameters that replace the automatic ones, which are made for prediction."""
    choices: dict[str, Any] = {}
    if is_auto(ranker.dictionary):
        choices["dictionary"] = sparse_dictionary(sample.response.effective_weight.sum())
    prior = ranker.prior if isinstance(ranker.prior, Prior) else AutoPrior()
    if isinstance(prior, AutoPrior | GroupedPrior) and prior.expected_size is None:
        size = sparse_size(sample.n_varying - len(prior.forced))
        choices["prior"] = replace(prior, expected_size=size)
        choices["budget"] = _BUDGET_FACTOR * ranker.budget
    return choices


def discover(
    ranker: Ranker | None,
    X: Any,
    y: Any,
    *,
    fdr: float = 0.1,
    groups: Any = None,
    sample_weight: Any = None,
    strata: Any = None,
    random_state: Any = None,
) -> Findings:
    """Find the covariates that add to the others, and those that go with the outcome by themselves.

    The prior that predicts best often expects hundreds of weak effects, and then no covariate
    stands out. So this samples a posterior that expects a few, with shapes that can see a U.

    Parameters
    ----------
    ranker : ranker or None
        Supplies the settings; it is cloned and fitted afresh. A prior, dictionary or lambda that
        it states is kept, and so are `forced`, `weights` and a `GroupedPrior`'s pathways. With an
        automatic prior, the `budget` is four times as large. None takes the default ranker for `y`.
    X, y : array-like
        As in `GibbsRanker.fit`.
    fdr : float, default=0.1
        The highest expected share of false findings, among the sets and among the markers.
    groups, sample_weight, strata : array-like of shape (n_rows,), default=None
        As in `GibbsRanker.fit`.
    random_state : int, RandomState or Generator, default=None
        Fixes the draws. None keeps the ranker's own.

    Returns
    -------
    Findings
        With ``sets``, ``markers``, ``ranker`` and ``plot()``.

    See Also
    --------
    GibbsRanker.discoveries : The sets of any fitted ranker.

    References
    ----------
    Benjamini and Hochberg (1995). Controlling the false discovery rate: a practical and powerful
    approach to multiple testing. Journal of the Royal Statistical Society B 57.

    Spector and Janson. Controlled discovery and localization of signals via Bayesian linear
    programming. arXiv:2203.17208.

    Examples
    --------
    >>> import numpy as np
    >>> from concordant.models import GibbsRanker, discover
    >>> X = np.random.default_rng(0).normal(size=(150, 300))
    >>> findings = discover(GibbsRanker(), X, X[:, 7] + X[:, 42] ** 2 > 1, random_state=0)
    >>> sorted(findings.sets["covariates"])
    [('x42',), ('x7',)]
    """
    check_number("fdr", fdr, below=1)
    rows = {"groups": groups, "sample_weight": sample_weight, "strata": strata}
    ranker, sample = read_for(ranker, X, y, **rows)
    ranker.set_params(**_sparse_choices(ranker, sample))
    if random_state is not None:
        ranker.set_params(random_state=random_state)
    fit = fit_posterior(sample, Settings.of(ranker))
    warn_of_problems(ranker := fitted_copy(ranker, fit))
    warn_if_opposed(sample, Settings.of(ranker))
    with one_blas_thread():
        sets = ranker.discoveries(fdr)
        markers = marker_table(sample, fit.posterior, sets, fdr)
    # A model of few covariates can miss a signal that the markers, or the pilot's many, show.
    diffuse = (fit.problem.signal or 0) > 0.5 or (markers["q_value"] <= fdr).any()
    if diffuse and ranker.diagnose().signal is False and not sets["forced"].any():
        sets.attrs["note"] = (
            "No finding. A score of a few covariates ranks held-out rows no better than chance "
            "could. There are signs of a signal that is weak, or spread over many covariates."
        )
    return Findings(sets, markers, ranker, float(fdr), _high=fit.posterior.family.high)
