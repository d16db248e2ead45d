"""Counting the pairs that a score puts in the wrong order.

Scores are laid out with the positive rows first. A pair is discordant when its negative row
scores higher than its positive row, and a tie counts one half.

The count is exact and takes linear time. Only the range where the classes overlap holds
discordant pairs, so that range is cut into buckets: pairs in different buckets are counted from
a histogram, and the few that share a bucket are compared one by one. When outliers or near ties
crowd a bucket, sorting takes over.
"""

import numpy as np

from concordant.models._compile import inner, kernel, lean, reordering

# Comparisons per row past which sorting beats comparing within buckets.
_CROWDED = 24


@kernel
def new_buckets(n: int) -> np.ndarray:
    """Allocate the scratch space that `count_discordant` needs for `n` rows."""
    return np.zeros((6, n + 4), dtype=np.uint32)


@inner
def _count_by_sorting(positive: np.ndarray, negative: np.ndarray) -> float:
    ordered = np.sort(positive)
    below, not_above, twice = 0, 0, 0
    for value in np.sort(negative):
        while below < ordered.size and ordered[below] < value:
            below += 1
        while not_above < ordered.size and ordered[not_above] <= value:
            not_above += 1
        twice += below + not_above
    return twice / 2


@reordering
def _overlap(positive: np.ndarray, negative: np.ndarray) -> tuple[float, float]:
    low, high = positive[0], negative[0]
    for i in range(positive.size):
        low = positive[i] if positive[i] < low else low
    for i in range(negative.size):
        high = negative[i] if negative[i] > high else high
    return low, high


@lean
def count_discordant(score: np.ndarray, n_positive: int, limit: float, work: np.ndarray) -> float:
    """Count discordant pairs, or return infinity as soon as they are known to exceed `limit`."""
    low, high = _overlap(score[:n_positive], score[n_positive:])
    if low > high:
        return 0.0
    n, split, one = np.uint64(score.size), np.uint64(n_positive), np.uint32(1)
    width = (score.size - 1) / (high - low)
    if not 0 < width < np.inf:
        return _count_by_sorting(score[:n_positive], score[n_positive:])

    # The loops have no branches on the data, which the processor could not predict.
    # By row: its bucket, the positive put there before it, and whether those so far differ.
    bucket, previous, mixed = work[0], work[1], work[2]
    # By bucket: its last positive, or `split` for none, and the number of positives in lower ones.
    last, below, doubtful = work[3], work[4], work[5]
    # Bucket 0 holds only negatives below every positive, and the last only the reverse.
    for i in range(n):
        bucket[i] = np.int32(min(max(0.0, (score[i] - low) * width + 1.0), score.size + 1.0))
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
        doubtful[sharing] = i
        sharing += np.uint64(shares)

    # One comparison settles a bucket whose positives are all equal.
    twice, comparisons, left = np.int64(0), np.int64(0), np.uint64(0)
    for position in range(sharing):
        i = doubtful[position]
        b = bucket[i]
        other, company = last[b], np.int64(below[b + one]) - np.int64(below[b])
        unsettled = np.int64(mixed[other]) * company
        twice += (company - unsettled) * ((score[other] < score[i]) + (score[other] <= score[i]))
        comparisons += unsettled
        doubtful[left] = i
        left += np.uint64(unsettled > 0)
    if comparisons > _CROWDED * n:
        return _count_by_sorting(score[:n_positive], score[n_positive:])
    for position in range(left):
        i = doubtful[position]
        b = bucket[i]
        other = last[b]
        for _ in range(below[b + one] - below[b]):
            twice += (score[other] < score[i]) + (score[other] <= score[i])
            other = previous[other]
    return certain + twice / 2


@kernel
def sorted_risk(score: np.ndarray, n_positive: int) -> float:
    """Return L_n for scores whose positive rows come first; NaN if any score is NaN."""
    n = score.size
    if np.isnan(score).any():
        return np.nan
    return 2 * count_discordant(score, n_positive, np.inf, new_buckets(n)) / (n * (n - 1))
