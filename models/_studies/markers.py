"""The table of markers: what each covariate does alone, and which finding accounts for that."""

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from .._posterior.posterior import Posterior
from .._problem.sample import Sample
from .._risk.association import RankTest

# A finding explains a marker if adjusting for it leaves at most this share of the association.
_MOST_LEFT = 0.5
_CELLS_AT_ONCE = 2**20


def _finding_effects(posterior: Posterior, values: np.ndarray, sets: pd.DataFrame) -> np.ndarray:
    """Return the sum of each set's mean effects on the rows, a column a set."""
    names = pd.Index(posterior.names)
    members = [names.isin(own) for own in sets["covariates"]]
    return posterior.weighted_scores(posterior.pick(values), members).T


def _explanations(test: RankTest, ranks: np.ndarray, effects: np.ndarray) -> np.ndarray:
    """For each column of `ranks`, return the column of `effects` that explains it, or -1.

    The marker is regressed on one finding's effect, and the residual takes its place in T.
    """
    ranks, effects = test.centre(ranks), test.centre(effects)
    weighted, g = effects * test.weight, test.contrast[:, 0]
    slopes = ranks.T @ weighted / (np.sum(effects * weighted, axis=0) + 1e-300)
    left = 1 - slopes * (g @ effects) / (g @ ranks)[:, None]
    return np.where(left.min(axis=1) <= _MOST_LEFT, np.abs(left).argmin(axis=1), -1)


def marker_table(
    sample: Sample, posterior: Posterior, sets: pd.DataFrame, fdr: float
) -> pd.DataFrame:
    schema, order = sample.table.schema, sample.response.order
    test, values = RankTest(sample.response.take(order)), sample.table.values[order]
    unordered = schema.levels.keys() - schema.ordered
    concordance, p_value = test.test(values, unordered)
    inclusion = posterior.inclusion.iloc[: len(schema.names)]
    table = pd.DataFrame({"concordance": concordance, "p_value": p_value}, inclusion.index)
    holder = {name: row for row, names in sets["covariates"].items() for name in names}
    table = table.assign(q_value=false_discovery_control(p_value), inclusion=inclusion)
    table["set"] = pd.array([holder.get(name) for name in schema.names], dtype="Int64")

    explained_by = np.full(len(table), None)
    strong = np.flatnonzero((table["q_value"] <= fdr) & table["set"].isna())
    if len(sets) and strong.size:
        effects = _finding_effects(posterior, values, sets)
        leaders = np.array([*(names[0] for names in sets["covariates"]), None], dtype=object)
        for part in np.array_split(strong, 1 + strong.size * order.size // _CELLS_AT_ONCE):
            scores = values[:, part]
            for i in np.flatnonzero(np.isin(part, list(unordered))):
                scores[:, i] = test.levels(scores[:, i])[0]
            explained_by[part] = leaders[_explanations(test, test.ranks(scores), effects)]
    table["explained_by"] = pd.Series(explained_by, table.index, dtype=object)
    return table.sort_values("p_value", kind="stable")
