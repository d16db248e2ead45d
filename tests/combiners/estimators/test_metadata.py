"""Weights and groups reach every base estimator, with metadata routing on or off."""

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from seeds import generator, seed
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from concordant import ConsensusClassifier, ConsensusFeatures, ConsensusRegressor
from concordant.combiners import TableModel

RNG = generator()
X = RNG.normal(size=(200, 2))
Y = X[:, 0] + 0.2 * RNG.normal(size=200)
GROUPS, WEIGHTS = np.arange(200) % 20, RNG.uniform(0.5, 2, 200)


@pytest.fixture(params=[False, True], ids=["plain", "routed"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


class Grouped(RegressorMixin, BaseEstimator):
    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def fit(self, X, y, groups=None):
        assert np.array_equal(groups, GROUPS[np.isin(Y, y)])
        self.fitted_ = True
        return self

    def predict(self, X):
        return X[:, 0]


@pytest.mark.parametrize("make", [ConsensusRegressor, ConsensusFeatures])
def test_groups_reach_the_estimators_that_ask(make, routing):
    search = GridSearchCV(Ridge(), {"alpha": [1, 100]}, cv=GroupKFold(3))
    members = [
        ("asks", Grouped()),
        ("piped", make_pipeline(StandardScaler(), Grouped())),
        ("search", search),
        ("wrapped", TableModel(search)),
        ("indifferent", Ridge()),
    ]
    model = make(members, cv=3).fit(X, Y, groups=GROUPS)
    assert model.named_estimators_.search.best_params_ == {"alpha": 1}


def test_groups_arrive_through_an_outer_router():
    model = ConsensusRegressor([("asks", Grouped())])
    with config_context(enable_metadata_routing=True):
        found = cross_val_predict(model, X, Y, cv=GroupKFold(2), params={"groups": GROUPS})
    assert np.corrcoef(found, Y)[0, 1] > 0.9  # 0.976 ± 0.004


def test_weights_reach_each_base_estimator(routing):
    members = [("ridge", Ridge(50)), ("piped", make_pipeline("passthrough", Ridge(50)))]
    if routing:
        members.append(("asks", Ridge(50).set_fit_request(sample_weight=True)))
    model = ConsensusRegressor(members).fit(X, Y, sample_weight=WEIGHTS)
    for estimator in model.estimators_:
        assert_allclose(estimator.predict(X), Ridge(50).fit(X, Y, WEIGHTS).predict(X))


@pytest.mark.parametrize("make", [ConsensusRegressor, ConsensusClassifier, ConsensusFeatures])
def test_the_defaults_follow_the_heavy_rows(make):
    light = np.arange(200) % 3 > 0
    y, weights = np.where(light, -Y, Y), np.where(light, 1e-3, 1)
    model = make(cv=2, random_state=seed()).fit(
        X, y if make is ConsensusRegressor else y > 0, sample_weight=weights
    )
    ask = next(
        getattr(model, m) for m in ("transform", "predict_proba", "predict") if hasattr(model, m)
    )
    # at worst 0.985 ± 0.008
    assert roc_auc_score(Y > 0, ask(X + 0.01).reshape(200, -1)[:, -1]) > 0.9


@pytest.mark.parametrize("make", [ConsensusRegressor, ConsensusFeatures])
def test_the_outcome_of_a_row_without_weight_changes_nothing(make):
    weights = WEIGHTS * (GROUPS > 3)
    model = make([("ridge", TableModel(Ridge()))], random_state=seed())
    ask = "predict_interval" if make is ConsensusRegressor else "transform"
    clean, spoilt = (
        getattr(model.fit(X, y, sample_weight=weights), ask)(X)
        for y in (Y, np.where(weights, Y, 1e6))
    )
    assert_allclose(spoilt, clean)


@pytest.mark.parametrize(
    "wrap", [lambda e: e, TableModel, make_pipeline, lambda e: GridSearchCV(e, {"p": [1]})]
)
def test_an_estimator_that_cannot_take_weights_is_named(wrap):
    model = ConsensusRegressor([("ridge", Ridge()), ("near", wrap(KNeighborsRegressor()))])
    with pytest.raises(ValueError, match="'near' cannot take sample_weight"):
        model.fit(X, Y, sample_weight=WEIGHTS)


def test_a_table_model_does_not_drop_weights_in_silence():
    with pytest.raises(ValueError, match="cannot take sample_weight"):
        TableModel(KNeighborsRegressor()).fit(X, Y, WEIGHTS)


@pytest.mark.parametrize("make", [ConsensusRegressor, ConsensusClassifier, ConsensusFeatures])
def test_weights_cannot_be_mistaken_for_groups(make):
    with pytest.raises(TypeError, match="positional"):
        make().fit(X, Y > 0, WEIGHTS)


def test_intervals_are_labelled_and_the_same_in_blocks():
    table = pd.DataFrame(X, [f"case {i}" for i in range(200)], ["a", "b"])
    model = ConsensusRegressor([("ridge", Ridge())], random_state=seed()).fit(table, Y)
    ends, quantiles = model.predict_interval(table, 0.8), model.predict_quantiles(table, [0.1, 0.9])
    assert (list(ends), list(quantiles)) == (["lower", "upper"], [0.1, 0.9])
    assert ends.index.equals(table.index)
    assert_allclose(ends, quantiles)
    with joblib.parallel_config("threading"):
        many = model.set_params(n_jobs=2).predict_interval(pd.concat([table] * 6), 0.8)
    assert_allclose(many[-200:], ends)
