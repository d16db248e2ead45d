"""Draw findings, an evaluation, and a panel's performance."""

from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from concordant._text import plain

from .._outcomes.family import OutcomeFamily
from .._outcomes.life_tables import curves_by_risk, equal_cuts
from .._posterior import plots
from .._posterior.survival_plot import kaplan_meier

if TYPE_CHECKING:
    from .evaluation import Evaluation
    from .findings import Findings

_FIRST, _SECOND = (plots.series_style(series)["color"] for series in range(2))
_GUIDE: dict[str, Any] = {"color": plots._GREY, "linestyle": "--", "linewidth": 0.8, "zorder": 0}
_RISK_GROUPS, _MOST_SETS = 3, 12


def findings(result: "Findings", ax: Any) -> Any:
    sets, markers = result.sets[~result.sets["forced"]].head(_MOST_SETS), result.markers
    left, right = axes = plots.pair(ax, 10.5, 4.2, "the sets and the markers")
    significant = markers["q_value"] <= result.fdr
    kinds = (~significant, "0.8", "Others"), (significant, "0.35", f"Markers (q ≤ {result.fdr:g})")
    for rows, color, label in kinds:
        points = markers["concordance"][rows], markers["inclusion"][rows]
        right.plot(*points, ".", color=color, markersize=4, label=label, rasterized=True)
    for place, names in enumerate(sets["covariates"]):
        style, shares = plots.series_style(place), result.ranker.inclusion_[list(names)]
        # Two members can be included at once, so their shares are scaled to the set's probability.
        shares *= sets["probability"].iloc[place] / shares.sum()
        starts = shares.cumsum() - shares
        left.barh(place, shares, 0.6, starts, color=style["color"], edgecolor="white")
        own = markers[markers.index.isin(names)]
        right.plot(own["concordance"], own["inclusion"], linestyle="none", markersize=5, **style)
    labels = [plain(x[0], 24) + f" or {len(x) - 1} more" * (len(x) > 1) for x in sets["covariates"]]
    left.set_yticks(range(len(sets)), labels)
    left.set(xlim=(0, 1), ylim=(max(len(sets), 4) - 0.4, -0.6))
    left.set_xlabel("Probability, divided among the members")
    left.set_title("What adds to the other covariates", fontsize="medium")
    if sets.empty:
        left.text(0.5, 0.5, "No finding", ha="center", transform=left.transAxes)
    right.legend(loc="best", frameon=False)
    right.set_xlabel(f"Concordance by itself, towards {plain(result._high, 26)}")
    right.set(ylabel="Inclusion probability, beside the others", ylim=(-0.03, 1.03))
    right.set_title("Each covariate alone and with the others", fontsize="medium")
    return axes


def by_size(table: pd.DataFrame, size: int, family: OutcomeFamily, ax: Axes | None) -> Axes:
    ax = plots._axes(ax, 5.5, 3.8)
    sizes, (score, error) = table.index[:-1].astype(int), table.to_numpy()[:-1].T
    ax.fill_between(sizes, score - error, score + error, color=_FIRST, alpha=0.2, linewidth=0)
    ax.plot(sizes, score, "o-", color=_FIRST, markersize=4, label="Panels (± 1 standard error)")
    size = min(size, sizes[-1])
    ax.plot(size, table["score"].loc[size], "D", color=_SECOND, markersize=8, label="This panel")
    ax.axhline(table["score"].iloc[-1], color="black", linestyle="--", label="The whole ranker")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="Covariates in the panel", ylabel=f"Held-out {family.metric}")
    ax.legend(loc="best", frameon=False)
    return ax


def _kaplan_meier(result: "Evaluation", ax: Axes) -> None:
    score = result._rows.forecast.score
    cuts = equal_cuts(score, _RISK_GROUPS)
    kaplan_meier(curves_by_risk(result._rows.response, score, cuts), cuts.size + 1, "", ax)


