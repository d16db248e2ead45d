"""Tables about cases: what makes up their scores, how they rank, and their ROC curve."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.metrics import roc_curve

from concordant._containers import as_row
from concordant._limits import require_memory
from concordant._table import row_index

from .effects import band, check_top, leading, tails
from .posterior import Posterior
from .units import own_units

_ROC_STEPS = 200


def _labels(posterior: Posterior, shown: np.ndarray) -> pd.Index:
    """Name the parts of a score. Our two labels take brackets if a column has their name."""
    ends = ["baseline", "all others"]
    while any(label in posterior.schema.names for label in ends):
        ends = [f"({label})" for label in ends]
    return pd.Index([ends[0], *(posterior.names[j] for j in shown), ends[1]], name="covariate")


def _split(posterior: Posterior, parts: np.ndarray, shown: np.ndarray) -> np.ndarray:
    rest = np.delete(parts, shown, axis=1).sum(axis=1)
    return np.column_stack([np.full(len(parts), posterior.offset), parts[:, shown], rest])


def contributions(posterior: Posterior, X: Any, top: int | None) -> pd.DataFrame:
    (shown, _), index = leading(posterior, top), row_index(X)
    job = f"Splitting {index.size} scores among {shown.size} covariates"
    require_memory(16 * index.size * (shown.size + 2), job)
    blocks = posterior.row_blocks(posterior.read(X), len(posterior.basis))
    table = np.vstack([_split(posterior, posterior.contributions(b), shown) for b in blocks])
    return pd.DataFrame(table, index=index, columns=_labels(posterior, shown), copy=False)


def _value(posterior: Posterior, j: int, raw: np.ndarray) -> Any:
    """Covariate j's value in its own units, from the `needed` columns; for a pair, a tuple."""
    schema, column = posterior.schema, posterior.basis.columns[j]
    if not (pair := posterior.pair_at(column)):
        return own_units(schema, column, raw[:, j])[0]
    both = ((margin.column, raw[0, posterior.needed == margin.column]) for margin in pair.margins)
    return tuple(own_units(schema, *own).tolist()[0] for own in both)


def explain(
    posterior: Posterior, case: Any, top: int | None = None, ci_prob: float = 0.9
) -> pd.DataFrame:
    check_top(top)
    basis, schema, quantiles = posterior.basis, posterior.schema, tails(ci_prob)
    values = posterior.with_cells(raw := posterior.read_columns(as_row(case)))
    if len(values) != 1:
        raise ValueError(
            f"case must be one row; got {len(values)}. Pick one, as in X.iloc[[0]], or use "
            "contributions(X) for many."
        )
    parts = posterior.contributions(values)
    shown = np.argsort(-np.abs(parts[0]), kind="stable")[:top]
    terms, bands = basis.terms(values, schema.names)[0], np.zeros((shown.size + 2, 2))
    for ends, j in zip(bands[1:-1], shown, strict=True):
        own = slice(*basis.start[j : j + 2])
        draws, coefficients = posterior.draws.block(j)
        effects = np.pad(coefficients @ terms[own], (0, len(posterior.draws) - draws.size))
        ends[:], terms[own] = band(effects, parts[0, j], quantiles), 0
    split, inclusion = _split(posterior, parts, shown)[0], posterior.run.inclusion.mean[shown]
    bands[0] = posterior.offset
    bands[-1] = band(posterior.draws.coefficients @ terms, split[-1], quantiles)
    cells = [_value(posterior, j, raw) for j in shown]
    index = _labels(posterior, shown)
    return pd.DataFrame(
        {
            "value": pd.Series(["", *cells, ""], index=index, dtype=object),
            "contribution": split,
            "lower": bands[:, 0],
            "upper": bands[:, 1],
            "inclusion": np.r_[np.nan, inclusion, np.nan],
            "if_included": np.r_[np.nan, split[1:-1] / posterior.draws.frequency[shown], np.nan],
        }
    )


def rank_intervals(
    posterior: Posterior, X: Any, ci_prob: float, n_draws: int | None
) -> pd.DataFrame:
    quantiles, values = tails(ci_prob), posterior.read(X)
    ranks = posterior.sample_scores(values, n_draws)
    for draw in ranks:
        draw[:] = rankdata(-draw)
    lower, upper = np.quantile(ranks, quantiles, axis=0, method="nearest", overwrite_input=True)
    score = posterior.score(values)
    table = {"score": score, "rank": rankdata(-score), "lower": lower, "upper": upper}
    return pd.DataFrame(table, index=row_index(X))


def roc(posterior: Posterior, X: Any, y: Any, ci_prob: float, n_draws: int | None) -> pd.DataFrame:
    quantiles, values = tails(ci_prob), posterior.read(X)
    positive = posterior.family.read(y, len(values)).value
    curves = [_true_rates(draw, positive) for draw in posterior.sample_scores(values, n_draws)]
    lower, upper = np.quantile(curves, quantiles, axis=0)
    own = _true_rates(posterior.score(values), positive)
    index = pd.Index(np.arange(_ROC_STEPS + 1) / _ROC_STEPS, name="false_positive_rate")
    return pd.DataFrame({"true_positive_rate": own, "lower": lower, "upper": upper}, index=index)


def _true_rates(score: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """The ROC curve at evenly spaced false positive rates; tied scores give a straight stretch."""
    false, true, _ = roc_curve(positive, score)
    return np.interp(np.arange(_ROC_STEPS + 1) / _ROC_STEPS, false, true)
