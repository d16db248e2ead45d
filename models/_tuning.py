"""What a chain learns in its warm-up: where to propose jumps, and how to leap."""

import math
from dataclasses import dataclass, field

import numpy as np
from pymc.step_methods.state import equal_dataclass_values

from concordant.models._basis import ranges
from concordant.models._chain import Target, open_chain
from concordant.models._compile import boxed, kernel
from concordant.models._jumps import MOVES, Proposals, jump, make_proposals
from concordant.models._leaps import leap
from concordant.models._prospects import Prospects, conditional_prospects, marginal_prospects
from concordant.models._surrogate import fit_surrogate
from concordant.models._walk import Surrogate

# With fewer rows than this the exact risk is about as cheap as its surrogate. Between the two
# counts, the surrogate is faithful enough only with a row for each term.
_ROWS_TO_LEAP = (200, 1200)
# The surrogate is a dense matrix over at most this many terms, from blocks no wider than this.
_MOST_TERMS, _WIDEST_BLOCK = 600, 64
# How often to make each of the jumps' ATTEMPTS, when the focus holds none, half or all of a model.
_SHARES = np.array(
    [
        [0.4, 0.05, 0.35, 0.04, 0.02, 0.01],
        [0.25, 0.08, 0.12, 0.25, 0.2, 0.1],
        [0.08, 0.03, 0.1, 0.55, 0.08, 0.1],
    ]
)
# Shares of newcomers picked by their prospects, their visits, their own strength and the prior.
_APPEAL = np.array([0.45, 0.25, 0.1, 0.2])
# The focus holds at most so many covariates, and none that is included less often than this.
_MOST_FOCUSED, _MINOR = 100, 0.03
# Warm-up draws that the starting proposals count for.
_PRIOR_DRAWS = 15.0
_LEAP_ACCEPTANCE = 0.55
_KINDS = len(MOVES) + 1
# Leaps of these lengths get this many jumps each: short ones mean that the surrogate is poor.
_JUMPS_A_LEAP = (2.5, 6), (4, 0.3)


def _leaps_pay(target: Target) -> bool:
    (least, most), design = _ROWS_TO_LEAP, target.design
    return design.codes.shape[1] >= max(least, min(design.start[-1], most))


def _aim(
    target: Target,
    marginal: Prospects,
    prospects: Prospects,
    visits: np.ndarray,
    moments: np.ndarray,
    observed: float,
) -> Proposals:
    """Blend what `observed` draws have shown with the prospects, which cover every covariate."""
    seen = np.repeat(visits, np.diff(target.design.start))
    mean = (moments[0] + _PRIOR_DRAWS * prospects.mean) / (seen + _PRIOR_DRAWS)
    square = moments[1] + _PRIOR_DRAWS * (prospects.variance + prospects.mean**2)
    sd = np.sqrt(np.clip(square / (seen + _PRIOR_DRAWS) - mean**2, 1e-12, 2.0))

    inclusion = visits / observed
    weight = np.exp(target.log_weight - target.log_weight.max())
    parts = (
        prospects.chance,
        np.minimum(inclusion, 0.5),
        marginal.chance,
        weight + weight.mean() / 4,
    )
    appeal = np.dot(_APPEAL, [part / max(part.sum(), 1e-300) for part in parts])
    crowd = max(_MINOR, np.sort(inclusion)[:-_MOST_FOCUSED].max(initial=0))
    major = (inclusion > crowd) * (inclusion - _MINOR)
    focus = marginal.chance**2 / np.sum(marginal.chance**2) + 2 * major * (1.1 - inclusion)
    # A large model has no leading few, and needs the moves for its crowd.
    leading = (np.sum(major * np.minimum(1, 4 * inclusion)) + 1) / (inclusion.sum() + 1)
    shares = [np.interp(leading, (0, 0.45, 1), column) for column in _SHARES.T]
    return make_proposals(np.array(shares), appeal, focus, mean, sd)


@kernel
def _move(
    target: Target,
    included: np.ndarray,
    theta: np.ndarray,
    proposals: Proposals,
    surrogate: Surrogate | None,
    work: tuple[int, int, float, bool],
    box: list[np.random.Generator],
) -> np.ndarray:
    """Jump, then leap, in one call: passing these arguments costs as much as many moves."""
    (jumps, leaps, length, greedy), rng = work, box[0]
    chain, tally = open_chain(target, included, theta), np.zeros((_KINDS, 2), dtype=np.int64)
    jump(target, chain, proposals, jumps, tally, rng)
    if surrogate is not None:
        tally[-1, 0], tally[-1, 1] = (
            leaps,
            leap(target, chain, surrogate, length, leaps, greedy, rng),
        )
    return tally


