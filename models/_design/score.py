"""The training rows' terms, and the scores that they add up to.

A block's contribution is computed in single precision and summed in double precision. Those sums
have 29 bits to spare, so unless blocks differ in size by more than that, taking one out undoes
putting it in, and rows that tie on the remaining covariates tie exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from .._support.arrays import ranges
from .._support.compile import helper, kernel


class Design(NamedTuple):
    """The terms of every covariate on the training rows."""

    codes: np.ndarray  # (d, n): each row's level
    table: np.ndarray  # float32: for each covariate, a (terms, levels) matrix, flattened
    layout: np.ndarray  # (d, 2): where that matrix begins, and its number of levels
    start: np.ndarray  # covariate j owns terms start[j]:start[j + 1]
    folded: np.ndarray  # the first folded[j] of their coefficients count by their absolute values

    def take(self, rows: np.ndarray) -> "Design":
        return self._replace(codes=self.codes.take(rows, axis=1))

    def terms(self, covariates: np.ndarray) -> np.ndarray:
        """Return the positions of these covariates' terms."""
        first = self.start[covariates]
        return ranges(first, self.start[covariates + 1] - first)

    def scaled(self, factors: np.ndarray) -> "Design":
        """Multiply each covariate's terms by its factor."""
        if not (changed := np.flatnonzero(factors != 1)).size:
            return self
        # Covariates can share a table, so the scaled ones get copies.
        sizes, layout = np.diff(self.start)[changed] * self.layout[changed, 1], self.layout.copy()
        copies = self.table[ranges(layout[changed, 0], sizes)] * factors[changed].repeat(sizes)
        layout[changed, 0] = self.table.size + np.cumsum(sizes) - sizes
        return self._replace(table=np.r_[self.table, copies.astype(np.float32)], layout=layout)

    def fold(self, theta: np.ndarray) -> np.ndarray:
        """Return the coefficients as they count."""
        if not self.folded.any():
            return theta
        terms, theta = ranges(self.start[:-1], self.folded), theta.copy()
        theta[terms] = np.abs(theta[terms])
        return theta


class Pending(NamedTuple):
    """Changes of blocks that wait to be added to a score; four in one pass are quicker."""

    covariates: np.ndarray
    shifts: np.ndarray  # a row for each, by level


@helper
def terms_of(start: np.ndarray, j: int) -> slice:
    return slice(start[j], start[j + 1])


@helper
def check_shapes(design: Design, included: np.ndarray, theta: np.ndarray) -> None:
    if included.shape != design.folded.shape or theta.shape != (design.start[-1],):
        raise ValueError("The indicators or coefficients have another model's shape.")


@helper
def _term(block: np.ndarray, t: int, sign: float, offset: int, n_levels: int) -> tuple[Any, Any]:
    """Return a coefficient, which is zero past the block's end, and where its term begins."""
    own = min(t, block.size - 1)
    return np.float32(sign * block[own] * (own == t)), np.uint64(offset + own * n_levels)


@helper(inline=False)
def _add_effects(
    shift: np.ndarray, table: np.ndarray, offset: int, n_levels: int, block: np.ndarray, sign: float
) -> None:
    # Unsigned indices spare the check for negative ones, which would stop vectorisation.
    for t in range(0, block.size, 4):
        a, i = _term(block, t, sign, offset, n_levels)
        b, j = _term(block, t + 1, sign, offset, n_levels)
        c, k = _term(block, t + 2, sign, offset, n_levels)
        d, m = _term(block, t + 3, sign, offset, n_levels)
        for x in range(np.uint64(n_levels)):
            shift[x] += (a * table[i + x] + b * table[j + x]) + (
                c * table[k + x] + d * table[m + x]
            )


@helper(inline=False)
def _add_folded_effects(
    shift: np.ndarray, design: Design, j: int, block: np.ndarray, sign: float
) -> None:
    table, at, size = design.table, np.uint64(design.layout[j, 0]), np.uint64(design.layout[j, 1])
    for t in range(block.size):
        a = np.float32(sign * (abs(block[t]) if t < design.folded[j] else block[t]))
        for level in range(size):
            shift[level] += a * table[at + level]
        at += size


@helper
def _most_levels(design: Design) -> int:
    most = 0
    for j in range(len(design.layout)):
        most = max(most, design.layout[j, 1])
    return most


@kernel
def new_pending(design: Design) -> Pending:
    return Pending(np.empty(4, dtype=np.int64), np.empty((4, _most_levels(design))))


