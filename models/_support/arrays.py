"""Small pieces of arithmetic that several layers need."""

import numpy as np
from scipy.special import gammaln


def ranges(first: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Join the ranges that begin at `first` and have the given lengths."""
    ends = np.cumsum(lengths)
    return np.repeat(first - ends + lengths, lengths) + np.arange(ends[-1] if ends.size else 0)


def log_choose(n: int) -> np.ndarray:
    """Return log C(n, k) for k = 0, ..., n."""
    k = np.arange(n + 1)
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
