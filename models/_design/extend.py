"""Terms for what a smooth effect cannot follow: a step, or levels that stray from their order."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .basis import Basis
from .build import INDICATOR, LARGEST_TERM


def step_term(counts: np.ndarray, first: int) -> np.ndarray:
    """Return one standardised term, a row, that rises at level `first` of those with `counts`."""
    above = np.arange(counts.size) >= first
    step = above - counts @ above / counts.sum()
    return step[None] / max(np.sqrt(-step[0] * step[-1]), np.abs(step).max() / LARGEST_TERM)


def level_terms(counts: np.ndarray) -> np.ndarray:
    """Return the centred indicator of each level, a row each."""
    return INDICATOR * (np.eye(counts.size) - counts[:, None] / counts.sum())


def seen_counts(basis: Basis, j: int) -> np.ndarray:
    """Return the training rows of each of covariate j's levels, other than "missing"."""
    first, last = basis.extremes
    return basis.counts[first[j] : last[j] + 1]


def extend(basis: Basis, added: Mapping[int, np.ndarray]) -> Basis:
    """Give some covariates more terms. They are zero at "missing", whose own term stays last."""
    tables, layout, widths = [basis.table], basis.layout.copy(), np.diff(basis.start)
    used = basis.table.size
    for j, terms in added.items():
        offset, n_levels = layout[j]
        old = basis.table[offset : offset + widths[j] * n_levels].reshape(-1, n_levels)
        gaps = n_levels - terms.shape[1]
        table = np.insert(old, len(old) - gaps, np.pad(terms, [(0, 0), (0, gaps)]), axis=0)
        tables.append(table.ravel())
        layout[j, 0], widths[j], used = used, len(table), used + table.size
    start = np.r_[0, np.cumsum(widths)]
    return replace(basis, table=np.concatenate(tables), layout=layout, start=start)