@helper
def _tabulate_change(
    shift: np.ndarray, design: Design, j: int, old: np.ndarray, new: np.ndarray
) -> None:
    offset, n_levels = design.layout[j, 0], design.layout[j, 1]
    for level in range(n_levels):
        shift[level] = 0
    if design.folded[j]:
        _add_folded_effects(shift, design, j, new, 1.0)
        _add_folded_effects(shift, design, j, old, -1.0)
    else:
        if new.size:
            _add_effects(shift, design.table, offset, n_levels, new, 1.0)
        if old.size:
            _add_effects(shift, design.table, offset, n_levels, old, -1.0)


@helper
def _look_up(result: np.ndarray, score: np.ndarray, codes: np.ndarray, shift: np.ndarray) -> None:
    for i in range(score.size):
        result[i] = score[i] + shift[codes[i]]


@helper
def change_block(
    result: np.ndarray,
    score: np.ndarray,
    design: Design,
    j: int,
    old: np.ndarray,
    new: np.ndarray,
    pending: Pending,
) -> None:
    """Write `score` with block j changed from `old` to `new`; an empty block is an excluded one."""
    _tabulate_change(pending.shifts[0], design, j, old, new)
    _look_up(result, score, design.codes[j], pending.shifts[0])


@helper
def queue_change(
    score: np.ndarray,
    design: Design,
    j: int,
    old: np.ndarray,
    new: np.ndarray,
    pending: Pending,
    waiting: int,
) -> int:
    """Change a block of `score` in place, now or at `flush`; return how many changes wait."""
    (covariates, shifts), codes = pending, design.codes
    covariates[waiting] = j
    _tabulate_change(shifts[waiting], design, j, old, new)
    if waiting < 3:
        return waiting + 1
    a, b, c, d = codes[covariates[0]], codes[covariates[1]], codes[covariates[2]], codes[j]
    for i in range(score.size):
        score[i] += (shifts[0, a[i]] + shifts[1, b[i]]) + (shifts[2, c[i]] + shifts[3, d[i]])
    return 0


@helper
def flush(score: np.ndarray, design: Design, pending: Pending, waiting: int) -> None:
    for k in range(waiting):
        _look_up(score, score, design.codes[pending.covariates[k]], pending.shifts[k])


@helper(inline=False)
def write_score(
    score: np.ndarray, design: Design, included: np.ndarray, theta: np.ndarray, pending: Pending
) -> None:
    for i in range(score.size):
        score[i] = 0
    waiting = np.int64(0)
    for j in range(included.size):
        if included[j]:
            block = theta[terms_of(design.start, j)]
            waiting = queue_change(score, design, j, block[:0], block, pending, waiting)
    flush(score, design, pending, waiting)


@kernel
def additive_score(design: Design, included: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """Sum the included blocks over the design's rows."""
    check_shapes(design, included, theta)
    score = np.empty(design.codes.shape[1])
    write_score(score, design, included, theta, new_pending(design))
    return score


@helper(reorder=True)
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """The inner product of `a` and as many values of `b`."""
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@helper
def total_width(start: np.ndarray, covariates: np.ndarray) -> int:
    total = 0
    for j in covariates:
        total += start[j + 1] - start[j]
    return total


@kernel
def term_products(design: Design, covariates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each term of these covariates, its sum over the rows with the given weights."""
    codes, table, layout, start, _ = design
    products = np.empty(total_width(start, covariates))
    by_level, at = np.empty(_most_levels(design)), 0
    for j in covariates:
        offset, n_levels = layout[j, 0], layout[j, 1]
        by_level[:n_levels] = 0
        for i in range(weights.size):
            by_level[codes[j, i]] += weights[i]
        for t in range(start[j + 1] - start[j]):
            products[at] = dot(by_level[:n_levels], table[offset + t * n_levels :])
            at += 1
    return products


@kernel
def dense_terms(design: Design, covariates: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return these covariates' terms on these rows, as a matrix with a row for each term."""
    codes, table, layout, start, _ = design
    terms = np.empty((total_width(start, covariates), rows.size), np.float32)
    at, own = 0, np.empty(rows.size, dtype=np.uint32)
    for j in covariates:
        for i in range(rows.size):
            own[i] = codes[j, rows[i]]
        for t in range(start[j + 1] - start[j]):
            levels = table[layout[j, 0] + t * layout[j, 1] :]
            for i in range(rows.size):
                terms[at, i] = levels[own[i]]
            at += 1
    return terms
