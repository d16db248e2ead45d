"""The posterior as plain arrays, the state of a chain, and the Metropolis-Hastings test.

A block is the coefficients of one covariate. A move writes new blocks into `State.proposed` and
calls `try_blocks`, or writes a new score into `State.trial` and calls `accept`. No move depends on
an excluded block, which keeps whatever values it had.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._design.score import (
    Design,
    Pending,
    additive_score,
    change_block,
    check_shapes,
    new_pending,
    terms_of,
    write_score,
)
from .._risk.count import Scratch, count, new_scratch
from .._risk.outcome import Outcome
from .._support.compile import Box, helper, kernel
from .slab import Slab, draw_scale
from .variates import sum_of_squares

# The most covariates that one move changes.
MOST_CHANGED = 8
_IMPOSSIBLE = "The indicators and coefficients have zero prior density."


class Target(NamedTuple):
    """A Gibbs posterior over sparse additive scores. The design's rows are the outcome's."""

    design: Design
    outcome: Outcome
    pair_cost: float  # what a discordance of one adds to lambda * L_n
    log_size: np.ndarray  # log P(m) = log_size[size of m] + sum of log_weight over m
    log_weight: np.ndarray
    forced: np.ndarray
    slab: Slab
    offset: np.ndarray  # empty, or added to each row's score; it holds single-precision values

    def independent(self, log_odds: np.ndarray) -> "Target":
        """Let the free covariates enter independently. `log_odds` may later change in place."""
        size = np.arange(self.log_size.size)
        possible = (self.forced.sum() <= size) & (size <= self.forced.size)
        return self._replace(log_size=np.where(possible, 0.0, -np.inf), log_weight=log_odds)

    def score(self, included: np.ndarray, theta: np.ndarray) -> np.ndarray:
        score = additive_score(self.design, included, theta)
        return score + self.offset if self.offset.size else score


class State(NamedTuple):
    """The arrays of a `Position`. Scalars have length one, so that moves can update them."""

    included: np.ndarray
    theta: np.ndarray
    active: np.ndarray  # the first size[0] entries are the included covariates
    slot: np.ndarray  # where in `active` an included covariate is
    size: np.ndarray
    score: np.ndarray
    discordant: np.ndarray  # the score's discordance
    trial: np.ndarray  # the proposed score
    changed: np.ndarray  # the covariates that a move would change
    proposed: np.ndarray  # their new blocks, a row each
    pending: Pending
    scratch: Scratch


@kernel
def _box(target: Target, state: State) -> Box:
    return Box((target, state))


class Position:
    """Where a chain is. Moves write into its arrays, which a kernel gets as `(target, state)`.

    It starts at the smallest model that the prior allows, with coefficients that tie no rows.
    """

    def __init__(self, target: Target) -> None:
        (d, n), start = target.design.codes.shape, target.design.start
        spare = np.isfinite(target.log_size).argmax() - target.forced.sum()
        self.included = (target.forced | (np.cumsum(~target.forced) <= spare)).astype(np.int8)
        self.theta = np.full(start[-1], 0.5)
        self.state = State(
            included=self.included,
            theta=self.theta,
            active=np.empty(d, dtype=np.int64),
            slot=np.empty(d, dtype=np.int64),
            size=np.empty(1, dtype=np.int64),
            score=np.empty(n),
            discordant=np.empty(1),
            trial=np.empty(n),
            changed=np.empty(MOST_CHANGED, dtype=np.int64),
            proposed=np.empty((MOST_CHANGED, np.diff(start).max())),
            pending=new_pending(target.design),
            scratch=new_scratch(target.outcome.level.size),
        )
        # `stale` means that the score and its discordance must be recomputed from `theta`.
        self.target, self.stale = target, True

    @cached_property
    def _box(self) -> Box:
        return _box(self.target, self.state)

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_box"}

    def set_target(self, target: Target) -> None:
        """Switch to the same posterior at another inverse temperature."""
        if target is not self.target:
            self.target = target
            vars(self).pop("_box", None)

    def place(self, included: np.ndarray, theta: np.ndarray) -> None:
        """Go to a point from outside, which is checked."""
        check_shapes(self.target.design, np.asarray(included), np.asarray(theta))
        self.included[:], self.theta[:], self.stale = included, theta, True
        size, forced = np.count_nonzero(included), self.target.forced
        allowed = ((forced <= self.included) & (self.included <= 1)).all()
        if not (allowed and self.target.log_size[size] > -np.inf and np.isfinite(theta).all()):
            raise ValueError(_IMPOSSIBLE)
        self.boxed()

    def boxed(self, fresh: bool = True) -> Box:
        """Return the kernels' argument; if `fresh`, with a score that fits the coefficients."""
        if fresh and self.stale:
            refresh(self._box)
            self.stale = False
        return self._box


