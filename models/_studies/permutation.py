"""Permutations of the covariates that break their link to the outcome, and nothing else."""

import numpy as np
import pandas as pd

from .._risk.outcome import Response, contrast

# A design is refused if permuted outcomes keep this root mean square correlation with the true
# ones. That is what fewer than eight rows would give.
_MOST_CORRELATION, _TRIALS = 0.4, 50


class Permutations:
    """Clusters that lie in the same strata change places, and their rows are shuffled in each.

    A cell is one cluster's rows in one stratum. It takes the covariates of another cell, and if
    that is smaller, some of them twice. The copies of a row stay copies.
    """

    def __init__(self, response: Response) -> None:
        _, self.first, self.unit = np.unique(
            response.within(response.original).stratum, return_index=True, return_inverse=True
        )
        keys = np.column_stack([response.cluster, response.stratum])[self.first]
        cells, self.cell, self.size = np.unique(
            keys, axis=0, return_inverse=True, return_counts=True
        )
        clusters = np.split(np.arange(len(cells)), np.flatnonzero(np.diff(cells[:, 0])) + 1)
        kinds = pd.Series([cells[own, 1].tobytes() for own in clusters])
        self.alike = [
            np.array([clusters[k] for k in x]) for x in kinds.groupby(kinds).indices.values()
        ]
        self._check(response)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Return, for each row, the row whose covariates it gets."""
        donor, start = np.arange(self.size.size), np.cumsum(self.size) - self.size
        for cells in self.alike:
            donor[cells] = rng.permutation(cells)
        takers, givers = (np.lexsort((rng.random(self.cell.size), self.cell)) for _ in range(2))
        cell, source = self.cell[takers], np.empty_like(takers)
        place = (np.arange(cell.size) - start[cell]) % self.size[donor[cell]]
        source[takers] = givers[start[donor[cell]] + place]
        return self.first[source][self.unit]

    def _check(self, response: Response) -> None:
        outcome, rng = np.empty(len(response)), np.random.default_rng(0)
        outcome[response.order] = contrast(response.outcome)
        permuted = (outcome[self.draw(rng)] for _ in range(_TRIALS))
        correlations = [outcome @ x / (np.linalg.norm(x) or 1.0) for x in permuted]
        if np.mean(np.square(correlations)) > _MOST_CORRELATION**2:
            raise ValueError(
                "This design allows too few permutations to break the link between X and y. Rows "
                "can move only within their stratum, and a group can change places only with one "
                "that lies in the same strata. Leave permutations out, and judge by the interval."
            )
