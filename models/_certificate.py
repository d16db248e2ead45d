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
from scipy.special import gammaln, logsumexp, rel_entr, softmax, xlogy
from sklearn.base import clone

from concordant._table import read_table, table_shape, take_rows
from concordant._target import read_binary
from concordant.models._concordance import count_discordant, new_buckets
from concordant.models._parameters import as_generator, check_number, is_auto
from concordant.models._problem import check_size
from concordant.models._ranker import GibbsRanker

_SCORES = 400


@dataclass(frozen=True, repr=False)
class Certificate:
    """The result of `certify`. Printing it says what is certified.

    Attributes
    ----------
    auc_bound : float
        The lower bound on the population AUC of the randomized score, averaged over its draw.
    confidence : float
        The chance, over samples, that the bound holds.
    empirical_auc : float
        That score's mean AUC on the certifying rows.
    kl : float
        The KL divergence of `weights` from the uniform law.
    log_term : float
        log(xi(m) / (1 - confidence)), the price of the confidence.
    m : int
        The number of certifying rows in the smaller class.
    holdout_auc, holdout_bound : float
        The AUC on the certifying rows of the posterior-mean score, ``ranker.score_samples``, and
        the ordinary hold-out bound for it. Each of the two bounds has the confidence by itself.
    ranker : GibbsRanker
        Fitted on the other rows.
    weights : ndarray
        The chance of each row of ``ranker.score_draws(X, len(weights))``.
    certifying_rows : ndarray
        The positions of the rows that `ranker` did not see.
    """

    auc_bound: float
    confidence: float
    empirical_auc: float
    kl: float
    log_term: float
    m: int
    holdout_auc: float
    holdout_bound: float
    ranker: GibbsRanker
    weights: np.ndarray
    certifying_rows: np.ndarray

    def draw_score(self, X: Any, random_state: Any = None) -> np.ndarray:
        """Draw one score function from the certified law, and return its values on `X`."""
        chosen = as_generator(random_state).choice(self.weights.size, p=self.weights)
        return self.ranker.score_draws(X, self.weights.size)[chosen]

    def __repr__(self) -> str:
        # Rounded down, so that the printed claims are true too.
        bound, holdout = np.floor(np.array([self.auc_bound, self.holdout_bound]) * 1000) / 1000
        return (
            f"With {100 * self.confidence:g}% confidence, the population AUC is at least "
            f"{bound:.3f}.\nThis covers the randomized score, draw_score(X), on average over its "
            "draw. It does not cover\nthe posterior mean, or a ranker fitted on all the rows. The "
            "rows must be independent.\n"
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
    log_choose = gammaln(m + 1) - gammaln(k + 1) - gammaln(m - k + 1)
    return float(logsumexp(log_choose + xlogy(k, k / m) + xlogy(m - k, 1 - k / m)))


def certify(
    X: Any,
    y: Any,
    ranker: GibbsRanker | None = None,
    *,
    confidence: float = 0.95,
    fit_share: float = 0.5,
    random_state: Any = None,
) -> Certificate:
    """Bound the population AUC from below, for independent rows of any distribution.

    Choose the arguments before seeing the result: the best of several calls is not a valid bound.

    Parameters
    ----------
    X : DataFrame or array-like of shape (n_rows, n_columns)
    y : array-like of shape (n_rows,)
        Labels of two classes, with at least two rows of each.
    ranker : GibbsRanker, optional
        Supplies the settings; it is cloned and fitted afresh.
    confidence : float
        Between 0 and 1.
    fit_share : float
        The share of each class that fits the ranker. The rest certifies it.
    random_state : int, RandomState or Generator, optional
        Fixes the split, and the draws if `ranker` has no seed of its own.

    Returns
    -------
    Certificate
    """
    check_number("confidence", confidence, below=1)
    check_number("fit_share", fit_share, below=1)
    if not isinstance(ranker, GibbsRanker | None):
        raise ValueError(f"ranker must be a GibbsRanker or None; got {ranker!r}.")
    ranker, rng = GibbsRanker() if ranker is None else clone(ranker), as_generator(random_state)
    check_size(X, ranker.dictionary)
    read_table(X)
    classes, positive, index = read_binary(y, table_shape(X)[0], ranker.pos_label)
    fitting, certifying = [], []
    for rows in (np.flatnonzero(positive), np.flatnonzero(~positive)):
        if rows.size < 2:
            raise ValueError("certify needs at least two rows of each class, but one has only one.")
        count = np.clip(round(fit_share * rows.size), 1, rows.size - 1)
        own, other = np.split(rng.permutation(rows), [count])
        fitting.append(own)
        certifying.append(other)
    train, test = np.sort(np.concatenate(fitting)), np.concatenate(certifying)
    if ranker.random_state is None:
        ranker.set_params(random_state=int(rng.integers(2**31)))
    if is_auto(ranker.draws):
        ranker.set_params(draws=_SCORES)
    ranker.fit(take_rows(X, train), classes[np.where(positive, index, 1 - index)[train]])

    unseen, (n_positive, n_negative) = take_rows(X, test), map(len, certifying)
    scores, work = (
        [ranker.score_samples(unseen), *ranker.score_draws(unseen, _SCORES)],
        new_buckets(test.size),
    )
    wrong = np.array([count_discordant(score, n_positive, np.inf, work) for score in scores])
    holdout, rates = wrong[0] / (n_positive * n_negative), wrong[1:] / (n_positive * n_negative)
    m, price = min(n_positive, n_negative), -np.log1p(-confidence)
    log_term = float(log_moment_bound(m) + price)

    # The bound holds for every posterior at once, so choosing its temperature is free.
    candidates = []
    for temperature in (0.0, *(m * np.geomspace(0.1, 100, 30))):
        weights = softmax(-temperature * rates)
        rate = float(np.clip(weights @ rates, 0, 1))
        kl = max(float(rel_entr(weights, 1 / rates.size).sum()), 0.0)
        candidates.append((invert_kl(rate, (kl + log_term) / m), rate, kl, weights))
    bound, rate, kl, weights = min(candidates, key=lambda candidate: candidate[0])
    terms = float(confidence), 1 - rate, kl, log_term, m
    held_out = float(1 - holdout), 1 - invert_kl(holdout, price / m)
    return Certificate(1 - bound, *terms, *held_out, ranker, weights, np.sort(test))
