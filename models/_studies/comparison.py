"""Comparing priors, and values of lambda, on shared folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from concordant._text import plain

from .._estimators.analysis import plots
from .._estimators.base import Ranker
from .._estimators.choice import read_for
from .._inference.settings import Settings
from .._priors.classes import Prior
from .._problem.problem import Auto
from .._support.checks import check_count, check_number, is_auto
from .trials import run_trials

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _pair(ax: Any, height: float) -> Any:
    return plots().pair(ax, 10, height, "the AUC and the inclusion")


def _leading(inclusion: pd.DataFrame, top: int) -> pd.DataFrame:
    """The covariates that are likeliest under any fit that selects at all."""
    check_count("top", top)
    selective = inclusion.loc[:, ((inclusion > 0) & (inclusion < 1)).any()]
    selective = inclusion if selective.empty else selective
    # At a large lambda many covariates reach 1, and the mean then favours those that enter first.
    order = np.lexsort((-selective.mean(axis=1), -selective.max(axis=1).round(2)))
    return inclusion.iloc[order[:top]]


@dataclass(frozen=True, repr=False)
class _Study:
    table: pd.DataFrame
    inclusion: pd.DataFrame
    fold_auc: pd.DataFrame

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3f}".format)

    def _repr_html_(self) -> str:
        table = self.table.to_html(float_format="{:.3f}".format)
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}</div>'


class PriorComparison(_Study):
    """The result of `compare_priors`. Its parameters are also its attributes.

    Parameters
    ----------
    table : DataFrame
        A row for each prior, best AUC first. ``auc`` and ``auc_se`` are the mean over the folds
        and its standard error; ``auc_diff`` and ``auc_diff_se`` are the paired difference from the
        best. ``log_z`` has the Monte Carlo error ``log_z_se``, and compares only between rows of
        equal ``inverse_temperature``. ``model_size`` is the posterior mean, ``agreement`` is with
        the best prior, and ``converged`` says whether the fit to all rows did.
    inclusion : DataFrame
        Inclusion probabilities, a row a covariate and a column a prior.
    fold_auc : DataFrame
        Held-out AUC, a row a fold and a column a prior.
    """

    @property
    def agreement(self) -> pd.DataFrame:
        """How far each two priors select alike, from 0 to 1.

        It is the sum over covariates of the smaller inclusion, over the sum of the larger.
        """
        return _agreement(self.inclusion)

    def plot(self, top: int = 8, ax: "Sequence[Axes] | None" = None) -> "Sequence[Axes]":
        """Plot the differences in AUC, and the leading covariates' inclusion under each prior.

        Parameters
        ----------
        top : int, default=8
            How many covariates to show.
        ax : sequence of two Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        sequence of Axes
            The two plots.
        """
        leading = _leading(self.inclusion, top)
        left, right = axes = _pair(ax, 1.6 + 0.36 * max(len(leading), len(self.table)))
        marks = []
        for i, (name, row) in enumerate(self.table.iterrows()):
            style = {**plots().series_style(i), "linestyle": "none"}
            left.errorbar(row["auc_diff"], i, xerr=row["auc_diff_se"], **style)
            dodge = 0.5 * ((i + 0.5) / len(self.table) - 0.5)
            marks += right.plot(leading[name], np.arange(len(leading)) + dodge, ms=5, **style)
        names = [plain(name, 28) for name in self.table.index]
        right.legend(marks, names, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        left.axvline(0, color=plots()._GREY, linewidth=0.8, zorder=0)
        left.locator_params(axis="x", nbins=5)
        best = self.table["auc"].iloc[0]
        left.set_xlabel(f"Held-out AUC minus the best ({best:.3f})\n± 1 paired standard error")
        left.set_ylabel("Prior")
        right.set_ylabel("Covariate")
        right.set(xlabel="Inclusion probability", xlim=(-0.03, 1.03))
        for axis, labels in ((left, self.table.index), (right, leading.index)):
            axis.set_yticks(range(len(labels)), [plain(label, 28) for label in labels])
            axis.set_ylim(len(labels) - 0.5, -0.5)
            axis.grid(axis="y", color="0.92")
            axis.set_axisbelow(True)
        return axes


class TemperaturePath(_Study):
    """The result of `temperature_path`. Its parameters are also its attributes.

    Parameters
    ----------
    table : DataFrame
        For each lambda: held-out ``auc`` with ``auc_se``, ``model_size`` and ``converged``.
    inclusion : DataFrame
        Inclusion probabilities, a row a covariate and a column a lambda.
    fold_auc : DataFrame
        Held-out AUC, a row a fold and a column a lambda.
    """

    def plot(self, top: int = 6, ax: "Sequence[Axes] | None" = None) -> "Sequence[Axes]":
        """Plot the AUC, and the leading covariates' inclusion, against lambda.

        Parameters
        ----------
        top : int, default=6
            How many covariates to show.
        ax : sequence of two Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        sequence of Axes
            The two plots.
        """
        leading, path = _leading(self.inclusion, top), self.table.index
        left, right = axes = _pair(ax, 3.6)
        left.errorbar(path, self.table["auc"], self.table["auc_se"], **plots().series_style(0))
        left.set_ylabel("Held-out AUC (± 1 standard error)")
        lines = [
            right.plot(path, row, **plots().series_style(i))[0]
            for i, row in enumerate(leading.to_numpy())
        ]
        right.set(ylabel="Inclusion probability", ylim=(-0.03, 1.03))
        labels = [plain(name, 28) for name in leading.index]
        right.legend(lines, labels, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        for axis in axes:
            axis.set(xscale="log", xlabel="Inverse temperature λ")
            axis.minorticks_off()
            shown = path[:: 1 + len(path) // 8]
            axis.set_xticks(shown, [f"{value:.6g}" for value in shown])
        return axes


def _agreement(inclusion: pd.DataFrame) -> pd.DataFrame:
    p = inclusion.to_numpy()
    shared, either = (f(p[:, :, None], p[:, None]).sum(axis=0) for f in (np.minimum, np.maximum))
    ratio = np.divide(shared, either, out=np.ones_like(shared), where=either > 0)
    return pd.DataFrame(ratio, index=inclusion.columns, columns=inclusion.columns)


def compare_priors(
    X: Any,
    y: Any,
    priors: Mapping[str, Prior | Auto | Ranker],
    *,
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
    strata: Any = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    progressbar: bool = True,
) -> PriorComparison:
    """Compare priors by held-out AUC on shared folds, by evidence, and by what they select.

    Parameters
    ----------
    X : DataFrame or array-like of shape (n_rows, n_columns)
        The covariates.
    y : array-like of shape (n_rows,)
        As in `ranking_model`. For other outcomes than two classes, "AUC" means the concordance.
    priors : mapping
        From a name to a `Prior`, to "auto", or to a ranker, which is cloned and can set anything
        else. All but the rankers share one lambda, the least that any of them would get alone. It
        is scaled to the rows of each fold, as is a lambda given as a number.
    cv : int, splitter or iterable of (train, test), default=5
        An integer gives that many shuffled, stratified folds.
    groups, sample_weight, strata : array-like of shape (n_rows,), default=None
        As in `GibbsRanker.fit`. No group, and no copy of a row, is on both sides of a fold.
    n_jobs : int, default=None
        Fits to run at once through joblib. It never changes the result.
    random_state : int, RandomState or Generator, default=None
        Fixes the folds, and the draws of rankers that have no seed of their own.
    progressbar : bool, default=True
        Whether to show a progress bar.

    Returns
    -------
    PriorComparison
        With ``table`` and ``plot()``.

    See Also
    --------
    temperature_path : The same over values of lambda.

    References
    ----------
    Meng and Wong (1996). Simulating ratios of normalizing constants via a simple identity: a
    theoretical exploration. Statistica Sinica 6. For ``log_z``.
    """
    if not isinstance(priors, Mapping) or not priors:
        raise ValueError(f"priors must be a dict from names to priors or rankers; got {priors!r}.")
    for name, prior in priors.items():
        if not (isinstance(prior, Prior | Ranker) or is_auto(prior)):
            raise ValueError(
                f"priors[{name!r}] must be a Prior, 'auto' or a ranker; got {prior!r}."
            )
    given = {name: prior for name, prior in priors.items() if isinstance(prior, Ranker)}
    if len(set(map(type, given.values()))) > 1:
        raise ValueError("The rankers in priors must all be of one class.")
    rows = {"groups": groups, "sample_weight": sample_weight, "strata": strata}
    template, sample = read_for(next(iter(given.values()), None), X, y, **rows)
    settings = {k: Settings.of(given.get(k) or type(template)(prior=x)) for k, x in priors.items()}
    options = {"n_jobs": n_jobs, "random_state": random_state, "progressbar": progressbar}
    bare = [name for name in priors if name not in given]
    table, inclusion, fold_auc = run_trials(
        sample, settings, sharing=bare, evidence=True, cv=cv, groups=groups, **options
    )
    table = table.sort_values("auc", ascending=False, kind="stable").rename_axis("prior")
    differences = fold_auc.sub(fold_auc[table.index[0]], axis=0)
    table.insert(2, "auc_diff", differences.mean())
    table.insert(3, "auc_diff_se", differences.sem())
    table.insert(table.shape[1] - 1, "agreement", _agreement(inclusion)[table.index[0]])
    return PriorComparison(table, inclusion, fold_auc)


def temperature_path(
    X: Any,
    y: Any,
    inverse_temperatures: Sequence[float] | None = None,
    *,
    ranker: Ranker | None = None,
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
    strata: Any = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    progressbar: bool = True,
) -> TemperaturePath:
    """Follow the held-out AUC and the inclusion probabilities as lambda grows.

    Parameters
    ----------
    X, y : array-like
        As in `compare_priors`.
    inverse_temperatures : sequence of float, default=None
        Values of lambda for all the rows. None takes 0.5, 1, 2, 4 and 8 times their number.
    ranker : ranker, default=None
        Sets everything but lambda. None takes the default ranker for `y`.
    cv, groups, sample_weight, strata, n_jobs, random_state, progressbar : optional
        As in `compare_priors`, with the same defaults.

    Returns
    -------
    TemperaturePath
        With ``table``, ``inclusion`` and ``plot()``.
    """
    rows = {"groups": groups, "sample_weight": sample_weight, "strata": strata}
    template, sample = read_for(ranker, X, y, **rows)
    if inverse_temperatures is None:
        inverse_temperatures = [sample.rows.size * 2.0**power for power in range(-1, 4)]
    if np.ndim(inverse_temperatures) != 1 or not len(inverse_temperatures):
        raise ValueError(f"inverse_temperatures must be a list; got {inverse_temperatures!r}.")
    for value in inverse_temperatures:
        check_number("Each of inverse_temperatures", value)
    settings = {
        value: replace(Settings.of(template), inverse_temperature=value)
        for value in sorted(map(float, inverse_temperatures))
    }
    options = {"n_jobs": n_jobs, "random_state": random_state, "progressbar": progressbar}
    table, *rest = run_trials(sample, settings, evidence=False, cv=cv, groups=groups, **options)
    table = table.drop(columns="inverse_temperature").rename_axis("inverse_temperature")
    return TemperaturePath(table, *rest)
