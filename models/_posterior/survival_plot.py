"""Draw Kaplan-Meier curves as journals ask for them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .plots import _axes, series_style

# In points: from the axis down to the table of numbers at risk, and from one line to the next.
_TABLE_TOP, _LINE = 44, 13
# More censoring marks than this would only thicken a curve, so evenly spaced ones are drawn.
_MOST_MARKS = 300


def kaplan_meier(table: pd.DataFrame, n_groups: int, title: str, ax: Axes | None) -> Axes:
    """Draw a table from `curves_by_risk`, in which some of the `n_groups` may have no rows."""
    groups, times = (table.index.unique(level) for level in ("group", "time"))
    ax, end = _axes(ax, 6, 4.3 + 0.18 * len(groups)), 1.02 * times.max() or 1.0
    ticks = np.array(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]).tick_values(0, end))
    ticks = ticks[(ticks >= 0) & (ticks <= end)]

    def write(text: str, time: float, line: int, right: float = 0, **style: Any) -> None:
        place: dict[str, Any] = {"xycoords": ax.get_xaxis_transform(), "annotation_clip": False}
        shift = right, -_TABLE_TOP - _LINE * line
        ax.annotate(text, (time, 0), shift, textcoords="offset points", size=9, **place, **style)

    write("Number at risk", 0, 0, -8, weight="bold")
    margin = -8 - 3 * len(str(table["at_risk"].max()))
    for line, group in enumerate(groups, 1):
        curve, color = table.loc[group], series_style(group - 1)["color"]
        name = {1: ", lowest risk", n_groups: ", highest risk"}.get(group, "") * (n_groups > 1)
        label = f"Group {group}{name} ({curve['at_risk'].iloc[0]:,} rows)"
        time = np.r_[0, curve.index]
        survival, lower, upper = (np.r_[1, curve[x]] for x in ("survival", "lower", "upper"))
        dashes = ("-", "--", "-.", ":")[(group - 1) % 4]
        ax.step(time, survival, dashes, where="post", color=color, label=label)
        ax.fill_between(time, lower, upper, step="post", color=color, alpha=0.15, linewidth=0)
        marks = curve["survival"][curve["censored"] > 0]
        marks = marks.iloc[:: 1 + len(marks) // _MOST_MARKS]
        ax.scatter(marks.index, marks, 25, marker="|", color=color, linewidth=0.7)
        write(f"Group {group}", 0, line, margin, ha="right", color=color)
        at_risk = np.r_[curve["at_risk"], 0][np.searchsorted(curve.index, ticks)]
        for tick, count in zip(ticks, at_risk, strict=True):
            write(str(count), tick, line, ha="center")
    ax.set(xlabel="Time", ylabel="Share without the event", xticks=ticks)
    ax.set(xlim=(0, end), ylim=(0, 1.03))
    ax.set_title(title, fontsize="medium")
    ax.legend(loc="best", frameon=False, fontsize="small")
    return ax
