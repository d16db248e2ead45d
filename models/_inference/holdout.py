"""Scores for the training rows from fits that have not seen them.

With far more covariates than rows, training scores separate the rows whatever the truth. Only
held-out ones can say how good the score is, and what it means. A mean score settles long before
inclusion probabilities do, so one short chain for each fold is enough.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._design.score import additive_score
from .._moves.walker import Walker
from .._outcomes.reading import split_rows, whole_sets
from .._problem.problem import Problem
from .._support.arrays import ranges

_FOLDS, _WARM_UP = 5, 40
# A fold's draws are this many over its rows, within bounds: more rows give a narrower posterior.
_WORK, _DRAWS = 30_000, (20, 200)


def _score_fold(
    problem: Problem, held: np.ndarray, most: int, rng: np.random.Generator, tick: Callable[[], Any]
) -> np.ndarray:
    """Return the posterior-mean scores of the rows `held`, centred on the other rows."""
    problem = problem.searched_on(np.flatnonzero(~held))
    design, target = problem.design, problem.take(np.flatnonzero(~held)).target
    walker, total = Walker(target, rng, tick), np.zeros(design.start[-1])
    walker.warm_up(_WARM_UP)
    draws = min(int(np.clip(_WORK / held.size, *_DRAWS)), most)
    seen = np.zeros(walker.included.size, dtype=np.int8)
    for _ in range(draws):
        if (spread := walker.draw()[1]) > 0:
            active = np.flatnonzero(walker.included)
            terms = ranges(design.start[active], design.start[active + 1] - design.start[active])
            total[terms] += design.fold(walker.theta)[terms] / spread
            seen[active] = 1
    score = additive_score(design, seen, total / draws)
    return score[held] - score[~held].mean()


def held_out_scores(
    problem: Problem,
    most_draws: int,
    rng: np.random.Generator,
    run_each: Callable[..., Iterable[np.ndarray]],
    tick: Callable[[], Any],
) -> np.ndarray:
    """Return the scores in the design's order; zeros if the rows cannot be split.

    `run_each` maps a function over the folds, and `tick` is called after each draw.
    """
    response, scores = problem.response, np.zeros(len(problem.response))
    n_folds = min(_FOLDS, np.unique(whole_sets(response, _FOLDS)).size)
    if n_folds < 2:
        return scores
    fold, seeds = split_rows(problem.scale, response, n_folds, rng), rng.spawn(n_folds)

    def score(k: int) -> np.ndarray:
        return _score_fold(problem, fold == k, most_draws, seeds[k], tick)

    for k, own in enumerate(run_each(score, range(n_folds))):
        scores[fold == k] = own
    return scores
