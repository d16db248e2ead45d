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
DECAYS = np.array([1.0, 1.5])
PILOT_DICTIONARY = Legendre(8, decay=1.5)
# A term scaled by less than this holds under a hundredth of an effect's variance, and is dropped.
_FAINTEST = 0.1

# The prior leaves room for effects too weak for the pilot, by this factor. But it stays below this
# share of the covariates: the first without a signal, and the second with a sure one.
_ROOM, _CROWDING = 2, (0.125, 0.5)
# Among a few effects some may be far stronger than others, so the slab has heavy tails. Among many,
# each is seen too dimly for that, or for a fine shape: so many add one to its degrees of freedom,
# and so many add one to the decay.
_SLAB_DF, _EFFECTS_A_DEGREE, _EFFECTS_A_DECAY = 4, 16, 400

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


def _expected_size(pilot: Pilot, d: int) -> float:
    most = max(d, 1) * np.interp(pilot.trust, (0, 1), _CROWDING)
    return _rounded(1 / (1 / (_ROOM * pilot.size) + 1 / most))


def choose_dictionary(pilot: Pilot, d: int) -> Legendre:
    decay = _rounded(pilot.say_by_shape @ DECAYS + _expected_size(pilot, d) / _EFFECTS_A_DECAY)
    return Legendre(min(int(_FAINTEST ** (-1 / decay)), PILOT_DICTIONARY.degree), decay=decay)


def choose_prior(pilot: Pilot, known: AutoPrior, d: int) -> BetaBinomial:
    """Return a prior on `d` free covariates that counts for as much as they do in the posterior."""
    size = known.expected_size or _expected_size(pilot, d)
    df = known.slab_df or _rounded(_SLAB_DF + size / _EFFECTS_A_DEGREE)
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
