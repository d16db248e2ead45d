"""Draw a validation, and a panel's performance."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from concordant._text import plain

from .._outcomes.classes import Classes
from .._outcomes.scale import Scale
from .._outcomes.survival import Survival, curves_by_risk
from .._posterior import plots

_FIRST, _SECOND = (plots.series_style(series)["color"] for series in range(2))
_GUIDE: dict[str, Any] = {"color": plots._GREY, "linestyle": "--", "linewidth": 0.8, "zorder": 0}
_ROC_STEPS, _RISK_GROUPS = 1000, 3


def by_size(table: pd.DataFrame, size: int, scale: Scale, ax: Axes | None) -> Axes:
    ax = plots._axes(ax, 5.5, 3.8)
    sizes, (score, error) = table.index[:-1].astype(int), table.to_numpy()[:-1].T
    ax.fill_between(sizes, score - error, score + error, color=_FIRST, alpha=0.2, linewidth=0)
    ax.plot(sizes, score, "o-", color=_FIRST, markersize=4, label="Panels (± 1 standard error)")
    size = min(size, sizes[-1])
    ax.plot(size, table["score"].loc[size], "D", color=_SECOND, markersize=8, label="This panel")
    ax.axhline(table["score"].iloc[-1], color="black", linestyle="--", label="The whole ranker")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    name = "AUC" if isinstance(scale, Classes) else "concordance"
    ax.set(xlabel="Covariates in the panel", ylabel=f"Held-out {name}")
    ax.legend(loc="best", frameon=False)
    return ax


def _ranking(result: Any, ax: Axes) -> None:
    scale, response, score = result._scale, result._response, result.predictions["score"].to_numpy()
    if isinstance(scale, Survival):
        plots.kaplan_meier(curves_by_risk(response, score, _RISK_GROUPS), result.score, ax)
    elif isinstance(scale, Classes):
        rates = np.linspace(0, 1, _ROC_STEPS + 1)
        curves = (
            roc_curve(response.value, x, sample_weight=response.weight) for x in result._scores
        )
        mean = np.mean([np.interp(rates, false, true) for false, true, _ in curves], axis=0)
        ax.plot(np.r_[0, rates], np.r_[0, mean], color=_FIRST)
        ax.plot([0, 1], [0, 1], **_GUIDE)
        ax.set(xlabel="False positive rate", ylabel="True positive rate")
    else:
        ax.plot(score, response.value, ".", color=_FIRST, alpha=min(0.7, 20 / np.sqrt(score.size)))
        ax.set(xlabel="Held-out score", ylabel="Outcome")
        _name_grades(scale, ax.yaxis)
    ax.set_title(repr(result).partition(";")[0].replace(", ", "\n"), fontsize="medium")


def _name_grades(scale: Any, *axes: Any) -> None:
    for axis in axes if scale.grades is not None else ():
        axis.set_ticks(range(len(scale.grades)), [plain(grade, 16) for grade in scale.grades])


def validation(result: Any, ax: Any) -> Any:
    left, right = axes = plots.pair(ax, 9, 4.2, "the ranking and the calibration")
    _ranking(result, left)
    table, scale = result.calibration, result._scale
    right.vlines(table["predicted"], table["lower"], table["upper"], color=_FIRST)
    right.plot(table["predicted"], table["observed"], "o", color=_FIRST)
    ends = table.iloc[:, :4].min(axis=None), table.iloc[:, :4].max(axis=None)
    if isinstance(scale, Classes):
        what, ends = f"share of {plain(scale.high, 26)}", (0, 1)
    elif isinstance(scale, Survival):
        what, ends = f"survival past time {result.horizon:.4g}", (0, 1)
    else:
        what = "mean outcome"
        _name_grades(scale, right.xaxis, right.yaxis)
    right.plot(ends, ends, **_GUIDE)
    right.set(xlabel=f"Predicted {what}", ylabel=f"Observed {what}")
    right.set_title("Calibration\n95% intervals", fontsize="medium")
    return axes
