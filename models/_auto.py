"""The rules behind "auto": lambda and the prior, from the pilot's cross-validation."""

import numpy as np
from scipy.special import expit, ndtri

from concordant.models._pilot import Pilot
from concordant.models._priors import BetaBinomial, Prior

# The matched lambda diverges as the AUC nears one, where the pilot's estimate is least sure.
_HIGHEST_AUC = 0.95
# Among more covariates than rows: the range of a sparse prior's size, and a diffuse one's.
_FEW, _SEVERAL, _MANY = 8, 20, 120
_HEAVY_TAILS = 4


def matched_temperature(auc: float, prevalence: float) -> float:
    """Return the lambda / n at which the risk curves as much as a logistic likelihood does.

    The scores are taken to be normal in each class, with unit variance and this AUC.
    """
    gap = np.sqrt(2) * ndtri(auc)
    nodes, weights = np.polynomial.hermite_e.hermegauss(41)
    # E[p (1 - p)] is the prevalence times the mean of 1 - p over the positive rows.
    log_odds = gap * (nodes + gap / 2) + np.log(prevalence / (1 - prevalence))
    information = prevalence * (weights @ expit(-log_odds)) / weights.sum()
    overlap = np.exp(-(gap**2) / 4) / np.sqrt(2 * np.pi)
    return float(gap * information / (np.sqrt(2) * prevalence * (1 - prevalence) * overlap))


def choose_temperature(pilot: Pilot, n_positive: int, n: int, d: int) -> float:
    """Follow the held-out AUC, and allow for the pull of a prior over many covariates."""
    matched = matched_temperature(float(np.clip(pilot.auc.max(), 0.5, 0.99)), n_positive / n)
    ceiling = (1 + matched_temperature(_HIGHEST_AUC, n_positive / n)) * (1.3 if d > n else 1)
    return float(n * min((1 + matched) * (1 + np.log1p(d / n) / 4), ceiling))


def choose_prior(pilot: Pilot, n: int, d: int) -> Prior:
    """Expect about as many covariates as served the pilot best."""
    # The constant keeps ratios of errors steady near a perfect AUC.
    error = 1.01 - pilot.auc
    # No covariate starts out likelier than not, and without a clear signal all start unlikely.
    most = d / 2 * np.clip((pilot.auc.max() - 0.5) / (6 * pilot.noise), 0.2, 1) ** 2
    few = error[pilot.screened & (pilot.sizes <= 30)].min()
    if d > max(n, 300) and error[-1] < 0.85 * few and error[-1] < 1.5 * error.min():
        # Weak effects keep adding up. Heavy tails would only let chance findings stand out.
        return _around(min(_MANY, most), None)
    # A tenth more error leaves a stand-in about a third of the say.
    say = (error.min() / error) ** 12
    size = np.exp(say @ np.log(pilot.sizes) / say.sum())
    if d > n:
        # Screening takes several copies of each signal, where the posterior needs one.
        size = min(size / 3, _SEVERAL)
    return _around(min(max(size, min(_FEW, d / 12)), most), _HEAVY_TAILS)


def _around(size: float, slab_df: float | None) -> Prior:
    """A prior near this size: loose for small models, which the data can size, else firm."""
    concentration = max(2, size**2 / 32)
    return BetaBinomial(float(f"{size:.2g}"), float(f"{concentration:.2g}"), slab_df=slab_df)
