"""An estimator that needs only a few of the columns."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from concordant._fitting import atomic_fit

from .._design.dictionaries import DictionaryLike
from .._estimators.analysis import plots
from .._estimators.base import Ranker, fitted_copy, read_as, warn_of_problems
from .._estimators.binary import GibbsRanker
from .._estimators.choice import RANKERS
from .._estimators.ordinal import OrdinalRanker
from .._estimators.scorer import Scorer
from .._estimators.survival import SurvivalRanker
from .._inference.fit import calibrated, fit_posterior
from .._inference.folds import cross_validate, make_folds, with_seeds
from .._inference.held_out import HeldOut
from .._inference.settings import Settings
from .._posterior import cases, effects, storage
from .._posterior.credible_sets import Correlations
from .._posterior.posterior import Posterior
from .._posterior.projection import PanelPosterior
from .._problem.opposition import warn_if_opposed
from .._problem.sample import Sample
from .._support.checks import as_generator, check_count
from .._support.parallel import run_jobs
from .._support.threads import one_blas_thread
from .procedure import Procedure, project
from .uncertainty import Jackknife

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FOLDS = 5


def _if_ranker_has(method: Callable[..., Any]) -> Any:
    """Give a panel one of the rankers' methods, which need only what a `Scorer` has."""
    return available_if(
        lambda panel: hasattr(getattr(panel, "ranker_", panel.ranker), method.__name__)
    )(method)


def checked_ranker(panel: "Panel") -> Ranker:
    check_count("size", panel.size)
    if not isinstance(panel.ranker, Ranker):
        raise ValueError(f"ranker must be one of concordant's rankers; got {panel.ranker!r}.")
    return panel.ranker


