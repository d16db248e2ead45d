"""What the studies share: the ranker that suits an outcome, folds, and short fits on them."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import check_cv

from .._estimators.base import Ranker
from .._estimators.binary import GibbsRanker
from .._estimators.ordinal import OrdinalRanker
from .._estimators.survival import SurvivalRanker
from .._outcomes.amounts import Amounts
from .._outcomes.classes import Classes
from .._outcomes.reading import infer_scale, split_rows
from .._outcomes.survival import Survival
from .._problem.problem import Sample, read_sample
from .._support.checks import check_count, is_auto

type Fold = tuple[np.ndarray, np.ndarray]

RANKERS: dict[type, type[Ranker]] = {
    Classes: GibbsRanker,
    Amounts: OrdinalRanker,
    Survival: SurvivalRanker,
}
# A fold yields only scores, which settle long before the inclusion probabilities do, and the
# sooner the more rows there are. Its draws a chain are this many over the rows, within bounds.
_FOLD_WORK, _FOLD_DRAWS = 30_000, (20, 100)
_FOLD_CHAINS, _FOLD_WARM_UP = 2, 40
# The shapes of single effects, which a panel is made of, take this many times the draws.
_FOR_SHAPES = 2


def read_for(ranker: Ranker | None, X: Any, y: Any, **rows: Any) -> tuple[Ranker, Sample]:
    """Read the data once, as `ranker` would. Without one, take the default ranker for `y`."""
    if ranker is None:
        sample = read_sample(X, y, infer_scale, **rows)
        return RANKERS[type(sample.scale)](), sample
    if not isinstance(ranker, Ranker):
        raise ValueError(f"ranker must be one of concordant's rankers, or None; got {ranker!r}.")
    learn: Any = ranker._learn_scale
    if isinstance(ranker, GibbsRanker):
        learn = partial(Classes.learn, pos_label=ranker.pos_label)
    return clone(ranker), read_sample(X, y, learn, ranker.dictionary, **rows)


def make_folds(sample: Sample, cv: Any, groups: Any, rng: np.random.Generator) -> list[Fold]:
    """Return positions in the sample. No unit is on both sides of a fold, whatever `cv` says."""
    response, balance = sample.response, sample.scale.balance(sample.response)
    if isinstance(cv, int | np.integer):
        check_count("cv", cv, least=2)
        if isinstance(sample.scale, Classes) and (fewest := np.bincount(balance).min()) < cv:
            raise ValueError(f"cv={cv} needs as many rows of each class, but one has {fewest}.")
        dealt = split_rows(sample.scale, response, int(cv), rng)
        folds = [(np.flatnonzero(dealt != k), np.flatnonzero(dealt == k)) for k in range(cv)]
    else:
        codes = np.zeros(sample.n_given, dtype=np.intp)
        codes[sample.rows] = balance
        folds = []
        for parts in check_cv(cv, codes, classifier=True).split(codes[:, None], codes, groups):
            train, test = (np.isin(sample.rows, np.arange(codes.size)[part]) for part in parts)
            train &= ~np.isin(response.unit, response.unit[test])
            folds.append((np.flatnonzero(train), np.flatnonzero(test)))
    parts = [part for fold in folds for part in fold]
    if len(folds) < 2 or not all(x.size and response.take(x).outcome.n_pairs for x in parts):
        raise ValueError(
            "cv must give at least two folds, with a comparable pair of rows (for labels, both "
            "classes) on both sides of each, once each group's rows are kept together."
        )
    return folds


def shortened(ranker: Ranker, n_train: int, n_rows: int) -> Ranker:
    """Return a copy of a ranker for a fold, with chains just long enough for its scores."""
    ranker = clone(ranker)
    if is_auto(ranker.draws):
        draws = int(np.clip(_FOLD_WORK // n_train, *_FOLD_DRAWS))
        ranker.set_params(draws=draws, chains=_FOLD_CHAINS, tune=min(ranker.tune, _FOLD_WARM_UP))
    if not isinstance(ranker.inverse_temperature, str):
        # lambda counts rows' worth of evidence, so it shrinks with them.
        ranker.set_params(inverse_temperature=ranker.inverse_temperature * n_train / n_rows)
    return ranker


def scouting(ranker: Ranker, n_train: int, n_rows: int, seed: Any, shapes: bool = False) -> Ranker:
    """Return a silent, `shortened` copy for one of many folds, whose errors average out."""
    short = shortened(ranker, n_train, n_rows)
    if is_auto(ranker.draws):
        short.set_params(**{"draws": _FOR_SHAPES * int(short.draws)} if shapes else {"chains": 1})
    return short.set_params(random_state=seed, progressbar=False)
