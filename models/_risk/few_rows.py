"""The count of discordant pairs among a few hundred rows, by comparing all of them.

Scores are rounded to 16 bits, which the processor compares sixteen at a time. Rounding keeps their
order, so only a row whose key equals another's needs its exact score.
"""

import numpy as np

from .._support.compile import helper
from .outcome import Outcome
from .two_classes import GAVE_UP, overlap

# The keys are padded to a multiple of this, so that the vectorised loop has no remainder.
PADDING = 64
_HIGHEST_KEY = 32_000
# Exact comparisons per row past which sorting is quicker.
_MOST_COMPARISONS = 16


@helper(inline=False)
def count_by_keys(
    outcome: Outcome, score: np.ndarray, first: int, end: int, keys: np.ndarray
) -> float:
    """Count among the rows first:end; give up if they have weights, or many ties."""
    low, high = overlap(score[first:end], score[first:end])
    width, level, weighted = 2 * _HIGHEST_KEY / (high - low), outcome.level, False
    if not 0 < width < np.inf:
        return GAVE_UP
    for i in range(np.uint64(first), np.uint64(end)):
        keys[i] = np.int32((score[i] - low) * width) - _HIGHEST_KEY
        weighted |= outcome.trail[i] != 1
    if weighted:
        return GAVE_UP
    for i in range(end, end + PADDING):
        keys[i] = -_HIGHEST_KEY - 1
    total, later, comparisons = 0.0, first, 0
    for i in range(first, end):
        if outcome.lead[i] > 0:
            while later < end and level[later] <= level[i]:
                later += 1
            own, at, above, equal = keys[i], np.uint64(later), np.int16(0), np.int16(0)
            for j in range(np.uint64((end - later + PADDING - 1) & -PADDING)):
                above = np.int16(above + (keys[at + j] > own))
                equal = np.int16(equal + (keys[at + j] == own))
            twice = 2 * int(above)
            if equal:
                twice, comparisons = 0, comparisons + end - later
                if comparisons > _MOST_COMPARISONS * (end - first):
                    return GAVE_UP
                for j in range(at, np.uint64(end)):
                    twice += (score[j] > score[i]) + (score[j] >= score[i])
            total += outcome.lead[i] * twice
    return total / 2
