"""The design's terms on the training rows: their weighted sums, or spelled out."""

import numpy as np

from concordant.models._chain import Design
from concordant.models._compile import kernel


@kernel
def term_products(design: Design, covariates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each term of these covariates, its sum over the rows with the given weights."""
    codes, table, layout, start = design
    products = np.zeros((start[covariates + 1] - start[covariates]).sum())
    by_level, at = np.empty(weights.size), 0
    for j in covariates:
        offset, n_levels = layout[j, 0], layout[j, 1]
        by_level[:n_levels] = 0
        for i in range(weights.size):
            by_level[codes[j, i]] += weights[i]
        for t in range(start[j + 1] - start[j]):
            total = 0.0
            for level in range(n_levels):
                total += by_level[level] * table[np.uint64(offset + t * n_levels + level)]
            products[at] = total
            at += 1
    return products


@kernel
def dense_terms(design: Design, covariates: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Spell out these covariates' terms on these rows, one row of the result a term."""
    codes, table, layout, start = design
    terms = np.empty(((start[covariates + 1] - start[covariates]).sum(), rows.size), np.float32)
    at = 0
    for j in covariates:
        own = codes[j][rows]
        for t in range(start[j + 1] - start[j]):
            levels = table[layout[j, 0] + t * layout[j, 1] :]
            for i in range(rows.size):
                terms[at, i] = levels[own[i]]
            at += 1
    return terms
