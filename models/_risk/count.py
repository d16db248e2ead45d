"""The discordance of a score: the weight of the compared pairs that it puts in the wrong order.

The count is exact. Two plain classes take linear time, a small stratum is quickest pair by pair,
a middling one likewise on rounded scores, and anything else takes a sort and a binary indexed tree.
"""

import math
from typing import NamedTuple

import numpy as np

from .._support.compile import helper, kernel
from .few_rows import PADDING, count_by_keys
from .outcome import Outcome, Response
from .two_classes import GAVE_UP, count_two_classes

# Comparing all pairs beats sorting up to about this many rows: on scores, and on rounded ones.
_FEW_ROWS, _FEW_KEYS = 24, 750
# A run this short is left to an insertion sort.
_SHORT_RUN = 16


class Scratch(NamedTuple):
    """Space for counting, so that a move allocates nothing."""

    places: np.ndarray
    sums: np.ndarray
    scores: np.ndarray
    keys: np.ndarray


@kernel
def new_scratch(n: int) -> Scratch:
    places, keys = np.empty((6, n + 4), np.uint32), np.empty(n + PADDING, np.int16)
    return Scratch(places, np.empty(4 * n + 4), np.empty(n), keys)


@helper
def _count_pair_by_pair(outcome: Outcome, score: np.ndarray, first: int, end: int) -> float:
    level, twice = outcome.level, 0.0
    for i in range(np.uint64(first), np.uint64(end - 1)):
        beaten = 0.0
        for j in range(i + np.uint64(1), np.uint64(end)):
            wrong = (score[j] > score[i]) + (score[j] >= score[i])
            beaten += outcome.trail[j] * (wrong * (level[j] > level[i]))
        twice += outcome.lead[i] * beaten
    return twice / 2


@helper(inline=False)
def _sort_rows(score: np.ndarray, first: int, end: int, places: np.ndarray) -> None:
    """Write the rows first:end into that part of `places[0]`, by score; ties keep their order.

    It is a bucket sort with as many buckets as rows. A bucket with many rows is split again.
    """
    order, spare, bucket, filled, crowded = places[0], places[1], places[2], places[3], places[4]
    for i in range(first, end):
        order[i] = i
    crowded[0], crowded[1], waiting, one = first, end, 2, np.uint32(1)
    while waiting:
        waiting -= 2
        left, right = np.uint64(crowded[waiting]), np.uint64(crowded[waiting + 1])
        low = high = score[order[left]]
        for i in range(left, right):
            spare[i], filled[i] = order[i], 0
            low, high = min(low, score[order[i]]), max(high, score[order[i]])
        if not low < high:
            continue
        width = (right - left - 1.0) / (high - low)
        for i in range(left, right):
            value = score[spare[i]]
            # A range that overflows is split at its lowest value.
            step = (value - low) * width if 0 < width < np.inf else 1.0 * (value > low)
            bucket[i] = left + np.uint64(np.int32(step if 0 < step < right - left else 0.0))
            filled[bucket[i]] += one
        at = left
        for b in range(left, right):
            size, filled[b] = filled[b], at
            if size > _SHORT_RUN:
                crowded[waiting], crowded[waiting + 1] = at, at + size
                waiting += 2
            at += size
        for i in range(left, right):
            order[filled[bucket[i]]] = spare[i]
            filled[bucket[i]] += one
    for k in range(first + 1, end):
        row, place = order[k], k
        while place > first and score[order[place - 1]] > score[row]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = row


@helper
def _count_sorted(
    outcome: Outcome, score: np.ndarray, first: int, end: int, scratch: Scratch
) -> float:
    """Go up the sorted rows, and count for each the lower-scoring ones that should outscore it."""
    level, tree, depth, one = outcome.level, scratch.sums, 0, np.uint64(1)
    while 1 << depth <= level[end - 1]:
        depth += 1
    # A binary tree over the levels: each node holds the `lead` of the rows passed beneath it.
    for node in range(2 << depth):
        tree[node] = 0.0
    total, previous, tied, tied_above = 0.0, scratch.places[0, first], 0.0, 0.0
    for row in scratch.places[0, first:end]:
        leaf, lead, above = np.uint64((1 << depth) + level[row]), outcome.lead[row], 0.0
        for _ in range(depth):
            above += tree[leaf ^ one] * np.int64(leaf & one)
            tree[leaf] += lead
            leaf >>= one
        if score[row] != score[previous]:
            tied, tied_above = 0.0, 0.0
        elif level[row] != level[previous]:
            tied_above = tied
        total += outcome.trail[row] * (above - tied_above / 2)
        previous, tied = row, tied + lead
    return total


@helper(inline=False)
def count(outcome: Outcome, score: np.ndarray, limit: float, scratch: Scratch) -> float:
    """Return the discordance, or anything larger as soon as it is known to exceed `limit`."""
    if outcome.n_high:
        found = count_two_classes(score, outcome.n_high, limit, scratch.places)
        if found != GAVE_UP:
            return found
    for i in range(outcome.rows.size):
        scratch.scores[i] = score[outcome.rows[i]]
    score, total = scratch.scores if outcome.rows.size else score, 0.0
    for s in range(outcome.strata.size - 1):
        first, end = outcome.strata[s], outcome.strata[s + 1]
        found = GAVE_UP
        if end - first <= _FEW_ROWS:
            found = _count_pair_by_pair(outcome, score, first, end)
        elif end - first <= _FEW_KEYS:
            found = count_by_keys(outcome, score, first, end, scratch.keys)
        if found == GAVE_UP:
            _sort_rows(score, first, end, scratch.places)
            found = _count_sorted(outcome, score, first, end, scratch)
        total += found
    return total


@kernel
def discordance(outcome: Outcome, score: np.ndarray) -> float:
    """Return the discordance of scores in the outcome's order; NaN if any score is NaN."""
    if score.size != outcome.level.size - outcome.rows.size // 2:
        raise ValueError("The score must have one value for each row of the outcome.")
    for value in score:
        if value != value:
            return np.nan
    return count(outcome, score, math.inf, new_scratch(outcome.level.size))


def count_pairs(
    response: Response, score: np.ndarray, kept: np.ndarray | None = None
) -> tuple[float, float]:
    """Return the discordance and the weight of all pairs, among the rows that are `kept`."""
    outcome, score = response.outcome, np.asarray(score, np.float64)[response.order]
    if kept is None:
        return discordance(outcome, score), outcome.n_pairs
    kept = kept[response.order]
    outcome = outcome._replace(lead=outcome.lead * kept, trail=outcome.trail * kept, n_high=0)
    # A constant score ties every pair.
    return discordance(outcome, score), 2 * discordance(outcome, np.zeros(score.size))


def concordance(response: Response, score: np.ndarray) -> float:
    """Return the share of compared pairs in the right order: the AUC, or Harrell's C."""
    wrong, pairs = count_pairs(response, score)
    if not pairs > 0:
        raise ValueError("No pair of rows can be compared, so the concordance is undefined.")
    return 1 - wrong / pairs
