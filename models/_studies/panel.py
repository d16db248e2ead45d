"""An estimator that needs only a few of the columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from concordant._fitting import atomic_fit
from concordant._progress import progress_bar

from .._design.dictionaries import DictionaryLike
from .._estimators.analysis import plots
from .._estimators.base import Ranker
from .._outcomes.reading import split_rows, whole_sets
from .._posterior import storage
from .._posterior.diagnosis import Signal
from .._posterior.effects import are_pairs, find_covariate
from .._posterior.posterior import Posterior
from .._posterior.projection import PanelPosterior, Projection
from .._posterior.scorecard import Scorecard
from .._problem.problem import Sample
from .._risk.smoothing import chance_error
from .._support.checks import as_generator, check_count
from .._support.threads import one_blas_thread
from .folds import RANKERS, scouting
from .uncertainty import Jackknife

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FOLDS = 5


def _ranker_has(name: str) -> Callable[[Any], bool]:
    return lambda panel: hasattr(panel.ranker, name)


def _project(ranker: Ranker, sample: Sample, most: int) -> Projection:
    problem = ranker._problem
    # A prior that forces every covariate in says nothing on which to keep.
    forced = np.array(problem.names)[problem.law.forced & ~problem.law.forced.all()]
    return Projection(ranker._posterior, sample.table.values, sample.response, set(forced), most)


class Panel(MetaEstimatorMixin, BaseEstimator):
    """Keep at most `size` covariates, chosen to reproduce a ranker's score.

    The choice is made inside `fit`, so cross-validating a panel is honest. Its score is the sum of
    those covariates' posterior-mean effects, rescaled to stand in for the ones left out.

    To predict, it takes a frame that has its `covariates_`, in any order and with any other
    columns; or an array of all the training columns, or of `covariates_` alone.

    Parameters
    ----------
    ranker : GibbsRanker, OrdinalRanker or SurvivalRanker
        It is cloned. Its `random_state` fixes the panel, and what its prior forces in is kept.
    size : int
        The most columns to keep. A pair needs both of its own.

    Attributes
    ----------
    covariates_ : list of str
        The columns that it needs, in the order of the training table.
    performance_ : DataFrame
        By panel size, up to twice `size` and then "all" for the ranker itself: the concordance of
        five-fold ``score``s, with the panel chosen inside each fold, and its standard error
        ``se`` on these rows. `validate` gives an interval.
    ranker_ : ranker
        The fit to all columns. A file does not hold it.
    classes_, pos_label_, n_features_in_, feature_names_in_
        As the ranker has them.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from concordant import GibbsRanker, Panel
    >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 50))).add_prefix("gene ")
    >>> panel = Panel(GibbsRanker(random_state=0), size=2).fit(X, X["gene 7"] > X["gene 42"])
    >>> panel.covariates_
    ['gene 7', 'gene 42']
    >>> panel.predict(pd.DataFrame({"gene 7": [1.0], "gene 42": [-1.0]})).item()
    True
    """

    __metadata_request__fit: ClassVar = {"groups": True, "strata": True}
    __metadata_request__score: ClassVar = {"strata": True}

    def __init__(self, ranker: Ranker, size: int = 10) -> None:
        self.ranker = ranker
        self.size = size

    def __sklearn_tags__(self) -> Tags:
        return (
            get_tags(self.ranker) if isinstance(self.ranker, Ranker) else super().__sklearn_tags__()
        )

    def _checked(self) -> Ranker:
        check_count("size", self.size)
        if not isinstance(self.ranker, Ranker):
            raise ValueError(f"ranker must be one of concordant's rankers; got {self.ranker!r}.")
        return self.ranker

    def fit(
        self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None, strata: Any = None
    ) -> Self:
        """Fit the ranker, choose the panel, and calibrate it on held-out panels' scores.

        The arguments are those of `GibbsRanker.fit`.
        """
        rows = {"groups": groups, "sample_weight": sample_weight, "strata": strata}
        self._fit_sample(self._checked()._read(X, y, **rows))
        self.ranker_._warn_unless_converged()
        return self

    @atomic_fit
    @one_blas_thread()
    def _fit_sample(self, sample: Sample, calibrate: bool = True) -> Self:
        self.ranker_ = ranker = clone(self.ranker)._fit_sample(sample, calibrate)
        projection = _project(ranker, sample, self.size)
        posterior = projection.panel()
        if calibrate:
            largest = min(2 * self.size, sample.table.shape[1])
            response, sizes = sample.response, range(max(projection.least, 1), largest + 1)
            scores = self._held_out(sample, sizes)
            found, held = Jackknife.of(response, scores), min(self.size, sizes[-1]) - sizes.start
            signal = Signal(found.values[held], chance_error(response, scores[held]))
            scale = sample.scale.calibrated(scores[held], response, signal.trust)
            posterior = replace(posterior, scale=scale)
            columns = {"score": found.values, "se": np.linalg.norm(found.influence, axis=1)}
            self.performance_ = pd.DataFrame(columns, pd.Index([*sizes, "all"], name="size"))
        self._adopt(posterior, ranker.dictionary_, ranker.prior_)
        return self

    def _held_out(self, sample: Sample, sizes: Sequence[int]) -> np.ndarray:
        """Return held-out scores of panels of each size, and last those of the whole ranker."""
        response, rng = sample.response, as_generator(clone(self.ranker).random_state)
        scores = np.zeros((len(sizes) + 1, len(response)))
        n_folds = min(_FOLDS, np.unique(whole_sets(response, _FOLDS)).size)
        fold = split_rows(sample.scale, response, n_folds, rng)
        for k in progress_bar(
            self.ranker.progressbar, "Folds", iterable=range(n_folds), unit="fit"
        ):
            train, test = np.flatnonzero(fold != k), np.flatnonzero(fold == k)
            if not (train.size and response.take(train).outcome.n_pairs > 0):
                continue
            ranker = scouting(self.ranker, train.size, fold.size, rng.integers(2**31), shapes=True)
            whole = ranker._fit_sample(part := sample.take(train), calibrate=False)._posterior
            projection = _project(ranker, part, sizes[-1])
            factors = np.array([*map(projection.factors, sizes), np.ones(len(whole.basis))])
            blocks = whole.row_blocks(whole.pick(sample.table.values[test]), len(whole.basis))
            scores[:, test] = np.hstack([factors @ whole.contributions(x).T for x in blocks])
        return scores

    def _adopt(self, posterior: Posterior, dictionary: DictionaryLike, prior: Any) -> None:
        # A ranker with this posterior knows how to predict from it.
        self._scorer = clone(self.ranker)
        self._scorer._adopt(posterior, dictionary, prior)
        self.covariates_ = [posterior.schema.names[j] for j in np.sort(posterior.needed)]
        posterior.schema.describe(self)
        for name in {"classes_", "pos_label_"} & vars(self._scorer).keys():
            setattr(self, name, getattr(self._scorer, name))

    @property
    def _ready(self) -> Any:
        check_is_fitted(self)
        return self._scorer

    def _fitted(self) -> Posterior:
        return self._ready._fitted()

    @property
    def feature_importances_(self) -> np.ndarray:
        """The standard deviation of each column's effect, as a share of their sum."""
        return self._ready.feature_importances_

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the score, in its standard deviations over the training rows."""
        return self._ready.score_samples(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, strata: Any = None) -> float:
        """Return the share of comparable pairs in the right order: the AUC, or Harrell's C."""
        return self._ready.score(X, y, sample_weight, strata)

    def predict(self, X: Any) -> np.ndarray:
        """Return what the ranker's `predict` does, from the panel's score."""
        return self._ready.predict(X)

    @available_if(_ranker_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """As `GibbsRanker.predict_proba`."""
        return self._ready.predict_proba(X)

    @available_if(_ranker_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """As `GibbsRanker.decision_function`."""
        return self._ready.decision_function(X)

    @available_if(_ranker_has("predict_survival"))
    def predict_survival(self, X: Any, times: Any) -> pd.DataFrame:
        """As `SurvivalRanker.predict_survival`."""
        return self._ready.predict_survival(X, times)

    def summary(self) -> pd.DataFrame:
        """Return the ``importance``, ``direction`` and ``nonlinearity`` of each covariate."""
        table = self._ready.summary(None).head(len(self._fitted().basis))
        return table.drop(columns=["inclusion", "mcse"])

    def effect(self, name: Any, at: Any = None) -> pd.DataFrame:
        """As `GibbsRanker.effect`, without a band: a panel is one fixed score."""
        return self._ready.effect(name, at).drop(columns=["lower", "upper"])

    def contributions(self, X: Any) -> pd.DataFrame:
        """Split each row's score into the ``baseline`` and a part for each covariate."""
        return self._ready.contributions(X, None).iloc[:, :-1]

    def explain(self, case: Any) -> pd.DataFrame:
        """Return one case's ``value`` and ``contribution`` for each covariate, largest first."""
        return self._ready.explain(case, None).iloc[:-1][["value", "contribution"]]

    def scorecard(self) -> Scorecard:
        """Return the score and its calibration as look-up tables, for SQL or a spreadsheet."""
        return self._ready.scorecard()

    def plot_effects(self, names: Sequence[Any] | None = None, *, ax: Any = None) -> np.ndarray:
        """Plot the effects of `names`, or of all covariates, on `ax` or a new grid; return them."""
        posterior = self._fitted()

        def draw(name: Any, ax: "Axes") -> None:
            graded = find_covariate(posterior, name) in posterior.schema.ordered
            plots().effect(self._ready.effect(name), "", posterior.scale.high, ax, graded)

        names = self.summary().index if names is None else [names] if np.isscalar(names) else names
        return plots().grid([partial(draw, x) for x in names], are_pairs(posterior, names), ax)

    def plot_explanation(self, case: Any, *, ax: "Axes | None" = None) -> "Axes":
        """Plot `explain` on `ax`, or on new axes; return them."""
        table = self._ready.explain(case, None)
        return plots().explanation(table, 0, None, self._fitted().scale.high, ax)

    def plot_performance(self, *, ax: "Axes | None" = None) -> "Axes":
        """Plot `performance_` on `ax`, or on new axes; return them."""
        from .figures import by_size  # pyplot is slow to import.

        return by_size(self.performance_, self.size, self._fitted().scale, ax)

    def save(self, path: storage.PathLike) -> None:
        """Write the panel to one netCDF file. Of other columns it holds only names and levels."""
        scorer, table = self._ready, self.performance_
        own = {"size": self.size, "sizes": table.index.tolist(), **table.to_dict("list")}
        parameters = scorer.get_params(deep=False) | {"panel": own}
        fitted = scorer._posterior, np.zeros((0, 2), np.intp), None, scorer.dictionary_
        storage.save(storage.Saved("Panel", *fitted, scorer.prior_, parameters), path)

    @classmethod
    def load(cls, path: storage.PathLike, dictionary: DictionaryLike | None = None) -> Self:
        """Read a panel that `save` wrote. The arguments and errors are as in `GibbsRanker.load`."""
        saved = storage.load(path, dictionary)
        if saved.estimator != "Panel":
            raise ValueError(f"{path} holds another estimator. Use {saved.estimator}.load.")
        own = saved.parameters.pop("panel")
        panel = cls(RANKERS[type(saved.posterior.scale)](**saved.parameters), own.pop("size"))
        sizes = pd.Index(own.pop("sizes"), name="size")
        panel.performance_ = pd.DataFrame(own, sizes)
        panel._adopt(
            PanelPosterior(**saved.posterior.__getstate__()), saved.dictionary, saved.prior
        )
        return panel
