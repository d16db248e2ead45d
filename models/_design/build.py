"""Turning training rows into the sampler's design.

Each covariate is reduced to its levels: its distinct values, with "missing" last. Rows hold the
code of their level, and a small table holds the terms at each level. That takes two bytes a cell
whatever the dictionary, and a block's contribution costs one look-up a row.
"""

from collections.abc import Sequence

import numpy as np

from concordant._table import Schema

from .._support.compile import helper, kernel
from .basis import Basis
from .dictionaries import Dictionary, Functions, Legendre, apply_functions, count_terms
from .score import Design

# Past this many distinct values, neighbours share a level. A user's functions see them all.
MOST_LEVELS = 1024
# The value of a level's indicator: two equally common levels then differ as they would in a
# standardised 0/1 column.
INDICATOR = 2**0.5
# Orthonormal terms are scaled down to stay within this value, or a rare value's would be huge.
LARGEST_TERM = 3.0
_CELLS_AT_ONCE = 2**20


def design_bytes(n: int, d: int, dictionary: Dictionary | Functions) -> float:
    """Bound the memory for a numeric table, its codes, its levels and two copies of their terms."""
    levels = min(n, MOST_LEVELS) if isinstance(dictionary, Dictionary) else n
    return d * (12.0 * n + levels * (24.0 + 8 * count_terms(dictionary)))


