import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from seeds import generator, seed
from sklearn.model_selection import StratifiedKFold, cross_val_score
from tolerance import most_events, null_auc_bound

from concordant import GibbsRanker
from concordant.models import Dense, SpikeSlab, compare_priors, temperature_path

RNG = generator()
X = pd.DataFrame(RNG.normal(size=(60, 20))).rename(columns={0: "$a^$ <b>"}).rename(columns=str)
Y = RNG.random(60) < expit(8 * X.iloc[:, 0])
QUICK = {"draws": 50, "tune": 30, "chains": 2, "random_state": seed(1)}
FOLDS = StratifiedKFold(3, shuffle=True, random_state=seed())


@pytest.fixture(scope="module")
def comparison():
    priors = {"<i>dense</i>": Dense(), "paper": SpikeSlab(0.5), "own": GibbsRanker(**QUICK)}
    return compare_priors(X, Y, priors, cv=FOLDS, random_state=seed())


def test_the_sparse_prior_wins_on_a_sparse_truth(comparison):
    best, dense = comparison.table.loc["paper"], comparison.table.iloc[-1]
    assert dense.name == "<i>dense</i>"
    assert best["inverse_temperature"] == dense["inverse_temperature"]
    assert best["log_z"] > dense["log_z"] + 3 * (best["log_z_se"] + dense["log_z_se"])
    assert best["model_size"] < 3 < dense["model_size"] == 20
    assert comparison.table["agreement"].iloc[0] == 1
    assert comparison.agreement.loc["paper", dense.name] == pytest.approx(best["model_size"] / 20)


def test_the_auc_columns_are_plain_cross_validation(comparison):
    own = cross_val_score(GibbsRanker(**QUICK), X, Y, cv=FOLDS)
    row, difference = (
        comparison.table.loc["own"],
        own - comparison.fold_auc[comparison.table.index[0]].to_numpy(),
    )
    assert row["auc"] == pytest.approx(own.mean())
    assert row["auc_diff"] == pytest.approx(difference.mean())
    assert row["auc_diff_se"] == pytest.approx(difference.std(ddof=1) / np.sqrt(3))


def test_no_cluster_is_on_both_sides_of_a_fold():
    # Left to the user's splitter, each row's copy would train the fit that scores it.
    noise, y = np.tile(generator(2).normal(size=(100, 60)), (3, 1)), np.arange(300) % 2
    ranker = GibbsRanker(prior=Dense(), **QUICK | {"draws": 10, "tune": 10, "chains": 1})
    for cv in (4, StratifiedKFold(8, shuffle=True, random_state=seed())):
        path = temperature_path(noise, y, [5000], ranker=ranker, cv=cv, random_state=seed())
        assert path.table["auc"].item() < null_auc_bound(100)


def test_names_stay_text(comparison):
    assert "&lt;i&gt;dense" in comparison._repr_html_()
    _, right = comparison.plot()
    right.figure.canvas.draw()
    assert right.get_yticklabels()[0].get_text() == r"\$a^\$ <b>"


def test_the_path_climbs_from_the_prior_to_the_signal():
    ranker = GibbsRanker(prior=SpikeSlab(0.5), **QUICK)
    path = temperature_path(
        X, Y, [200, 1], ranker=ranker, cv=3, groups=np.arange(60) // 2, random_state=seed()
    )
    assert path.table.index.tolist() == [1, 200]
    # The prior's share is 0.05. Of 100 draws, at least half are effective.
    assert path.inclusion.iloc[0, 0] <= most_events(50, 0.06) / 50
    assert path.inclusion.iloc[0, 1] > 0.95
    _, right = path.plot(top=3)
    right.figure.canvas.draw()
    np.testing.assert_array_equal(right.lines[0].get_ydata(), path.inclusion.iloc[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compare_priors(X, Y, {}), "priors must be"),
        (lambda: compare_priors(X, Y, {"a": 0.5}), r"priors\['a'\]"),
        (lambda: compare_priors(X, Y, {"a": Dense()}, cv=50), "cv=50 needs"),
        (lambda: temperature_path(X, Y, [1, -1]), "inverse_temperatures"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
