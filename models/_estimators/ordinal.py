"""The ranker of grades and amounts."""

from typing import Any

from sklearn.base import RegressorMixin

from .._outcomes.amounts import Amounts
from .base import Ranker


class OrdinalRanker(RegressorMixin, Ranker):
    """Rank cases by a grade or an amount, and say how surely each covariate belongs in the score.

    `y` holds numbers, or grades as an ordered Categorical or a polars Enum. Only its order shapes
    the posterior: each two rows with different outcomes are compared. `score_samples` rises with
    `y`. The attributes are those of `GibbsRanker`, without the ones about labels.

    Parameters
    ----------
    dictionary, prior, inverse_temperature : object, default="auto"
        As in `GibbsRanker`.
    monotone, interactions : object, default=None
        As in `GibbsRanker`.
    draws, tune, chains, budget, n_jobs, random_state, progressbar : optional
        As in `GibbsRanker`, with the same defaults.

    See Also
    --------
    GibbsRanker : The method, and its parameters.

    Examples
    --------
    >>> import numpy as np
    >>> from concordant import OrdinalRanker
    >>> X = np.random.default_rng(0).normal(size=(80, 30))
    >>> ranker = OrdinalRanker(random_state=0).fit(X, np.digitize(X[:, 7], [-1, 0, 1]))
    >>> ranker.inclusion_.idxmax()
    'x7'
    """

    _kind = "OrdinalRanker"
    # The concordance, in place of the mixin's R^2.
    score = Ranker.score

    def _learn_family(self, y: Any, n_rows: int, wrapped: bool) -> Amounts:
        return Amounts.learn(y, n_rows)
