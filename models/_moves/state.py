"""The posterior as plain arrays, a chain's position, and the one way in which it moves.

A move drafts new blocks and calls `try_drafts`, or builds a `trial` score and calls `accept`.
"""

import math
from typing import NamedTuple

import numpy as np

from .._design.score import Design, Pending, change_block, new_pending, write_score
from .._risk.count import Scratch, count, new_scratch
from .._risk.outcome import Outcome
from .._support.compile import Box, box, helper, kernel
from .chance import draw_scale, sum_of_squares

# The most covariates that one move changes.
MOST_CHANGED = 16
_IMPOSSIBLE = "The indicators and coefficients have zero prior density."


class Target(NamedTuple):
    """A Gibbs posterior over sparse additive scores. The design's rows are the outcome's."""

    design: Design
    outcome: Outcome
    pair_cost: float  # what a discordance of one adds to lambda * L_n
    log_size: np.ndarray  # log P(m) = log_size[size of m] + sum of log_weight over m
    log_weight: np.ndarray
    forced: np.ndarray
    df: float  # of the slab; infinite for a Gaussian


class Chain(NamedTuple):
    """The arrays of a `Position`. Scalars have length one, so that moves can update them."""

    included: np.ndarray
    theta: np.ndarray
    active: np.ndarray  # the first size[0] entries are the included covariates
    slot: np.ndarray  # where in `active` an included covariate is
    size: np.ndarray
    score: np.ndarray
    discordant: np.ndarray
    trial: np.ndarray
    changed: np.ndarray  # the covariates that a move would change
    drafts: np.ndarray  # their new blocks, a row each
    pending: Pending
    scratch: Scratch


class Position:
    """Where a chain is. Moves write into its arrays, which a kernel gets as `(target, chain)`.

    It starts at the smallest model that the prior allows, with coefficients that tie no rows.
    """

    def __init__(self, target: Target) -> None:
        (d, n), start = target.design.codes.shape, target.design.start
        spare = np.isfinite(target.log_size).argmax() - target.forced.sum()
        self.included = (target.forced | (np.cumsum(~target.forced) <= spare)).astype(np.int8)
        self.theta = np.full(start[-1], 0.5)
        self.chain = Chain(
            included=self.included,
            theta=self.theta,
            active=np.empty(d, dtype=np.int64),
            slot=np.empty(d, dtype=np.int64),
            size=np.empty(1, dtype=np.int64),
            score=np.empty(n),
            discordant=np.empty(1),
            trial=np.empty(n),
            changed=np.empty(MOST_CHANGED, dtype=np.int64),
            drafts=np.empty((MOST_CHANGED, np.diff(start).max())),
            pending=new_pending(target.design),
            scratch=new_scratch(n),
        )
        self.target, self._box, self.stale = target, box((target, self.chain)), True

    def heat(self, pair_cost: float) -> None:
        """Change lambda."""
        if pair_cost != self.target.pair_cost:
            self.target = self.target._replace(pair_cost=float(pair_cost))
            self._box = box((self.target, self.chain))

    def place(self, included: np.ndarray, theta: np.ndarray) -> None:
        """Go to a point from outside, which is checked."""
        if np.shape(included) != self.included.shape or np.shape(theta) != self.theta.shape:
            raise ValueError("The indicators or coefficients have another model's shape.")
        self.included[:], self.theta[:], self.stale = included, theta, True
        _check(self._box)
        self.boxed()

    def boxed(self, fresh: bool = True) -> Box:
        """Return the kernels' argument; if `fresh`, with a score that fits the coefficients."""
        if fresh and self.stale:
            _refresh(self._box)
            self.stale = False
        return self._box


@helper
def list_active(chain: Chain) -> None:
    size = 0
    for j in range(chain.included.size):
        if chain.included[j]:
            chain.active[size], chain.slot[j] = j, size
            size += 1
    chain.size[0] = size


