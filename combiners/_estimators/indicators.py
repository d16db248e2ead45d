"""Turn a table that has categories and missing cells into numeric columns."""

import numpy as np

from concordant._table import Schema

# Rarer levels share the all-zero code, which keeps a column with thousands of levels affordable.
MAX_LEVELS = 100


class Indicators:
    """Replace each category by indicators of its levels, and mark cells that are missing.

    An unseen level has no indicator. A missing number stays NaN, and also gets an indicator if its
    column had missing cells at fit.
    """

    def __init__(self, values: np.ndarray, schema: Schema) -> None:
        self.numeric = np.setdiff1d(np.arange(values.shape[1]), list(schema.levels))
        self.incomplete = np.flatnonzero(np.isnan(values).any(axis=0))
        self.levels = {}
        for column in schema.levels:
            codes, counts = np.unique(values[values[:, column] >= 0, column], return_counts=True)
            self.levels[column] = np.sort(codes[np.argsort(-counts, kind="stable")[:MAX_LEVELS]])
        sources = [np.full(len(codes), column) for column, codes in self.levels.items()]
        #: The table's column behind each output column.
        self.sources = np.concatenate([self.numeric, *sources, self.incomplete])

    def __call__(self, values: np.ndarray) -> np.ndarray:
        levels = [values[:, [column]] == codes for column, codes in self.levels.items()]
        missing = np.isnan(values[:, self.incomplete])
        return np.concatenate([values[:, self.numeric], *levels, missing], axis=1)
