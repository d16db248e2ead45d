"""The ranker of grades and amounts."""

from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from concordant._table import row_index
from concordant._vectors import as_numbers

from .._outcomes.amounts import Amounts
from .base import Ranker


def _may_have_grades(ranker: Ranker) -> bool:
    if hasattr(ranker, "_posterior") and not hasattr(ranker, "classes_"):
        raise AttributeError("predict_proba is for grades. For amounts, use predict_quantiles.")
    return True


class OrdinalRanker(RegressorMixin, Ranker):
    """Rank cases by a grade or an amount, and say how surely each covariate belongs in the score.

    `y` holds numbers, or grades as an ordered Categorical or a polars Enum. Only its order shapes
    the posterior: each two rows with different outcomes are compared. `score_samples` rises with
    `y`. The attributes are those of `GibbsRanker`, without `pos_label_`. Only grades have
    `classes_`: all the declared ones, or the values of a `y` of up to 100 whole numbers.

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

    __metadata_request__predict_proba: ClassVar = {"strata": True}
    _kind = "OrdinalRanker"
    # The concordance, in place of the mixin's R^2.
    score = Ranker.score

    def _learn_family(self, y: Any, n_rows: int, wrapped: bool) -> Amounts:
        return Amounts.learn(y, n_rows)

    @available_if(_may_have_grades)
    def predict_proba(self, X: Any, strata: Any = None) -> np.ndarray:
        """Return each grade's probability, calibrated on held-out scores of the training rows.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to predict.
        strata : array-like of shape (n_rows,), default=None
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_grades)
            In the order of `classes_`. A grade that no training row had gets zero.
        """
        return self._fitted().family.probabilities(*self._score_and_strata(X, strata))

    def predict_quantiles(
        self, X: Any, quantiles: Any = (0.05, 0.5, 0.95), strata: Any = None
    ) -> pd.DataFrame:
        """Return quantiles of each row's outcome, calibrated on held-out scores.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to predict.
        quantiles : float or array-like, default=(0.05, 0.5, 0.95)
            Probabilities between 0 and 1. The default gives the median and a 90% prediction
            interval.
        strata : array-like of shape (n_rows,), default=None
            As in `predict`.

        Returns
        -------
        DataFrame
            A row a case and a column a quantile. No value is beyond the training outcomes.
        """
        levels = as_numbers(np.atleast_1d(quantiles), "quantiles")
        if levels.ndim > 1 or not ((levels > 0) & (levels < 1)).all():
            raise ValueError(f"quantiles must lie between 0 and 1, as 0.9 does; got {quantiles!r}.")
        score, names = self._score_and_strata(X, strata)
        found = cast(Amounts, self._family).quantiles(score, levels, names)
        return pd.DataFrame(found, index=row_index(X), columns=pd.Index(levels, name="quantile"))
