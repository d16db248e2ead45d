"""Which rows must stay together when a sample is split or thinned, so that pairs are kept."""

import numpy as np

from .outcome import Response

# A stratum is small if a part of the sample would get fewer of its rows than this.
_ROWS_A_PART = 4


def join_small_strata(
    cluster: np.ndarray, stratum: np.ndarray, n_parts: int, fewest: int | None = None
) -> np.ndarray:
    """Merge the clusters of each small stratum into one block, and return the rows' blocks.

    Clusters that cross strata would chain all rows together. So a stratum is left split if its
    block would outgrow one of `n_parts`, or of `fewest`, equal parts. Strata take turns in the
    order of their lowest clusters, and the blocks are numbered 0, 1, ... in that order too.
    """
    cluster = np.unique(cluster, return_inverse=True)[1]
    rows = np.flatnonzero(np.bincount(stratum)[stratum] < _ROWS_A_PART * n_parts)
    members: dict[int, list[int]] = {}
    for own, k in sorted(zip(cluster[rows].tolist(), stratum[rows].tolist(), strict=True)):
        members.setdefault(k, []).append(own)
    size = np.bincount(cluster).tolist()
    parent = list(range(len(size)))

    def root(node: int) -> int:
        while parent[node] != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    for clusters in members.values():
        roots = set(map(root, clusters))
        if (total := sum(size[x] for x in roots)) <= cluster.size / (fewest or n_parts):
            first = min(roots)
            size[first] = total
            for x in roots:
                parent[x] = first
    return np.unique(list(map(root, range(len(size)))), return_inverse=True)[1][cluster]


def thin(response: Response, most: int) -> np.ndarray:
    """Return the positions of at most `most` rows, in rising order. Small strata stay whole."""
    n, rng = len(response), np.random.default_rng(0)
    if n <= most:
        return np.arange(n)
    blocks = join_small_strata(np.arange(n), response.stratum, -(-n // most))
    return np.sort(np.argsort(rng.permutation(n)[blocks], kind="stable")[:most])
