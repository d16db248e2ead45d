"""The ranker of two classes, as a scikit-learn classifier."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.utils import Tags

from .._design.dictionaries import DictionaryLike
from .._outcomes.classes import Classes
from .._posterior import cases
from .._posterior.posterior import Posterior
from .._priors import Prior
from .._problem.problem import Auto
from .._problem.shapes import Interactions, Monotone
from .analysis import plots
from .base import Ranker

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class GibbsRanker(ClassifierMixin, Ranker):
    """Rank cases by a sparse additive score, and say how surely each covariate belongs in it.

    The posterior is the prior times exp(-lambda * L_n), where L_n is the share of pairs of
    training rows that a score puts in the wrong order (Guedj and Robbiano).

    Parameters
    ----------
    dictionary : str, Dictionary or list of callables
        The functions from which each effect is built. "auto" is polynomials of the covariate's
        rank, as flexible as a quick cross-validation favours, and "legendre" is four of them. The
        other names are "linear", "trigonometric", "bspline" and "paper". Callables are applied to
        arrays of raw values. Levels in no order get one term each. Levels in a declared order are
        treated as their positions in it, and get "legendre" in place of callables.
    prior : "auto" or Prior
        For example `SpikeSlab`, `BetaBinomial` or `Dense`. "auto" measures how many covariates
        to expect; `AutoPrior` does so too, and takes `forced` and `weights`.
    inverse_temperature : "auto" or float
        The paper's lambda: how far the data outweigh the prior. "auto" takes the largest at which
        a covariate of pure noise gains little.
    monotone : mapping, optional
        ``{"name": 1}`` lets that covariate only raise `score_samples` as it grows, and -1 only
        lower it, in every draw. It can still be left out. For an array, give positions.
    interactions : list of pairs or "auto", optional
        Each pair, such as ``("age", "dose")``, is one more covariate, named "age:dose", that holds
        only what the two own effects cannot. "auto" searches for candidates, and the prior pays
        for the search. A monotone covariate is in no pair. By default the score is additive.
    pos_label : optional
        The class that ranks high. By default, the last in sorted order.
    draws : "auto" or int
        Draws for each chain. "auto" samples until `diagnose` passes or `budget` is spent, and
        warns in the second case.
    tune : int
        Warm-up draws for each chain, during which the proposals are learned.
    chains : int
        Independent chains. A verdict needs at least two.
    budget : float
        With ``draws="auto"``, the most sampling to do, as a multiple of the first 1,200 draws.
    n_jobs : int, optional
        Chains to run at once, in threads; None is one and -1 is every core. It never changes the
        result.
    random_state : int, RandomState or Generator, optional
        Fixes the draws.
    progressbar : bool
        Show one bar once a fit has lasted two seconds, except inside a cross-validation.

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
        The model that was sampled. It holds the training rows' ranks, so `load` cannot restore it.
    dictionary_ : Dictionary or tuple of callables
        The dictionary that was used.
    prior_ : Prior
        The prior that was used.
    inverse_temperature_ : float
        The lambda that was used.
    classes_ : ndarray of shape (2,)
        The labels, sorted.
    pos_label_
        The label that ranks high.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only when the columns had text names.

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

    _kind = "GibbsRanker"

    def __init__(
        self,
        *,
        dictionary: DictionaryLike = "auto",
        prior: Prior | Auto = "auto",
        inverse_temperature: float | Auto = "auto",
        monotone: Monotone = None,
        interactions: Interactions = None,
        pos_label: Any = None,
        draws: int | Auto = "auto",
        tune: int = 120,
        chains: int = 4,
        budget: float = 200,
        n_jobs: int | None = None,
        random_state: Any = None,
        progressbar: bool = True,
    ) -> None:
        super().__init__(
            dictionary=dictionary,
            prior=prior,
            inverse_temperature=inverse_temperature,
            monotone=monotone,
            interactions=interactions,
            draws=draws,
            tune=tune,
            chains=chains,
            budget=budget,
            n_jobs=n_jobs,
            random_state=random_state,
            progressbar=progressbar,
        )
        self.pos_label = pos_label

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _learn_scale(self, y: Any, n_rows: int) -> Classes:
        classes = Classes.learn(y, n_rows, self.pos_label, recodable=True)
        constrained = self.monotone is not None and any(dict(self.monotone).values())
        # This is how scikit-learn's wrappers pass on any two labels, so even a 1 may mean another.
        recoded = (
            isinstance(y, np.ndarray) and y.dtype.kind == "i" and set(classes.labels) == {0, 1}
        )
        if constrained and recoded and self.pos_label is not None:
            raise ValueError(
                f"The signs of monotone are in doubt: pos_label={self.pos_label!r} is set, but y "
                "is an array of 0 and 1, to which a wrapper may have recoded your labels. Leave "
                "pos_label out, and give the signs for the label that sorts last."
            )
        return classes

    def _adopt(self, posterior: Posterior, dictionary: DictionaryLike, prior: Prior) -> None:
        super()._adopt(posterior, dictionary, prior)
        scale: Any = posterior.scale
        self.classes_, self.pos_label_ = scale.labels, scale.labels.tolist()[scale.positive_index]
        self._sign = 1 if scale.positive_index else -1

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the posterior-mean score, high for ``classes_[1]`` as scikit-learn requires.

        It is `score_samples`, negated if `pos_label` is the first class.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.score_samples(X) * self._sign

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return class probabilities, calibrated on held-out scores of the training rows.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            In the order of `classes_`.
        """
        log_odds = self._fitted().scale.curve(self.score_samples(X)) * self._sign
        return expit(np.column_stack([-log_odds, log_odds]))

    def predict(self, X: Any) -> np.ndarray:
        """Return the likelier label of each row.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(np.intp)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, strata: Any = None) -> float:
        """Return the area under the ROC curve; with `strata`, over the pairs within one."""
        if strata is not None:
            return Ranker.score(self, X, y, sample_weight, strata)
        # scikit-learn's count spares a loaded ranker from compiling ours.
        response, score = self._scored(X, y, sample_weight, None)
        return float(roc_auc_score(response.value, score, sample_weight=response.weight))

    def roc(
        self, X: Any, y: Any, *, ci_prob: float = 0.9, n_draws: int | None = 1000
    ) -> pd.DataFrame:
        """Return the ROC curve of the posterior-mean score, and the band of the draws' curves.

        The band shows doubt about the score, not the luck of which rows were tested. The mean
        score often ranks better than single draws, so its curve can lie above the band.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
        ci_prob : float
            The probability of the pointwise, equal-tailed band.
        n_draws : int or None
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
        """Plot `roc` on `ax`, or on new axes; return them."""
        table = self.roc(X, y, ci_prob=ci_prob, n_draws=n_draws)
        return plots().roc(table, self.score(X, y), ci_prob, ax)
