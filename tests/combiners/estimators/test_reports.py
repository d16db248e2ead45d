"""Explanations of a fit and of one prediction, as tables and plots."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from seeds import generator, seed
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict

from concordant import ConsensusClassifier, ConsensusRegressor

X = pd.DataFrame(generator().uniform(-1, 1, (300, 2)), columns=["a", "b"])
X.index = [f"case {i}" for i in range(300)]
y = 2 * X["a"] + np.cos(4 * X["b"]) + 0.2 * generator(1).normal(size=300)
ODD_NAME = r"$\cost$ <b>"
MEMBERS = [("ridge", Ridge()), (ODD_NAME, DummyRegressor())]


@pytest.fixture(scope="module", params=["stacked", "mixcobra"])
def model(request):
    return ConsensusRegressor(MEMBERS, request.param, cv=KFold(5)).fit(X, y)


def test_voters_are_named_by_the_index_and_add_up(model):
    query = X.iloc[[7]] + 1e-3
    why = model.explain(query)
    assert "case 7" in why.voters.index[:20]
    assert_allclose(why.voters["outcome"], y[why.voters.index])
    assert_allclose(why.baseline + why.voters["contribution"].sum(), model.predict(query))
    assert_allclose(why.prediction, model.predict(query))
    assert_allclose(why.base_predictions["ridge"], Ridge().fit(X, y).predict(query))
    with pytest.raises(ValueError, match="one row"):
        model.explain(X)


@pytest.mark.parametrize("form", [pd.Series, dict, list])
def test_explain_takes_one_case_as_a_vector(form):
    table = X.assign(site=pd.Categorical(np.where(X["b"] > 0, "east", "west")), age=np.arange(300))
    boosting = HistGradientBoostingRegressor(max_iter=5)
    if form is list:
        table = X.to_numpy()
    model = ConsensusRegressor([("boosting", boosting)], random_state=seed()).fit(table, y)
    why = model.explain(form(table[7] if form is list else table.iloc[7]))
    assert_allclose(why.prediction, model.predict(table)[7])
    pd.testing.assert_frame_equal(why.voters, model.explain(table[7:8]).voters)


def test_class_weights_add_up_to_the_probabilities():
    labels = np.where(y > 0, "high", "low")
    model = ConsensusClassifier(
        [("logistic", LogisticRegression())], "mixcobra", random_state=seed()
    )
    why = model.fit(X, labels).explain(X.iloc[[0]])
    shares = why.voters.groupby("outcome")["weight"].sum().reindex(model.classes_, fill_value=0)
    assert_allclose(shares, model.predict_proba(X.iloc[[0]])[0], atol=1e-12)
    assert why.prediction == shares.idxmax()


def test_summary_gives_held_out_errors_and_no_influence_to_a_constant(model):
    summary = model.summary()
    expected = [np.mean((cross_val_predict(e, X, y, cv=KFold(5)) - y) ** 2) for _, e in MEMBERS]
    assert_allclose(summary["error"].iloc[:2], expected)
    assert summary.loc["(consensus)", "error"] / expected[0] < 0.2  # at worst 0.105 ± 0.013
    assert summary.loc["ridge", "influence"] > 0.9  # at worst 0.985 ± 0.006
    assert_allclose(summary["influence"].sum(), 1)


def test_the_surface_shows_that_the_inputs_matter_and_changes_nothing(model):
    before = model.predict(X)
    surface = model.error_surface(5)
    assert_allclose(surface.index[2], model.combiner_.alpha_)
    assert surface.iloc[2, 2] / surface.iloc[-1].min() < 0.5  # at worst 0.097 ± 0.015
    assert_allclose(model.predict(X), before, rtol=0)


def test_a_rule_without_alpha_has_no_surface():
    with pytest.raises(ValueError, match="has no alpha"):
        ConsensusRegressor(MEMBERS, "cobra").fit(X, y).error_surface()


@pytest.mark.parametrize("plot", ["plot_estimators", "plot_error_surface"])
def test_plots_take_and_return_axes(model, plot, tmp_path):
    ax = Figure().subplots()
    assert getattr(model, plot)(ax=ax) is ax
    assert ax.get_xlabel() and ax.get_ylabel()
    ax.figure.savefig(tmp_path / "plot.png")  # would fail if the odd name were read as mathematics
    fresh = getattr(model, plot)()
    assert fresh.has_data()
    plt.close(fresh.figure)
