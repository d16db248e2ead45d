"""Adaptation in the warm-up: of the proposals, the surrogate, and the number of moves in a draw.

Nothing here changes what the chain converges to, only how fast. `SCHEDULE` says when it adapts.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from .._support.compile import boxed
from .differences import Archive, make_archive
from .exchanges import Exchanges, make_exchanges
from .informed import InformedProposal, conditional_proposal, marginal_proposal, with_moments
from .jumps import MOVES, Proposals, jump, make_proposals
from .state import Position, Target
from .surrogate.fit import fit_surrogate
from .surrogate.transition import surrogate_transition
from .surrogate.walk import Surrogate

# The names of the sampler statistics, in which a surrogate transition is a "leap".
STATISTICS = [f"{move}_{count}" for move in (*MOVES, "leap") for count in ("tried", "accepted")]


class Window(NamedTuple):
    """An adaptation window, at the end of which the proposals and the surrogate are refitted."""

    end: float  # as a share of the warm-up
    new_hessian: bool  # it is the slow part of fitting a surrogate
    stationary: bool  # the burn-in is over, so the draws are averaged and no longer discounted


# The early windows are Newton steps toward the posterior, and the last two average over it.
SCHEDULE = (
    Window(end=0.02, new_hessian=True, stationary=False),
    Window(end=0.05, new_hessian=False, stationary=False),
    Window(end=0.10, new_hessian=False, stationary=False),
    Window(end=0.20, new_hessian=False, stationary=False),
    Window(end=0.30, new_hessian=True, stationary=False),
    Window(end=0.55, new_hessian=True, stationary=True),
    Window(end=0.85, new_hessian=False, stationary=True),
)
_LONGEST_WINDOW = np.diff([window.end for window in SCHEDULE]).max()
# For this share of the warm-up, a surrogate transition that lowers the risk is always accepted.
_GREEDY_UNTIL = 0.3
# After each window of the burn-in, the counts of past draws are multiplied by this.
_DISCOUNT = 0.25
# The most draws of a window that are kept to fit the surrogate, and the informed proposal.
_SURROGATE_DRAWS, _PROPOSAL_DRAWS = 45, 10

# With fewer rows than the first count, the exact risk is about as cheap as its surrogate. Between
# the two, a surrogate of all covariates is accurate enough only with a row for each term.
_SURROGATE_ROWS = (200, 1200)
# Otherwise, a surrogate of the likeliest covariates can have so many terms a row.
_TERMS_A_ROW = 0.6
# A window keeps whole draws, so a design of more terms than this gets no such partial surrogate.
_WIDEST_DESIGN = 100_000
# The surrogate is a dense matrix over at most this many terms, from blocks no wider than this.
_MOST_TERMS, _WIDEST_BLOCK = 600, 64
# The target acceptance rate of surrogate transitions, and the step size that adapts their length.
_TARGET_ACCEPTANCE, _LENGTH_GAIN = 0.5, 0.5
# Transitions of these lengths get this many exact moves each: short ones mean a poor surrogate.
_JUMPS_A_TRANSITION = (2.5, 6), (4, 0.3)

# The shares of the jumps' first three ATTEMPTS, when the often included covariates make up none,
# 45% or all of a typical model.
_SHARES = np.array([[0.92, 0.06, 0.02], [0.38, 0.31, 0.31], [0.24, 0.41, 0.35]])
# The same when no covariate can leave.
_DENSE_SHARES = np.array([0, 0.88, 0.12])
# Joint updates come on top: this many times the others, if their blocks make up a whole model.
_JOINT_UPDATES = 1.5
# Births pick from a mixture with these weights: the informed proposal, the inclusion so far, the
# marginal association with the outcome, and the prior.
_BIRTH_MIXTURE = np.array([0.45, 0.25, 0.1, 0.2])
# Exchanges are among at most so many covariates. One with less than this inclusion is rare.
_EXCHANGE_CANDIDATES, _LEAST_FREQUENT = 100, 0.03


class Work(NamedTuple):
    """The moves of one draw."""

    jumps: int
    transitions: int
    walk_length: float  # the mean number of surrogate moves in a transition
    greedy: bool = False


def _suits_full_surrogate(target: Target) -> bool:
    (least, most), design = _SURROGATE_ROWS, target.design
    return design.codes.shape[1] >= max(least, min(design.start[-1], most))


@dataclass(eq=False)
class Adaptation:
    """One chain's proposals, and the running sums that refine them."""

    marginal: InformedProposal
    visits: np.ndarray  # for each covariate, the discounted number of draws that include it
    typical_size: float
    sure_size: float  # about how many covariates never leave
    proposals: Proposals = None  # type: ignore[assignment]
    surrogate: Surrogate | None = None
    hessian: np.ndarray | None = None
    window: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)  # its draws so far
    walk_length: float = 4.0
    observed: float = 0.0  # the discounted number of draws
    iteration: int = 0

    @classmethod
    def start(cls, target: Target, pathways: csr_array | None = None) -> Self:
        """Propose the covariates, and the members of the pathways, that are strongest alone."""
        marginal, forced = marginal_proposal(target, pathways), float(target.forced.sum())
        fresh = cls(marginal, np.zeros(marginal.weight.size), 10 + forced, forced)
        fresh._adapt_proposals(target, marginal)
        return fresh

    @property
    def inclusion(self) -> np.ndarray:
        return self.visits / (self.observed or 1.0)

    @property
    def smoothed_inclusion(self) -> np.ndarray:
        """The same, but no less than the births suggest: few draws miss many rare covariates."""
        share = np.exp(self.proposals.log_birth) * (self.typical_size - self.sure_size)
        return np.maximum(self.inclusion, np.minimum(share, _LEAST_FREQUENT))

    def work(self, target: Target, effort: float) -> Work:
        """Return enough moves to make successive draws nearly independent."""
        (d, n), size = target.design.codes.shape, self.typical_size
        # The terms are for replacing the covariates that come and go, for updating the blocks that
        # never leave, and for trying some of the excluded covariates.
        updates = min(25 * self.sure_size, 2400 + 5 * self.sure_size)
        jumps = max(120 + 35 * math.sqrt(size) + updates, min(5 * d, 250 + d / 30))
        transitions, members = 0.0, d
        if self.surrogate is not None:
            members = self.surrogate.members.size
            transitions = 1 + 1500 / n + min(3 * min(members, 4 + 2 * size) / self.walk_length, 25)
        if members < d:
            # Only jumps reach the covariates that the surrogate lacks.
            share = float(np.interp(self.walk_length, _JUMPS_A_TRANSITION[0], (1, 0.35)))
            jumps *= min(max(320 / n, 0.1), share)
        elif self.surrogate is not None or _suits_full_surrogate(target):
            beside = transitions * float(np.interp(self.walk_length, *_JUMPS_A_TRANSITION))
            # A few more guard against a poor surrogate, while they are cheap.
            jumps = min(jumps, (beside or 10 * size) + min(2 + 2e3 / n, 1.2e4 / n))
        return Work(math.ceil(effort * jumps), math.ceil(effort * transitions), self.walk_length)

    def move(self, position: Position, work: Work, rng: np.random.Generator) -> np.ndarray:
        """Make jumps, then surrogate transitions. Returns the `STATISTICS`, a row for each move."""
        counts = np.zeros((len(MOVES) + 1, 2), np.int64)
        state, generator = position.boxed(), boxed(rng)
        jump(state, self.proposals, work.jumps, counts, generator)
        if self.surrogate is not None:
            position.stale = True
            plan = work.walk_length, work.transitions, work.greedy
            accepted = surrogate_transition(state, self.surrogate, *plan, generator)
            counts[-1] = work.transitions, accepted
        return counts

    def warm_up(
        self, position: Position, effort: float, length: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Make the next of `length` warm-up draws as `move` does, and adapt to it."""
        self.iteration += 1
        progress, target = self.iteration / length, position.target
        work = self.work(target, effort)._replace(greedy=progress < _GREEDY_UNTIL)
        counts = self.move(position, work, rng)
        if self.surrogate is not None:
            self.adapt_walk_length(counts[-1, 1] / counts[-1, 0])
        self._observe(target, position.included, position.theta, length)
        if due := [x for x in SCHEDULE if math.ceil(x.end * length) == self.iteration]:
            self._end_window(target, due[-1])
        return counts

    def _observe(
        self, target: Target, included: np.ndarray, theta: np.ndarray, length: int
    ) -> None:
        self.observed += 1
        self.visits += included
        wanted = _SURROGATE_DRAWS if self._surrogate_terms(target) else _PROPOSAL_DRAWS
        if self.iteration % math.ceil(_LONGEST_WINDOW * length / wanted) == 0:
            self.window.append((included.copy(), theta.copy()))
        if self.iteration > math.ceil(SCHEDULE[-1].end * length):
            self.window = []

    def _end_window(self, target: Target, window: Window) -> None:
        inclusion = self.inclusion
        self.typical_size = max(float(inclusion.sum()), 1.0)
        self.sure_size = float(np.sum(inclusion**4))
        covered = self.surrogate is not None and self.surrogate.members.size == inclusion.size
        informed = None
        if window.stationary and not covered:
            few = self.window[:: 1 + len(self.window) // (_PROPOSAL_DRAWS + 1)]
            informed = conditional_proposal(target, few)
        informed = informed or self.marginal
        if window.stationary and not target.slab.mixture.size:
            informed = with_moments(informed, target, self.window)
        self._adapt_proposals(target, informed)
        if not self._surrogate_terms(target):
            self.surrogate = None
        elif self.window:
            self.refit_surrogate(target, inclusion, window)
        self.window = []
        if not window.stationary:
            self.observed *= _DISCOUNT
            self.visits *= _DISCOUNT

    def _adapt_proposals(self, target: Target, informed: InformedProposal) -> None:
        """Mix the inclusion so far with the informed proposal, which covers every covariate."""
        inclusion, alone = self.inclusion, self.marginal.weight
        weight = np.exp(target.log_weight - target.log_weight.max())
        parts = informed.weight, np.minimum(inclusion, 0.5), alone, weight + weight.mean() / 4
        birth = np.dot(_BIRTH_MIXTURE, [part / max(part.sum(), 1e-300) for part in parts])

        least = max(_LEAST_FREQUENT, np.sort(inclusion)[:-_EXCHANGE_CANDIDATES].max(initial=0))
        frequent = (inclusion > least) * (inclusion - least)
        share = max(np.sum(frequent * np.minimum(1, 4 * inclusion)), self.sure_size) + 1
        share /= inclusion.sum() + 1
        sd = np.sqrt(np.minimum(informed.variance, 2.0))
        exchanges = make_exchanges(
            target.design, inclusion + birth, informed.mean, _EXCHANGE_CANDIDATES
        )

        def coefficients(terms: np.ndarray) -> np.ndarray:
            draws = [target.design.fold(theta)[terms] for _, theta in self.window]
            return np.reshape(draws, (len(draws), terms.size))

        archive = make_archive(target.design, inclusion + birth / 1e3, coefficients)
        self.set_proposals(target, share, exchanges, archive, birth, informed.mean, sd)

    def set_proposals(
        self,
        target: Target,
        concentration: float,
        exchanges: Exchanges,
        archive: Archive,
        *distributions: np.ndarray,
    ) -> None:
        """`concentration` is the share of a typical model that is in often included covariates."""
        shares = np.array([np.interp(concentration, (0, 0.45, 1), x) for x in _SHARES.T])
        shares = _DENSE_SHARES if target.forced.all() else shares
        joint = _JOINT_UPDATES * min(archive.covariates.size / self.typical_size, 1) ** 2
        # The model size has a standard deviation near the root of the number of covariates that
        # come and go. A birth or death changes it by a fraction of that.
        batch = 1 + int(math.sqrt(max(self.typical_size - self.sure_size, 0)) / 2.5)
        self.proposals = make_proposals(
            target, np.r_[shares, joint], batch, exchanges, archive, *distributions
        )

    def adapt_walk_length(self, acceptance: float, weight: float = 1.0) -> None:
        """Take a Robbins-Monro step in the log of the length, toward the target acceptance rate."""
        longest = 2.0 * self.surrogate.members.size if self.surrogate else 1.0
        step = _LENGTH_GAIN * (weight * (acceptance - _TARGET_ACCEPTANCE))
        self.walk_length = min(max(self.walk_length * math.exp(step), 1.0), longest)

    def _surrogate_terms(self, target: Target) -> int:
        """How many terms the surrogate may have: none, unless twice a typical model's fit in."""
        if _suits_full_surrogate(target):
            return _MOST_TERMS
        (d, n), terms = target.design.codes.shape, target.design.start[-1]
        most = min(int(_TERMS_A_ROW * n), _MOST_TERMS)
        fits = most >= 2 * self.typical_size * terms / d
        return most if fits and n >= _SURROGATE_ROWS[0] and terms <= _WIDEST_DESIGN else 0

    def refit_surrogate(self, target: Target, inclusion: np.ndarray, window: Window) -> None:
        if window.new_hessian or self.surrogate is None:
            widths, hessian = np.diff(target.design.start), None
            best = np.argsort(-(inclusion + np.exp(self.proposals.log_birth)), kind="stable")
            best = best[widths[best] <= _WIDEST_BLOCK]
            members = np.sort(best[np.cumsum(widths[best]) <= self._surrogate_terms(target)])
        else:
            members, hessian = self.surrogate.members, self.hessian
        if members.size:
            draws = self.window if window.stationary else self.window[-2:]
            # A short warm-up can miss a strong covariate while a correlated one is in its place.
            likely = np.maximum(inclusion, self.marginal.weight)
            fitted = fit_surrogate(target, members, draws, likely, hessian, window.stationary)
            self.surrogate, self.hessian = fitted or (None, None)
