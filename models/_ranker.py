"""The ranker as a scikit-learn classifier."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from concordant._fitting import atomic_fit
from concordant.models import _storage
from concordant.models._analysis import AnalysisMixin
from concordant.models._dictionaries import DictionaryLike
from concordant.models._model import as_model, parts_of, ranking_model
from concordant.models._parameters import as_generator, check_count, check_number, is_auto
from concordant.models._posterior import Posterior
from concordant.models._priors import Prior
from concordant.models._problem import Auto
from concordant.models._report import report
from concordant.models._sampling import sample_chains
from concordant.models._substitutes import alike_pairs
from concordant.models._verdict import Diagnosis


class GibbsRanker(AnalysisMixin, ClassifierMixin, BaseEstimator):
    """Rank cases by a sparse additive score, and say how surely each covariate belongs in it.

    The posterior is the prior times exp(-lambda * L_n), where L_n is the share of pairs of
    training rows that a score puts in the wrong order (Guedj and Robbiano).

    Parameters
    ----------
    dictionary : str, Dictionary or list of callables
        The functions from which each effect is built. "legendre" is four polynomials of the
        covariate's rank, and with no more covariates than rows "auto" takes eight if rows are
        plentiful or a quick cross-validation on them favours that. The other names are "linear",
        "trigonometric", "bspline" and "paper". Callables are applied to arrays of raw values. A
        categorical column always gets one term for each level.
    prior : "auto" or Prior
        For example `SpikeSlab`, `BetaBinomial` or `Dense`. "auto" sets the number of covariates
        to expect from the same cross-validation.
    inverse_temperature : "auto" or float
        The paper's lambda: how far the data outweigh the prior. "auto" follows that
        cross-validation's AUC.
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
        Each covariate's posterior probability of being in the score, by name.
    idata_ : xarray.DataTree
        For ArviZ. Its posterior has ``risk`` (L_n), ``model_size``, the ``score`` of five training
        rows, the ``importance`` of the six likeliest covariates, and the indicators ``included``
        of the six likeliest that are not certain.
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

    _saved_pairs: np.ndarray

    def __init__(
        self,
        *,
        dictionary: DictionaryLike = "auto",
        prior: Prior | Auto = "auto",
        inverse_temperature: float | Auto = "auto",
        pos_label: Any = None,
        draws: int | Auto = "auto",
        tune: int = 120,
        chains: int = 4,
        budget: float = 200,
        n_jobs: int | None = None,
        random_state: Any = None,
        progressbar: bool = True,
    ) -> None:
        self.dictionary = dictionary
        self.prior = prior
        self.inverse_temperature = inverse_temperature
        self.pos_label = pos_label
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.budget = budget
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progressbar = progressbar

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # PyMC models need cloudpickle, so `model_` is rebuilt on demand.
        return {name: x for name, x in super().__getstate__().items() if name != "_model"}

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram = super()._repr_html_  # AttributeError if scikit-learn is set to display text.
        if not hasattr(self, "_posterior"):
            return diagram
        return lambda: report(self._posterior, type(self).__name__, self.prior_)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        html = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self), **html}

    def _check_sampler_parameters(self) -> None:
        if not is_auto(self.draws):
            check_count("draws, unless 'auto',", self.draws)
        check_count("tune", self.tune, least=0)
        check_count("chains", self.chains)
        check_number("budget", self.budget)
        if is_auto(self.draws) and self.chains < 2:
            raise ValueError("draws='auto' needs at least 2 chains to compare; got chains=1.")
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise ValueError(f"n_jobs must be None or a non-zero integer; got {self.n_jobs!r}.")
        if not isinstance(self.progressbar, bool | np.bool_):
            raise ValueError(f"progressbar must be True or False; got {self.progressbar!r}.")

    @atomic_fit
    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Numbers, categories and dates, with or without missing cells.
        y : array-like of shape (n_rows,)
            Labels of two classes.

        Returns
        -------
        self
        """
        self._check_sampler_parameters()
        rng = as_generator(self.random_state)
        model = ranking_model(
            X,
            y,
            dictionary=self.dictionary,
            prior=self.prior,
            inverse_temperature=self.inverse_temperature,
            pos_label=self.pos_label,
        )
        run = sample_chains(
            model,
            draws=None if isinstance(self.draws, str) else self.draws,
            tune=self.tune,
            chains=self.chains,
            budget=self.budget,
            n_jobs=self.n_jobs,
            rng=rng,
            progressbar=self.progressbar,
        )
        problem = parts_of(model).problem
        self._model, self._problem = model, problem
        self._adopt(Posterior.from_run(problem, run), problem.dictionary, problem.prior)
        if is_auto(self.draws) and not (diagnosis := self.diagnose()).converged:
            message = f"The sampling budget is spent. {diagnosis}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _adopt(self, posterior: Posterior, dictionary: DictionaryLike, prior: Prior) -> None:
        self._posterior = posterior
        posterior.schema.describe(self)
        self.classes_ = posterior.classes
        self.pos_label_ = posterior.classes.tolist()[posterior.positive_index]
        self.dictionary_ = dictionary
        self.prior_ = prior
        self.inverse_temperature_ = posterior.inverse_temperature
        self.inclusion_: pd.Series = posterior.inclusion.copy()
        self.idata_: xr.DataTree = posterior.to_tree()

    def _fitted(self) -> Posterior:
        check_is_fitted(self)
        return self._posterior

    def _alike_pairs(self) -> np.ndarray:
        # They depend on the training rows, so a file holds them ready made.
        if hasattr(self, "_problem"):
            return alike_pairs(self._posterior, self._problem)
        return self._saved_pairs

    @property
    def model_(self) -> pm.Model:
        self._fitted()
        if not hasattr(self, "_problem"):
            raise AttributeError(
                "A loaded ranker has no model_, which needs the training data. Build one with "
                "concordant.models.ranking_model."
            )
        if not hasattr(self, "_model"):
            self._model = as_model(self._problem)
        return self._model

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the posterior-mean score, which is high for `pos_label_`.

        Its unit is the standard deviation of a draw's score over the training rows, and it
        crosses zero at even odds. Only the columns that were ever included are read.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        posterior = self._fitted()
        return posterior.score(posterior.read(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the posterior-mean score, high for ``classes_[1]`` as scikit-learn requires.

        It is `score_samples`, negated if `pos_label` is the first class.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        score = self.score_samples(X)
        return score if self._posterior.positive_index else -score

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return class probabilities, calibrated on leave-one-out scores of the training rows.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            In the order of `classes_`.
        """
        log_odds = self.decision_function(X) * self._posterior.slope
        return expit(np.column_stack([-log_odds, log_odds]))

    def predict(self, X: Any) -> np.ndarray:
        """Return the likelier label of each row.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(np.intp)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the area under the ROC curve."""
        score = self.score_samples(X)
        positive = self._posterior.is_positive(y, score.size)
        return float(roc_auc_score(positive, score, sample_weight=sample_weight))

    def score_draws(self, X: Any, n_draws: int | None = 1000) -> np.ndarray:
        """Return posterior draws of the score, on the scale of `score_samples`.

        Any one row of the result is the paper's randomized estimator, and quantiles down a column
        give a case's credible interval.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
        n_draws : int or None
            The most draws to use, evenly spaced; None uses all.

        Returns
        -------
        ndarray of shape (n_draws, n_rows)
        """
        posterior = self._fitted()
        return posterior.sample_scores(posterior.read(X), n_draws)

    def diagnose(self) -> Diagnosis:
        """Judge whether the scores and inclusion probabilities have converged.

        Returns
        -------
        Diagnosis
            With ``converged``, the figures behind it, and advice.
        """
        return self._fitted().diagnosis

    def save(self, path: _storage.PathLike) -> None:
        """Write the fitted ranker to one netCDF file, which ArviZ also opens.

        The file holds no pickle. If saving fails, an earlier file at `path` stays whole.

        Parameters
        ----------
        path : str or Path
        """
        fitted = self._fitted(), self._alike_pairs(), self.dictionary_, self.prior_
        _storage.save(_storage.Saved(*fitted, self.get_params(deep=False)), path)

    @classmethod
    def load(cls, path: _storage.PathLike, dictionary: DictionaryLike | None = None) -> Self:
        """Read a ranker that `save` wrote. It has the same results, but no `model_`.

        Parameters
        ----------
        path : str or Path
        dictionary : list of callables, optional
            Needed if the ranker was fitted on your own functions: the same, in the same order.

        Returns
        -------
        GibbsRanker

        Raises
        ------
        ValueError
            If the file is foreign, truncated, damaged or of a newer format, or if the functions
            are not those of the fit.
        """
        saved = _storage.load(path, dictionary)
        ranker = cls(**saved.parameters)
        ranker._adopt(saved.posterior, saved.dictionary, saved.prior)
        ranker._saved_pairs = saved.alike_pairs
        return ranker
