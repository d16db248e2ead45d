"""The posterior as plain arrays, and the bookkeeping that every move shares.

A move builds a `trial` score by changing blocks of the chain's score, and calls `accept`.
A block's contribution is computed in single precision and summed in double precision. Those sums
have 29 bits to spare, so unless blocks differ in size by more than that, taking one out undoes
putting it in, and rows that tie on the remaining covariates tie exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from concordant.models._compile import called, hot, inner, kernel
from concordant.models._concordance import count_discordant, new_buckets


class Design(NamedTuple):
    """The terms of every covariate on the training rows."""

    codes: np.ndarray  # (d, n): each row's level
    table: np.ndarray  # float32: for each covariate, a (terms, levels) matrix, flattened
    layout: np.ndarray  # (d, 2): where that matrix begins, and its number of levels
    start: np.ndarray  # covariate j owns terms start[j]:start[j + 1]


class Target(NamedTuple):
    """A Gibbs posterior over sparse additive scores. The design's positive rows come first."""

    design: Design
    n_positive: int
    pair_cost: float  # what one discordant pair adds to lambda * L_n
    log_size: np.ndarray  # log P(m) = log_size[size of m] + sum of log_weight over m
    log_weight: np.ndarray
    forced: np.ndarray
    df: float  # of the slab; infinite for a Gaussian


class Pending(NamedTuple):
    """Changes of blocks that wait to be added to a score; four in one pass are quicker."""

    covariates: np.ndarray
    shifts: np.ndarray  # a row for each, by level


class Chain(NamedTuple):
    """One chain's position. Scalars are arrays of length one, so that moves can update them."""

    included: np.ndarray
    theta: np.ndarray
    active: np.ndarray  # the first size[0] entries are the included covariates
    size: np.ndarray
    score: np.ndarray
    discordant: np.ndarray
    trial: np.ndarray
    pending: Pending
    block: np.ndarray
    buckets: np.ndarray


@hot
def _add_effects(
    shift: np.ndarray, table: np.ndarray, offset: int, n_levels: int, block: np.ndarray, sign: float
) -> None:
    # Unsigned indices spare the check for negative ones, which would stop vectorisation.
    size, at, t = np.uint64(n_levels), np.uint64(offset), 0
    while t + 4 <= block.size:
        a, b = np.float32(sign * block[t]), np.float32(sign * block[t + 1])
        c, d = np.float32(sign * block[t + 2]), np.float32(sign * block[t + 3])
        for level in range(size):
            i, far = at + level, at + level + size + size
            shift[level] += (a * table[i] + b * table[i + size]) + (
                c * table[far] + d * table[far + size]
            )
        at, t = at + np.uint64(4) * size, t + 4
    for coefficient in block[t:]:
        a = np.float32(sign * coefficient)
        for level in range(size):
            shift[level] += a * table[at + level]
        at += size


@inner
def new_pending(n: int) -> Pending:
    return Pending(np.empty(4, dtype=np.int64), np.empty((4, n)))


@hot
def _tabulate_change(
    shift: np.ndarray, design: Design, j: int, old: np.ndarray, new: np.ndarray
) -> None:
    offset, n_levels = design.layout[j, 0], design.layout[j, 1]
    for level in range(n_levels):
        shift[level] = 0
    _add_effects(shift, design.table, offset, n_levels, new, 1.0)
    _add_effects(shift, design.table, offset, n_levels, old, -1.0)


@hot
def _look_up(result: np.ndarray, score: np.ndarray, codes: np.ndarray, shift: np.ndarray) -> None:
    for i in range(score.size):
        result[i] = score[i] + shift[codes[i]]


@hot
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


@hot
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


@hot
def flush(score: np.ndarray, design: Design, pending: Pending, waiting: int) -> None:
    for k in range(waiting):
        _look_up(score, score, design.codes[pending.covariates[k]], pending.shifts[k])


