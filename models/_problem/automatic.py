"""The rules behind "auto". docs/mathematics.md explains them.

Lambda is the largest at which a covariate of pure noise, a decoy, gains little by luck. The prior
expects as many covariates as the pilot found useful. Both move smoothly with the data.
"""

import numpy as np

from .._design.dictionaries import Legendre
from .._priors import AutoPrior, BetaBinomial, ModelLaw
from .._risk.outcome import Response
from .._risk.smoothing import forces
from .pilot import Pilot

# The pilot tries these decays on the terms of `PILOT_DICTIONARY`.
DECAYS = np.array([1.0, 1.5, 2.5])
PILOT_DICTIONARY = Legendre(8, decay=1.5)
# A term scaled by less than this holds under a hundredth of an effect's variance, and is dropped.
_FAINTEST = 0.1

# The prior's size stays below this share of the covariates without a signal, and with a sure one.
_CROWDING = (0.125, 0.7)
# Heavy tails let a few strong effects stand out of a large model, in case the pilot missed them.
_SLAB_DF = 5

# What a decoy may gain, in log odds: this much, and with a sure signal this share of its handicap.
_LEAST_GAIN, _SHARE_OF_HANDICAP = 0.1, 0.35
# Luck beyond this many standard errors is too rare to set lambda by.
_LUCKIEST = 3.0
# A decoy is up to twice as large as a typical effect, and at most about as large as the score.
_DECOY_SIZES, _LARGEST_DECOY = 2.0 ** np.arange(1, -11, -1), 1.6
# The risk's slope is read off at this bandwidth, times the usual n^(-1/5).
_BANDWIDTH = 0.3
# The rule of three: where no row is misplaced, up to three might have been.
_UNSEEN_ROWS = 3


def _rounded(value: float) -> float:
    """Three digits are plenty, and hide the rounding that another order of the table brings."""
    return float(f"{value:.3g}")


def choose_dictionary(pilot: Pilot) -> Legendre:
    decay = _rounded(np.exp(pilot.say_by_shape @ np.log(DECAYS)))
    return Legendre(min(int(_FAINTEST ** (-1 / decay)), PILOT_DICTIONARY.degree), decay=decay)


def choose_prior(pilot: Pilot, known: AutoPrior, d: int) -> BetaBinomial:
    """Return a prior on `d` free covariates that counts for as much as they do in the posterior."""
    most = max(d, 1) * np.interp(pilot.trust, (0, 1), _CROWDING)
    size = known.expected_size or _rounded(1 / (1 / pilot.size + 1 / most))
    df = known.slab_df or _SLAB_DF
    return BetaBinomial(
        size, max(size, 1.0), weights=known.weights, forced=known.forced, slab_df=df
    )


def choose_temperature(pilot: Pilot, response: Response, law: ModelLaw) -> float:
    """Return the largest lambda that keeps decoys of every size within their allowance."""
    d, outcome = law.forced.size, response.outcome
    size = max(law.size_probability @ np.arange(d + 1), 0.25)
    allowance = _LEAST_GAIN + pilot.trust * _SHARE_OF_HANDICAP * np.log(d / size)
    n_units = np.unique(response.unit).size

    def noise(pressure: np.ndarray) -> float:
        # A decoy is constant within a unit.
        return float(np.sum(np.bincount(response.unit, pressure) ** 2))

    unseen = _UNSEEN_ROWS * noise(forces(outcome, 0 * pilot.score, 1.0).pressure) / n_units
    costs = []
    for decoy in np.minimum(_DECOY_SIZES / np.sqrt(size), _LARGEST_DECOY):
        felt = forces(outcome, pilot.score, np.hypot(decoy, _BANDWIDTH * n_units**-0.2))
        # The mean and the standard deviation of what adding the decoy does to the discordance.
        harm = decoy**2 / 2 * max(felt.bend.sum(), 0)
        luck = decoy * np.sqrt(noise(felt.pressure) + unseen + 1e-300)
        costs.append(most_sensitivity(harm / luck, allowance) / luck)
    # With one unit in all, nothing can be told from luck.
    return _rounded(min(costs) / outcome.risk_per_pair) if n_units > 1 else 0.0


def most_sensitivity(harm: float, allowance: float) -> float:
    """Return the largest a with a (z - harm) - z^2 / 2 <= allowance for every z up to `_LUCKIEST`.

    That is a decoy's log Bayes factor when its luck is z standard deviations, less the log odds
    against such luck.
    """
    within = harm + np.sqrt(harm**2 + 2 * allowance)
    if within <= _LUCKIEST:
        return within
    return (allowance + _LUCKIEST**2 / 2) / (_LUCKIEST - harm) if harm < _LUCKIEST else np.inf
