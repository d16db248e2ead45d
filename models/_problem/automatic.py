"""The rules behind "auto". docs/mathematics.md explains them.

Lambda is the largest at which a covariate of pure noise seldom gets a large Bayes factor. The prior
expects as many covariates as the pilot found useful. Both change smoothly with the data.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from .._design.dictionaries import Legendre
from .._priors.classes import AutoPrior, BetaBinomial, Horseshoe, Prior
from .._priors.law import ModelLaw
from .._risk.outcome import UNSEEN_UNITS, Response
from .._risk.smoothing import smoothed_derivatives
from .pilot import Pilot

# The pilot tries these decays on the terms of `PILOT_DICTIONARY`.
DECAYS = np.array([1.0, 1.5])
PILOT_DICTIONARY = Legendre(8, decay=1.5)
# With each decay it tries these scales for the forced covariates, relative to the others.
FORCED_SCALES = 2.0 ** np.arange(6)
# A term scaled by less than this holds under a hundredth of an effect's variance, and is dropped.
_LEAST_SCALE = 0.1

# The prior expects this multiple of the pilot's size, since the pilot misses weak effects. But it
# stays below a share of all covariates: the first without a signal, the second with a clear one.
_SIZE_FACTOR, _MOST_SHARE = 2, (0.125, 0.5)
# Among a few effects some may be far stronger than others, so the slab has heavy tails. Among many,
# each is estimated too poorly for that, or for a fine shape. So the slab's degrees of freedom rise
# by one for each 16 expected covariates, and the dictionary's decay by one for each 400.
_SLAB_DF, _EFFECTS_A_DEGREE, _EFFECTS_A_DECAY = 4, 16, 400

# The prior for findings expects about this many covariates.
_SPARSE_SIZE = 10

# The bound c of `largest_sensitivity` is the first of these without a signal. A clear signal adds
# the second times log(covariates / expected size), the prior's log odds against one covariate.
_LEAST_BOUND, _BOUND_SLOPE = 0.1, 0.35
# Chance improvements of the risk beyond this many standard deviations are too rare to matter.
_LARGEST_Z = 3.0
# The standard deviations of the noise that is tried, as multiples of a typical effect's; and the
# largest, as a multiple of the score's.
_NOISE_SCALES, _LARGEST_NOISE = 2.0 ** np.arange(1, -11, -1), 1.6
# The risk is smoothed with this bandwidth, times the usual n^(-1/5).
_BANDWIDTH = 0.3


def _rounded(value: float) -> float:
    """Three digits are plenty, and hide the rounding that another order of the table brings."""
    return float(f"{value:.3g}")


def _expected_size(pilot: Pilot, d: int) -> float:
    most = max(d, 1) * np.interp(pilot.signal, (0, 1), _MOST_SHARE)
    return _rounded(1 / (1 / (_SIZE_FACTOR * pilot.size) + 1 / most))


def choose_dictionary(pilot: Pilot, d: int, paired: bool) -> Legendre:
    """Beside pairs no term is dropped, since a pair would be taken in to make up for it."""
    weights = softmax(pilot.log_weight).sum(axis=(1, 2))
    decay = _rounded(weights @ DECAYS + _expected_size(pilot, d) / _EFFECTS_A_DECAY)
    most = PILOT_DICTIONARY.degree
    return Legendre(most if paired else min(int(_LEAST_SCALE ** (-1 / decay)), most), decay=decay)


def choose_prior(pilot: Pilot, known: Any, d: int) -> Prior:
    """Fill in a prior on `d` free covariates. An `AutoPrior`'s concentration is its size."""
    size = known.expected_size or _expected_size(pilot, d)
    prior = replace(known, expected_size=size)
    if isinstance(known, Horseshoe):
        return prior
    if isinstance(known, AutoPrior):
        prior = BetaBinomial(size, max(size, 1.0), weights=known.weights, forced=known.forced)
    df = _rounded(_SLAB_DF + (size + pilot.in_pathways) / _EFFECTS_A_DEGREE)
    prior = replace(prior, slab_df=known.slab_df or df)
    if pilot.log_weight.shape[1] == 1:
        return replace(prior, forced_scale=known.forced_scale)
    # Beside many covariates each is shrunk more, so the scale is that of the models of this size.
    by_size = np.log(FORCED_SCALES) @ softmax(logsumexp(pilot.log_weight, axis=0), axis=0)
    log_scale = np.interp(np.log(size / _SIZE_FACTOR), np.log(pilot.sizes), by_size)
    return replace(prior, forced_scale=_rounded(np.exp(log_scale)))


