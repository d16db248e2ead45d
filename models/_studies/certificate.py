"""A PAC-Bayes lower bound on the population AUC, with nothing in it estimated by Monte Carlo.

One part of the rows fits a ranker, dictionary and lambda included. Its draws are then a finite
set of scores that the other part has never seen, and the uniform law on them is the bound's prior.
The Gibbs posterior on that set, its mean risk and its KL divergence are finite sums. So the bound
holds even if the chains did not converge, which could only make it looser.
"""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, rel_entr, softmax, xlogy

from .._estimators.base import Ranker, fitted_copy
from .._estimators.choice import read_for
from .._inference.fit import fit_posterior
from .._inference.settings import Settings
from .._problem.sample import Sample
from .._risk.count import concordance
from .._support.arrays import log_choose
from .._support.checks import as_generator, check_number, is_auto

_SCORES = 400


@dataclass(frozen=True, repr=False)
class Certificate:
    """The result of `certify`. Printing it says what is certified.

    For other outcomes than two classes, "AUC" means the concordance. The parameters are also the
    attributes.

    Parameters
    ----------
    auc_bound : float
        The lower bound on the population AUC of the randomized score, averaged over its draw.
    confidence : float
        The probability, over samples, that the bound holds.
    empirical_auc : float
        That score's mean AUC on the certifying rows.
    kl : float
        The KL divergence of `weights` from the uniform law.
    log_term : float
        The bound's term for the confidence level, log(xi(m) / (1 - confidence)).
    m : int
        The number of independent pairs: for two classes, the certifying rows of the smaller.
    holdout_auc, holdout_bound : float
        The AUC on the certifying rows of the posterior-mean score, ``ranker.score_samples``, and
        the ordinary, one-sided hold-out bound for it. Each of the two bounds has the confidence
        by itself, not both at once.
    ranker : ranker
        Fitted on the other rows.
    weights : ndarray
        The probability of each row of ``ranker.score_draws(X, len(weights))``.
    certifying_rows : ndarray
        The positions of the rows that certify, one of each group that `ranker` did not see.
    """

    auc_bound: float
    confidence: float
    empirical_auc: float
    kl: float
    log_term: float
    m: int
    holdout_auc: float
    holdout_bound: float
    ranker: Ranker
    weights: np.ndarray
    certifying_rows: np.ndarray

    def draw_score(self, X: Any, random_state: Any = None) -> np.ndarray:
        """Draw one score function from the certified distribution, and evaluate it.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to score.
        random_state : int, RandomState or Generator, default=None
            Fixes the draw.

        Returns
        -------
        ndarray of shape (n_rows,)
            The scores.
        """
        chosen = as_generator(random_state).choice(self.weights.size, p=self.weights)
        return self.ranker.score_draws(X, self.weights.size)[chosen]

    def __repr__(self) -> str:
        # Rounded down, so that the printed claims are true too.
        bound, holdout = np.floor(np.array([self.auc_bound, self.holdout_bound]) * 1000) / 1000
        return (
            f"With {100 * self.confidence:g}% confidence, the population AUC is at least "
            f"{bound:.3f}.\nThis covers the randomized score, draw_score(X), on average over its "
            "draw. It does not cover\nthe posterior mean, or a ranker fitted on all the rows. The "
            "rows, or their groups, must be independent.\n"
            f"Terms: empirical AUC {self.empirical_auc:.3f}, KL {self.kl:.2f}, log term "
            f"{self.log_term:.2f}, m = {self.m}.\n"
            f"The ordinary hold-out bound, for ranker.score_samples(X), is {holdout:.3f}."
        )

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def invert_kl(rate: float, allowance: float) -> float:
    """Return the largest R for which kl(rate || R) is at most `allowance`."""

    def excess(bound: float) -> float:
        return float(rel_entr(rate, bound) + rel_entr(1 - rate, 1 - bound) - allowance)

    top = 1 - 1e-12
    return 1.0 if rate >= top or excess(top) <= 0 else brentq(excess, rate, top) + 1e-11


def log_moment_bound(m: int) -> float:
    """Return log xi(m), the mean of exp(m kl(K / m || p)) for a binomial K, whatever its p."""
    k = np.arange(m + 1)
    return float(logsumexp(log_choose(m) + xlogy(k, k / m) + xlogy(m - k, 1 - k / m)))