def build_design(
    values: np.ndarray, schema: Schema, order: np.ndarray, dictionary: Dictionary | Functions
) -> tuple[Design, Basis]:
    """Code the rows `order` of a table. Constant columns are left out."""
    n, d = order.size, values.shape[1]
    has_levels, graded = (np.isin(np.arange(d), list(x)) for x in (schema.levels, schema.ordered))
    categorical = has_levels & ~graded
    most = np.where(has_levels | (not isinstance(dictionary, Dictionary)), n, MOST_LEVELS)
    codes = np.empty((d, n), dtype=np.uint16 if min(most.max(), n) < 2**16 else np.uint32)
    chunks, step = [], max(1, _CELLS_AT_ONCE // n)
    for first in range(0, d, step):
        part = slice(first, first + step)
        columns = np.ascontiguousarray(values[:, part].T[:, order])
        chunks.append(_code(columns, np.argsort(columns, axis=1), most[part], codes[part]))
    knots, counts, n_levels = map(np.concatenate, zip(*chunks, strict=True))
    del chunks

    usable = np.flatnonzero(n_levels > 1)
    if not usable.size:
        raise ValueError("Every column of X is constant or empty, so no score can rank the rows.")
    if usable.size < d:
        kept = np.repeat(n_levels > 1, n_levels)
        knots, counts, codes = knots[kept], counts[kept], codes[usable]
        n_levels, categorical, graded = n_levels[usable], categorical[usable], graded[usable]
    level_start = np.r_[0, np.cumsum(n_levels)]
    names = [schema.names[j] for j in usable]

    source = np.arange(usable.size)
    if isinstance(dictionary, Dictionary):
        if dictionary.scale == "rank":
            # Columns with no ties and no gaps have the same ranks, so they share one table.
            alike = ~categorical & ~np.isnan(knots[level_start[1:] - 1])
            largest = np.maximum.reduceat(counts, level_start[:-1])
            alike &= largest == 1
            source[alike] = alike.argmax()
        owners = np.unique(source)
        tables = _built_in_tables(dictionary, owners, knots, counts, level_start, categorical)
    else:
        owners = source
        tables = _user_tables(dictionary, names, knots, counts, level_start, categorical, graded)
    table, widths = map(np.concatenate, zip(*tables, strict=True))
    offsets = np.r_[0, np.cumsum(widths * n_levels[owners])]
    source = np.searchsorted(owners, source)
    layout = np.column_stack([offsets[source], n_levels])
    start = np.r_[0, np.cumsum(widths[source])]
    functions = None if isinstance(dictionary, Dictionary) else dictionary
    kinds = categorical, graded, np.zeros(usable.size, dtype=np.int8)
    basis = Basis(usable, *kinds, level_start, knots, counts, table, layout, start, functions)
    return design_of(codes, basis), basis


def design_of(codes: np.ndarray, basis: Basis) -> Design:
    return Design(codes, basis.table, basis.layout, basis.start, basis.folded)


@helper
def _least_rows(x: np.ndarray, most: int) -> int:
    """How many of these sorted values a level must hold, for there to be about `most` levels."""
    low, high = 1, 1 + x.size // most
    while low < high:
        # A common value fills one level, however many rows it has.
        least, rows = (low + high) // 2, 0
        for i in range(x.size):
            rows += i < least or x[i] != x[i - least]
        low, high = (low, least) if rows <= most * least else (least + 1, high)
    return low


@kernel
def _code(
    columns: np.ndarray, ranking: np.ndarray, most: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fill `codes`; return every level's value and count, and each column's number of levels."""
    d, n = columns.shape
    knots, counts = np.empty(d * n), np.empty(d * n, dtype=np.int32)
    n_levels = np.zeros(d, dtype=np.int64)
    used, x = 0, np.empty(n)
    for j in range(d):
        seen = 0
        for i in range(n):
            x[i] = columns[j, ranking[j, i]]
            seen += not np.isnan(x[i])
        least, first = _least_rows(x[:seen], most[j]), 0
        for last in range(1, n + 1):
            if last < n:
                if np.isnan(x[first]) or x[last] == x[last - 1]:
                    continue
                # The gaps, both extremes and a value that fills a level each have their own.
                filling = last + least <= n and x[last + least - 1] == x[last]
                apart = filling or first == 0 or last == seen or x[last] == x[seen - 1]
                if last - first < least and not apart:
                    continue
            for i in range(first, last):
                codes[j, ranking[j, i]] = n_levels[j]
            knots[used], counts[used] = x[(first + last) // 2], last - first
            used += 1
            n_levels[j] += 1
            first = last
    return knots[:used].copy(), counts[:used].copy(), n_levels


def _built_in_tables(
    dictionary: Dictionary,
    owners: np.ndarray,
    knots: np.ndarray,
    counts: np.ndarray,
    level_start: np.ndarray,
    categorical: np.ndarray,
) -> list[tuple[np.ndarray, np.ndarray]]:
    decay = np.arange(1.0, count_terms(dictionary) + 1) ** -dictionary.decay
    n_levels = np.diff(level_start)[owners]
    tables = []
    for part in np.array_split(owners, min(owners.size, 1 + n_levels.sum() * 4 // _CELLS_AT_ONCE)):
        bounds = np.column_stack([level_start[part], level_start[part + 1]])
        position = _positions(
            knots, counts, bounds, np.diff(bounds).sum(), dictionary.scale == "rank"
        )
        raw = np.ascontiguousarray(dictionary.evaluate(position).T, dtype=np.float64)
        shape = (categorical[part], decay, dictionary.orthonormal, float(LARGEST_TERM))
        tables.append(_tabulate(raw, knots, counts, bounds, *shape))
    return tables


def _user_tables(
    functions: Functions,
    names: Sequence[str],
    knots: np.ndarray,
    counts: np.ndarray,
    level_start: np.ndarray,
    categorical: np.ndarray,
    graded: np.ndarray,
) -> list[tuple[np.ndarray, np.ndarray]]:
    tables = []
    for j, name in enumerate(names):
        if graded[j]:
            # The functions are meant for amounts, and a grade has only its order.
            own = np.array([j])
            tables += _built_in_tables(Legendre(), own, knots, counts, level_start, categorical)
            continue
        x = knots[level_start[j] : level_start[j + 1]]
        raw = np.zeros((len(functions), x.size))
        if not categorical[j]:
            x = x[~np.isnan(x)]
            raw[:, : x.size] = apply_functions(functions, x, name)
            ends = [apply_functions(functions, x[[i]], name)[:, 0] for i in (0, -1)]
            if not np.allclose(raw[:, [0, x.size - 1]].T, ends, rtol=1e-6, atol=0):
                raise ValueError(
                    f"On column {name!r}, a function of the dictionary gives one value different "
                    "terms alone and among others. Each must treat every value by itself."
                )
        shape = (categorical[j : j + 1], np.ones(len(functions)), False, np.inf)
        tables.append(_tabulate(raw, knots, counts, level_start[None, j : j + 2].copy(), *shape))
    return tables


@kernel
def _positions(
    knots: np.ndarray, counts: np.ndarray, bounds: np.ndarray, size: int, ranks: bool
) -> np.ndarray:
    """Place each level in [0, 1]; a missing level gets 0."""
    position = np.zeros(size)
    at = 0
    for j in range(len(bounds)):
        first, end = bounds[j, 0], bounds[j, 1]
        last = end - np.isnan(knots[end - 1])
        total, below, span = counts[first:last].sum(), 0, knots[last - 1] - knots[first]
        for level in range(first, last):
            if ranks:
                position[at + level - first] = (below + counts[level] / 2) / total
            elif span > 0:
                position[at + level - first] = (knots[level] - knots[first]) / span
            below += counts[level]
        at += end - first
    return position


@helper
def _project_out(term: np.ndarray, direction: np.ndarray, share: np.ndarray) -> None:
    overlap = 0.0
    for level in range(share.size):
        overlap += share[level] * term[level] * direction[level]
    for level in range(share.size):
        term[level] -= overlap * direction[level]


@kernel
def _orthonormalise(terms: np.ndarray, share: np.ndarray) -> int:
    """Gram-Schmidt against a constant; moves the independent terms first and counts them."""
    kept, constant = 0, np.ones(share.size)
    for t in range(terms.shape[0]):
        term = terms[t]
        _project_out(term, constant, share)
        for s in range(kept):
            _project_out(term, terms[s], share)
        square = 0.0
        for level in range(share.size):
            square += share[level] * term[level] ** 2
        if square > 1e-14:
            for level in range(share.size):
                terms[kept, level] = term[level] / np.sqrt(square)
            kept += 1
    return kept


@kernel
def _tabulate(
    raw: np.ndarray,
    knots: np.ndarray,
    counts: np.ndarray,
    bounds: np.ndarray,
    categorical: np.ndarray,
    decay: np.ndarray,
    orthonormal: bool,
    largest: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the covariates' tables, end to end, and their numbers of terms."""
    widths, room = np.empty(len(bounds), dtype=np.int64), 0
    for j in range(len(bounds)):
        size = bounds[j, 1] - bounds[j, 0]
        widths[j] = size if categorical[j] else decay.size + 1
        room += widths[j] * size
    table, at, used = np.zeros(room, dtype=np.float32), 0, 0
    for j in range(len(bounds)):
        first, end = bounds[j, 0], bounds[j, 1]
        size = end - first
        if categorical[j]:
            table[used : used + size * size : size + 1] = INDICATOR
        else:
            seen = size - np.isnan(knots[end - 1])
            share, terms = np.empty(seen), np.empty((decay.size, seen))
            total = counts[first : first + seen].sum()
            for level in range(seen):
                share[level] = counts[first + level] / total
                for t in range(decay.size):
                    terms[t, level] = raw[t, at + level]
            width = _orthonormalise(terms, share) if orthonormal else decay.size
            for t in range(width):
                term, scale, mean = terms[t], decay[t], 0.0
                if orthonormal:
                    for level in range(seen):
                        scale = min(scale, decay[t] * (largest / abs(term[level])))
                # Measured from the middle level, terms keep their precision beside an outlier.
                for level in range(seen):
                    value = scale * (term[level] - term[seen // 2])
                    table[used + t * size + level] = value
                    mean += share[level] * value
                table[used + t * size + seen : used + (t + 1) * size] = mean
            if seen < size:
                width += 1
                table[used + width * size - 1] = INDICATOR
            widths[j] = width
        used += widths[j] * size
        at += size
    return table[:used].copy(), widths
