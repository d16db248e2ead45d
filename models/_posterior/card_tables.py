"""A scorecard's look-up tables, which SQL or a spreadsheet can match a case against."""

from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np
import pandas as pd

from concordant._limits import require_memory
from concordant._table import Schema

from .._outcomes.curve import Curve
from .card_bins import Axis, kind_of
from .card_points import Binned
from .posterior import Posterior

# Stands for infinity, which neither spreadsheets nor most databases can hold.
_FAR = 1e300
_POINTS = ["covariate", "kind", "level", "lower", "upper", "points", "slope"]
_SECOND = [f"{name}_2" for name in _POINTS[:5]]


def exact_tables(posterior: Posterior) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables ``points`` and ``calibration`` of the score itself."""
    if posterior.basis.functions is not None:
        raise ValueError(
            "No exact table can hold your own functions, which are applied afresh to each value. "
            "Pass bins, or fit with a built-in dictionary."
        )
    schema, reach = posterior.schema, abs(posterior.offset) + 1
    rows: list[tuple] = []
    cells: list[tuple] = []
    for j in np.argsort(-posterior.mean_sizes, kind="stable").tolist():
        knots, _, effects = posterior.curves.at_levels(j)
        if pair := posterior.pair_at(posterior.basis.columns[j]):
            axes = [Axis.of(schema, margin) for margin in pair.margins]
            cells += bin_rows(schema, pair.name, axes, effects.reshape(len(pair.first), -1))
        else:
            rows += _curve_rows(posterior, j, knots, effects[:, 0])
        reach += np.abs(effects).max()
    calibration = _calibration(posterior.family.curve, -reach, reach)
    return _points(posterior.offset, rows + cells), calibration


def binned_tables(schema: Schema, score: Binned) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables ``points`` and ``calibration`` of a score in whole points."""
    terms = zip(score.terms, score.points, strict=True)
    rows = [row for term, own in terms for row in bin_rows(schema, term.name, term.axes, own)]
    curve = score.family.curve
    return _points(score.baseline, rows), _calibration(curve, *curve.knots[[0, -1]])


def _points(baseline: float, rows: list[tuple]) -> pd.DataFrame:
    rows = [(None, "baseline", None, np.nan, np.nan, baseline, 0.0), *rows]
    if all(len(row) == len(_POINTS) for row in rows):
        return pd.DataFrame(rows, columns=_POINTS)
    blank = None, None, None, np.nan, np.nan
    rows = [row + blank * (len(row) == len(_POINTS)) for row in rows]
    return pd.DataFrame(rows, columns=_POINTS + _SECOND)


def _segments(knots: np.ndarray, heights: np.ndarray) -> list[tuple]:
    """Straight lines between the knots, and level ones beyond: lower, upper, height and slope."""
    slopes = np.r_[0, np.diff(heights) / np.diff(knots), 0]
    columns = np.r_[-_FAR, knots], np.r_[knots, _FAR], np.r_[heights[0], heights], slopes
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _curve_rows(
    posterior: Posterior, j: int, knots: np.ndarray, effects: np.ndarray
) -> list[tuple]:
    schema, column, gap = posterior.schema, posterior.basis.columns[j], np.isnan(knots)
    name, blank = schema.names[column], (np.nan, np.nan)
    rows: list[tuple]
    if posterior.basis.categorical[j]:
        levels = (schema.levels[column][int(code)] for code in knots[~gap])
        pairs = zip(levels, effects[~gap], strict=True)
        rows = [(name, "level", level, *blank, effect, 0.0) for level, effect in pairs]
    elif posterior.basis.graded[j]:
        grades = schema.levels[column]
        heights = np.interp(np.arange(len(grades)), knots[~gap], effects[~gap])
        rows = [(name, "level", x, *blank, y, 0.0) for x, y in zip(grades, heights, strict=True)]
    else:
        kind = kind_of(schema, column)
        rows = [(name, kind, None, *line) for line in _segments(knots[~gap], effects[~gap])]
    return rows + [(name, "missing", None, *blank, effect, 0.0) for effect in effects[gap]]


def conditions(schema: Schema, axis: Axis) -> list[tuple[int, tuple]]:
    """Return the ways to fall in a bin: the bin, and the first five fields of a row."""
    name, blank = schema.names[axis.column], (np.nan, np.nan)
    found: list[tuple[int, tuple]]
    if axis.groups is not None:
        bins = zip(axis.groups, schema.levels[axis.column], strict=True)
        found = [(k, (name, "level", level, *blank)) for k, level in bins if k >= 0]
    else:
        kind, bounds = kind_of(schema, axis.column), pairwise([-_FAR, *axis.cuts, _FAR])
        found = [(k, (name, kind, None, *ends)) for k, ends in enumerate(bounds)]
    return found + [(axis.size, (name, "missing", None, *blank))] * axis.gaps


def bin_rows(schema: Schema, name: str, axes: Sequence[Axis], points: np.ndarray) -> list[tuple]:
    """Return the rows of ``points`` for an effect that is level within each bin."""
    first, *others = (conditions(schema, axis) for axis in axes)
    if not others:
        return [(*a, points[i], 0.0) for i, a in first]
    require_memory(500 * len(first) * len(others[0]), f"Listing the levels of {name!r}")
    return [(*a, points[i, k], 0.0, *b) for (i, a), (k, b) in product(first, others[0])]


def _calibration(curve: Curve, low: float, high: float) -> pd.DataFrame:
    """Tabulate the curve. Every score lies strictly between `low` and `high`."""
    knots = np.unique(np.r_[low, curve.knots, high].clip(low, high))
    lines = _segments(knots, curve(knots))[1:-1]
    return pd.DataFrame(lines, columns=["lower", "upper", "value", "slope"])
