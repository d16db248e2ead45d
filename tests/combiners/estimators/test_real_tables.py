"""Tables as users keep them, through the default base estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from seeds import generator, seed
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import PredefinedSplit

from concordant import ConsensusClassifier, ConsensusFeatures, ConsensusRegressor
from concordant.combiners import default_classifiers, default_regressors

KINDS = [ConsensusRegressor, ConsensusClassifier, ConsensusFeatures]
# ConsensusFeatures reads a table as the others do, but its nested folds take several times longer.
MOSTLY_QUICK = [*KINDS[:2], pytest.param(ConsensusFeatures, marks=pytest.mark.slow)]


def table(n_rows=120, stream=0):
    rng = generator(stream)
    site = rng.choice(["east", "north", "west"], n_rows)
    X = pd.DataFrame(
        {
            "dose": rng.normal(size=n_rows),
            "âge / <b>$": rng.integers(20, 80, n_rows),
            "site": site,
            "smoker": rng.random(n_rows) < 0.4,
            "gappy": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "empty": np.nan,
            "constant": 1.5,
        }
    )
    X["twin"] = X["dose"]
    return X, (X["dose"] + 2.0 * (site == "north") + 0.3 * rng.normal(size=n_rows)).to_numpy()


def fit(kind, X, outcome, labels=(0, 1), cv=3):
    """Fit with the default estimators, cut to a few trees."""
    regression = kind is ConsensusRegressor
    members = dict((default_regressors if regression else default_classifiers)(seed()))
    members["forest"].set_params(estimator__n_estimators=10)
    members["boosting"].set_params(estimator__max_iter=10)
    y = outcome if regression else np.array(labels)[(outcome > 0.5).astype(int)]
    return kind(list(members.items()), cv=cv, random_state=seed()).fit(X, y)


def scores(model, X):
    if isinstance(model, ConsensusFeatures):
        return np.asarray(model.transform(X))[:, -1].astype(float)
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


@pytest.fixture(scope="module", params=MOSTLY_QUICK)
def fitted(request):
    model = fit(request.param, *table())
    return model, scores(model, table(40, 1)[0])


@pytest.mark.parametrize("kind", KINDS)
def test_the_defaults_learn_from_text_and_missing_cells(kind):
    (X, y), (queries, truth) = table(), table(200, 1)
    model = kind(cv=3, random_state=seed()).fit(X, y if kind is ConsensusRegressor else y > 0.5)
    assert roc_auc_score(truth > 0.5, scores(model, queries)) > 0.93  # at worst 0.98 ± 0.008


def in_other_units(X):
    return X.assign(dose=X["dose"] * 1e-12, twin=X["twin"] * 1e12, gappy=X["gappy"] * 1.8 + 32)


FORMS = {
    "polars": lambda X: pl.DataFrame({name: X[name].tolist() for name in X}),
    "nullable": lambda X: X.convert_dtypes(),
    "index": lambda X: X.set_axis([f"id {i // 2}" for i in range(len(X))]),
    "integer names": lambda X: X.set_axis(range(10, 18), axis=1),
    "coded": lambda X: X.assign(
        site=X["site"].map({"east": 1, "north": 5, "west": 9}).astype("category")
    ),
    "objects": lambda X: X.to_numpy(),
    "units": in_other_units,
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms_of_a_table_give_the_same_scores(fitted, form):
    (model, expected), (X, y) = fitted, table()
    other = fit(type(model), FORMS[form](X), y)
    assert_allclose(scores(other, FORMS[form](table(40, 1)[0])), expected, atol=1e-5)
    pd.testing.assert_frame_equal(X, table()[0])


@pytest.mark.parametrize("kind", MOSTLY_QUICK)
def test_array_layouts_give_the_same_scores(kind):
    X = generator().integers(0, 9, size=(60, 3))
    y = X[:, 0] + X[:, 1] - 8.0
    frozen = np.asfortranarray(X, dtype="f4")
    frozen.flags.writeable = False
    assert_allclose(scores(fit(kind, frozen, y), frozen), scores(fit(kind, X, y), X), atol=1e-6)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_outcomes_units_change_nothing(scale):
    (X, y), queries = table(), table(40, 1)[0]
    found = fit(ConsensusRegressor, X, (y + 100) * scale).predict(queries) / scale - 100
    assert_allclose(found, fit(ConsensusRegressor, X, y).predict(queries), atol=1e-5)


@pytest.mark.parametrize(
    "labels",
    [
        ("ill", "well"),
        (False, True),
        *(pytest.param(p, marks=pytest.mark.slow) for p in [(-1, 1), (1, 2)]),
    ],
)
def test_labels_come_back_as_given(labels):
    X, y = table()
    model, plain = fit(ConsensusClassifier, X, y, labels), fit(ConsensusClassifier, X, y)
    assert_array_equal(model.predict(X), np.array(labels)[plain.predict(X)], strict=True)
    assert_allclose(scores(model, X), scores(plain, X))


def test_odd_rows_score_finitely_and_alike_alone_and_in_a_batch(fitted):
    X = table(6, 2)[0]
    X.loc[0, "site"], X.loc[1, "site"], X.loc[2, "dose"] = "south", None, np.nan
    X.loc[3, "dose"], X.loc[4, "gappy"], X.loc[5, "empty"] = 40.0, -1e300, 2.0
    batch = scores(fitted[0], X)
    assert np.isfinite(batch).all()
    assert_allclose([scores(fitted[0], X.iloc[[i]])[0] for i in range(6)], batch, atol=1e-9)


def test_one_huge_outlier_and_a_date_column_do_no_harm():
    (X, y), (queries, truth) = table(), table(200, 1)
    X.loc[0, ["dose", "twin"]] = 1e12
    for frame in X, queries:
        frame["seen"] = pd.date_range("2020-01-01", periods=len(frame))
    assert r2_score(truth, fit(ConsensusRegressor, X, y).predict(queries)) > 0.85  # 0.943 ± 0.005


@pytest.mark.parametrize("kind", MOSTLY_QUICK[1:])
@pytest.mark.parametrize("n_positive", [2, 5])
def test_few_positives_sorted_and_perfectly_separated(kind, n_positive):
    X = generator().normal(size=(1000, 2))
    y = (np.arange(1000) < n_positive).astype(float)
    X[:, 0] += 12 * y
    # ConsensusFeatures does not stratify, and chance could put both positives in one fold.
    model = fit(
        kind, X, y, cv=PredefinedSplit(np.arange(1000) % 3) if kind is ConsensusFeatures else 3
    )
    assert roc_auc_score(y, scores(model, X + 0.1)) == 1
    if kind is ConsensusFeatures:
        assert np.isfinite(model.fit_transform(X, y)).all()


@pytest.mark.parametrize("kind", KINDS[:2])
def test_far_more_columns_than_rows(kind):
    X = generator().normal(size=(160, 2000))
    y = np.arange(160) % 2.0
    X[:, :5] += 2 * y[:, None]
    # at worst 0.975 ± 0.02
    assert roc_auc_score(y[60:], scores(fit(kind, X[:60], y[:60]), X[60:])) > 0.85


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X.assign(dose=np.inf), y), "infinite.*'dose'"),
        (lambda X, y: (X.assign(dose=[f"{i},5" for i in X.index]), y), "'dose'"),
        (lambda X, y: (X.assign(patient=[f"P{i}" for i in X.index]), y), "'patient'"),
        (lambda X, y: (X.rename(columns={"twin": "dose"}), y), "repeated.*'dose'"),
        (lambda X, y: (X[:0], y[:0]), "no rows"),
        (lambda X, y: (X, y[1:]), "inconsistent numbers"),
        (lambda X, y: (X, np.r_[np.nan, y[1:]]), "y is missing"),
        (lambda X, y: (sparse.eye_array(len(y)), y), "toarray"),
    ],
)
def test_bad_tables_are_refused_by_cause(kind, spoil, message):
    X, y = table()
    with pytest.raises((ValueError, TypeError), match=message):
        kind().fit(*spoil(X, (y > 0.5).astype(float)))


@pytest.mark.parametrize("kind", KINDS[1:])
def test_one_class_is_refused(kind):
    with pytest.raises(ValueError, match="only one class"):
        kind().fit(table()[0], ["well"] * 120)


def test_changed_columns_are_refused_at_prediction(fitted):
    X = table()[0]
    for changed in X.drop(columns="dose"), X.rename(columns={"dose": "mg"}), X.iloc[:, ::-1]:
        with pytest.raises(ValueError, match="dose"):
            scores(fitted[0], changed)
