"""Counting the pairs that a score puts in the wrong order.

Scores are laid out with the positive rows first. A pair is discordant when its negative row
scores higher than its positive row, and a tie counts one half.

The count is exact and takes linear time. Only the range where the classes overlap holds
discordant pairs, so that range is cut into buckets: pairs in different buckets are counted from
a histogram, and the few that share a bucket are compared one by one. When ties or outliers crowd
a bucket, sorting takes over.
"""

import numpy as np

from concordant.models._compile import hot, kernel, reordering

# Comparisons per row past which sorting beats comparing within buckets.
_CROWDED = 24


@kernel
def new_buckets(n: int) -> np.ndarray:
    """Allocate the scratch space that `count_discordant` needs for `n` rows."""
    return np.empty((5, n + 4), dtype=np.uint32)


@kernel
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


@hot
def count_discordant(score: np.ndarray, n_positive: int, limit: float, work: np.ndarray) -> float:
    """Count discordant pairs, or return infinity as soon as they are known to exceed `limit`."""
    n = score.size
    low, high = _overlap(score[:n_positive], score[n_positive:])
    if low > high:
        return 0.0
    top = n  # the last bucket of the overlap
    width = (top - 1) / (high - low)
    if not 0 < width < np.inf:
        return _count_by_sorting(score[:n_positive], score[n_positive:])

    # Bucket 0 holds only negatives below every positive; bucket top + 1 only the reverse.
    for i in range(n):
        work[0, i] = np.int32(min(max((score[i] - low) * width + 1.0, 0.0), top + 1.0))
    # Row 1 becomes the number of positives below each bucket; rows 2 and 3 chain its members.
    for b in range(top + 3):
        work[1, b] = 0
    for i in range(n_positive):
        b = work[0, i]
        work[1, b + np.uint32(1)] += 1
        work[3, i] = work[2, b]
        work[2, b] = i
    total = np.uint32(0)
    for b in range(top + 3):
        total += work[1, b]
        work[1, b] = total

    certain, doubtful, sharing = np.int64(0), np.int64(0), np.uint64(0)
    for i in range(np.uint64(n_positive), np.uint64(n)):
        b = work[0, i]
        below = np.int64(work[1, b])
        beside = np.int64(work[1, b + np.uint32(1)]) - below
        certain += below
        doubtful += beside
        work[4, sharing] = i
        sharing += np.uint64(beside > 0)
    if certain > limit:
        return np.inf
    if doubtful > _CROWDED * n:
        return _count_by_sorting(score[:n_positive], score[n_positive:])

    twice = 0
    for position in range(sharing):
        i = work[4, position]
        b = work[0, i]
        other = work[2, b]
        for _ in range(work[1, b + np.uint32(1)] - work[1, b]):
            twice += (score[other] < score[i]) + (score[other] <= score[i])
            other = work[3, other]
    return certain + twice / 2


@kernel
def sorted_risk(score: np.ndarray, n_positive: int) -> float:
    """Return L_n for scores whose positive rows come first; NaN if any score is NaN."""
    n = score.size
    if np.isnan(score).any():
        return np.nan
    return 2 * count_discordant(score, n_positive, np.inf, new_buckets(n)) / (n * (n - 1))
