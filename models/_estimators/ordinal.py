"""The ranker of grades and amounts."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from .._outcomes.amounts import Amounts
from .base import Ranker


class OrdinalRanker(RegressorMixin, Ranker):
    """Rank cases by a grade or an amount, and say how surely each covariate belongs in the score.

    `y` holds numbers, or grades as an ordered Categorical or a polars Enum. Only its order shapes
    the posterior: each two rows with different outcomes are compared. `score_samples` rises with
    `y`. The parameters and attributes are those of `GibbsRanker`, without the ones about labels.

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

    def _learn_scale(self, y: Any, n_rows: int) -> Amounts:
        return Amounts.learn(y, n_rows)

    def predict(self, X: Any) -> np.ndarray:
        """Return the mean outcome at each row's score, calibrated on held-out scores.

        It stays within the training outcomes' range. If `y` declared its grades, it is the grade
        nearest to that mean.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        scale: Any = self._fitted().scale
        return scale.predict(self.score_samples(X))