@kernel
def _check(position: Box) -> None:
    target, chain = position.value
    list_active(chain)
    possible = target.log_size[chain.size[0]] > -np.inf
    for j in range(chain.included.size):
        possible &= (target.forced[j] <= chain.included[j]) & (chain.included[j] <= 1)
    for t in range(chain.theta.size):
        possible &= abs(chain.theta[t]) < np.inf
    if not possible:
        raise ValueError(_IMPOSSIBLE)


@kernel
def _refresh(position: Box) -> None:
    target, chain = position.value
    list_active(chain)
    write_score(chain.score, target.design, chain.included, chain.theta, chain.pending)
    finite = True
    for i in range(chain.score.size):
        finite &= abs(chain.score[i]) < np.inf
    if not finite:
        raise ValueError(_IMPOSSIBLE)
    chain.discordant[0] = count(target.outcome, chain.score, math.inf, chain.scratch)


@helper
def copy_into(destination: np.ndarray, source: np.ndarray) -> None:
    for i in range(source.size):
        destination[i] = source[i]


@helper
def discordance_limit(
    target: Target, chain: Chain, log_ratio: float, rng: np.random.Generator
) -> float:
    """Draw the largest discordance with which a Metropolis-Hastings proposal is accepted.

    `log_ratio` holds every term of the acceptance ratio but the risk.
    """
    slack = log_ratio + rng.standard_exponential()
    if target.pair_cost > 0:
        return chain.discordant[0] + slack / target.pair_cost
    return np.inf if slack > 0 else -np.inf


@helper
def accept(target: Target, chain: Chain, limit: float) -> bool:
    """Make `trial` the chain's score if its discordance is at most `limit`."""
    found = count(target.outcome, chain.trial, limit, chain.scratch)
    if not found <= limit:
        return False
    copy_into(chain.score, chain.trial)
    chain.discordant[0] = found
    return True


@helper
def terms_of(start: np.ndarray, j: int) -> slice:
    return slice(start[j], start[j + 1])


@helper(inline=False)
def try_drafts(target: Target, chain: Chain, leaving: int, changes: int, limit: float) -> bool:
    """Change the first `changes` covariates of `chain.changed`, if that keeps within `limit`.

    The first `leaving` of them go, and the caller must redraw their coefficients. The others are
    included with their drafts.
    """
    start, active, slot, size = target.design.start, chain.active, chain.slot, chain.size
    for i in range(changes):
        j, score = chain.changed[i], chain.trial if i else chain.score
        block = chain.theta[terms_of(start, j)]
        old = block[: block.size * chain.included[j]]
        new = chain.drafts[i, : block.size * (i >= leaving)]
        change_block(chain.trial, score, target.design, j, old, new, chain.pending)
    if not accept(target, chain, limit):
        return False
    for i in range(changes):
        j = chain.changed[i]
        if i < leaving:
            size[0] -= 1
            last = active[size[0]]
            active[slot[j]], slot[last], chain.included[j] = last, slot[j], 0
        else:
            block = chain.theta[terms_of(start, j)]
            copy_into(block, chain.drafts[i, : block.size])
            if not chain.included[j]:
                active[size[0]], slot[j], chain.included[j] = j, size[0], 1
                size[0] += 1
    return True


@helper(inline=False)
def draw_length(target: Target, chain: Chain, factor: float, rng: np.random.Generator) -> float:
    """Draw a new `factor`, given included coefficients `factor * theta`; the risk ignores it."""
    square, terms = 0.0, 0
    for j in chain.active[: chain.size[0]]:
        block = chain.theta[terms_of(target.design.start, j)]
        own = sum_of_squares(block)
        square += own / draw_scale(own * factor**2, block.size, target.df, rng) ** 2
        terms += block.size
    return math.sqrt(2 * rng.standard_gamma(terms / 2) / square) if square > 0 else factor


@helper
def rescale(target: Target, chain: Chain, factor: float) -> None:
    """Multiply the included coefficients, which leaves the score stale."""
    for j in chain.active[: chain.size[0]]:
        for t in range(target.design.start[j], target.design.start[j + 1]):
            chain.theta[t] *= factor
