"""The count of discordant pairs between two classes, in linear time and without sorting.

Only the range where the classes overlap holds discordant pairs, so that range is cut into buckets:
pairs in different buckets are counted from a histogram, and the few that share a bucket are
compared one by one. The positive rows come first.
"""

import numpy as np

from .._support.compile import helper

# Comparisons per row past which sorting beats comparing within buckets.
_MOST_COMPARISONS = 12
# The result when outliers or near ties overfill a bucket, so that the caller must sort.
GAVE_UP = -1.0


@helper(reorder=True)
def overlap(positive: np.ndarray, negative: np.ndarray) -> tuple[float, float]:
    """Return the least value of the first array, and the greatest of the second."""
    low, high = positive[0], negative[0]
    for i in range(positive.size):
        low = positive[i] if positive[i] < low else low
    for i in range(negative.size):
        high = negative[i] if negative[i] > high else high
    return low, high


@helper(inline=False)
def count_two_classes(score: np.ndarray, n_positive: int, limit: float, work: np.ndarray) -> float:
    """Count discordant pairs, or return infinity as soon as they are known to exceed `limit`."""
    low, high = overlap(score[:n_positive], score[n_positive:])
    if low > high:
        return 0.0
    n, split, one = np.uint64(score.size), np.uint64(n_positive), np.uint32(1)
    width = (score.size - 1) / (high - low)
    if not 0 < width < np.inf:
        return GAVE_UP

    # The loops have no branches on the data, which the processor could not predict.
    # By row: its bucket, the positive put there before it, and whether those so far differ.
    bucket, previous, mixed = work[0], work[1], work[2]
    # By bucket: its last positive, or `split` for none, and the number of positives in lower ones.
    last, below, undecided = work[3], work[4], work[5]
    # Bucket 0 holds only negatives below every positive, and the last only the reverse.
    for i in range(n):
        place = (score[i] - low) * width + 1.0
        place = place if place > 0 else 0.0
        bucket[i] = np.int32(place if place < score.size + 1.0 else score.size + 1.0)
    for b in range(n + np.uint64(3)):
        below[b] = 0
    for i in range(split):
        below[bucket[i] + one] += one
    total = np.uint32(0)
    for b in range(n + np.uint64(3)):
        total += below[b]
        below[b] = total
    certain = np.int64(0)
    for i in range(split, n):
        certain += np.int64(below[bucket[i]])
    if certain > limit:
        return np.inf

    for b in range(n + np.uint64(2)):
        last[b] = split
    mixed[split], sharing = 0, np.uint64(0)
    for i in range(split):
        b = bucket[i]
        other = last[b]
        differs = mixed[other] | np.uint32((other != split) & (score[other] != score[i]))
        previous[i], last[b], mixed[i] = other, i, differs
    for i in range(split, n):
        shares = last[bucket[i]] != split
        undecided[sharing] = i
        sharing += np.uint64(shares)

    # One comparison settles a bucket whose positives are all equal.
    twice, comparisons, left = np.int64(0), np.int64(0), np.uint64(0)
    for position in range(sharing):
        i = undecided[position]
        b = bucket[i]
        other, n_sharing = last[b], np.int64(below[b + one]) - np.int64(below[b])
        unsettled = np.int64(mixed[other]) * n_sharing
        twice += (n_sharing - unsettled) * ((score[other] < score[i]) + (score[other] <= score[i]))
        comparisons += unsettled
        undecided[left] = i
        left += np.uint64(unsettled > 0)
    if comparisons > _MOST_COMPARISONS * n:
        return GAVE_UP
    for position in range(left):
        i = undecided[position]
        b = bucket[i]
        other = last[b]
        for _ in range(below[b + one] - below[b]):
            twice += (score[other] < score[i]) + (score[other] <= score[i])
            other = previous[other]
    return certain + twice / 2
