"""What the three rankers share: their parameters, fitting, diagnostics and the saved file."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from concordant._cautions import warn_if_misaligned
from concordant._fitting import atomic_fit
from concordant._table import table_shape

from .._design.dictionaries import DictionaryLike
from .._inference.datatree import Rows, make_datatree, rebuilt_problem
from .._inference.fit import Fit, fit_posterior
from .._inference.settings import Settings
from .._outcomes.family import OutcomeFamily
from .._posterior import storage
from .._posterior.credible_sets import Correlations, correlations
from .._posterior.diagnosis import UNMEASURED, Diagnosis
from .._posterior.pathways import pathway_table
from .._posterior.posterior import Posterior
from .._posterior.report import report
from .._posterior.substitutes import alike_pairs
from .._priors.classes import Prior
from .._problem.opposition import warn_if_opposed
from .._problem.problem import Auto
from .._problem.sample import Sample, read_sample
from .._problem.shapes import Interactions, Monotone
from .._support.checks import as_generator, is_auto
from .analysis import AnalysisMixin
from .parameters import PriorParameters


@dataclass(kw_only=True, repr=False, eq=False)
class Ranker(AnalysisMixin, PriorParameters):
    """Base class of the rankers. `GibbsRanker` describes the parameters and attributes."""

    dictionary: DictionaryLike = "auto"
    prior: Prior | Auto = "auto"
    inverse_temperature: float | Auto = "auto"
    monotone: Monotone = None
    interactions: Interactions = None
    draws: int | Auto = "auto"
    tune: int = 120
    chains: int = 4
    budget: float = 200
    n_jobs: int | None = None
    random_state: Any = None
    progressbar: bool = True

    # The name under which a file knows the estimator, whatever a subclass is called.
    _kind: ClassVar[str]

    @abstractmethod
    def _learn_family(self, y: Any, n_rows: int, wrapped: bool) -> OutcomeFamily:
        """`wrapped` means that one of scikit-learn's wrappers may have recoded `y`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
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

    def fit(
        self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None, strata: Any = None
    ) -> Self:
        """Sample the posterior.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Numbers, categories and dates, with or without missing cells.
        y : array-like of shape (n_rows,)
            The outcome, as the class describes it.
        groups : array-like of shape (n_rows,), default=None
            Labels of rows that are not independent, such as one patient's visits. Without them,
            the copies of a row are a group.
        sample_weight : array-like of shape (n_rows,), default=None
            A pair counts by the product of its rows' weights. Only their ratios matter, and a
            weight of zero is the same as no row.
        strata : array-like of shape (n_rows,), default=None
            Labels of batches, sites or matched sets. Rows are compared only within one.

        Returns
        -------
        self
            The fitted ranker.
        """
        rows = {"groups": groups, "sample_weight": sample_weight, "strata": strata}
        sample = read_as(self, X, y, wrapped=True, **rows)
        self._set_fit(fit_posterior(sample, Settings.of(self)))
        warn_of_problems(self)
        warn_if_opposed(sample, Settings.of(self))
        return self

    @atomic_fit
    def _set_fit(self, fit: Fit) -> None:
        self._problem = problem = fit.problem
        self.__dict__.pop("_model", None)
        self._set_results(fit.posterior, problem.dictionary, problem.prior)

    def _set_results(self, posterior: Posterior, dictionary: DictionaryLike, prior: Prior) -> None:
        self._set_posterior(posterior)
        self.dictionary_, self.prior_ = dictionary, prior
        self.inverse_temperature_ = posterior.inverse_temperature
        self.inclusion_: pd.Series = posterior.inclusion.copy()
        self.idata_: xr.DataTree = posterior.to_tree()

    def _alike_pairs(self) -> np.ndarray:
        # They depend on the training rows, so a file holds them ready made.
        if hasattr(self, "_problem"):
            return alike_pairs(
                self._posterior, self._problem.design.codes, self._problem.basis.columns
            )
        return self._saved_pairs

    def _correlations(self) -> Correlations:
        if hasattr(self, "_problem"):
            design, basis = self._problem.design, self._problem.basis
            return correlations(
                self._posterior, design.codes, basis.columns, self._problem.response
            )
        return self._saved_correlations

    @property
    def model_(self) -> Any:
        """The PyMC model whose posterior was sampled."""
        from .._pymc.model import as_model  # PyMC is slow to import, and a fit does not need it.

        self._fitted()
        if not hasattr(self, "_problem"):
            raise AttributeError(
                "A loaded ranker has no model_, which needs the training data. Build one with "
                "concordant.models.ranking_model."
            )
        if not hasattr(self, "_model"):
            self._model = as_model(self._problem)
        return self._model

    def score_draws(self, X: Any, n_draws: int | None = 1000) -> np.ndarray:
        """Return posterior draws of the score, on the scale of `score_samples`.

        Any one row of the result is the paper's randomized estimator, and quantiles down a column
        give a case's credible interval.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to score.
        n_draws : int or None, default=1000
            The most draws to use, evenly spaced; None uses all.

        Returns
        -------
        ndarray of shape (n_draws, n_rows)
            The scores.
        """
        posterior = self._fitted()
        return posterior.sample_scores(posterior.read(X), n_draws)

    def diagnose(self) -> Diagnosis:
        """Judge whether the scores and inclusion probabilities have converged.

        Returns
        -------
        Diagnosis
            With ``converged``, the figures behind it, and advice.

        References
        ----------
        Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and
        localization: an improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16.
        """
        return self._fitted().diagnosis

    def pathways(self) -> pd.DataFrame:
        """Describe the pathways of a `GroupedPrior`, the likeliest to be enriched first.

        Returns
        -------
        DataFrame
            A row a pathway, with these columns.

            ``size``
                Its number of covariates, without forced and constant ones.
            ``rate``, ``prior_rate``
                Their mean inclusion probability, and the same before the data were seen.
            ``enriched``, ``prior``
                The probability that it raises its members' odds, and the same before.
            ``mcse``
                The Monte Carlo standard error of ``enriched``.
            ``found``
                Whether that is likelier than not, the data have tripled its odds, and `diagnose`
                sees a signal.
        """
        return pathway_table(self._fitted(), self.prior_)

    def to_datatree(
        self,
        X: Any,
        y: Any,
        covariates: Any = None,
        *,
        groups: Any = None,
        sample_weight: Any = None,
        strata: Any = None,
        random_state: Any = 0,
    ) -> xr.DataTree:
        """Return labelled draws for ArviZ's checks of the prior, sensitivity and predictions.

        Parameters
        ----------
        X, y : array-like
            The rows to score and to predict. New rows give an honest predictive check. A loaded
            ranker needs its training rows, from which it rebuilds the prior.
        covariates : sequence of str or int, default=None
            Those to show. None takes all or, on wide data, the leading 300, and fewer if the memory
            limit requires it.
        groups, sample_weight, strata : array-like of shape (n_rows,), default=None
            As in `fit`. Each stratum is predicted from its own baseline. The others matter only to
            a loaded ranker.
        random_state : int, RandomState or Generator, default=0
            Fixes the draws from the prior, and the simulated outcomes.

        Returns
        -------
        DataTree
            ``posterior`` and ``prior`` hold ``included``, ``importance`` and ``effect`` by
            ``covariate``, ``score`` by ``row``, ``risk`` and ``model_size``; with a `GroupedPrior`,
            also ``enriched`` by ``pathway``. The other groups are ``log_prior``,
            ``log_likelihood`` (the tempered loss), ``posterior_predictive``, ``observed_data``,
            ``constant_data`` (where the effects are evaluated) and ``sample_stats``.
        """
        posterior = self._fitted()
        if (problem := getattr(self, "_problem", None)) is None:
            sample = read_as(self, X, y, groups=groups, sample_weight=sample_weight, strata=strata)
            problem = rebuilt_problem(posterior, self.prior_, sample, Settings.of(self))
        rows = Rows(X, self._family.read(y, table_shape(X)[0]), *self._score_and_strata(X, strata))
        warn_if_misaligned(X, y=y, stacklevel=2)
        return make_datatree(posterior, problem, rows, covariates, as_generator(random_state))

    def save(self, path: storage.PathLike) -> None:
        """Write the fitted ranker to one netCDF file, which ArviZ also opens.

        The file holds no pickle. If saving fails, an earlier file at `path` stays whole.

        Parameters
        ----------
        path : str or Path
            The file to write.
        """
        fitted = self._fitted(), self._alike_pairs(), self._correlations()
        chosen = self.dictionary_, self.prior_, self.get_params(deep=False)
        storage.save(storage.Saved(self._kind, *fitted, *chosen), path)

    @classmethod
    def load(cls, path: storage.PathLike, dictionary: DictionaryLike | None = None) -> Self:
        """Read a ranker that `save` wrote. It has the same results, but no `model_`.

        Parameters
        ----------
        path : str or Path
            The file to read.
        dictionary : list of callables, default=None
            Needed if the ranker was fitted on your own functions: the same, in the same order.

        Returns
        -------
        self
            The fitted ranker.

        Raises
        ------
        ValueError
            If the file is foreign, truncated, damaged or of a newer format, or if the functions
            are not those of the fit.
        """
        saved = storage.load(path, dictionary, cls._kind)
        ranker = cls(**saved.parameters)
        ranker._set_results(saved.posterior, saved.dictionary, saved.prior)
        ranker._saved_pairs, ranker._saved_correlations = saved.alike_pairs, saved.correlations
        return ranker


def read_as(ranker: Ranker, X: Any, y: Any, wrapped: bool = False, **rows: Any) -> Sample:
    """Check a ranker's parameters, and read the arguments of `fit` as that ranker would."""
    learn = partial(ranker._learn_family, wrapped=wrapped)
    return read_sample(X, y, learn, Settings.of(ranker).dictionary, **rows)


def fitted_copy[R: Ranker](ranker: R, fit: Fit) -> R:
    """Return a clone of `ranker` that holds a fit, as if its own `fit` had made it."""
    copy = clone(ranker)
    copy._set_fit(fit)
    return copy


def warn_of_problems(ranker: Ranker) -> None:
    """Say what the user of a new fit must know, even without calling `diagnose`."""
    if (signal := ranker._posterior.signal) and not signal.measured:
        message = f"{UNMEASURED} So the predictions may all be near the average outcome."
        warnings.warn(message, UserWarning, stacklevel=3)
    if is_auto(ranker.draws) and not (diagnosis := ranker.diagnose()).converged:
        message = f"The sampling budget, or the memory, is spent. {diagnosis}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
