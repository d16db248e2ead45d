"""The proposal for an exchange: which covariate replaces an included one, and with what signs.

A covariate with a large effect can leave the model only if a correlated one takes over that effect.
So partners are proposed in proportion to their correlation, and to how often they are included.
"""

from typing import NamedTuple

import numpy as np

from .._design.score import Design, dense_terms
from .._support.arrays import ranges
from .variates import Categorical, make_categorical

# Correlations are computed from at most this many rows, and this many terms of a block.
_MOST_ROWS, _MOST_TERMS = 500, 4
# A partner's weight has the factor correlation^4 plus this, so that any pair can be proposed.
_UNCORRELATED = 0.01


class Exchanges(NamedTuple):
    """Exchanges among m candidates."""

    candidates: np.ndarray
    slot: np.ndarray  # for each covariate, its position among the candidates, or -1
    partner: Categorical  # over the m * m pairs, row by row; each row has the same total
    log_total: np.ndarray  # of each row of the pairs' symmetric weights, before that scaling
    sign: np.ndarray  # (m, m, terms): what a coefficient is multiplied by as it changes places


def make_exchanges(design: Design, weight: np.ndarray, mean: np.ndarray, most: int) -> Exchanges:
    """Take the `most` covariates of highest `weight`; `mean` is each term's likely coefficient."""
    candidates, n = np.argsort(-weight, kind="stable")[:most], design.codes.shape[1]
    widths, weight = np.diff(design.start)[candidates], weight[candidates] / weight.max() + 1e-9
    terms = dense_terms(design, candidates, np.arange(0, n, -(-n // _MOST_ROWS)))
    terms -= terms.mean(axis=1, keepdims=True)
    # By term, then candidate. A block of fewer terms is padded with zeros.
    owner, degree = np.repeat(np.arange(widths.size), widths), ranges(0 * widths, widths)
    kept, shape = degree < _MOST_TERMS, (_MOST_TERMS, widths.size)
    blocks, direction = np.zeros((*shape, terms.shape[1])), np.zeros(shape)
    blocks[degree[kept], owner[kept]] = terms[kept]
    direction[degree[kept], owner[kept]] = np.sign(mean[design.terms(candidates)])[kept]
    blocks /= np.linalg.norm(blocks, axis=(0, 2))[:, None] + 1e-300
    products = blocks @ blocks.transpose(0, 2, 1)
    products = (products + products.transpose(0, 2, 1)) / 2

    pairs = (np.abs(products).sum(axis=0) ** 4 + _UNCORRELATED) * np.outer(weight, weight)
    pairs *= widths == widths[:, None]
    # A covariate with no partner picks itself, which is no move.
    np.fill_diagonal(pairs, 1e-100)
    totals, slot = pairs.sum(axis=1), np.full(design.codes.shape[0], -1)
    slot[candidates] = np.arange(candidates.size)
    # Terms that are nearly uncorrelated go by the signs of their likely coefficients instead.
    sizes = np.sqrt(products.diagonal(axis1=1, axis2=2)) * direction
    opposed = products + 0.3 * (sizes[:, :, None] * sizes[:, None]) < 0
    sign = np.ascontiguousarray(np.where(opposed, -1, 1).transpose(1, 2, 0), dtype=np.int8)
    partner = make_categorical((pairs / totals[:, None]).ravel())
    return Exchanges(candidates, slot, partner, np.log(totals), sign)
