import numpy as np
import pytest
from numpy.testing import assert_array_equal
from seeds import generator
from tolerance import most_events

from concordant.models._risk.blocks import join_small_strata, thin
from concordant.models._risk.outcome import Response
from concordant.models._studies.permutation import Permutations


def test_clusters_of_any_size_change_places_within_their_strata():
    rng, cluster = generator(), np.repeat(np.arange(120), np.arange(120) % 3 + 1)
    response = Response.of(rng.normal(size=cluster.size), cluster=cluster, stratum=cluster % 2)
    source = Permutations(response).draw(rng)
    assert_array_equal(response.stratum[source], response.stratum)
    moves = set(zip(cluster, cluster[source], strict=True))
    assert len(moves) == len({new for _, new in moves}) == 120
    assert sum(old == new for old, new in moves) <= most_events(120, 1 / 60)


def test_the_copies_of_a_row_stay_copies():
    rng, original = generator(), np.arange(90) // 3
    response = Response.of(rng.normal(size=30)[original], cluster=original, original=original)
    source = Permutations(response).draw(rng)
    assert not np.ptp(original[source].reshape(-1, 3), axis=1).any()


def test_a_design_with_too_few_permutations_is_refused():
    groups = np.arange(80) % 4
    with pytest.raises(ValueError, match="too few permutations"):
        Permutations(Response.of(groups < 2, cluster=groups))


def test_thinning_keeps_matched_sets_whole():
    stratum = generator().permutation(3000) // 3
    rows = thin(Response.of(np.zeros(3000), stratum=stratum), 600)
    assert rows.size == 600 and set(np.bincount(stratum[rows])) == {0, 3}


def test_clusters_that_cross_small_strata_are_not_chained_into_one():
    cluster, stratum = np.arange(240) // 2, generator().permutation(240) // 12
    blocks = join_small_strata(cluster, stratum, 5)
    assert np.bincount(blocks).max() <= 240 / 5
    assert_array_equal(blocks[::2], blocks[1::2])
