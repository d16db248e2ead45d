"""What the three rankers share: fitting, scores, the verdict and the saved file."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import fields
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from concordant._cautions import warn_if_misaligned
from concordant._fitting import atomic_fit

from .._design.dictionaries import DictionaryLike
from .._outcomes.reading import read_response
from .._outcomes.scale import Scale
from .._posterior import storage
from .._posterior.diagnosis import Diagnosis
from .._posterior.discoveries import Presumption
from .._posterior.posterior import Posterior
from .._posterior.report import report
from .._posterior.substitutes import alike_pairs
from .._priors import Prior
from .._problem.problem import Auto, Choices, Sample, build_problem, read_sample
from .._problem.shapes import Interactions, Monotone
from .._risk.count import concordance
from .._risk.outcome import Response
from .._support.checks import as_generator, check_count, check_number, is_auto
from .._support.compile import interruptible
from .analysis import AnalysisMixin
from .parameters import PriorParameters


class Ranker(AnalysisMixin, PriorParameters):
    """Base class of the rankers. `GibbsRanker` describes the parameters and attributes."""

    # Leaving these out would give a wrong answer, so a router passes them on unasked.
    __metadata_request__fit: ClassVar = {"groups": True, "strata": True}
    __metadata_request__score: ClassVar = {"strata": True}
    # The name under which a file knows the estimator, whatever a subclass is called.
    _kind: ClassVar[str]
    _saved_pairs: np.ndarray

    def __init__(
        self,
        *,
        dictionary: DictionaryLike = "auto",
        prior: Prior | Auto = "auto",
        inverse_temperature: float | Auto = "auto",
        monotone: Monotone = None,
        interactions: Interactions = None,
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
        self.monotone = monotone
        self.interactions = interactions
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.budget = budget
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progressbar = progressbar

    @abstractmethod
    def _learn_scale(self, y: Any, n_rows: int) -> Scale: ...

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

    def _read(self, X: Any, y: Any, **rows: Any) -> Sample:
        self._check_sampler_parameters()
        return read_sample(X, y, self._learn_scale, self._choices().dictionary, **rows)

    def _choices(self) -> Choices:
        return Choices(**{field.name: getattr(self, field.name) for field in fields(Choices)})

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
        groups : array-like of shape (n_rows,), optional
            Labels of rows that are not independent, such as one patient's visits. Copies of a row
            are a group without being told.
        sample_weight : array-like of shape (n_rows,), optional
            A pair counts by the product of its rows' weights. Only their ratios matter, and a
            weight of zero is the same as no row.
        strata : array-like of shape (n_rows,), optional
            Labels of batches, sites or matched sets. Rows are compared only within one.

        Returns
        -------
        self
        """
        self._fit_sample(
            self._read(X, y, groups=groups, sample_weight=sample_weight, strata=strata)
        )
        self._warn_unless_converged()
        return self

    def _warn_unless_converged(self) -> None:
        if is_auto(self.draws) and not (diagnosis := self.diagnose()).converged:
            message = f"The sampling budget, or the memory, is spent. {diagnosis}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    @atomic_fit
    @interruptible()
    def _fit_sample(self, sample: Sample, calibrate: bool = True) -> Self:
        """Fit rows that have been read. Without `calibrate`, only the ranking means anything."""
        # PyMC is slow to import, and a loaded ranker does not need it.
        from .._inference.model import as_model
        from .._inference.rounds import Plan, sample_posterior

        rng = as_generator(self.random_state)
        draws = None if isinstance(self.draws, str) else self.draws
        plan = Plan(
            draws, self.tune, self.chains, self.budget, self.n_jobs, self.progressbar, calibrate
        )
        self._problem = problem = build_problem(sample, self._choices())
        self._model = as_model(problem)
        self._presumed = Presumption.of(problem.law, problem.names, problem.n_searched)
        self._adopt(sample_posterior(self._model, plan, rng), problem.dictionary, problem.prior)
        return self

    def _adopt(self, posterior: Posterior, dictionary: DictionaryLike, prior: Prior) -> None:
        self._posterior = posterior
        posterior.schema.describe(self)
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
            return alike_pairs(
                self._posterior, self._problem.design.codes, self._problem.basis.columns
            )
        return self._saved_pairs

    @property
    def model_(self) -> Any:
        from .._inference.model import as_model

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
        """Return the posterior-mean score, high for `pos_label_`, a high y or an early event.

        Its unit is the standard deviation of a draw's score over the training rows. For two
        classes it crosses zero at even odds. Only the columns that were ever included are read.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        posterior = self._fitted()
        return posterior.score(posterior.read(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None, strata: Any = None) -> float:
        """Return the share of comparable pairs in the right order: the AUC, or Harrell's C."""
        return concordance(*self._scored(X, y, sample_weight, strata))

    def _scored(self, X: Any, y: Any, weight: Any, strata: Any) -> tuple[Response, np.ndarray]:
        score = self.score_samples(X)
        response, rows = read_response(self._posterior.scale, y, score.size, weight, strata)
        warn_if_misaligned(X, y=y, sample_weight=weight, strata=strata, stacklevel=3)
        return response, score[rows]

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

    def save(self, path: storage.PathLike) -> None:
        """Write the fitted ranker to one netCDF file, which ArviZ also opens.

        The file holds no pickle. If saving fails, an earlier file at `path` stays whole.

        Parameters
        ----------
        path : str or Path
        """
        fitted = self._fitted(), self._alike_pairs(), self._presumed, self.dictionary_, self.prior_
        storage.save(storage.Saved(self._kind, *fitted, self.get_params(deep=False)), path)

    @classmethod
    def load(cls, path: storage.PathLike, dictionary: DictionaryLike | None = None) -> Self:
        """Read a ranker that `save` wrote. It has the same results, but no `model_`.

        Parameters
        ----------
        path : str or Path
        dictionary : list of callables, optional
            Needed if the ranker was fitted on your own functions: the same, in the same order.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If the file is foreign, truncated, damaged or of a newer format, or if the functions
            are not those of the fit.
        """
        saved = storage.load(path, dictionary)
        if saved.estimator != cls._kind:
            raise ValueError(f"{path} holds another estimator. Use {saved.estimator}.load.")
        ranker = cls(**saved.parameters)
        ranker._adopt(saved.posterior, saved.dictionary, saved.prior)
        ranker._saved_pairs, ranker._presumed = saved.alike_pairs, saved.presumed
        return ranker
