"""Tables about the covariates: their summary, their effect curves and the models visited."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from concordant._table import Schema

from .._support.checks import check_count, check_number
from .grids import cell_index, read_cells
from .posterior import Posterior
from .units import own_units, read_values

_MOST_POINTS = 1024
_BAND_DRAWS = 4000


def tails(ci_prob: float) -> list[float]:
    """Return the quantiles that bound an equal-tailed interval."""
    check_number("ci_prob", ci_prob, below=1)
    return [(1 - ci_prob) / 2, (1 + ci_prob) / 2]


def band(draws: np.ndarray, mean: Any, quantiles: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """Return the quantiles along the last axis, stretched to hold the mean.

    The mean lies outside them where nearly every draw leaves the covariate out.
    """
    lower, upper = np.quantile(draws, quantiles, axis=-1)
    return np.minimum(lower, mean), np.maximum(upper, mean)


def check_top(top: int | None) -> None:
    if top is not None:
        check_count("top, unless None,", top)


def find_column(schema: Schema, name: Any) -> int:
    """Return the position of a column, given its name or, for an array, that position."""
    text = str(name) if schema.named or isinstance(name, str) else f"x{name}"
    if text not in schema.names:
        raise ValueError(f"The ranker was fitted on no column named {name!r}.")
    return schema.names.index(text)


def find_covariate(posterior: Posterior, name: Any) -> int:
    """As `find_column`, but a pair too is found: by its name, or by a tuple of its columns."""
    schema, d = posterior.schema, len(posterior.schema.names)
    if isinstance(name, tuple) and str(name) not in schema.names:
        columns = sorted(find_column(schema, own) for own in name)
        for place, pair in enumerate(posterior.pairs, d):
            if sorted(margin.column for margin in pair.margins) == columns:
                return place
        raise ValueError(f"{name!r} is not a pair of this fit. Name it in interactions.")
    if isinstance(name, str) and name in posterior.all_names[d:]:
        return posterior.all_names.index(name)
    return find_column(schema, name)


def are_pairs(posterior: Posterior, names: Iterable[Any]) -> list[bool]:
    return [bool(posterior.pair_at(find_covariate(posterior, name))) for name in names]


def leading(posterior: Posterior, top: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the first covariates by inclusion and then importance, and their importance."""
    check_top(top)
    inclusion = posterior.run.inclusion.mean
    least = np.sort(inclusion)[-top] if top and top < inclusion.size else 0
    rivals = np.flatnonzero(inclusion >= least)
    importance = np.array([posterior.effect_sizes(j).mean() for j in rivals.tolist()])
    order = np.lexsort((-importance, -inclusion[rivals]))[:top]
    return rivals[order], importance[order]


def summary(posterior: Posterior, top: int | None) -> pd.DataFrame:
    shown, importance = leading(posterior, top)
    columns = posterior.basis.columns
    absent = np.setdiff1d(np.arange(len(posterior.all_names)), columns)
    absent = absent[: None if top is None else top - shown.size]
    table = np.tile([0.0, 0.0, 0.0, np.nan, np.nan], (shown.size + absent.size, 1))
    if shown.size:
        inclusion, error, _ = posterior.run.inclusion
        shapes = [_shape(posterior, j) for j in shown]
        figures = inclusion[shown], error[shown], importance, shapes
        table[: shown.size] = np.column_stack(figures)
    listed = np.r_[columns[shown], absent]
    frame = pd.DataFrame(
        table,
        index=posterior.inclusion.index[listed],
        columns=["inclusion", "mcse", "importance", "direction", "nonlinearity"],
    )
    prior = posterior.prior
    frame.insert(1, "prior", prior.probability[listed] if prior else np.nan)
    return frame.assign(forced=frame.index.isin(prior.forced if prior else []))


def _shape(posterior: Posterior, j: int) -> tuple[float, float]:
    """The direction and non-linearity of a mean effect, over the rows that have a value."""
    knots, share, curve = posterior.curves.at_levels(j)
    seen = ~np.isnan(knots)
    knots, share, curve = knots[seen], share[seen] / share[seen].sum(), curve[seen, 0]
    if posterior.basis.categorical[j] or np.ptp(curve) == 0:
        return np.nan, np.nan

    def standardise(x: np.ndarray) -> np.ndarray:
        x = (x - share @ x) / np.ptp(x)
        return x / np.sqrt(share @ x**2)

    weighted = share * standardise(curve)
    with_rank = weighted @ standardise(np.cumsum(share) - share / 2)
    return min(max(with_rank, -1), 1), max(1 - (weighted @ standardise(knots)) ** 2, 0)


def effect(
    posterior: Posterior, name: Any, at: Any = None, ci_prob: float = 0.9, if_included: bool = False
) -> pd.DataFrame:
    schema, quantiles = posterior.schema, tails(ci_prob)
    column = find_covariate(posterior, name)
    pair = posterior.pair_at(column)
    found = np.flatnonzero(posterior.basis.columns == column)
    if if_included and not found.size:
        raise ValueError(f"No draw includes {name!r}, so if_included=True has nothing to show.")
    basis = posterior.basis.select(found)
    if at is None:
        values, rows = _thin(basis.knots, basis.counts)
        index = cell_index(schema, pair, values) if pair else own_units(schema, column, values)
    elif pair:
        values, index = read_cells(schema, pair, at)
    else:
        values = read_values(schema, column, at)
        index = own_units(schema, column, values)
    table = np.zeros((values.size, 3))
    if found.size:
        draws, coefficients = posterior.draws.block(found[0])
        if not if_included:
            coefficients = np.pad(coefficients, [(0, len(posterior.draws) - draws.size), (0, 0)])
        some = coefficients[:: -(-len(coefficients) // _BAND_DRAWS)]
        mean, done = coefficients.mean(axis=0), 0
        for block in posterior.row_blocks(values, len(some)):
            terms = basis.terms(block[:, None], schema.names)
            ends = band(terms @ some.T, terms @ mean, quantiles)
            table[done : done + block.size] = np.column_stack([terms @ mean, *ends])
            done += block.size
    frame = pd.DataFrame(table, index=index, columns=["effect", "lower", "upper"])
    return frame.assign(rows=rows) if at is None else frame


def _thin(knots: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep evenly spaced levels, both ends and "missing"; each counts the rows up to the next."""
    seen = int(np.count_nonzero(~np.isnan(knots)))
    kept = np.linspace(0, seen - 1, min(seen, _MOST_POINTS)).round().astype(np.intp)
    kept = np.r_[kept, np.arange(seen, knots.size)]
    return knots[kept], np.add.reduceat(counts.astype(np.int64), kept)


def top_models(posterior: Posterior, top: int | None) -> pd.DataFrame:
    check_top(top)
    draws = posterior.draws
    models = np.split(draws.covariates, np.cumsum(draws.sizes)[:-1])
    rows = []
    for key, count in Counter(model.tobytes() for model in models).most_common(top):
        model = np.frombuffer(key, dtype=draws.covariates.dtype)
        rows.append((tuple(posterior.names[j] for j in model), model.size, count / len(draws)))
    return pd.DataFrame(rows, columns=["covariates", "size", "probability"])
