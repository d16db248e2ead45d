import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import expit
from seeds import generator
from sklearn.preprocessing import scale
from tolerance import assert_usually

from concordant._clusters import assign_folds, find_clusters, find_copies, join_clusters


def same_partition(a, b):
    return len(set(a)) == len(set(b)) == len(set(zip(a, b, strict=True)))


def samples(rng, n=200):
    """Tables whose rows are all distinct."""
    x = rng.normal(size=(n, 6))
    yield x, x[:, 0] + rng.normal(size=n)
    yield x, x[:, 0] + rng.normal(size=n) > 1
    yield x[:, :1], rng.random(n) < 0.5
    yield np.where(x > 1.5, np.nan, x.round(1)), x[:, 0] > 0
    yield 1.0 * (x[:, :2] > 0), rng.normal(size=n)
    yield 1.0 * (rng.random((n, 40)) < 0.3), rng.random(n) < 0.5
    yield x, np.c_[rng.exponential(size=n), rng.random(n) < 0.5]


def discrete_tables(rng, n):
    """Independent rows, of which many are equal."""
    for levels in (2, 5, 30):
        dose = rng.integers(levels, size=n)
        for slope in (0, 4, 12):
            y = rng.random(n) < expit(slope * (dose / (levels - 1) - 0.5))
            yield np.eye(levels)[dose], y
            yield np.c_[dose, dose**2, np.log1p(dose), np.sqrt(dose), dose > 1], y
    for width in (1, 3, 6, 9, 12, 16):
        flags = 1.0 * (rng.normal(size=(n, width)) + rng.normal(size=(n, 1)) > 0.5)
        yield flags, rng.random(n) < expit(3 * flags[:, 0] - 3)
        yield flags, rng.poisson(1 + flags[:, 0])
        yield flags, np.c_[np.minimum(time := rng.exponential(size=n), 0.5), time < 0.5]
    flags = 1.0 * (rng.random((n, 6)) < 0.5)
    yield flags, flags.all(axis=1)
    yield np.c_[dose % 5, (dose % 5) ** 2], dose % 5 > 2


def tables_with_blank_rows(rng, n=400):
    """Independent rows, of which those marked as idle are blank in all or most columns."""
    idle, region, age = np.arange(n) % 3 == 0, rng.integers(15, size=n), rng.integers(50, size=n)
    label, amount, time = rng.random(n) < 0.4, rng.normal(size=n), rng.exponential(size=n)
    outcomes = label, label & ~idle, amount * ~idle, np.c_[np.where(idle, 9, time), label | idle]
    for active in (rng.lognormal(size=(n, 8)), 1.0 * (rng.random((n, 40)) < 0.4)):
        zero, empty = (np.where(idle[:, None], blank, active) for blank in (0, np.nan))
        imputed = np.array([active[region % 4 == kind].mean(axis=0) for kind in range(4)])
        for X in (
            zero,
            np.where(idle[:, None], imputed[region % 4], active),
            np.c_[empty, region],
            scale(np.c_[zero, np.eye(15)[region]]),
            np.c_[zero, age, region % 2],
            np.c_[np.where(label[:, None], zero, empty), age],
        ):
            yield from ((X, y, idle) for y in outcomes)


def effective_share(clusters):
    """Kish's effective number of clusters, over the number of rows."""
    return len(clusters) / np.sum(np.bincount(clusters) ** 2)


def test_blank_rows_are_not_copies():
    shares = [
        effective_share(find_clusters(X, y)) for X, y, _ in tables_with_blank_rows(generator())
    ]
    assert min(shares) > 0.9


def test_copies_are_found_beside_blank_rows():
    rng = generator()
    for X, y, idle in tables_with_blank_rows(rng):
        for rows in (np.tile(np.arange(400), 3), rng.choice(400, 400)):
            clusters, active = find_clusters(X[rows], y[rows]), ~idle[rows]
            assert len(set(clusters[active])) <= 1.05 * len(set(rows[active]))
            # A kind of blank row that the bootstrap draws seldom passes for copies.
            assert len(set(clusters[~active])) >= 0.25 * len(set(rows[~active]))


@pytest.mark.parametrize("times", [5, 100])
@pytest.mark.parametrize("n_rare", [3, 30])
def test_an_oversampled_class_is_found_beside_blank_rows(n_rare, times):
    rng = generator()
    X, rare = rng.normal(size=(300, 5)), np.arange(300) < n_rare
    X[-60:] = 0
    rows = np.r_[np.arange(300), rng.choice(n_rare, n_rare * (times - 1))]
    for y in (rare, np.c_[rng.exponential(size=300) * (X[:, 0] != 0), ~rare]):
        assert same_partition(find_clusters(X[rows], y[rows]), rows)


def test_a_table_entered_twice_is_found_though_a_few_rows_coincide():
    rng = generator()
    X, y = 1.0 * (rng.random((200, 13)) < 0.5), rng.random(200) < 0.5
    clusters = find_clusters(np.r_[X, X], np.r_[y, y])
    assert np.array_equal(clusters[:200], clusters[200:])


