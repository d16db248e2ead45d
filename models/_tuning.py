"""What a chain learns in its warm-up: where to propose jumps, and how to leap."""

from dataclasses import dataclass, field

import numpy as np
from pymc.step_methods.state import equal_dataclass_values

from concordant.models._basis import ranges
from concordant.models._chain import Chain, Target
from concordant.models._jumps import Proposals, jump, make_proposals
from concordant.models._leaps import Surrogate, leap
from concordant.models._surrogate import Curvature, fit_surrogate, term_products

# Below this many rows the exact risk is about as cheap as its surrogate.
_LEAST_ROWS_TO_LEAP = 320
# The surrogate is a dense matrix over at most this many terms, from blocks no wider than this.
_MOST_TERMS, _WIDEST_BLOCK = 600, 64
# Shares of birth, death, swap and nudge.
_SHARES = np.array([0.27, 0.27, 0.26, 0.2])
# Warm-up draws that the starting proposals count for.
_PRIOR_DRAWS = 5.0
_LEAP_ACCEPTANCE = 0.52
_JUMPS_A_LEAP = 0.3


def marginal_strength(target: Target) -> tuple[np.ndarray, np.ndarray]:
    """Return each term's association with the labels, as a z-score, and each block's total."""
    n, start = target.design.codes.shape[1], target.design.start
    label = (np.arange(n) < target.n_positive).astype(float)
    contrast = (label - label.mean()) / (label.std() * np.sqrt(n))
    z = term_products(target.design, np.arange(start.size - 1), contrast)
    return z, np.add.reduceat(z * z, start[:-1])


