"""What the grouped prior and the horseshoe gain, and what they and a user's own model cost."""

import numpy as np
from scipy.special import expit

_PATHWAYS, _MEMBERS, _EFFECTS, _ROWS = 30, 40, 20, 120


def pathway_truth(n: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Independent columns. The first 20 have equal effects, whose sum has a deviation of 3."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, _PATHWAYS * _MEMBERS))
    effects = rng.choice([-3.0, 3.0], _EFFECTS) / np.sqrt(_EFFECTS)
    return X, rng.random(n) < expit(X[:, :_EFFECTS] @ effects)