def _split(sample: Sample, share: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of some clusters, and in random order one row of each other cluster."""
    response = sample.response
    shuffled = rng.permutation(len(response))
    chosen = rng.permutation(shuffled[np.unique(response.cluster[shuffled], return_index=True)[1]])
    # The bound for two classes holds given the labels, so the split may look at them.
    labels = sample.family.fixed_labels(response)
    kinds = np.zeros(chosen.size) if labels is None else labels[chosen]
    certifying = []
    for rows in (chosen[kinds == kind] for kind in np.unique(kinds)):
        if rows.size < 2:
            raise ValueError("certify needs at least two rows of each class, in different groups.")
        certifying.append(rows[np.clip(round(share * rows.size), 1, rows.size - 1) :])
    test = np.concatenate(certifying)
    return np.flatnonzero(~np.isin(response.cluster, response.cluster[test])), test


def certify(
    X: Any,
    y: Any,
    ranker: Ranker | None = None,
    *,
    groups: Any = None,
    confidence: float = 0.95,
    fit_share: float = 0.5,
    random_state: Any = None,
) -> Certificate:
    """Bound the population AUC from below, for independent rows of any distribution.

    Choose the arguments before seeing the result: the best of several calls is not a valid bound.

    Parameters
    ----------
    X : DataFrame or array-like of shape (n_rows, n_columns)
        The covariates.
    y : array-like of shape (n_rows,)
        As in `ranking_model`. Two classes need at least two rows each.
    ranker : ranker, default=None
        Supplies the settings; it is cloned and fitted afresh. None takes the default for `y`.
    groups : array-like of shape (n_rows,), default=None
        As in `GibbsRanker.fit`. The bound is then for a random row of a new group.
    confidence : float, default=0.95
        Between 0 and 1.
    fit_share : float, default=0.5
        The share of the rows, or of the groups, that fits the ranker. The rest certifies it.
    random_state : int, RandomState or Generator, default=None
        Fixes the split, and the draws if `ranker` has no seed of its own.

    Returns
    -------
    Certificate
        The bound, its terms, and the ranker that it is about.

    References
    ----------
    Ralaivola, Szafranski and Stempfel (2009). Chromatic PAC-Bayes bounds for non-IID data. AISTATS.
    """
    check_number("confidence", confidence, below=1)
    check_number("fit_share", fit_share, below=1)
    (ranker, sample), rng = read_for(ranker, X, y, groups=groups), as_generator(random_state)
    if getattr(ranker, "pair_weights", "harrell") != "harrell":
        raise ValueError(
            "certify has no valid bound under Uno's weights, which are estimated from the rows. "
            "Use pair_weights='harrell'."
        )
    train, test = _split(sample, fit_share, rng)
    pairs, m = sample.family.independent_pairs(sample.response.take(test))
    if not (m and sample.response.has_pairs(train)):
        raise ValueError("certify needs more rows: one of its two parts has no comparable pair.")
    if ranker.random_state is None:
        ranker.set_params(random_state=int(rng.integers(2**31)))
    if is_auto(ranker.draws):
        ranker.set_params(draws=_SCORES)
    ranker = fitted_copy(ranker, fit_posterior(sample.take(train), Settings.of(ranker)))

    unseen = sample.take(test).table
    scores = [ranker.score_samples(unseen), *ranker.score_draws(unseen, _SCORES)]
    wrong = 1 - np.array([concordance(pairs, score) for score in scores])
    holdout, rates, price = wrong[0], wrong[1:], -np.log1p(-confidence)
    log_term = float(log_moment_bound(m) + price)

    # The bound holds for every posterior at once, so choosing its temperature is free.
    candidates = []
    for temperature in (0.0, *(m * np.geomspace(0.1, 100, 30))):
        weights = softmax(-temperature * rates)
        rate = float(np.clip(weights @ rates, 0, 1))
        kl = max(float(rel_entr(weights, 1 / rates.size).sum()), 0.0)
        candidates.append((invert_kl(rate, (kl + log_term) / m), rate, kl, weights))
    bound, rate, kl, weights = min(candidates, key=lambda candidate: candidate[0])
    return Certificate(
        auc_bound=1 - bound,
        confidence=float(confidence),
        empirical_auc=1 - rate,
        kl=kl,
        log_term=log_term,
        m=m,
        holdout_auc=float(1 - holdout),
        holdout_bound=1 - invert_kl(holdout, price / m),
        ranker=ranker,
        weights=weights,
        certifying_rows=np.sort(test),
    )
