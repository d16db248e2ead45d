"""Jumps between models, one covariate at a time.

A birth adds a covariate, picked by its appeal, with coefficients from its own proposal. A death
drops one of the included covariates, a swap does both, and a nudge perturbs or redraws a block.
Each is a Metropolis-Hastings move on the exact risk, whatever the proposals are.
"""

import math
from typing import NamedTuple

import numpy as np

from concordant.models._chain import (
    Chain,
    Lottery,
    Target,
    accept,
    change_block,
    copy_into,
    discordance_limit,
    draw_slab,
    log_spherical,
    make_lottery,
    pick,
    pick_weighted,
    sum_of_squares,
)
from concordant.models._compile import hot

MOVES = ("birth", "death", "swap", "nudge")
BIRTH, DEATH, SWAP, NUDGE = range(4)


class Proposals(NamedTuple):
    """Where births and swaps aim."""

    lottery: Lottery  # picks a covariate by its appeal
    log_appeal: np.ndarray
    mean: np.ndarray  # by term; a new block is mean + sd * a draw from the slab
    sd: np.ndarray


def make_proposals(appeal: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> Proposals:
    return Proposals(make_lottery(appeal), np.log(appeal / appeal.sum()), mean, sd)


@hot
def _log_importance(
    block: np.ndarray, first: int, mean: np.ndarray, sd: np.ndarray, df: float
) -> float:
    """Log of the slab's density over the proposal's, at one block."""
    square, volume = 0.0, 1.0
    log_volume = 0.0
    for t in range(block.size):
        square += ((block[t] - mean[first + t]) / sd[first + t]) ** 2
        volume *= sd[first + t]
        if t % 16 == 15:  # often enough to stay in range, and logs are dear
            log_volume += math.log(volume)
            volume = 1.0
    slab = log_spherical(sum_of_squares(block), block.size, df)
    return slab - log_spherical(square, block.size, df) + log_volume + math.log(volume)


@hot
def jump(
    target: Target,
    chain: Chain,
    proposals: Proposals,
    shares: np.ndarray,
    attempts: int,
    tally: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Attempt moves, counting in `tally[move]` those tried and those accepted."""
    design, n_positive, pair_cost, log_size, log_weight, forced, df = target
    included, theta, active, size, score, discordant, trial, shift, room, _ = chain
    start = design.start
    lottery, log_appeal, mean, sd = proposals
    thresholds = shares[0], shares[0] + shares[1], 1 - shares[3]

    for _ in range(attempts):
        k, u = size[0], rng.random()
        move = (u > thresholds[0]) + (u > thresholds[1]) + (u > thresholds[2])
        slot, old, new = k, -1, -1
        if move != BIRTH:
            if k == 0:
                continue
            slot = pick(rng, k)
            old = active[slot]
            if move == NUDGE:
                new = old
            elif forced[old]:
                continue
        if move == BIRTH or move == SWAP:
            new = pick_weighted(lottery, rng)
            if included[new]:
                continue
        tally[move, 0] += 1
        from_term, to_term = start[max(old, 0)], start[max(new, 0)]
        leaving = theta[from_term : start[old + 1]]
        arriving = room[: start[new + 1] - to_term]

        log_ratio = 0.0
        local = move == NUDGE and rng.random() < 0.6
        if local:
            stride = 0.2 + 1.2 * rng.random()
            for t in range(arriving.size):
                arriving[t] = leaving[t] + stride * sd[to_term + t] * rng.standard_normal()
        carried = move == SWAP and leaving.size == arriving.size and rng.random() < 0.5
        if carried:
            # Correlated covariates play the same part, up to the sign of each term.
            for t in range(arriving.size):
                opposed = (mean[from_term + t] < 0) != (mean[to_term + t] < 0)
                arriving[t] = -leaving[t] if opposed else leaving[t]
        elif local:
            log_ratio += log_spherical(sum_of_squares(arriving), arriving.size, df)
            log_ratio -= log_spherical(sum_of_squares(leaving), leaving.size, df)
        else:
            if new >= 0:
                draw_slab(arriving, df, rng)
                for t in range(arriving.size):
                    arriving[t] = mean[to_term + t] + sd[to_term + t] * arriving[t]
                log_ratio += _log_importance(arriving, to_term, mean, sd, df)
            if old >= 0:
                log_ratio -= _log_importance(leaving, from_term, mean, sd, df)
        if new >= 0:
            log_ratio += log_weight[new] - log_appeal[new]
        if old >= 0:
            log_ratio -= log_weight[old] - log_appeal[old]
        if move == BIRTH:
            log_ratio += log_size[k + 1] - log_size[k] - math.log(k + 1)
        elif move == DEATH:
            log_ratio += log_size[k - 1] - log_size[k] + math.log(k)

        limit = discordance_limit(pair_cost, discordant[0], log_ratio, rng)
        if not limit >= 0:
            continue
        if move == SWAP:
            change_block(trial, score, design, old, leaving, room[:0], shift)
            change_block(trial, trial, design, new, room[:0], arriving, shift)
        else:
            change_block(trial, score, design, max(old, new), leaving, arriving, shift)
        if not accept(chain, n_positive, limit):
            continue

        tally[move, 1] += 1
        if old >= 0 and move != NUDGE:
            included[old] = 0
            draw_slab(leaving, df, rng)
        if new >= 0:
            included[new] = 1
            active[slot] = new
            copy_into(theta[to_term:], arriving)
        if move == BIRTH:
            size[0] = k + 1
        elif move == DEATH:
            active[slot] = active[k - 1]
            size[0] = k - 1