@pytest.mark.parametrize("stream", range(3))
def test_copies_are_one_cluster(stream):
    rng = generator(stream)
    for X, y in samples(rng):
        once = np.arange(len(X))
        assert np.array_equal(find_clusters(X, y), once)
        oversampled = np.r_[once, rng.choice(20, 150)]
        for rows in (np.tile(once, 2), rng.choice(once, 200), oversampled, np.r_[once, 7]):
            assert same_partition(find_clusters(X[rows], y[rows]), rows)


@pytest.mark.parametrize(("n", "rate", "trials"), [(100, 0.05, 7), (400, 0.05, 7), (3000, 0.01, 2)])
def test_independent_rows_that_coincide_stay_apart(n, rate, trials):
    def holds(stream):
        tables = discrete_tables(generator(n + stream), n)
        kept = np.array([find_clusters(X, y).max() + 1 for X, y in tables]) / n
        assert kept.mean() >= 0.95
        return kept.min() >= 0.9

    assert_usually(holds, rate=rate, trials=trials)


def test_the_order_of_rows_and_columns_does_not_matter():
    rng = generator()
    for X, y in [*samples(rng), *discrete_tables(rng, 200)]:
        rows = rng.choice(200, 300)
        X, y, order = X[rows], y[rows], rng.permutation(300)
        assert same_partition(find_clusters(X, y)[order], find_clusters(X[order, ::-1], y[order]))


def test_zeros_and_gaps_are_equal_whatever_their_bits():
    X = np.c_[np.arange(30.0), np.zeros(30), np.full(30, np.nan)]
    clusters = find_clusters(np.r_[X, X * [1, -1, 1], np.c_[X[:, :2], -X[:, 2]]], np.arange(90) % 2)
    assert np.array_equal(clusters, np.tile(np.arange(30), 3))


def test_groups_overrule_the_guess():
    rng = generator()
    rows, groups = rng.choice(400, 300), rng.choice(3, 300)
    X = rng.normal(size=(400, 3))[rows]
    assert same_partition(find_clusters(X, X[:, 0] > 0, groups), groups)
    assert same_partition(find_copies(X, X[:, 0] > 0, groups), 3 * rows + groups)


def test_joined_clusters_are_connected_components():
    first, second = (
        np.unique(x, return_inverse=True)[1] for x in generator().choice(300, (2, 300))
    )
    links = coo_array((np.ones(300), (first, 300 + second)), shape=(600, 600))
    truth = connected_components(links, directed=False)[1][first]
    assert same_partition(join_clusters(first, second), truth)


@pytest.mark.parametrize(
    "groups",
    [
        ["b", "a", "b", "c"],
        [1, "1", 1, 2.5],
        pd.Categorical(["b", "a", "b", "c"]),
        pd.to_datetime(["2020", "2021", "2020", "2019"]),
        pd.DataFrame({"site": [1, 1, 1, 2], "id": ["a", "b", "a", "a"]}),
        pd.MultiIndex.from_arrays([[1, 1, 1, 2], ["a", "b", "a", "a"]]),
    ],
)
def test_labels_may_have_any_type(groups):
    assert find_clusters(np.eye(4), np.arange(4), groups).tolist() == [0, 1, 0, 2]


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT, " "])
def test_bad_labels_are_refused(gap):
    with pytest.raises(ValueError, match=r"groups is missing .* position 2"):
        find_clusters(np.eye(3), np.arange(3), ["a", "b", gap])
    for groups in (["a", "b"], "site"):
        with pytest.raises(ValueError, match="one label for each of the 3 rows"):
            find_clusters(np.eye(3), np.arange(3), groups)


@pytest.mark.parametrize("stream", range(5))
def test_folds_keep_clusters_whole_and_strata_even(stream):
    rng = generator(stream)
    strata = rng.permutation(np.repeat([0, 1, 2], [449, 39, 12]))
    counts = pd.crosstab(assign_folds(np.arange(500), strata, 5, rng), strata)
    assert (counts.max() - counts.min()).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1

    clusters = 3 * rng.choice(120, 500)
    for by, n_strata in ((strata, 3), (None, 1)):
        folds = assign_folds(clusters, by, 5, rng)
        assert len(set(zip(clusters, folds, strict=True))) == len(set(clusters))
        # Assigned in turn by falling size, a stratum's clusters leave a gap of at most the largest.
        assert np.ptp(np.bincount(folds)) <= n_strata * np.bincount(clusters).max()
    assert len(set(assign_folds(clusters, strata, 3, rng)[strata == 2])) == 3


def test_too_few_clusters_are_refused():
    with pytest.raises(ValueError, match="5 folds need at least 5 independent rows or groups"):
        assign_folds(np.arange(40) % 4, None, 5, generator())
