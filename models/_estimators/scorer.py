"""What the rankers and `Panel` share: scoring new rows from a `Posterior`."""

import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import check_is_fitted

from concordant._cautions import warn_if_misaligned
from concordant._vectors import name_strata, warn_if_renamed

from .._outcomes.calibration import Strata
from .._outcomes.family import OutcomeFamily
from .._outcomes.reading import read_response
from .._posterior.card_points import Scale, bin_score
from .._posterior.posterior import Posterior
from .._posterior.scorecard import Scorecard
from .._risk.count import concordance
from .._risk.outcome import Response

_STRATA_IGNORED = (
    "This score ignores the strata: the fit compared rows only within them, but score got none. "
    "Pass strata to score; one label for all rows compares them all. In scikit-learn's searches "
    "and cross-validations, first call sklearn.set_config(enable_metadata_routing=True)."
)


class Scorer(BaseEstimator):
    """An estimator whose fit leaves a `Posterior`."""

    # Leaving these out would give a wrong answer, so a router passes them on unasked.
    __metadata_request__fit: ClassVar = {"groups": True, "strata": True}
    __metadata_request__score: ClassVar = {"strata": True}
    __metadata_request__predict: ClassVar = {"strata": True}
    _family: OutcomeFamily

    def _set_posterior(self, posterior: Posterior) -> None:
        self._posterior, self._family = posterior, posterior.family
        posterior.schema.describe(self)
        self.__dict__.pop("classes_", None)
        self.__dict__.update(posterior.family.attributes)

    def _fitted(self) -> Posterior:
        check_is_fitted(self)
        return self._posterior

    @property
    def feature_importances_(self) -> np.ndarray:
        """The standard deviation of each column's mean effect, as a share of their sum.

        The two columns of a pair share its effect equally.
        """
        posterior = self._fitted()
        shares = np.zeros(len(posterior.schema.names))
        if len(posterior.basis):
            np.add.at(shares, posterior.sources, posterior.mean_sizes[:, None])
        return shares / (shares.sum() or 1.0)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the posterior-mean score, high for `pos_label_`, a high y or an early event.

        Its unit is the standard deviation of a draw's score over the training rows. For two
        classes it crosses zero at even odds. Only the columns that were ever included are read.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows,)
            The scores.
        """
        posterior = self._fitted()
        return posterior.score(posterior.read(X))

    def predict(self, X: Any, strata: Any = None) -> np.ndarray:
        """Predict each row's outcome from its score.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to predict.
        strata : array-like of shape (n_rows,), default=None
            The rows' strata, labelled as in `fit`. Each then gets its own baseline. One that was
            small or absent in `fit`, or is missing, gets the average.

        Returns
        -------
        ndarray of shape (n_rows,)
            For two classes, the likelier label. For amounts, the mean outcome, within the training
            range; if `y` declared its grades, the one that occurs nearest to that mean. For
            survival times, `score_samples`, as scikit-survival expects.
        """
        return self._fitted().family.predict(*self._score_and_strata(X, strata))

    def _score_and_strata(self, X: Any, strata: Any) -> tuple[np.ndarray, Strata]:
        score = self.score_samples(X)
        if strata is None:
            return score, None
        if not self._family.fitted.n_strata:
            raise ValueError(
                "strata was given, but this fit has no baselines of strata. Pass strata to fit too."
            )
        warn_if_misaligned(X, strata=strata, stacklevel=3)
        names = name_strata(strata, score.size)
        warn_if_renamed(names, self._family.fitted.own, stacklevel=3)
        return score, names

    def score(self, X: Any, y: Any, sample_weight: Any = None, strata: Any = None) -> float:
        """Return the share of comparable pairs in the right order: the AUC, or Harrell's C.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to score.
        y : array-like of shape (n_rows,)
            Their outcomes, of the kind that `fit` was given.
        sample_weight : array-like of shape (n_rows,), default=None
            A pair counts by the product of its rows' weights.
        strata : array-like of shape (n_rows,), default=None
            Rows are compared only within one.

        Returns
        -------
        float
            The concordance. A tie in the scores counts one half.
        """
        response, score = self._scored(X, y, sample_weight, strata)
        calibration = self._family.calibration
        if strata is None and calibration and calibration.n_strata > 1:
            warnings.warn(_STRATA_IGNORED, UserWarning, stacklevel=2)
        if strata is None and (labels := self._family.fixed_labels(response)) is not None:
            # scikit-learn's count spares a loaded ranker from compiling ours.
            return float(roc_auc_score(labels, score, sample_weight=response.weight))
        return concordance(response, score)

    def _scored(self, X: Any, y: Any, weight: Any, strata: Any) -> tuple[Response, np.ndarray]:
        score = self.score_samples(X)
        response, rows = read_response(self._family, y, score.size, weight, strata)
        warn_if_misaligned(X, y=y, sample_weight=weight, strata=strata, stacklevel=3)
        return response, score[rows]

    def scorecard(
        self,
        bins: int | None = None,
        *,
        points_to_double: float | None = None,
        base_points: int | None = None,
        base_odds: float | None = None,
        X: Any = None,
        sample_weight: Any = None,
    ) -> Scorecard:
        """Return the score and its calibration as look-up tables, for a page, SQL or a spreadsheet.

        With `bins`, each covariate gets a few bins with round cut-points and whole points, and
        the total gets its own calibration. Without, the tables are exact, and have a row for each
        training value. Either covers all the covariates that were ever included, so for a short
        card take that of a `Panel`.

        Parameters
        ----------
        bins : int, default=None
            The most bins for a column, besides "missing"; at least 2. None gives the exact card,
            which takes none of the other parameters.
        points_to_double : float, default=None
            The points that, on average, double the odds of `pos_label_`, the odds of a higher
            outcome, or the hazard. None takes 20.
        base_points : int, default=None
            The total of a case that is average in every covariate. None takes 600.
        base_odds : float, default=None
            For two classes. If given, `base_points` is instead the total at which `pos_label_`
            has these odds, such as 50 for 50 to 1.
        X : DataFrame or array-like of shape (n_rows, n_columns), default=None
            Rows on which to calibrate the total against the exact score, usually the training
            rows. None simulates them from the fit, which is less accurate for very few bins.
        sample_weight : array-like of shape (n_rows,), default=None
            The weights of those rows.

        Returns
        -------
        Scorecard
            It prints as a table if binned, scores rows, gives reasons and writes a workbook.
        """
        posterior = self._fitted()
        given = {"to_double": points_to_double, "base_points": base_points, "base_odds": base_odds}
        scale: dict[str, Any] = {name: x for name, x in given.items() if x is not None}
        if bins is not None:
            return Scorecard(
                posterior, bin_score(posterior, bins, Scale(**scale), X, sample_weight)
            )
        if scale or X is not None or sample_weight is not None:
            raise ValueError("An exact card takes no other parameter. Pass bins too, such as 6.")
        return Scorecard(posterior)
