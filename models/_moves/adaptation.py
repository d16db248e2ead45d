"""What a chain learns in its warm-up: where to aim its jumps, and how to leap.

Nothing here changes what the chain converges to, only how fast. `SCHEDULE` says when it learns.
Between the rounds of an automatic fit, the chains also pool what they have seen.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from .._support.compile import boxed
from .chance import make_lottery
from .jumps import MOVES, Proposals, jump, make_proposals
from .leaps.leap import leap
from .leaps.surrogate import fit_surrogate
from .leaps.walk import Surrogate
from .prospects import Prospects, conditional_prospects, marginal_prospects
from .state import Position, Target

ALL_MOVES = (*MOVES, "leap")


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
# Short of that, from so many rows on, it can cover a small model with so many terms a row.
_ROWS_FOR_A_FEW, _TERMS_A_ROW = 100, 0.6
# A review keeps whole draws, so this is not for tables of more terms than this.
_WIDEST_TABLE = 100_000
# The surrogate is a dense matrix over at most this many terms, from blocks no wider than this.
_MOST_TERMS, _WIDEST_BLOCK = 600, 64
# The share of leaps that should be accepted, and how fast their length follows it.
_LEAP_ACCEPTANCE, _LEAP_GAIN = 0.55, 0.5
# Leaps of these lengths get this many jumps each: short ones mean that the surrogate is poor.
_JUMPS_A_LEAP = (2.5, 6), (4, 0.3)

# How often to make each of the jumps' ATTEMPTS, when the focus holds none, half or all of a model.
_SHARES = np.array(
    [
        [0.7, 0.12, 0.1, 0.06, 0.02],
        [0.32, 0.05, 0.33, 0.2, 0.1],
        [0.12, 0.03, 0.45, 0.3, 0.1],
    ]
)
# Shares of newcomers picked by their prospects, their visits, their own strength and the prior.
_APPEAL = np.array([0.45, 0.25, 0.1, 0.2])
# The focus holds at most so many covariates, and none that is included less often than this.
_MOST_FOCUSED, _MINOR = 100, 0.03
# Between rounds, the focus gets half its greatest share of the moves if it holds this many.
_HANDFUL = 30


class Work(NamedTuple):
    """The moves of one draw."""

    jumps: int
    leaps: int
    leap_length: float
    greedy: bool


class Lesson(NamedTuple):
    """What the draws of all chains have shown."""

    inclusion: np.ndarray
    error: np.ndarray  # the Monte Carlo error of each inclusion
    points: list[tuple[np.ndarray, np.ndarray]]  # some of the draws, if there are leaps
    leaps_accepted: float  # their share, of late


def _leaps_pay(target: Target) -> bool:
    (least, most), design = _ROWS_TO_LEAP, target.design
    return design.codes.shape[1] >= max(least, min(design.start[-1], most))


@dataclass(eq=False)
class Adaptation:
    """One chain's proposals, and the running sums that refine them."""

    marginal: Prospects
    visits: np.ndarray
    typical_size: float
    sure_size: float  # about how many covariates never leave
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
        forced = float(target.forced.sum())
        fresh = cls(marginal, np.zeros(marginal.chance.size), 10 + forced, forced)
        fresh._aim(target, marginal)
        return fresh

    def work(self, target: Target, effort: float) -> Work:
        """Return enough moves to make one draw little like the last."""
        (d, n), size = target.design.codes.shape, self.typical_size
        # Bundles turn the crowd over, the sure ones need nudges, and some others should be tried.
        nudges = min(25 * self.sure_size, 2400 + 5 * self.sure_size)
        jumps = max(120 + 35 * math.sqrt(size) + nudges, min(5 * d, 250 + d / 30))
        leaps, members = 0.0, d
        if self.surrogate is not None:
            members = self.surrogate.members.size
            leaps = 1 + 1500 / n + min(3 * min(members, 4 + 2 * size) / self.leap_length, 25)
        if members < d:
            # Only jumps reach the covariates that the surrogate lacks.
            trusted = float(np.interp(self.leap_length, _JUMPS_A_LEAP[0], (1, 0.35)))
            jumps *= min(max(320 / n, 0.1), trusted)
        elif self.surrogate is not None or _leaps_pay(target):
            beside = leaps * float(np.interp(self.leap_length, *_JUMPS_A_LEAP))
            # A few more are a safeguard, while they are cheap.
            jumps = min(jumps, (beside or 10 * size) + min(2 + 2e3 / n, 1.2e4 / n))
        return Work(math.ceil(effort * jumps), math.ceil(effort * leaps), self.leap_length, False)

    def move(self, position: Position, work: Work, rng: np.random.Generator) -> np.ndarray:
        """Jump, then leap. Returns a row for each of `ALL_MOVES`: those tried, and accepted."""
        tally, state, dice = np.zeros((len(ALL_MOVES), 2), np.int64), position.boxed(), boxed(rng)
        jump(state, self.proposals, work.jumps, tally, dice)
        if self.surrogate is not None:
            position.stale = True
            accepted = leap(state, self.surrogate, work.leap_length, work.leaps, work.greedy, dice)
            tally[-1] = work.leaps, accepted
        return tally

    def warm_up(
        self, position: Position, effort: float, length: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Make the next of `length` warm-up draws as `move` does, and learn from it."""
        self.iteration += 1
        progress, target = self.iteration / length, position.target
        position.heat(target.pair_cost * np.interp(progress, (0, _COOLED), (_WARM_START, 1)))
        work = self.work(target, effort)._replace(greedy=progress < _ARRIVED)
        tally = self.move(position, work, rng)
        position.heat(target.pair_cost)
        if self.surrogate is not None:
            self._lengthen(tally[-1, 1] / tally[-1, 0] - _LEAP_ACCEPTANCE)
        self._observe(target, position.included, position.theta, length)
        if due := [x for x in SCHEDULE if math.ceil(x.at * length) == self.iteration]:
            self._review(target, due[-1])
        return tally

    def _observe(
        self, target: Target, included: np.ndarray, theta: np.ndarray, length: int
    ) -> None:
        self.observed += 1
        self.visits += included
        wanted = _SURROGATE_DRAWS if self._room(target) else _PROSPECT_DRAWS
        if self.iteration % math.ceil(_LONGEST_STAGE * length / wanted) == 0:
            self.window.append((included.copy(), theta.copy()))
        if self.iteration > math.ceil(SCHEDULE[-1].at * length):
            self.window = []

    def _review(self, target: Target, review: Review) -> None:
        inclusion = self.visits / self.observed
        self.typical_size = max(float(inclusion.sum()), 1.0)
        self.sure_size = float(np.sum(inclusion**4))
        covered = self.surrogate is not None and self.surrogate.members.size == inclusion.size
        prospects = None
        if review.settled and not covered:
            few = self.window[:: 1 + len(self.window) // (_PROSPECT_DRAWS + 1)]
            prospects = conditional_prospects(target, few)
        self._aim(target, prospects or self.marginal)
        if not self._room(target):
            self.surrogate = None
        elif self.window:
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
        sd = np.sqrt(np.minimum(prospects.variance, 2.0))
        self._propose(leading, appeal, focus, prospects.mean, sd)

    def _propose(self, leading: float, *aims: np.ndarray) -> None:
        shares = np.array([np.interp(leading, (0, 0.45, 1), column) for column in _SHARES.T])
        # A model's size wanders by about the root of its crowd, and a bundle is a part of that.
        bundle = 1 + int(math.sqrt(max(self.typical_size - self.sure_size, 0)) / 2.5)
        self.proposals = make_proposals(shares, bundle, *aims)

    @classmethod
    def pooled(cls, target: Target, chains: list[Self], lesson: Lesson) -> Self:
        """Merge the chains' proposals, and turn them to where the Monte Carlo error lies."""
        aims = [(np.exp(x.proposals.log_appeal), x.proposals.mean, x.proposals.sd) for x in chains]
        appeal, mean, sd = (np.mean(own, axis=0) for own in zip(*aims, strict=True))
        length = math.exp(np.mean([math.log(x.leap_length) for x in chains]))
        new = replace(chains[0], window=lesson.points, leap_length=length)
        odds = np.minimum(lesson.inclusion / (1.05 - lesson.inclusion), 1) + 1e-9
        focus = (lesson.error / (lesson.error.max() or 1.0)) ** 4 + 1e-9
        leading = 0.6 / (1 + focus.sum() / _HANDFUL)
        new._propose(leading, appeal + odds / odds.sum(), focus, mean, sd)
        if lesson.points:
            new._refit(target, lesson.inclusion, SCHEDULE[-1])
        if surrogate := new.surrogate:
            # A round's share is far surer than one draw's, so it counts as several.
            new._lengthen(4 * (lesson.leaps_accepted - _LEAP_ACCEPTANCE))
            usual, own = np.diff(surrogate.lottery.cumulative, prepend=0), focus[surrogate.members]
            new.surrogate = surrogate._replace(lottery=make_lottery(2 * usual + own / own.sum()))
        return replace(new, window=[])

    def _lengthen(self, excess: float) -> None:
        """Follow the share of leaps that were accepted, less the share that should be."""
        longest = 2.0 * self.surrogate.members.size if self.surrogate else 1.0
        self.leap_length = min(max(self.leap_length * math.exp(_LEAP_GAIN * excess), 1.0), longest)

    def _room(self, target: Target) -> int:
        """How many terms the surrogate may have. It needs twice a typical model's."""
        if _leaps_pay(target):
            return _MOST_TERMS
        (d, n), terms = target.design.codes.shape, target.design.start[-1]
        room = min(int(_TERMS_A_ROW * n), _MOST_TERMS)
        fits = room >= 2 * self.typical_size * terms / d
        return room if fits and n >= _ROWS_FOR_A_FEW and terms <= _WIDEST_TABLE else 0

    def _refit(self, target: Target, inclusion: np.ndarray, review: Review) -> None:
        if review.new_curvature or self.surrogate is None:
            widths, curvature = np.diff(target.design.start), None
            best = np.argsort(-(inclusion + np.exp(self.proposals.log_appeal)), kind="stable")
            best = best[widths[best] <= _WIDEST_BLOCK]
            members = np.sort(best[np.cumsum(widths[best]) <= self._room(target)])
        else:
            members, curvature = self.surrogate.members, self.curvature
        if members.size:
            draws = self.window if review.settled else self.window[-2:]
            # A short warm-up can miss a strong covariate, which a rival was standing in for.
            hoped = np.maximum(inclusion, self.marginal.chance)
            fitted = fit_surrogate(target, members, draws, hoped, curvature, review.settled)
            self.surrogate, self.curvature = fitted or (None, None)