@dataclass(eq=False)
class Tuning:
    """One chain's proposals, and the running sums that refine them."""

    marginal: Prospects
    proposals: Proposals
    visits: np.ndarray
    moments: np.ndarray  # sums of the included coefficients and of their squares
    surrogate: Surrogate | None = None
    curvature: np.ndarray | None = None
    window: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    leap_length: float = 4.0
    typical_size: float = 10.0
    observed: float = 0.0
    iteration: int = 0
    # What `_move` is asked to do and, once the warm-up is over, the effort that it stands for.
    work: tuple[int, int, float, bool] = (0, 0, 0.0, False)
    effort: float = 0.0

    @classmethod
    def start(cls, target: Target) -> "Tuning":
        """Aim at the covariates that are strongest on their own."""
        marginal = marginal_prospects(target)
        sums = np.zeros(marginal.chance.size), np.zeros((2, marginal.mean.size))
        proposals = _aim(target, marginal, marginal, *sums, 1.0)
        return cls(marginal, proposals, *sums, typical_size=10.0 + target.forced.sum())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tuning) and equal_dataclass_values(vars(self), vars(other))

    def workload(self, target: Target, effort: float) -> tuple[int, int]:
        """Return the numbers of jumps and of leaps that make one draw."""
        d, n = target.design.codes.shape
        size, leaps = self.typical_size, 0.0
        jumps = max(150 + min(25 * size, 2400 + 5 * size), min(10 * d, 600 + d / 16))
        if _leaps_pay(target):
            members = d if self.surrogate is None else self.surrogate.members.size
            if self.surrogate is not None:
                leaps = 1 + 1500 / n + min(3 * min(members, 4 + 2 * size) / self.leap_length, 25)
            if members == d or self.surrogate is None:
                beside = leaps * float(np.interp(self.leap_length, *_JUMPS_A_LEAP))
                jumps = min(jumps, 2 + (beside or 10 * size) + 2e3 / n)
            else:
                jumps *= np.clip(320 / n, 0.1, 1)
        return math.ceil(effort * jumps), math.ceil(effort * leaps)

    def advance(
        self,
        target: Target,
        included: np.ndarray,
        theta: np.ndarray,
        effort: float,
        warm_up: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Make one draw's moves in place, and learn from them in a warm-up of `warm_up` draws.

        Returns the moves tried and accepted: a row for each of `MOVES`, and one for leaps.
        """
        progress = (self.iteration + 1) / warm_up if warm_up else 1.0
        if progress < 0.15:
            # A warm start lets the chains part ways before they settle.
            target = target._replace(pair_cost=target.pair_cost * (0.25 + 5 * progress))
        greedy = progress < 0.3
        if warm_up or effort != self.effort:
            self.work = (*self.workload(target, effort), self.leap_length, greedy)
            self.effort = 0.0 if warm_up else effort
        tally = _move(
            target, included, theta, self.proposals, self.surrogate, self.work, boxed(rng)
        )
        if warm_up:
            if self.surrogate is not None:
                gain = (0.6 if greedy else 0.4) * (tally[-1, 1] / tally[-1, 0] - _LEAP_ACCEPTANCE)
                longest = 4 * self.surrogate.members.size
                self.leap_length = float(np.clip(self.leap_length * np.exp(gain), 1, longest))
            self._learn(target, included, theta, warm_up)
        return tally

    def _learn(self, target: Target, included: np.ndarray, theta: np.ndarray, warm_up: int) -> None:
        start, active = target.design.start, np.flatnonzero(included)
        terms = ranges(start[active], start[active + 1] - start[active])
        self.iteration += 1
        self.observed += 1
        self.visits[active] += 1
        self.moments[0, terms] += theta[terms]
        self.moments[1, terms] += theta[terms] ** 2
        # Early reviews are Newton steps toward the cone; later ones average over it.
        reviews = np.ceil(warm_up * np.array([0.02, 0.05, 0.1, 0.16, 0.22, 0.3, 0.55, 0.85]))
        stride = 1 + warm_up // (150 if _leaps_pay(target) else 40)
        if self.iteration <= reviews[5] or (
            self.iteration <= reviews[-1] and self.iteration % stride == 0
        ):
            self.window.append((included.copy(), theta.copy()))
        if not (due := np.flatnonzero(reviews == self.iteration)).size:
            return
        review, inclusion = int(due[-1]), self.visits / self.observed
        self.typical_size = max(float(inclusion.sum()), 1.0)
        covered = self.surrogate is not None and self.surrogate.members.size == inclusion.size
        few = self.window[:: 1 + len(self.window) // 10]
        worth_it = review >= 6 and not covered
        prospects = (worth_it and conditional_prospects(target, few)) or self.marginal
        sums = self.visits, self.moments, self.observed
        self.proposals = _aim(target, self.marginal, prospects, *sums)
        if self.window and _leaps_pay(target):
            self._refit(target, inclusion, review)
        self.window = []
        if review < 6:
            # Forget most of the way here.
            self.observed /= 4
            self.visits /= 4
            self.moments /= 4

    def _refit(self, target: Target, inclusion: np.ndarray, review: int) -> None:
        curvature = self.curvature if review not in (2, 5, 6, 7) else None
        if curvature is None or self.surrogate is None:
            widths = np.diff(target.design.start)
            best = np.argsort(-(inclusion + np.exp(self.proposals.log_appeal)), kind="stable")
            best = best[widths[best] <= _WIDEST_BLOCK]
            members = np.sort(best[np.cumsum(widths[best]) <= _MOST_TERMS])
        else:
            members = self.surrogate.members
        if members.size:
            draws = self.window if review > 5 else self.window[-2:]
            # A short warm-up can miss a strong covariate, which a rival was standing in for.
            hoped = np.maximum(inclusion, self.marginal.chance)
            fitted = fit_surrogate(target, members, draws, hoped, curvature, review > 5)
            self.surrogate, self.curvature = fitted or (None, None)