@helper
def list_active(state: State) -> None:
    size = 0
    for j in range(state.included.size):
        if state.included[j]:
            state.active[size], state.slot[j] = j, size
            size += 1
    state.size[0] = size


@kernel
def refresh(position: Box) -> None:
    """Compute the score and its discordance from the coefficients."""
    target, state = position.value
    list_active(state)
    write_score(state.score, target.design, state.included, state.theta, state.pending)
    for i in range(target.offset.size):
        state.score[i] += target.offset[i]
    finite = True
    for i in range(state.score.size):
        finite &= abs(state.score[i]) < np.inf
    if not finite:
        raise ValueError(_IMPOSSIBLE)
    state.discordant[0] = count(target.outcome, state.score, math.inf, state.scratch)


@helper
def copy_into(destination: np.ndarray, source: np.ndarray) -> None:
    for i in range(source.size):
        destination[i] = source[i]


@helper
def discordance_limit(
    target: Target, state: State, log_ratio: float, rng: np.random.Generator
) -> float:
    """Draw the largest discordance with which a Metropolis-Hastings proposal is accepted.

    `log_ratio` holds every term of the log acceptance ratio but the risk. Drawing the uniform
    variate first lets the count of discordant pairs stop as soon as it passes this limit.
    """
    slack = log_ratio + rng.standard_exponential()
    if target.pair_cost > 0:
        return state.discordant[0] + slack / target.pair_cost
    return np.inf if slack > 0 else -np.inf


@helper
def accept(state: State, found: float, limit: float) -> bool:
    """Make `trial` the chain's score if its discordance, `found`, is at most `limit`."""
    if not found <= limit:
        return False
    copy_into(state.score, state.trial)
    state.discordant[0] = found
    return True


@helper(inline=False)
def try_blocks(target: Target, state: State, leaving: int, changes: int, limit: float) -> bool:
    """Change the first `changes` covariates of `state.changed`, if that keeps within `limit`.

    The first `leaving` of them go. The others are included with their proposed blocks.
    """
    start, active, slot, size = target.design.start, state.active, state.slot, state.size
    for i in range(changes):
        j, score = state.changed[i], state.trial if i else state.score
        block = state.theta[terms_of(start, j)]
        old = block[: block.size * state.included[j]]
        new = state.proposed[i, : block.size * (i >= leaving)]
        change_block(state.trial, score, target.design, j, old, new, state.pending)
    if not accept(state, count(target.outcome, state.trial, limit, state.scratch), limit):
        return False
    for i in range(changes):
        j = state.changed[i]
        if i < leaving:
            size[0] -= 1
            last = active[size[0]]
            active[slot[j]], slot[last], state.included[j] = last, slot[j], 0
        else:
            block = state.theta[terms_of(start, j)]
            copy_into(block, state.proposed[i, : block.size])
            if not state.included[j]:
                active[size[0]], slot[j], state.included[j] = j, size[0], 1
                size[0] += 1
    return True


@helper(inline=False)
def draw_length(target: Target, state: State, factor: float, rng: np.random.Generator) -> float:
    """Gibbs update of the common scale of the included coefficients, now `factor * theta`.

    Without an offset the risk ignores that scale, so its conditional law is the prior's. With one
    the scale stays. Returns the new `factor`.
    """
    if target.offset.size:
        return factor
    square, terms = 0.0, 0
    for j in state.active[: state.size[0]]:
        block = state.theta[terms_of(target.design.start, j)]
        own = sum_of_squares(block)
        square += own / draw_scale(own * factor**2, block.size, target.slab, rng) ** 2
        terms += block.size
    return math.sqrt(2 * rng.standard_gamma(terms / 2) / square) if square > 0 else factor


@helper
def rescale(target: Target, state: State, factor: float) -> None:
    """Multiply the included coefficients, which leaves the score stale."""
    for j in state.active[: state.size[0]]:
        for t in range(target.design.start[j], target.design.start[j + 1]):
            state.theta[t] *= factor