class Panel(MetaEstimatorMixin, Scorer):
    """Keep at most `size` covariates, chosen to reproduce a ranker's score.

    The choice is made inside `fit`, so cross-validating a panel is honest. Its score is the sum of
    those covariates' posterior-mean effects, rescaled to make up for the ones left out.

    To predict, it takes a frame that has its `covariates_`, in any order and with any other
    columns; or an array of all the training columns, or of `covariates_` alone.

    Parameters
    ----------
    ranker : GibbsRanker, OrdinalRanker or SurvivalRanker
        It is cloned. Its `random_state` fixes the panel, and what its prior forces in is kept.
    size : int, default=10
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
    classes_, pos_label_, n_features_in_, feature_names_in_ : object
        As the ranker has them.

    References
    ----------
    Piironen, Paasiniemi and Vehtari (2020). Projective inference in high-dimensional problems:
    prediction and feature selection. Electronic Journal of Statistics 14.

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

    __metadata_request__predict_proba: ClassVar = {"strata": True}
    predict_proba = _if_ranker_has(GibbsRanker.predict_proba)
    decision_function = _if_ranker_has(GibbsRanker.decision_function)
    predict_quantiles = _if_ranker_has(OrdinalRanker.predict_quantiles)
    predict_survival = _if_ranker_has(SurvivalRanker.predict_survival)

    def __init__(self, ranker: Ranker, size: int = 10) -> None:
        self.ranker = ranker
        self.size = size

    def __sklearn_tags__(self) -> Tags:
        return (
            get_tags(self.ranker) if isinstance(self.ranker, Ranker) else super().__sklearn_tags__()
        )

    def fit(
        self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None, strata: Any = None
    ) -> Self:
        """Fit the ranker, choose the panel, and calibrate it on held-out panels' scores.

        Parameters
        ----------
        X, y : array-like
            As in `GibbsRanker.fit`.
        groups, sample_weight, strata : array-like of shape (n_rows,), default=None
            As in `GibbsRanker.fit`.

        Returns
        -------
        self
            The fitted panel.
        """
        rows = {"groups": groups, "sample_weight": sample_weight, "strata": strata}
        self._fit(sample := read_as(checked_ranker(self), X, y, wrapped=True, **rows))
        warn_of_problems(self.ranker_)
        warn_if_opposed(sample, Settings.of(self.ranker))
        return self

    @atomic_fit
    @one_blas_thread()
    def _fit(self, sample: Sample) -> None:
        fit = fit_posterior(sample, Settings.of(clone(self.ranker)))
        self.ranker_, projection = fitted_copy(self.ranker, fit), project(fit, sample, self.size)
        sizes = range(max(projection.least, 1), min(2 * self.size, sample.table.shape[1]) + 1)
        held = self._hold_out(sample, tuple(sizes))
        found = [Jackknife.of(sample.response, [own]) for own in held]
        table = [(x.values[0], np.linalg.norm(x.influence)) for x in found] or np.nan
        index = pd.Index([*sizes, "all"], name="size")
        self.performance_ = pd.DataFrame(table, index, ["score", "se"])
        self._choices = fit.problem.dictionary, fit.problem.prior, clone(self.ranker)
        own = held[min(self.size, sizes[-1]) - sizes.start] if held else None
        own = own and own.take(sample.response.order)
        self._set_posterior(calibrated(projection.panel(), fit.problem, own))

    def _hold_out(self, sample: Sample, sizes: tuple[int, ...]) -> list[HeldOut]:
        """Cross-validate panels of each size, and last the whole ranker, if that can be done."""
        settings = Settings.of(clone(self.ranker))
        rng = as_generator(settings.random_state)
        if not (folds := make_folds(sample.family, sample.response, _FOLDS, rng)):
            return []
        folds = with_seeds(folds, [rng.integers(2**31) for _ in folds])
        run = partial(run_jobs, n_jobs=1, progressbar=settings.progressbar, description="Folds")
        task = Procedure(sample, settings, sizes=sizes).score_fold, folds
        return [HeldOut.of(folds, scores) for scores in cross_validate([task], run)[0]]

    def _set_posterior(self, posterior: Posterior) -> None:
        super()._set_posterior(posterior)
        self.covariates_ = [posterior.schema.names[j] for j in np.sort(posterior.needed)]

    def summary(self) -> pd.DataFrame:
        """Describe the panel's covariates.

        Returns
        -------
        DataFrame
            Their ``importance``, ``direction`` and ``nonlinearity``, as in `GibbsRanker.summary`.
        """
        table = effects.summary(posterior := self._fitted(), None).head(len(posterior.basis))
        return table[["importance", "direction", "nonlinearity"]]

    def effect(self, name: Any, at: Any = None) -> pd.DataFrame:
        """Return one covariate's effect. It has no band, since a panel is one fixed score.

        Parameters
        ----------
        name : str, int or tuple
            As in `GibbsRanker.effect`.
        at : array-like, default=None
            Values of the covariate. None takes the training values.

        Returns
        -------
        DataFrame
            The ``effect`` and, without `at`, the training ``rows`` at each value.
        """
        return effects.effect(self._fitted(), name, at).drop(columns=["lower", "upper"])

    def contributions(self, X: Any) -> pd.DataFrame:
        """Split each row's score among the covariates.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to explain.

        Returns
        -------
        DataFrame
            A row a case, with the ``baseline`` and a column for each covariate.
        """
        return cases.contributions(self._fitted(), X, None).iloc[:, :-1]

    def explain(self, case: Any) -> pd.DataFrame:
        """Show how each covariate moves one case's score.

        Parameters
        ----------
        case : Series, dict, 1D array or table of one row
            The case to explain.

        Returns
        -------
        DataFrame
            The case's ``value`` and ``contribution`` for each covariate, largest first.
        """
        return cases.explain(self._fitted(), case).iloc[:-1][["value", "contribution"]]

    def plot_effects(self, names: Sequence[Any] | None = None, *, ax: Any = None) -> np.ndarray:
        """Plot the covariates' effects, each on axes of its own.

        Parameters
        ----------
        names : sequence of str or int, default=None
            The covariates. None takes all of the panel's.
        ax : array of Axes, default=None
            One for each covariate. None makes a new grid.

        Returns
        -------
        ndarray of Axes
            The plots.
        """
        posterior = self._fitted()

        def draw(name: Any, ax: "Axes") -> None:
            graded = effects.find_covariate(posterior, name) in posterior.schema.ordered
            plots().effect(effects.effect(posterior, name), "", posterior.family.high, ax, graded)

        names = self.summary().index if names is None else [names] if np.isscalar(names) else names
        maps = effects.are_pairs(posterior, names)
        return plots().grid([partial(draw, name) for name in names], maps, ax)

    def plot_explanation(self, case: Any, *, ax: "Axes | None" = None) -> "Axes":
        """Plot how each covariate moves one case's score.

        Parameters
        ----------
        case : Series, dict, 1D array or table of one row
            The case to explain.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        Axes
            The plot of `explain`.
        """
        table = cases.explain(self._fitted(), case)
        return plots().explanation(table, 0, None, self._family.high, ax)

    def plot_performance(self, *, ax: "Axes | None" = None) -> "Axes":
        """Plot the held-out concordance against the size of the panel.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        Axes
            The plot of `performance_`.
        """
        from .figures import by_size  # pyplot is slow to import.

        family = self._fitted().family
        return by_size(self.performance_, self.size, family, ax)

    def save(self, path: storage.PathLike) -> None:
        """Write the panel to one netCDF file. Of other columns it holds only names and levels.

        Parameters
        ----------
        path : str or Path
            The file to write.
        """
        posterior, table = self._fitted(), self.performance_
        dictionary, prior, ranker = self._choices
        own = {"size": self.size, "sizes": table.index.tolist(), **table.to_dict("list")}
        parameters = ranker.get_params(deep=False) | {"panel": own}
        unrelated = Correlations(np.zeros(0, np.intp), np.zeros((0, 0)))
        fitted = posterior, np.zeros((0, 2), np.intp), unrelated, dictionary, prior
        storage.save(storage.Saved("Panel", *fitted, parameters), path)

    @classmethod
    def load(cls, path: storage.PathLike, dictionary: DictionaryLike | None = None) -> Self:
        """Read a panel that `save` wrote. The errors are as in `GibbsRanker.load`.

        Parameters
        ----------
        path : str or Path
            The file to read.
        dictionary : list of callables, default=None
            Needed if the ranker was fitted on your own functions: the same, in the same order.

        Returns
        -------
        self
            The fitted panel.
        """
        saved = storage.load(path, dictionary, "Panel")
        own = saved.parameters.pop("panel")
        panel = cls(RANKERS[type(saved.posterior.family)](**saved.parameters), own.pop("size"))
        sizes = pd.Index(own.pop("sizes"), name="size")
        panel.performance_ = pd.DataFrame(own, sizes)
        panel._choices = saved.dictionary, saved.prior, clone(panel.ranker)
        panel._set_posterior(PanelPosterior(**saved.posterior.__getstate__()))
        return panel
