"""Tolerances that follow from the Monte Carlo or sampling error of what is compared."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

# The chance that one assertion fails on correct code. Five of them fail one run in 2,000.
LEVEL = 1e-4
# The same in standard errors of one normal estimate, for a bound that is derived by hand.
Z = stats.norm.isf(LEVEL / 2)


class Estimate(NamedTuple):
    value: np.ndarray
    error: np.ndarray  # the standard error
    df: float = np.inf  # the degrees of freedom of that error

    def minus(self, other):
        """Return the difference from an independent estimate, with Welch's degrees of freedom."""
        mine, theirs = np.square(self.error), np.square(other.error)
        share = mine / np.maximum(mine + theirs, 1e-300)
        df = 1 / np.maximum(share**2 / self.df + (1 - share) ** 2 / other.df, 1e-9)
        return Estimate(np.subtract(self.value, other.value), np.sqrt(mine + theirs), df)


def sample_mean(values):
    """Estimate a mean from independent values along the first axis."""
    return chain_mean(values, batches=len(values))


def chain_mean(draws, batches=None):
    """Estimate a mean by batch means, from draws along the first axis with chains end to end.

    A batch must be much longer than the autocorrelation time. By default n draws make √n batches.
    """
    draws = np.asarray(draws)
    batches = batches or int(np.sqrt(len(draws)))
    whole = draws[: len(draws) // batches * batches]
    variance = whole.reshape(batches, -1, *draws.shape[1:]).mean(axis=1).var(axis=0, ddof=1)
    variance = variance / batches
    if draws.dtype == bool:
        # The sample variance of a rare event is often far too small. As in Wilson's interval,
        # Z² / n² is added, where n is the least effective sample size.
        inverse_size = max(np.max(variance / np.maximum(draws.var(axis=0), 1e-300)), 1 / len(draws))
        variance = variance + (Z * inverse_size) ** 2
    return Estimate(draws.mean(axis=0), np.sqrt(variance), batches - 1)


def margin(estimate):
    """Return half-widths that all cover the true values, but for `LEVEL` (Bonferroni's t)."""
    return stats.t.isf(LEVEL / 2 / np.size(estimate.value), estimate.df) * estimate.error


def assert_agree(found, expected, *, within):
    """Assert that an estimate differs from another, or from exact values, only by their error.

    The tolerance is derived from that error. `within` is its upper bound, so that a chain which
    barely moves cannot pass by having a large error.
    """
    gap = found.minus(expected if isinstance(expected, Estimate) else Estimate(expected, 0.0))
    tolerance = margin(gap) + 1e-12
    assert np.all(tolerance <= within), f"Too imprecise: the tolerance {tolerance} exceeds {within}"
    assert np.all(np.abs(gap.value) <= tolerance), f"{found} is off by {gap.value} > {tolerance}"


def assert_uniform(draws, *, within):
    """Assert that a chain's draws are uniform on (0, 1), by their distribution function."""
    deciles = np.arange(1, 10) / 10
    assert_agree(chain_mean(np.less.outer(np.asarray(draws), deciles)), deciles, within=within)


def most_events(trials, rate):
    """Return the count that independent events of this rate exceed with a chance under `LEVEL`."""
    return int(stats.binom.isf(LEVEL, trials, rate))


def assert_usually(holds, *, rate, trials):
    """Assert that `holds(stream)` is false no more often than at this rate, by a binomial test.

    It is for a claim that correct code gets wrong on some samples, such as that no noise is
    selected. The trials stop as soon as the outcome is certain.
    """
    allowed, outcomes = most_events(trials, rate), []
    assert allowed < trials, "So few trials cannot fail."
    while sum(outcomes) < trials - allowed:
        outcomes.append(bool(holds(len(outcomes))))
        assert outcomes.count(False) <= allowed, f"It failed too often: {outcomes}"


def most_fit_error(variance, parameters, n_rows):
    """Return what the root mean square error of a fitted mean stays below.

    Its square is the outcome's variance times a chi-squared on the free parameters, over the rows.
    """
    return np.sqrt(variance * stats.chi2.isf(LEVEL, parameters) / n_rows)


def null_auc_bound(n_rows):
    """Return what a cross-validated AUC on two even classes stays below, if there is no signal.

    The Mann-Whitney variance is 1 / 3n. Folds that train on each other's rows up to double it.
    """
    return 0.5 + stats.norm.isf(LEVEL) * np.sqrt(2 / (3 * n_rows))


class Effort(NamedTuple):
    """Scales a test's number of draws, and the upper bounds on its tolerances to match."""

    share: float
    slack: float

    def draws(self, full):
        return round(self.share * full)


# A tenth of the draws gives √10 times the error, and a rougher estimate of that error.
QUICK, FULL = Effort(0.1, 4), Effort(1, 1)
quick_and_full = pytest.mark.parametrize(
    "effort",
    [pytest.param(QUICK, id="quick"), pytest.param(FULL, id="full", marks=pytest.mark.slow)],
)
