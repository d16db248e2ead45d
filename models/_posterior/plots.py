"""Draw the ranker's tables."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from concordant._text import plain

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
_BLUE, _ORANGE, _GREEN, _PURPLE, _GREY = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#777777"
_MOST_LEVELS, _COMMON_LEVELS, _FEW_VALUES, _PANELS_A_ROW = 12, 3, 5, 3


def series_style(series: int) -> dict[str, Any]:
    """A colour and a marker, so that neither alone has to tell two series apart."""
    colours, markers = (_BLUE, _ORANGE, _GREEN, _PURPLE, "black", _GREY), "osD^vPX"
    return {"color": colours[series % len(colours)], "marker": markers[series % len(markers)]}


def _axes(ax: Axes | None, width: float, height: float) -> Axes:
    return ax or plt.subplots(figsize=(width, height), layout="constrained")[1]


def _panels(maps: list[bool], ax: Any) -> np.ndarray:
    """Return those given, or a new grid whose panels, but for heat `maps`, share their scale."""
    count = len(maps)
    if ax is not None:
        if np.size(ax) < count:
            raise ValueError(f"ax must hold {count} axes, one a covariate; got {np.size(ax)}.")
        return np.ravel(ax)[:count]
    columns = 2 if count == 4 else min(count, _PANELS_A_ROW)
    rows = -(-count // columns)
    width, height = (5.2, 4.2) if any(maps) else (3.8, 3.2)
    figure = plt.figure(figsize=(width * columns, height * rows), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=not any(maps), squeeze=False).ravel()
    if any(maps):
        for above, panel in pairwise(grid[:count][~np.array(maps)]):
            panel.sharey(above)
    for spare in grid[count:]:
        spare.remove()
    return grid[:count]


def grid(draws: Sequence[Callable[..., Any]], maps: list[bool], ax: Any) -> np.ndarray:
    """Call each of `draws` on axes of its own; `maps` says which draw heat maps."""
    if not draws:
        raise ValueError("names is empty; name at least one covariate, or leave it out.")
    axes = _panels(maps, ax)
    for draw, panel in zip(draws, axes, strict=True):
        draw(ax=panel)
        if ax is None and not any(maps) and not panel.get_subplotspec().is_first_col():
            panel.set_ylabel("")
    return axes


def pair(ax: Any, width: float, height: float, purpose: str) -> Any:
    """Return two axes: those given, or new ones side by side."""
    if ax is None:
        return plt.subplots(1, 2, figsize=(width, height), layout="constrained")[1]
    if np.size(ax) != 2:
        raise ValueError(f"ax must hold 2 axes, for {purpose}; got {np.size(ax)}.")
    return np.ravel(ax)


def effect(
    table: pd.DataFrame, title: str, high: Any, ax: Axes | None, graded: bool = False
) -> Axes:
    if table.index.nlevels > 1:
        return _heat_map(table, title, high, ax)
    ax = _axes(ax, 5.5, 3.8)
    ax.axhline(0, color=_GREY, linewidth=0.8, zorder=0)
    if table.empty:
        note = _nothing(ax)
    elif graded and len(table) > _MOST_LEVELS:
        note = _grades(table, ax)
    else:
        note = (_curve if table.index.dtype.kind in "fMm" else _categories)(table, ax)
    ax.set_xlabel(plain(table.index.name, 28) + note)
    ax.set_ylabel(f"Effect (SDs of the score)\ntowards {plain(high, 26)}")
    ax.set_title(title, fontsize="medium")
    return ax


def _nothing(ax: Axes) -> str:
    ax.text(0.5, 0.6, "No draw includes it", ha="center", transform=ax.transAxes)
    ax.set_xticks([])
    return ""


def _name_places(axis: Axis, levels: pd.Index, most: int, letters: int = 16) -> None:
    """Label the places 0, 1, ... by their levels: at most so many, with the first and the last."""
    places = np.r_[0 : len(levels) - 1 : -(-len(levels) // most), len(levels) - 1]
    if places.size > 2 and np.diff(places)[-1] < places[1]:
        places = np.delete(places, -2)
    labels = [plain(level, letters) for level in levels.fillna("(missing)")[places]]
    crowded = axis is axis.axes.xaxis and len(labels) * max(map(len, labels)) > 30
    slant: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"}
    axis.set_ticks(places, labels, **(slant if crowded else {}))


def _grades(table: pd.DataFrame, ax: Axes) -> str:
    places, gap = np.arange(len(table)), table.index.isna()
    seen = table[~gap]
    ax.fill_between(places[~gap], seen["lower"], seen["upper"], color=_BLUE, alpha=0.25, lw=0)
    ax.plot(places[~gap], seen["effect"], ".-", color=_BLUE)
    _points(places[gap], table[gap], ax, _ORANGE)
    _name_places(ax.xaxis, table.index, _MOST_LEVELS)
    return ""


def _heat_map(table: pd.DataFrame, title: str, high: Any, ax: Axes | None) -> Axes:
    ax, (across, up) = _axes(ax, 6, 4.8), table.index.names
    ax.set(xlabel=plain(across, 28), ylabel=plain(up, 28))
    ax.set_title(title, fontsize="medium")
    if table.empty:
        _nothing(ax)
        ax.set_yticks([])
        return ax
    xs, ys = (table.index.get_level_values(k).unique() for k in (0, 1))
    effect, lower, upper, rows = table.to_numpy().reshape(len(xs), len(ys), -1).T
    reach = np.abs(effect[rows > 0]).max() or 1.0
    colours = LinearSegmentedColormap.from_list("effect", [_BLUE, "white", _ORANGE])
    image = ax.imshow(effect, colours, vmin=-reach, vmax=reach, origin="lower", aspect="auto")
    # A panel is one fixed score, with no band to be sure by.
    sure = ((lower > 0) | (upper < 0)) & (lower < upper) & (rows > 0)
    ax.plot(*np.nonzero(sure.T), ".", color="black", markersize=2.5)
    for corner in np.argwhere(rows.T == 0) - 0.5:
        ax.add_patch(Rectangle(corner, 1, 1, fill=False, hatch="////", edgecolor=_GREY, lw=0))
    for axis, levels in ((ax.xaxis, xs), (ax.yaxis, ys)):
        # A range can be guessed from its neighbours, and a level's name cannot.
        ranges = any(" to " in label for label in levels.dropna())
        _name_places(axis, levels, 6 if ranges else len(levels), 24)
    label = f"Beyond the two own effects (SDs)\ntowards {plain(high, 26)}"
    ax.figure.colorbar(image, ax=ax, label=label)
    return ax


def _points(x: Any, table: pd.DataFrame, ax: Axes, color: str = _BLUE) -> None:
    ax.vlines(x, table["lower"], table["upper"], color=color, linewidth=2)
    ax.plot(x, table["effect"], "o", color=color)


def _categories(table: pd.DataFrame, ax: Axes) -> str:
    commonest = np.argsort(-table["rows"].to_numpy(), kind="stable")[:_COMMON_LEVELS]
    strongest = np.argsort(-table["effect"].abs().to_numpy(), kind="stable")
    shown = table.iloc[np.sort(pd.unique(np.r_[commonest, strongest])[:_MOST_LEVELS])]
    places, gap = np.arange(len(shown)), shown.index.isna()
    _points(places[~gap], shown[~gap], ax)
    _points(places[gap], shown[gap], ax, _ORANGE)
    _name_places(ax.xaxis, shown.index, _MOST_LEVELS)
    ax.set_xlim(-0.5, len(shown) - 0.5)
    note = f"\n({len(shown)} of {len(table)} levels: commonest and strongest)"
    return note if len(shown) < len(table) else ""


def _curve(table: pd.DataFrame, ax: Axes) -> str:
    gap, kind = table.index.isna(), table.index.dtype.kind
    seen = table[~gap]
    if kind == "M":
        x = dates.date2num(seen.index.to_numpy())
    else:
        x = (seen.index / pd.Timedelta(days=1) if kind == "m" else seen.index).to_numpy()
    if x.size <= _FEW_VALUES:
        _points(x, seen, ax)
    else:
        ax.fill_between(x, seen["lower"], seen["upper"], color=_BLUE, alpha=0.25, linewidth=0)
        ax.plot(x, seen["effect"], color=_BLUE)
        rug = {"color": "black", "alpha": 0.4, "linewidth": 0.6}
        ax.vlines(x, 0, 0.035, transform=ax.get_xaxis_transform(), **rug)  # type: ignore[arg-type]
    ax.set_ymargin(0.08)

    span = np.ptp(x) or abs(x[0]) or 1.0
    left, right = x[0] - 0.05 * span, x[-1] + 0.05 * span
    ax.set_xlim(left, right)
    if kind == "M":
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        whole = bool((x == np.round(x)).all())
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=whole))
        ax.ticklabel_format(axis="x", scilimits=(-3, 6))
    if gap.any():
        # The strip for "missing" is no part of the covariate's scale, so it gets no ticks.
        ax.set_xticks([tick for tick in ax.get_xticks() if left <= tick <= right])
        ax.axvspan(right, right + 0.2 * span, color="0.94", zorder=-1)
        _points([right + 0.06 * span], table[gap], ax, _ORANGE)
        upright: dict[str, Any] = {"rotation": 90, "ha": "center", "va": "bottom"}
        ax.text(right + 0.15 * span, 0.04, "missing", transform=ax.get_xaxis_transform(), **upright)
        ax.set_xlim(left, right + 0.2 * span)
    return " (days)" if kind == "m" else ""


def _bars(labels: list[str], lengths: Any, color: Any, ax: Axes | None) -> Axes:
    ax = _axes(ax, 7, 1.5 + 0.28 * len(labels))
    ax.barh(np.arange(len(labels)), lengths, color=color)
    ax.set_yticks(np.arange(len(labels)), labels)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    return ax


def inclusion(table: pd.DataFrame, ax: Axes | None) -> Axes:
    labels = [plain(name, 32) + " (forced)" * forced for name, forced in table["forced"].items()]
    ax = _bars(labels, table["inclusion"], np.where(table["forced"], _GREY, _BLUE), ax)
    ends = table["inclusion"] - 2 * table["mcse"], table["inclusion"] + 2 * table["mcse"]
    ax.hlines(places := np.arange(len(table)), *ends, color="black")
    ax.plot(table["prior"], places, "D", color=_ORANGE, markersize=5, clip_on=False)
    label = "Inclusion probability (± 2 Monte Carlo errors)\nDiamonds: the prior's"
    ax.set(xlim=(0, 1), xlabel=label, ylabel="Covariate")
    return ax


def explanation(
    table: pd.DataFrame, n_others: int, ci_prob: float | None, high: Any, ax: Axes | None
) -> Axes:
    # The sum of thousands of small parts would dwarf every bar, so it goes in the title.
    shown, (baseline, others) = table.iloc[1:-1], table["contribution"].iloc[[0, -1]]
    labels = [plain(name, 26) + _equals(value) for name, value in shown["value"].items()]
    parts, places = shown["contribution"], np.arange(len(shown))
    ax = _bars(labels, parts, np.where(parts > 0, _ORANGE, _BLUE), ax)
    ax.use_sticky_edges = False
    ax.hlines(places, shown["lower"], shown["upper"], color="black", linewidth=1)
    ax.axvline(0, color="black", linewidth=0.8)
    label = f"Contribution towards {plain(high, 26)} (SDs of the score)"
    label += f"\nLines: {100 * ci_prob:g}% intervals" if ci_prob else ""
    if (doubtful := (shown["inclusion"] < 0.995).to_numpy()).any():
        ax.plot(shown["if_included"][doubtful], places[doubtful], "D", color="black", mfc="white")
        label += ". Diamonds: the contribution if included"
        right = ax.secondary_yaxis("right")
        right.set_yticks(places, [f"{p:.2f}" for p in shown["inclusion"]])
        right.set_ylabel("Inclusion probability")
    ax.set(xlabel=label, ylabel="Covariate")
    title = f"Score {table['contribution'].sum():.2f}: baseline {baseline:+.2f}"
    title += f", these {parts.sum():+.2f}" + f", {n_others:,} more {others:+.2f}" * (n_others > 0)
    ax.set_title(title, fontsize="medium")
    return ax


def _equals(value: Any) -> str:
    if isinstance(value, tuple):
        return " = " + ", ".join(_equals(own).removeprefix(" =").strip() for own in value)
    if pd.isna(value):
        return " (missing)"
    text = f"{value:.5g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
    return f" = {plain(text, 19)}" if text else ""


def roc(table: pd.DataFrame, auc: float, ci_prob: float, ax: Axes | None) -> Axes:
    ax = _axes(ax, 4.6, 4.6)
    curve = np.r_[0, table.index], np.r_[0, table["true_positive_rate"]]
    ax.plot(*curve, color=_BLUE, label=f"Mean score, AUC {auc:.3f}")
    band = table.index, table["lower"], table["upper"]
    label = f"{100 * ci_prob:g}% of posterior draws"
    ax.fill_between(*band, color=_BLUE, alpha=0.25, linewidth=0, label=label)
    ax.plot([0, 1], [0, 1], "--", color=_GREY, linewidth=0.8)
    ax.set(xlabel="False positive rate", ylabel="True positive rate", aspect="equal")
    ax.legend(loc="lower right")
    return ax
