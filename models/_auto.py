"""The rules behind "auto": the dictionary, lambda and the prior, from the pilot."""

import numpy as np
from scipy.special import expit, ndtr, ndtri

from concordant.models._dictionaries import Legendre
from concordant.models._pilot import Pilot
from concordant.models._priors import BetaBinomial, Prior

# The matched lambda diverges as the AUC nears one, where the pilot's estimate is least sure.
_HIGHEST_AUC = 0.955
# Among more covariates than rows: the range of a sparse prior's size, and a diffuse one's most.
_FEW, _SEVERAL, _MANY = 8, 20, 200
# A pilot that still gains from this many covariates has a diffuse signal.
_CROWD = 300
_DIFFUSE_GAIN = 1.5
_HEAVY_TAILS = 5
# Roughly how many coefficients of each effect the data have to determine.
_TERMS_AN_EFFECT = 2
# The share of the lambda at which noise takes over that is used when there is no clear signal.
_CAUTION = 0.45
# Signals, in standard errors, from the most that noise often reaches to one that it seldom does.
_DOUBTFUL_SIGNAL = (2.6, 4.4)
# Rows of the rarer class past which extra terms cost less than the pilot's sample can show.
_PLENTY = 3000
FLEXIBLE = Legendre(8, decay=1.0)


def _errors(pilot: Pilot) -> np.ndarray:
    """1 - AUC, and a little more to keep ratios steady near a perfect AUC."""
    return 1.01 - pilot.auc


def prefers_flexible(smooth: Pilot, flexible: Pilot, rarer: int) -> bool:
    """Whether the flexible dictionary pays for its terms, given the rarer class's rows."""
    return rarer >= _PLENTY or bool(_errors(flexible).min() < 0.95 * _errors(smooth).min())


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


def _useful_size(pilot: Pilot, n: int, d: int) -> float:
    """How many covariates served the pilot best."""
    # Stand-ins share the say by their errors, and more sharply the more rows there are.
    say = (_errors(pilot).min() / _errors(pilot)) ** max(12, 1 / pilot.noise)
    size = np.exp(say @ np.log(np.minimum(pilot.sizes, _CROWD)) / say.sum())
    if d > n:
        # Screening takes several copies of each signal, where the posterior needs one.
        size = min(size / 3, _SEVERAL)
    return float(max(size, min(_FEW, d / 12)))


def _signal(pilot: Pilot) -> float:
    """The best AUC's excess over one half, in standard errors."""
    return float((pilot.auc.max() - 0.5) / pilot.noise)


def _trust(pilot: Pilot) -> float:
    return float(np.interp(_signal(pilot), _DOUBTFUL_SIGNAL, (0, 1)))


def _true_auc(held_out: float, scarcity: float) -> float:
    """The AUC of the true score, of which a fitted one falls short by its estimation error.

    `scarcity` is the number of effects over n p (1 - p). A linear discriminant with k terms turns
    a squared gap g between the classes into g^2 / (g + k / (n p (1 - p))), which this inverts.
    """
    seen = 2 * ndtri(np.clip(held_out, 0.5, _HIGHEST_AUC)) ** 2
    true = seen / 2 + np.sqrt(seen**2 / 4 + seen * _TERMS_AN_EFFECT * scarcity)
    return min(float(ndtr(np.sqrt(true / 2))), _HIGHEST_AUC)


def _is_diffuse(pilot: Pilot, n: int, d: int) -> bool:
    """Whether weak effects keep adding up, among more covariates than rows."""
    error = _errors(pilot)
    few = error[pilot.screened & (pilot.sizes <= 30)].min()
    many = error[pilot.sizes >= _CROWD].min(initial=np.inf)
    return bool(d > max(n, _CROWD) and many < 0.85 * few and many < 1.5 * error.min())


def choose_temperature(pilot: Pilot, n_positive: int, n: int, d: int, own_prior: bool) -> float:
    """Follow the held-out AUC, and fall back on a cautious value if that could be chance.

    `own_prior` says that the prior is `choose_prior`'s.
    """
    prevalence, size = n_positive / n, _useful_size(pilot, n, d)
    auc = _true_auc(float(pilot.auc.max()), size / (n * prevalence * (1 - prevalence)))
    # Ranks carry less than a likelihood, so more than this share would overstate the evidence.
    share = np.interp(np.log(size), np.log([3, _FEW]), (0.7, 0.9))
    full = share * matched_temperature(auc, prevalence) * (1 + np.log1p(d / n) / 4)
    full = min(full, matched_temperature(_HIGHEST_AUC, prevalence))
    if own_prior and _is_diffuse(pilot, n, d):
        # Most of a large model's draw is the prior's noise, which the risk has to outweigh.
        full *= _DIFFUSE_GAIN
    # On noise, the luckiest of d covariates takes over once lambda * L_n, for a random score, has
    # a standard deviation near sqrt(2 size log d).
    deviation = 2 * np.sqrt(prevalence * (1 - prevalence) * (n + 1) / 12)
    cautious = _CAUTION * np.sqrt(2 * max(1, min(_FEW, d / 12)) * np.log1p(d)) / deviation
    return float(n * (cautious + _trust(pilot) * (full - cautious)))


def choose_prior(pilot: Pilot, n: int, d: int) -> Prior:
    """Expect about as many covariates as served the pilot best."""
    # No covariate starts out likelier than not, and without a clear signal all start unlikely.
    most = d / 2 * np.clip((_signal(pilot) - 1) / 5, 0.2, 1) ** 2
    diffuse = _is_diffuse(pilot, n, d)
    # A diffuse model with fewer covariates than rows leans on a few, and mixes slowly.
    size = min(min(n, _MANY) if diffuse else _useful_size(pilot, n, d), most)
    # Data with a signal can size a small model. A large one, left loose, would drift slowly.
    concentration = max(2, 4 * size * min(1, max(size / 32, 1 - _trust(pilot))))
    # Where weak effects keep adding up, heavy tails would only let chance findings stand out.
    slab_df = None if diffuse else _HEAVY_TAILS
    return BetaBinomial(float(f"{size:.2g}"), float(f"{concentration:.2g}"), slab_df=slab_df)
