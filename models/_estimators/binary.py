"""The ranker of two classes, as a scikit-learn classifier."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from concordant._target import sign_in_doubt

from .._outcomes.classes import Classes
from .._posterior import cases
from .analysis import plots
from .base import Ranker

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(kw_only=True, repr=False, eq=False)
class GibbsRanker(ClassifierMixin, Ranker):
    """Rank cases by a sparse additive score, and say how surely each covariate belongs in it.

    The posterior is the prior times exp(-lambda * L_n), where L_n is the share of pairs of
    training rows that a score puts in the wrong order (Guedj and Robbiano).

    Parameters
    ----------
    dictionary : str, Dictionary or list of callables, default="auto"
        The functions from which each effect is built. "auto" is polynomials of the covariate's
        rank, as flexible as a quick cross-validation favours, and "legendre" is four of them. The
        other names are "linear", "trigonometric", "bspline" and "paper". Callables are applied to
        arrays of raw values. Levels in no order get one term each. Levels in a declared order are
        treated as their positions in it, and get "legendre" in place of callables. If the data
        refute that order, they get a term each too.
    prior : "auto" or Prior, default="auto"
        For example `SpikeSlab`, `BetaBinomial` or `Dense`. "auto" measures how many covariates
        to expect; `AutoPrior` does so too, and takes `forced` and `weights`.
    inverse_temperature : "auto" or float, default="auto"
        The paper's lambda: how far the data outweigh the prior. "auto" takes the largest at which
        a covariate of pure noise gains little.
    monotone : mapping, default=None
        ``{"name": 1}`` lets that covariate only raise `score_samples` as it grows, and -1 only
        lower it, in every draw. It can still be left out. For an array, give positions. `fit`
        warns if the data clearly oppose a sign.
    interactions : list of pairs or "auto", default=None
        Each pair, such as ``("age", "dose")``, is one more covariate, named "age:dose", that holds
        only what the two own effects cannot. "auto" searches for candidates, and the prior pays
        for the search. A monotone covariate is in no pair. By default the score is additive.
    draws : "auto" or int, default="auto"
        Draws for each chain. "auto" samples until `diagnose` passes or `budget` is spent, and
        warns in the second case.
    tune : int, default=120
        Warm-up draws for each chain, during which the proposals are adapted.
    chains : int, default=4
        Independent chains. `diagnose` needs at least two.
    budget : float, default=200
        With ``draws="auto"``, the most sampling to do, as a multiple of the first 1,200 draws.
    n_jobs : int, default=None
        Chains to run at once, in threads; None is one and -1 is every core. It never changes the
        result.
    random_state : int, RandomState or Generator, default=None
        Fixes the draws on one kind of processor. Another kind may draw other chains.
    progressbar : bool, default=True
        Show one bar once a fit has lasted two seconds, except inside a cross-validation.
    pos_label : object, default=None
        The class that ranks high. None takes the higher level of an ordered Categorical or a
        polars Enum, and otherwise the last in sorted order.

    Attributes
    ----------
    inclusion_ : Series
        Each covariate's posterior probability of being in the score, by name. Pairs come last.
    idata_ : xarray.DataTree
        For ArviZ. Its posterior has ``risk`` (L_n), ``model_size``, the ``score`` of one training
        row, the ``importance`` of the two likeliest covariates, and the indicator ``included`` of
        the likeliest that is not certain. Ties are broken at random by at most 1e-12, which
        ArviZ's rank plot needs. The group ``exact`` has them unchanged, for five rows and six
        covariates.
    model_ : pm.Model
        The model whose posterior was sampled. It holds the training rows' ranks, so `load`
        cannot restore it.
    dictionary_ : Dictionary or tuple of callables
        The dictionary that was used.
    prior_ : Prior
        The prior that was used.
    inverse_temperature_ : float
        The lambda that was used.
    classes_ : ndarray of shape (2,)
        The labels, sorted.
    pos_label_ : object
        The label that ranks high.
    n_features_in_ : int
        The number of columns at `fit`.
    feature_names_in_ : ndarray of str
        Only when the columns had text names.

    See Also
    --------
    SurvivalRanker : For right-censored times.
    OrdinalRanker : For grades and amounts.
    validate : How well a ranker will rank new rows.

    References
    ----------
    Guedj and Robbiano. PAC-Bayesian high dimensional bipartite ranking. arXiv:1511.02729.

    Examples
    --------
    >>> import numpy as np
    >>> from concordant import GibbsRanker
    >>> X = np.random.default_rng(0).normal(size=(100, 300))
    >>> ranker = GibbsRanker(random_state=0).fit(X, X[:, 7] + X[:, 42] > 0)
    >>> sorted(ranker.inclusion_.nlargest(2).index)
    ['x42', 'x7']
    >>> ranker.diagnose().converged
    True
    """

    pos_label: Any = None

    __metadata_request__predict_proba: ClassVar = {"strata": True}
    _kind = "GibbsRanker"
    # The AUC, in place of the mixin's accuracy.
    score = Ranker.score
    if TYPE_CHECKING:
        _family: Classes = field(init=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _learn_family(self, y: Any, n_rows: int, wrapped: bool) -> Classes:
        classes = Classes.learn(y, n_rows, self.pos_label, recodable=wrapped)
        constrained = self.monotone is not None and any(dict(self.monotone).values())
        if constrained and sign_in_doubt(classes.labels, self.pos_label):
            raise ValueError(
                f"The signs of monotone are in doubt: pos_label={self.pos_label!r} is set, but y "
                "is an array of 0 and 1, to which a wrapper may have recoded your labels. Leave "
                "pos_label out, and give the signs for the label that sorts last."
            )
        return classes

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the posterior-mean score, high for ``classes_[1]`` as scikit-learn requires.

        It is `score_samples`, negated if `pos_label` is the first class.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows,)
            The scores.
        """
        return self.score_samples(X) * self._family.sign

    def predict_proba(self, X: Any, strata: Any = None) -> np.ndarray:
        """Return class probabilities, calibrated on held-out scores of the training rows.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to predict.
        strata : array-like of shape (n_rows,), default=None
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`.
        """
        return self._fitted().family.probabilities(*self._score_and_strata(X, strata))

    def roc(
        self, X: Any, y: Any, *, ci_prob: float = 0.9, n_draws: int | None = 1000
    ) -> pd.DataFrame:
        """Return the ROC curve of the posterior-mean score, and the band of the draws' curves.

        The band shows doubt about the score, not the sampling error of the test rows. The mean
        score often ranks better than single draws, so its curve can lie above the band.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The test rows.
        y : array-like of shape (n_rows,)
            Their labels.
        ci_prob : float, default=0.9
            The probability of the pointwise, equal-tailed band.
        n_draws : int or None, default=1000
            The most draws to use; None uses all.

        Returns
        -------
        DataFrame
            ``true_positive_rate``, ``lower`` and ``upper``, by ``false_positive_rate`` in steps
            of 0.005.
        """
        return cases.roc(self._fitted(), X, y, ci_prob, n_draws)

    def plot_roc(
        self,
        X: Any,
        y: Any,
        *,
        ci_prob: float = 0.9,
        n_draws: int | None = 1000,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Plot the ROC curve and its band.

        Parameters
        ----------
        X, y : array-like
            The test rows and their labels.
        ci_prob : float, default=0.9
            The probability of the band.
        n_draws : int or None, default=1000
            The most draws to use; None uses all.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        Axes
            The plot of `roc`.
        """
        table = self.roc(X, y, ci_prob=ci_prob, n_draws=n_draws)
        return plots().roc(table, self.score(X, y), ci_prob, ax)
