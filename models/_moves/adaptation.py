"""What a chain learns in its warm-up: where to aim its jumps, and how to leap.

Nothing here changes what the chain converges to, only how fast. `SCHEDULE` says when it learns.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from .._support.compile import boxed, kernel
from .jumps import MOVES, Proposals, jump, make_proposals
from .leaps.leap import leap
from .leaps.surrogate import fit_surrogate
from .leaps.walk import Surrogate
from .prospects import Prospects, conditional_prospects, marginal_prospects
from .state import Target, open_chain

ALL_MOVES = (*MOVES, "leap")
_N_MOVES = len(ALL_MOVES)


class Review(NamedTuple):
    """A pause in the warm-up, at which the proposals and the surrogate are fitted anew."""

    at: float  # the share of the warm-up that has passed
    new_curvature: bool  # it is the dear part of a surrogate
    settled: bool  # the chain has arrived, so its draws are averaged and no longer forgotten


# The early reviews are Newton steps toward the posterior, and the last two average over it.
SCHEDULE = (
    Review(at=0.02, new_curvature=True, settled=False),
    Review(at=0.05, new_curvature=False, settled=False),
    Review(at=0.10, new_curvature=True, settled=False),
    Review(at=0.16, new_curvature=False, settled=False),
    Review(at=0.22, new_curvature=False, settled=False),
    Review(at=0.30, new_curvature=True, settled=False),
    Review(at=0.55, new_curvature=True, settled=True),
    Review(at=0.85, new_curvature=True, settled=True),
)
_LONGEST_STAGE = np.diff([review.at for review in SCHEDULE]).max()
# Lambda starts at this share of itself, so that chains part ways, and is whole at this progress.
_WARM_START, _COOLED = 0.25, 0.15
# Until this progress, a leap that lowers the risk is always taken.
_ARRIVED = 0.3
# An unsettled review keeps this share of what the chain has seen.
_REMEMBERED = 0.25
# The most draws kept for a review of the surrogate, and of the prospects.
_SURROGATE_DRAWS, _PROSPECT_DRAWS = 45, 10

# With fewer rows than this the exact risk is about as cheap as its surrogate. Between the two
# counts, the surrogate is faithful enough only with a row for each term.
_ROWS_TO_LEAP = (200, 1200)
# The surrogate is a dense matrix over at most this many terms, from blocks no wider than this.
_MOST_TERMS, _WIDEST_BLOCK = 600, 64
# The share of leaps that should be accepted, and how fast their length follows it.
_LEAP_ACCEPTANCE, _LEAP_GAIN = 0.55, 0.5
# Leaps of these lengths get this many jumps each: short ones mean that the surrogate is poor.
_JUMPS_A_LEAP = (2.5, 6), (4, 0.3)

# How often to make each of the jumps' ATTEMPTS, when the focus holds none, half or all of a model.
_SHARES = np.array(
    [
        [0.4, 0.05, 0.36, 0.04, 0.02],
        [0.25, 0.04, 0.3, 0.22, 0.15],
        [0.12, 0.03, 0.45, 0.3, 0.1],
    ]
)
# Shares of newcomers picked by their prospects, their visits, their own strength and the prior.
_APPEAL = np.array([0.45, 0.25, 0.1, 0.2])
# The focus holds at most so many covariates, and none that is included less often than this.
_MOST_FOCUSED, _MINOR = 100, 0.03


class Work(NamedTuple):
    """The moves of one draw."""

    jumps: int
    leaps: int
    leap_length: float
    greedy: bool


def _leaps_pay(target: Target) -> bool:
    (least, most), design = _ROWS_TO_LEAP, target.design
    return design.codes.shape[1] >= max(least, min(design.start[-1], most))


@kernel
def _move(
    target: Target,
    included: np.ndarray,
    theta: np.ndarray,
    proposals: Proposals,
    attempts: int,
    box: list[np.random.Generator],
) -> np.ndarray:
    tally = np.zeros((_N_MOVES, 2), dtype=np.int64)
    jump(target, open_chain(target, included, theta), proposals, attempts, tally, box[0])
    return tally


@kernel
def _move_and_leap(
    target: Target,
    included: np.ndarray,
    theta: np.ndarray,
    proposals: Proposals,
    surrogate: Surrogate,
    work: Work,
    box: list[np.random.Generator],
) -> np.ndarray:
    """Jump, then leap, in one call: passing these arguments costs as much as many moves."""
    chain, tally = open_chain(target, included, theta), np.zeros((_N_MOVES, 2), dtype=np.int64)
    jump(target, chain, proposals, work.jumps, tally, box[0])
    tally[-1, 0] = work.leaps
    tally[-1, 1] = leap(target, chain, surrogate, work.leap_length, work.leaps, work.greedy, box[0])
    return tally


@dataclass(eq=False)
class Adaptation:
    """One chain's proposals, and the running sums that refine them."""

    marginal: Prospects
    visits: np.ndarray
    typical_size: float
    proposals: Proposals = None  # type: ignore[assignment]
    surrogate: Surrogate | None = None
    curvature: np.ndarray | None = None
    window: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    leap_length: float = 4.0
    observed: float = 0.0
    iteration: int = 0

    @classmethod
    def start(cls, target: Target) -> Self:
        """Aim at the covariates that are strongest on their own."""
        marginal = marginal_prospects(target)
        fresh = cls(
            marginal, np.zeros(marginal.chance.size), typical_size=10.0 + target.forced.sum()
        )
        fresh._aim(target, marginal)
        return fresh

    def work(self, target: Target, effort: float) -> Work:
        """Return enough moves to make one draw little like the last."""
        (d, n), size = target.design.codes.shape, self.typical_size
        # Each included covariate should turn over, and some of the others be tried.
        jumps = max(150 + min(25 * size, 2400 + 5 * size), min(10 * d, 380 + d / 16))
        leaps, members = 0.0, d
        if self.surrogate is not None:
            members = self.surrogate.members.size
            leaps = 1 + 1500 / n + min(3 * min(members, 4 + 2 * size) / self.leap_length, 25)
        if members < d:
            # Only jumps reach the covariates that the surrogate lacks.
            jumps *= min(max(320 / n, 0.1), 1)
        elif _leaps_pay(target):
            beside = leaps * float(np.interp(self.leap_length, *_JUMPS_A_LEAP))
            jumps = min(jumps, 2 + (beside or 10 * size) + 2e3 / n)
        return Work(math.ceil(effort * jumps), math.ceil(effort * leaps), self.leap_length, False)

    def move(
        self,
        target: Target,
        included: np.ndarray,
        theta: np.ndarray,
        work: Work,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Move in place. Returns a row for each of `ALL_MOVES`: those tried and those accepted."""
        if self.surrogate is None:
            return _move(target, included, theta, self.proposals, work.jumps, boxed(rng))
        aids = self.proposals, self.surrogate
        return _move_and_leap(target, included, theta, *aids, work, boxed(rng))

    def warm_up(
        self,
        target: Target,
        included: np.ndarray,
        theta: np.ndarray,
        effort: float,
        length: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Make the next of `length` warm-up draws as `move` does, and learn from it."""
        self.iteration += 1
        progress = self.iteration / length
        if progress < _COOLED:
            share = _WARM_START + (1 - _WARM_START) * progress / _COOLED
            target = target._replace(pair_cost=target.pair_cost * share)
        work = self.work(target, effort)._replace(greedy=progress < _ARRIVED)
        tally = self.move(target, included, theta, work, rng)
        if self.surrogate is not None:
            growth = math.exp(_LEAP_GAIN * (tally[-1, 1] / tally[-1, 0] - _LEAP_ACCEPTANCE))
            longest = 2.0 * self.surrogate.members.size
            self.leap_length = min(max(self.leap_length * growth, 1.0), longest)
        self._observe(target, included, theta, length)
        if due := [x for x in SCHEDULE if math.ceil(x.at * length) == self.iteration]:
            self._review(target, due[-1])
        return tally

    def _observe(
        self, target: Target, included: np.ndarray, theta: np.ndarray, length: int
    ) -> None:
        self.observed += 1
        self.visits += included
        wanted = _SURROGATE_DRAWS if _leaps_pay(target) else _PROSPECT_DRAWS
        if self.iteration % math.ceil(_LONGEST_STAGE * length / wanted) == 0:
            self.window.append((included.copy(), theta.copy()))
        if self.iteration > math.ceil(SCHEDULE[-1].at * length):
            self.window = []

    def _review(self, target: Target, review: Review) -> None:
        inclusion = self.visits / self.observed
        self.typical_size = max(float(inclusion.sum()), 1.0)
        covered = self.surrogate is not None and self.surrogate.members.size == inclusion.size
        prospects = None
        if review.settled and not covered:
            few = self.window[:: 1 + len(self.window) // (_PROSPECT_DRAWS + 1)]
            prospects = conditional_prospects(target, few)
        self._aim(target, prospects or self.marginal)
        if self.window and _leaps_pay(target):
            self._refit(target, inclusion, review)
        self.window = []
        if not review.settled:
            self.observed *= _REMEMBERED
            self.visits *= _REMEMBERED

    def _aim(self, target: Target, prospects: Prospects) -> None:
        """Blend the visits so far with the prospects, which cover every covariate."""
        inclusion, alone = self.visits / (self.observed or 1.0), self.marginal.chance
        weight = np.exp(target.log_weight - target.log_weight.max())
        parts = prospects.chance, np.minimum(inclusion, 0.5), alone, weight + weight.mean() / 4
        appeal = np.dot(_APPEAL, [part / max(part.sum(), 1e-300) for part in parts])

        crowd = max(_MINOR, np.sort(inclusion)[:-_MOST_FOCUSED].max(initial=0))
        major = (inclusion > crowd) * (inclusion - _MINOR)
        focus = alone**2 / np.sum(alone**2) + 2 * major * (1.1 - inclusion)
        # A large model has no leading few, and needs the moves for its crowd.
        leading = (np.sum(major * np.minimum(1, 4 * inclusion)) + 1) / (inclusion.sum() + 1)
        shares = np.array([np.interp(leading, (0, 0.45, 1), column) for column in _SHARES.T])
        sd = np.sqrt(np.minimum(prospects.variance, 2.0))
        self.proposals = make_proposals(shares, appeal, focus, prospects.mean, sd)

    def _refit(self, target: Target, inclusion: np.ndarray, review: Review) -> None:
        if review.new_curvature or self.surrogate is None:
            widths, curvature = np.diff(target.design.start), None
            best = np.argsort(-(inclusion + np.exp(self.proposals.log_appeal)), kind="stable")
            best = best[widths[best] <= _WIDEST_BLOCK]
            members = np.sort(best[np.cumsum(widths[best]) <= _MOST_TERMS])
        else:
            members, curvature = self.surrogate.members, self.curvature
        if members.size:
            draws = self.window if review.settled else self.window[-2:]
            # A short warm-up can miss a strong covariate, which a rival was standing in for.
            hoped = np.maximum(inclusion, self.marginal.chance)
            fitted = fit_surrogate(target, members, draws, hoped, curvature, review.settled)
            self.surrogate, self.curvature = fitted or (None, None)
