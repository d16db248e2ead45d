"""ConsensusFeatures leaks no label, and keeps the user's table."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from seeds import generator, seed
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, PredefinedSplit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from concordant import ConsensusClassifier, ConsensusFeatures, GibbsRanker
from concordant.combiners import TableModel

CLASSIFIERS = [("logistic", LogisticRegression()), ("nearest", KNeighborsClassifier(3))]
REGRESSORS = [("ridge", Ridge()), ("nearest", KNeighborsRegressor(3))]
X = generator().normal(size=(150, 3))
OUTCOME = X[:, 0] * X[:, 1] + 0.2 * generator(1).normal(size=150)
LABELS = (OUTCOME > 0).astype(int)


@pytest.mark.parametrize("cv", [2, 5])
@pytest.mark.parametrize("combiner", ["stacked", pytest.param("mixcobra", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("members", "y"), [(CLASSIFIERS, 1 * (X[:, 0] < OUTCOME)), (REGRESSORS, OUTCOME)]
)
def test_a_rows_label_has_no_effect_on_its_value(members, y, combiner, cv):
    model = ConsensusFeatures(members, combiner, cv=cv, random_state=seed())
    before = model.fit_transform(X, y)[:, -1]
    for row in 0, 77:
        changed = y.copy()
        changed[row] = 1 - y[row]
        after = model.fit_transform(X, changed)[:, -1]
        assert after[row] == before[row]
        assert (after != before).any()


def test_values_equal_a_plain_nested_cross_validation():
    fold = np.arange(150) % 4
    found = ConsensusFeatures(CLASSIFIERS, cv=PredefinedSplit(fold)).fit_transform(X, LABELS)
    for out in fold == np.arange(4)[:, None]:
        model = ConsensusClassifier(CLASSIFIERS, cv=PredefinedSplit(fold[~out]))
        shares = model.fit(X[~out], LABELS[~out]).predict_proba(X[out])[:, 1]
        assert_allclose(found[out, -1], logit(shares) - logit(LABELS[~out].mean()), atol=1e-6)


def test_training_rows_keep_their_held_out_values_and_new_rows_get_the_full_fit():
    cv = KFold(4)
    model = ConsensusFeatures(CLASSIFIERS, cv=cv)
    held_out = model.fit_transform(X, LABELS)
    assert_array_equal(model.fit(X, LABELS).transform(X[::-1]), held_out[::-1])
    shares = ConsensusClassifier(CLASSIFIERS, cv=cv).fit(X, LABELS).predict_proba(X + 0.1)[:, 1]
    assert_allclose(model.transform(X + 0.1)[:, -1], logit(shares) - logit(LABELS.mean()))


def test_a_label_does_not_leak_through_a_copy_of_its_row():
    rows, y = np.tile(np.arange(150), 3), generator(2).permutation(LABELS)
    values = ConsensusFeatures(CLASSIFIERS, random_state=seed()).fit_transform(X[rows], y[rows])[
        :, -1
    ]
    # 4 null standard errors of the AUC of 150 rows, 1 / sqrt(3 * 150)
    assert roc_auc_score(y[rows], values) < 0.7


@pytest.mark.slow
def test_on_shuffled_labels_the_covariate_tells_nothing():
    members = [("tree", DecisionTreeClassifier(random_state=seed())), *CLASSIFIERS]
    areas, silent = [], []
    for stream in range(20):
        y = generator(2 + stream).permutation(LABELS)
        model = ConsensusFeatures(members, random_state=seed(stream))
        values = model.fit_transform(X, y)[:, -1]
        areas.append(roc_auc_score(y, values))
        silent.append([np.mean(values == 0), np.mean(model.transform(X + 0.1)[:, -1] == 0)])
    assert abs(np.mean(areas) - 0.5) < 0.02  # 0.001 ± 0.001
    assert np.mean(silent, axis=0).min() > 0.85  # 0.987 ± 0.015


def test_skill_that_only_the_combiner_has_is_kept():
    model = ConsensusFeatures(CLASSIFIERS[:1], "mixcobra", random_state=seed())
    table = generator(2).normal(size=(500, 2))
    labels = table[:, 0] * table[:, 1] > 0
    assert roc_auc_score(labels, model.fit_transform(table, labels)[:, -1]) > 0.8  # 0.96 ± 0.011


def test_a_frame_keeps_its_index_dtypes_and_library():
    frame = pd.DataFrame({"a": X[:, 0], 7: X[:, 1], "site": pd.Categorical(LABELS[::-1])})
    frame.index = [f"case {i // 2}" for i in range(150)]
    members = [(name, TableModel(estimator)) for name, estimator in CLASSIFIERS]
    model = ConsensusFeatures(members, name="vote", random_state=seed())
    out = model.fit_transform(frame, LABELS)
    pd.testing.assert_frame_equal(out.iloc[:, :3], frame.rename(columns=str))
    assert list(out) == list(model.get_feature_names_out()) == ["a", "7", "site", "vote"]
    assert roc_auc_score(LABELS, out["vote"]) > 0.65  # 0.86 ± 0.038
    assert list(frame) == ["a", 7, "site"]

    table = pl.DataFrame(X, ["a", "b", "c"])
    out = model.fit_transform(table, LABELS)
    assert out.drop("vote").equals(table)
    assert_allclose(out["vote"], model.fit_transform(X, LABELS)[:, -1])
    assert list(model.set_output(transform="pandas").transform(X)) == ["x0", "x1", "x2", "vote"]


def test_more_classes_get_a_column_each_even_a_class_of_one_row():
    y = np.array(["no", "yes", "odd"])[np.r_[2, LABELS[1:]]]
    model = ConsensusFeatures(CLASSIFIERS, cv=KFold(3))
    out = model.fit_transform(X, y)
    assert list(model.get_feature_names_out()[3:]) == [f"consensus_{c}" for c in np.unique(y)]
    assert np.isfinite(out).all()
    assert_array_equal(out[:50, 4], 0)


def test_ordered_categories_give_one_column_of_predicted_positions():
    codes = np.digitize(X[:, 0] + 0.3 * OUTCOME, [-0.5, 0.5])
    grades = pd.Categorical.from_codes(codes, ["mild", "bad", "grave"], ordered=True)
    expected = ConsensusFeatures(REGRESSORS, random_state=seed()).fit_transform(X, codes)
    for y in grades, pd.Series(grades):
        assert_allclose(
            ConsensusFeatures(REGRESSORS, random_state=seed()).fit_transform(X, y), expected
        )
    by_default = ConsensusFeatures(cv=2, random_state=seed()).fit_transform(X, grades)
    assert by_default.shape == (150, 4)
    assert np.corrcoef(by_default[:, -1], codes)[0, 1] > 0.7  # 0.93 ± 0.014


def test_an_amount_without_signal_gives_a_constant():
    silent = []
    for stream in range(10):
        y = generator(2 + stream).lognormal(size=150)
        model = ConsensusFeatures(REGRESSORS, random_state=seed(stream))
        values = np.r_[model.fit_transform(X, y)[:, -1], model.transform(X + 0.1)[:, -1]]
        silent.append(np.isclose(values, y.mean()).mean())
    assert np.mean(silent) > 0.75  # 0.975 ± 0.032


def test_equal_rows_in_several_folds_keep_their_own_values():
    table = np.sign(X)
    model = ConsensusFeatures(CLASSIFIERS, random_state=seed())
    held_out = model.fit_transform(table, LABELS)
    assert len(np.unique(held_out[:, -1])) > 8  # 39 ± 0.7
    assert_array_equal(model.transform(table), held_out)


def test_survival_times_are_refused():
    frame = pd.DataFrame({"time": np.exp(OUTCOME), "event": LABELS == 1})
    for y in frame, frame.to_records(index=False), pl.DataFrame(frame.to_dict("list")):
        with pytest.raises(ValueError, match="cannot take survival times"):
            ConsensusFeatures().fit(X, y)


def test_a_name_that_is_taken_is_refused():
    with pytest.raises(ValueError, match="already has a column 'consensus'"):
        ConsensusFeatures().fit(pd.DataFrame(X, columns=["a", "b", "consensus"]), LABELS)


def interaction(n_rows, stream):
    rng = generator(2 + stream)
    frame = pd.DataFrame({"dose": rng.normal(size=n_rows), "site": rng.choice([*"ab"], n_rows)})
    frame["noise"] = np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows))
    effect = frame["dose"] * np.where(frame["site"] == "a", 1, -1)
    return frame, np.where(effect + 0.3 * rng.normal(size=n_rows) > 0, "ill", "well")


@pytest.mark.slow
def test_the_consensus_lets_the_ranker_see_an_interaction():
    ranker = GibbsRanker(draws=200, chains=2, random_state=seed())
    # 0.5, with the null standard error 1 / sqrt(3 * 500) = 0.026
    assert ranker.fit(*interaction(200, 0)).score(*interaction(500, 1)) < 0.7
    features = ConsensusFeatures(
        [("near", TableModel(KNeighborsClassifier(9)))], random_state=seed()
    )
    pipeline = make_pipeline(features, ranker).fit(*interaction(200, 0))
    # The best possible AUC is 0.98, and 500 rows give a standard error near 0.01.
    assert pipeline.score(*interaction(500, 1)) > 0.85
    assert ranker.inclusion_["consensus"] > 0.99


@pytest.mark.slow
def test_the_ranker_can_be_a_base_estimator():
    frame = interaction(200, 0)[0]
    y = np.where(frame["dose"] + X[:100, :2].ravel() / 2 > 0, "ill", "well")
    ranker = GibbsRanker(pos_label="ill", draws=100, chains=2, random_state=seed())
    model = ConsensusClassifier([("ranker", ranker)], cv=3, random_state=seed())
    # The best possible is 0.85: 4 binomial standard errors of 80 rows, and 0.03 for the fit.
    assert model.fit(frame[:120], y[:120]).score(frame[120:], y[120:]) > 0.66
    # The best possible is 0.21, with a standard error of 0.035. A coin has 0.5.
    assert model.summary().loc["ranker", "error"] < 0.38