@dataclass(eq=False)
class Tuning:
    """One chain's proposals, and the running sums that refine them."""

    first_appeal: np.ndarray
    first_mean: np.ndarray
    proposals: Proposals
    visits: np.ndarray
    moments: np.ndarray  # sums of the included coefficients and of their squares
    surrogate: Surrogate | None = None
    curvature: Curvature | None = None
    window: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    leap_length: float = 4.0
    typical_size: float = 10.0
    observed: float = 0.0
    iteration: int = 0

    @classmethod
    def start(cls, target: Target) -> "Tuning":
        """Aim at the covariates that are strongest on their own."""
        z, strength = marginal_strength(target)
        rank = (-(strength / 2 + target.log_weight)).argsort(kind="stable").argsort()
        by_rank, by_weight = 1 / (rank + 5.0), np.exp(target.log_weight - target.log_weight.max())
        appeal = 0.5 * by_rank / by_rank.sum() + 0.3 * by_weight / by_weight.sum() + 0.1 / rank.size
        mean = np.clip(z / 4, -1, 1)
        proposals = make_proposals(appeal, mean, np.ones(z.size))
        sums = np.zeros(rank.size), np.zeros((2, z.size))
        return cls(appeal, mean, proposals, *sums, typical_size=10.0 + target.forced.sum())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tuning) and equal_dataclass_values(vars(self), vars(other))

    def workload(self, target: Target, effort: float) -> tuple[int, int]:
        """Return the numbers of jumps and of leaps that make one draw."""
        d, n = target.design.codes.shape
        size, leaps = self.typical_size, 0.0
        jumps = max(150 + min(25 * size, 2400 + 5 * size), min(10 * d, 600 + d / 16))
        if n >= _LEAST_ROWS_TO_LEAP:
            members = d if self.surrogate is None else self.surrogate.members.size
            if self.surrogate is not None:
                leaps = 1 + 3 * min(members, 4 + 2 * size) / self.leap_length
            if members == d or self.surrogate is None:
                jumps = min(jumps, 2 + (_JUMPS_A_LEAP * leaps or 10 * size) + 5e3 / n)
            else:
                jumps *= max(0.1, _LEAST_ROWS_TO_LEAP / n)
        return int(np.ceil(effort * jumps)), int(np.ceil(effort * leaps))

    def advance(
        self, target: Target, chain: Chain, effort: float, warm_up: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Make one draw's moves, learning from them if a warm-up of `warm_up` draws is under way.

        Returns the moves tried and accepted: a row for each of `MOVES`, and one for leaps.
        """
        progress = (self.iteration + 1) / warm_up if warm_up else 1.0
        if progress < 0.15:
            # A warm start lets the chains part ways before they settle.
            target = target._replace(pair_cost=target.pair_cost * (0.25 + 5 * progress))
        tally = np.zeros((5, 2), dtype=np.int64)
        jumps, leaps = self.workload(target, effort)
        jump(target, chain, self.proposals, _SHARES, jumps, tally, rng)
        if self.surrogate is not None:
            greedy = progress < 0.3
            accepted = leap(target, chain, self.surrogate, self.leap_length, leaps, greedy, rng)
            tally[4] = leaps, accepted
            if warm_up:
                gain = 0.6 if greedy else 0.25
                length = self.leap_length * np.exp(gain * (accepted / leaps - _LEAP_ACCEPTANCE))
                self.leap_length = float(np.clip(length, 1, 4 * self.surrogate.members.size))
        if warm_up:
            self._learn(target, chain, warm_up)
        return tally

    def _learn(self, target: Target, chain: Chain, warm_up: int) -> None:
        start, active = target.design.start, chain.active[: chain.size[0]]
        terms = ranges(start[active], start[active + 1] - start[active])
        self.iteration += 1
        self.observed += 1
        self.visits[active] += 1
        self.moments[0, terms] += chain.theta[terms]
        self.moments[1, terms] += chain.theta[terms] ** 2
        leaping = chain.score.size >= _LEAST_ROWS_TO_LEAP
        if leaping and (
            self.iteration < 0.3 * warm_up or self.iteration % (1 + warm_up // 50) == 0
        ):
            self.window.append((chain.included.copy(), chain.theta.copy()))

        # Early reviews are Newton steps toward the cone; later ones average over it.
        reviews = np.ceil(warm_up * np.array([0.02, 0.05, 0.1, 0.16, 0.22, 0.3, 0.55, 0.85]))
        if not (due := np.flatnonzero(reviews == self.iteration)).size:
            return
        review, inclusion = due[-1], self.visits / self.observed
        self.typical_size = max(float(inclusion.sum()), 1.0)
        self._aim(start, inclusion)
        if leaping and self.window:
            self._refit(target, inclusion, review)
        self.window = []
        if review < 6:
            # Forget most of the way here.
            self.observed /= 4
            self.visits /= 4
            self.moments /= 4

    def _aim(self, start: np.ndarray, inclusion: np.ndarray) -> None:
        seen = np.repeat(self.visits, np.diff(start))
        mean = (self.moments[0] + _PRIOR_DRAWS * self.first_mean) / (seen + _PRIOR_DRAWS)
        scatter = self.moments[1] - 2 * mean * self.moments[0] + seen * mean**2
        sd = np.sqrt((scatter + _PRIOR_DRAWS) / (seen + _PRIOR_DRAWS))
        doubt = np.minimum(inclusion, 0.5)
        appeal = self.first_appeal + doubt / max(doubt.sum(), 1e-9)
        self.proposals = make_proposals(appeal, mean, np.minimum(sd, 1.5))

    def _refit(self, target: Target, inclusion: np.ndarray, review: int) -> None:
        curvature = self.curvature if review not in (2, 5, 7) else None
        if curvature is None:
            widths = np.diff(target.design.start)
            best = np.argsort(-(inclusion + self.first_appeal), kind="stable")
            best = best[widths[best] <= _WIDEST_BLOCK]
            members = np.sort(best[np.cumsum(widths[best]) <= _MOST_TERMS])
        else:
            members = curvature.members
        if members.size:
            draws = self.window if review > 5 else self.window[-2:]
            most_rows = 50_000 if review == 7 else 10_000
            fitted = fit_surrogate(target, members, draws, inclusion, curvature, most_rows)
            self.surrogate, self.curvature = fitted or (None, None)