def sparse_size(d: int) -> float:
    """Return the expected size of the prior for findings, among `d` free covariates."""
    return _rounded(1 / (1 / _SPARSE_SIZE + 1 / (max(d, 1) * _MOST_SHARE[1])))


def sparse_dictionary(n: float) -> Legendre:
    """Return the dictionary for findings from `n` independent rows.

    Three terms see a U and an S, and each further one makes every effect harder to find. But with
    many rows, a correlated covariate would be found for making up what too few terms cannot fit.
    """
    return Legendre(int(np.clip(np.cbrt(n) / 2, 3, PILOT_DICTIONARY.degree)))


def typical_size(prior: Prior, law: ModelLaw) -> float:
    """Return how many covariates the prior expects to have an effect."""
    if isinstance(prior, Horseshoe) and prior.expected_size:
        return prior.expected_size
    return max(law.size_probability @ np.arange(law.forced.size + 1), 0.25)


def choose_temperature(pilot: Pilot, response: Response, d: int, size: float) -> float:
    """Return the largest lambda that bounds the Bayes factor of a noise covariate of any scale."""
    outcome, size = response.outcome, min(size + pilot.in_pathways, d)
    bound = _LEAST_BOUND + pilot.signal * _BOUND_SLOPE * np.log(d / size)
    n = np.unique(response.cluster).size
    at_constant = smoothed_derivatives(outcome, 0 * pilot.score, 1.0).gradient

    def variance(gradient: np.ndarray, cluster: np.ndarray) -> float:
        """For noise that is constant within each cluster."""
        seen, unseen = (np.sum(np.bincount(cluster, x) ** 2) for x in (gradient, at_constant))
        return float(seen + UNSEEN_UNITS * unseen / np.unique(cluster).size)

    # Noise may differ from row to row, or be constant within each cluster; the worse case counts.
    # The second kind leaves the pairs within a cluster as they are.
    costs, inner = [], response.within(response.cluster)
    grouped = n < np.unique(response.original).size and inner.outcome.n_pairs > 0
    for scale in np.minimum(_NOISE_SCALES / np.sqrt(size), _LARGEST_NOISE):
        bandwidth = np.hypot(scale, _BANDWIDTH * n**-0.2)
        slopes = smoothed_derivatives(outcome, pilot.score, bandwidth)
        overall = between = slopes.curvature.sum()
        if grouped:
            own = smoothed_derivatives(inner.outcome, pilot.score[inner.order], bandwidth)
            between -= (1 + response.extra[0]) * own.curvature.sum()
        for units, curvature in (response.original, overall), (response.cluster, between):
            # The mean and the standard deviation of the change in discordance.
            mean = scale**2 / 2 * max(curvature, 0)
            sd = scale * np.sqrt(variance(slopes.gradient, units) + 1e-300)
            costs.append(largest_sensitivity(mean / sd, bound) / sd)
    return _rounded(min(costs) / outcome.risk_per_pair)


def largest_sensitivity(mean: float, bound: float) -> float:
    """Return the largest a with a (z - mean) - z^2 / 2 <= bound for every z up to `_LARGEST_Z`.

    Here a is lambda times the standard deviation of the change in risk, and `mean` is that change's
    mean over the same. If by chance the risk comes out z standard deviations lower, the first term
    is the log Bayes factor of the noise, and the second is the log probability of such a z.
    """
    within = mean + np.sqrt(mean**2 + 2 * bound)
    if within <= _LARGEST_Z:
        return within
    return (bound + _LARGEST_Z**2 / 2) / (_LARGEST_Z - mean) if mean < _LARGEST_Z else np.inf