def _roc(result: "Evaluation", ax: Axes) -> None:
    response, score = result._rows.response, result._rows.forecast.score
    ax.plot(*roc_curve(response.value, score, sample_weight=response.weight)[:2], color=_FIRST)
    ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.set(xlabel="False positive rate", ylabel="True positive rate")


def _scatter(result: "Evaluation", ax: Axes) -> None:
    score, value = result.predictions["score"].to_numpy(), result._rows.response.value
    ax.plot(score, value, ".", color=_FIRST, alpha=min(0.7, 20 / np.sqrt(score.size)))
    ax.set(xlabel="Score" if result._frozen else "Held-out score", ylabel="Outcome")
    _label_ticks(result._rows.family, ax.yaxis)


_RANKING_PLOTS = {"kaplan_meier": _kaplan_meier, "roc": _roc, "scatter": _scatter}


def _label_ticks(family: OutcomeFamily, *axes: Any) -> None:
    for axis in axes if (labels := family.tick_labels) else ():
        axis.set_ticks(range(len(labels)), [plain(label, 16) for label in labels])


def _decision_curve(result: "Evaluation", ax: Axes) -> None:
    table, rows = result.net_benefit, result._rows
    ax.plot(table["model"], color=_FIRST, label="Treat by the model")
    ax.plot(table["all"], "-.", color=_SECOND, label="Treat all")
    ax.plot(table["none"], ":", color="black", label="Treat none")
    # Past the highest risks, the model treats none.
    reach = np.clip(1.2 * np.quantile(rows.family.risk(rows.forecast.expected), 0.99), 0.1, 1)
    top = max(table.max(axis=None), 0.01)
    ax.set(xlim=(0, reach), ylim=(-0.2 * top, 1.1 * top))
    by = "" if result.horizon is None else f" by time {result.horizon:.4g}"
    ax.set(xlabel=f"Threshold of risk{by}", ylabel="Net benefit")
    ax.set_title("Decision curve", fontsize="medium")
    ax.legend(loc="upper right", frameon=False, fontsize="small")


def evaluation(result: "Evaluation", ax: Any, decision_curve: bool | None) -> Any:
    table, family = result.calibration, result._rows.family
    if decision_curve is None:
        decision_curve = family.has_risk and (result._frozen if ax is None else np.size(ax) > 2)
    elif decision_curve and not family.has_risk:
        raise ValueError("Grades and amounts have no decision curve, which needs an event.")
    count, height = 2 + bool(decision_curve), 4.2 if result.horizon is None else 4.8
    if ax is None:
        ax = plt.subplots(1, count, figsize=(4.5 * count, height), layout="constrained")[1]
    elif np.size(ax) != count:
        last = ", the calibration and the decision curve" if count > 2 else " and the calibration"
        raise ValueError(f"ax must hold {count} axes, for the ranking{last}; got {np.size(ax)}.")
    left, right, *_ = axes = np.ravel(ax)
    _RANKING_PLOTS[family.ranking_plot](result, left)
    left.set_title(result._headline().replace(", ", "\n"), fontsize="medium")
    if decision_curve:
        _decision_curve(result, axes[2])
    right.vlines(table["predicted"], table["lower"], table["upper"], color=_FIRST)
    right.plot(table["predicted"], table["observed"], "o", color=_FIRST)
    what, fixed = family.calibration_axis(result.horizon)
    ends = table.iloc[:, :4].min(axis=None), table.iloc[:, :4].max(axis=None)
    # The whole range would leave the risks of a rare event in a corner.
    ends = fixed if fixed and np.ptp(ends) > np.ptp(fixed) / 2 else ends
    _label_ticks(family, right.xaxis, right.yaxis)
    right.plot(ends, ends, **_GUIDE)
    right.set(xlabel=f"Predicted {what}", ylabel=f"Observed {what}")
    right.set_title("Calibration\n95% intervals", fontsize="medium")
    return axes