@kernel
def additive_score(design: Design, included: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """Sum the included blocks over the design's rows."""
    n, start = design.codes.shape[1], design.start
    score, pending, waiting = np.zeros(n), new_pending(n), 0
    for j in range(included.size):
        if included[j]:
            block = theta[start[j] : start[j + 1]]
            waiting = queue_change(score, design, j, block[:0], block, pending, waiting)
    flush(score, design, pending, waiting)
    return score


@hot
def list_active(included: np.ndarray, active: np.ndarray) -> int:
    """Write the included covariates into `active`, and count them."""
    size = 0
    for j in range(included.size):
        if included[j]:
            active[size] = j
            size += 1
    return size


@kernel
def open_chain(target: Target, included: np.ndarray, theta: np.ndarray) -> Chain:
    """Start from a point. Moves then write into `included` and `theta`."""
    n = target.design.codes.shape[1]
    active = np.empty(included.size, dtype=np.int64)
    size, discordant, start = np.zeros(1, dtype=np.int64), np.zeros(1), target.design.start
    size[0] = list_active(included, active)
    widest = 0
    for j in range(included.size):
        widest = max(widest, start[j + 1] - start[j])
    score = additive_score(target.design, included, theta)
    buckets = new_buckets(n)
    discordant[0] = count_discordant(score, target.n_positive, np.inf, buckets)
    scratch = np.empty(n), new_pending(n), np.empty(widest), buckets
    return Chain(included, theta, active, size, score, discordant, *scratch)


@hot
def copy_into(destination: np.ndarray, source: np.ndarray) -> None:
    for i in range(source.size):
        destination[i] = source[i]


@hot
def pick(rng: np.random.Generator, count: int) -> int:
    """Draw uniformly from range(count)."""
    return int(rng.random() * count)


class Lottery(NamedTuple):
    """Chances of items, arranged so that a draw takes constant time."""

    cumulative: np.ndarray
    guide: np.ndarray  # guide[b]: the first item whose running sum passes b / len(guide)


def make_lottery(weights: np.ndarray) -> Lottery:
    cumulative = np.cumsum(weights)
    cumulative /= cumulative[-1]
    steps = np.arange(weights.size) / weights.size
    return Lottery(cumulative, np.searchsorted(cumulative, steps, side="right"))


# Tickets this far apart, modulo one, visit a lottery's items more evenly than random ones do.
STRIDE = (5**0.5 - 1) / 2


@hot
def winner(lottery: Lottery, ticket: float) -> int:
    """Return the item that holds a ticket in [0, 1]."""
    ticket *= 1 - 2**-52
    item = lottery.guide[int(ticket * lottery.guide.size)]
    while lottery.cumulative[item] <= ticket:
        item += 1
    return item


@hot
def pick_weighted(lottery: Lottery, rng: np.random.Generator) -> int:
    return winner(lottery, rng.random())


@hot
def discordance_limit(
    pair_cost: float, discordant: float, log_ratio: float, rng: np.random.Generator
) -> float:
    """Draw the most discordant pairs with which a Metropolis-Hastings proposal is accepted.

    `log_ratio` holds every term of the acceptance ratio but the risk.
    """
    slack = log_ratio + rng.standard_exponential()
    if pair_cost > 0:
        return discordant + slack / pair_cost
    return np.inf if slack > 0 else -np.inf


@called
def accept(chain: Chain, n_positive: int, limit: float) -> bool:
    """Make `trial` the chain's score if it has at most `limit` discordant pairs."""
    count = count_discordant(chain.trial, n_positive, limit, chain.buckets)
    if not count <= limit:
        return False
    copy_into(chain.score, chain.trial)
    chain.discordant[0] = count
    return True


@hot
def log_spherical(square: float, width: int, df: float) -> float:
    """Log density, up to a constant in `width` and `df`, of a standard multivariate t."""
    if df == np.inf:
        return -square / 2
    return -(df + width) / 2 * math.log1p(square / df)


@hot
def sum_of_squares(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value * value
    return total


@hot
def draw_scale(square: float, width: int, df: float, rng: np.random.Generator) -> float:
    """Draw the scale that makes a t block Gaussian, given `width` values' sum of squares."""
    if df == np.inf:
        return 1.0
    return math.sqrt((df + square) / (2 * rng.standard_gamma((df + width) / 2)))


@hot
def draw_slab(block: np.ndarray, df: float, rng: np.random.Generator) -> None:
    """Fill a block from the prior, which is also an excluded block's posterior."""
    scale = draw_scale(0.0, 0, df, rng)
    for t in range(block.size):
        block[t] = scale * rng.standard_normal()


@called
def draw_length(
    target: Target, active: np.ndarray, theta: np.ndarray, factor: float, rng: np.random.Generator
) -> float:
    """Draw a new `factor`, given included coefficients `factor * theta`; the risk ignores it."""
    start, square, count = target.design.start, 0.0, 0
    for j in active:
        own, width = sum_of_squares(theta[start[j] : start[j + 1]]), start[j + 1] - start[j]
        square += own / draw_scale(own * factor**2, width, target.df, rng) ** 2
        count += width
    return math.sqrt(2 * rng.standard_gamma(count / 2) / square) if square > 0 else factor


@hot
def rescale(design: Design, active: np.ndarray, theta: np.ndarray, factor: float) -> None:
    """Multiply the included coefficients, which leaves a chain's score stale."""
    for j in active:
        for t in range(design.start[j], design.start[j + 1]):
            theta[t] *= factor
