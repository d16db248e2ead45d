"""A binned scorecard as people read it: its table of bins, in text or HTML."""

import html
from itertools import pairwise, product
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from concordant._table import Schema

from .._outcomes.classes import Classes
from .._outcomes.survival import Survival
from .card_bins import Axis, kind_of
from .card_points import Binned
from .posterior import Posterior
from .units import own_units

_MISSING = "missing"
# A longer list of levels is wrapped in text.
_WIDTH = 48
_MOST_STEPS = 10
_UNITS = {"day": 86_400e6, "hour": 3600e6, "minute": 60e6, "second": 1e6}


def _number(value: float) -> str:
    return f"{value:,.15g}"


def _duration(days: float) -> str:
    ticks = round(days * _UNITS["day"])
    unit = next((unit for unit, size in _UNITS.items() if ticks % size == 0), "second")
    return f"{_number(count := ticks / _UNITS[unit])} {unit}{'s' * (count != 1)}"


def _level(level: str) -> str:
    """Quote a level that could be read as several, or as an empty cell."""
    return f'"{level}"' if "," in level or level == _MISSING else level


def labels(schema: Schema, axis: Axis) -> list[str]:
    """Name each bin of a column."""
    kind = kind_of(schema, axis.column)
    if axis.groups is not None:
        levels = np.array(list(map(_level, schema.levels[axis.column])), dtype=object)
        found = [", ".join(levels[axis.groups == k]) for k in range(axis.size)]
    elif not axis.cuts.size:
        found = ["any value"]
    else:
        if kind == "date":
            moments = own_units(schema, axis.column, axis.cuts).round("ms")
            cuts = [str(moment).removesuffix(" 00:00:00") for moment in moments]
        else:
            cuts = list(map(_duration if kind == "duration" else _number, axis.cuts))
        found = [f"< {cuts[0]}", *(f"{a} to < {b}" for a, b in pairwise(cuts)), f">= {cuts[-1]}"]
    return found + [_MISSING] * axis.gaps


def bin_table(schema: Schema, score: Binned) -> pd.DataFrame:
    """Return a row for the baseline, and one for each bin."""
    rows: list[tuple] = [(None, "baseline", score.baseline, 1.0)]
    for term, points in zip(score.terms, score.points, strict=True):
        names = map(" & ".join, product(*(labels(schema, axis) for axis in term.axes)))
        rows += [(term.name, *x) for x in zip(names, points.flat, term.share.flat, strict=True)]
    return pd.DataFrame(rows, columns=["covariate", "bin", "points", "share"])


def _percent(share: float) -> str:
    """Write a share, without rounding it to none or all."""
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}"


def _scale(score: Binned) -> pd.DataFrame:
    """Tabulate the prediction at round totals, over the range of most training rows."""
    family, (low, high), step = score.family, score.usual, max(round(score.points_to_double), 1)
    while step > 1 and high - low < 2 * step:
        step //= 2
    step *= 1 + (high - low) // (step * _MOST_STEPS)
    totals = step * np.arange(np.ceil(low / step), high // step + 1)
    if isinstance(family, Classes):
        name, values = f"chance of {family.high}", map(_percent, family.expected(totals))
    elif isinstance(family, Survival):
        ratios = np.exp(family.curve(totals) - family.curve(np.array([score.baseline])))
        name, values = f"hazard ratio to {score.baseline} points", map("{:.2f}".format, ratios)
    elif family.tick_labels:
        name, values = "grade nearest the mean", map(str, family.predict(totals))
    else:
        name, values = "mean outcome", map(_mean, family.expected(totals))
    return pd.DataFrame({"total": [f"{x:.0f}" for x in totals], name: list(values)})


def _mean(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _notes(posterior: Posterior, score: Binned) -> list[str]:
    family, signal = posterior.family, posterior.signal
    what = "hazard" if isinstance(family, Survival) else f"odds of {family.high}"
    notes = ["No covariate moves the prediction by half a point."]
    if score.terms:
        notes = [
            f"On average, {score.points_to_double:g} more points double the {what}.",
            "A value that is not listed adds 0, the training average.",
            f"The card keeps about {score.kept:.0%} of the exact score's variance.",
        ]
    if signal and signal.measured and not signal.clear:
        notes.append("The data show no signal: chance could give this ranking.")
    if family.fitted.n_strata > 1:
        notes.append("Its predictions are for a row whose stratum is not known.")
    return [*notes, *family.cautions]


class Page(NamedTuple):
    """What is printed. Every cell is text."""

    notes: list[str]
    bins: pd.DataFrame
    scale: pd.DataFrame

    @classmethod
    def of(cls, posterior: Posterior, score: Binned) -> Self:
        bins = bin_table(posterior.schema, score)
        names = bins["covariate"].mask(bins["covariate"].duplicated()).fillna("")
        points = [str(score.baseline), *(f"{x:+d}" if x else "0" for x in bins["points"][1:])]
        shares = ["", *map(_percent, bins["share"][1:])]
        shown = bins.assign(covariate=names, points=points, share=shares)
        return cls(_notes(posterior, score), shown, _scale(score))

    def text(self) -> str:
        return "\n".join([*self.notes, "", *_lines(self.bins, 2), "", *_lines(self.scale, 0)])

    def html(self, title: str) -> str:
        notes = "<br>".join(map(html.escape, self.notes))
        with pd.option_context("display.max_colwidth", None):
            tables = self.bins.to_html(index=False) + self.scale.to_html(index=False)
        return (
            # The classes stop MathJax from reading a name such as "$a$" as mathematics.
            f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{html.escape(title)}</strong>'
            f"<br>{notes}</p>{tables}</div>"
        )


def _lines(table: pd.DataFrame, n_left: int) -> list[str]:
    """Align a table of text: its first `n_left` columns on the left, and the rest on the right."""
    rows = [list(table.columns)]
    for first, second, *rest in table.to_numpy().tolist():
        head, *tail = _wrapped(second)
        rows += [
            [" ".join(first.split()), head, *rest],
            *(["", x] + [""] * len(rest) for x in tail),
        ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{'<' if k < n_left else '>'}{width}" for k, width in enumerate(widths)]
    return ["  ".join(map(format, row, formats)).rstrip() for row in rows]


def _wrapped(label: str) -> list[str]:
    """Break a list of levels after its commas."""
    first, *others = label.split(", ")
    lines = [first]
    for level in others:
        fits = len(lines[-1]) + len(level) < _WIDTH - 2
        lines[-1:] = [f"{lines[-1]}, {level}"] if fits else [f"{lines[-1]},", f"  {level}"]
    return lines
