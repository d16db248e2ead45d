"""Confidence intervals for a proportion."""

import numpy as np
from scipy.special import ndtri

Z_95 = float(ndtri(0.975))


def wilson(share: float, n: float, z: float = Z_95) -> tuple[float, float]:
    """Return Wilson's score interval for a proportion `share` of `n` independent trials."""
    centre, half = share + z**2 / (2 * n), z * np.sqrt((share * (1 - share) + z**2 / (4 * n)) / n)
    lower, upper = np.clip(np.array([centre - half, centre + half]) / (1 + z**2 / n), 0, 1)
    return float(min(lower, share)), float(max(upper, share))
