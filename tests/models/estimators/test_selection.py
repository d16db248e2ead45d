import numpy as np
import pytest
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from small_fits import empty, plain, quick

from concordant import GibbsRanker
from concordant.models import AutoPrior, BetaBinomial


def test_scikit_learn_selects_by_the_importances():
    X, y = plain(80, 8)
    selector = SelectFromModel(quick()).fit(X, y)
    for chosen in (selector, RFE(quick(), n_features_to_select=2, step=3).fit(X, y)):
        assert chosen.get_support(indices=True).tolist() == [0, 1]
    ranker = selector.estimator_
    spread = ranker.contributions(X, None).std().reindex(ranker.inclusion_.index, fill_value=0)
    np.testing.assert_allclose(ranker.feature_importances_, spread / spread.sum(), atol=1e-9)
    assert not empty()[0].feature_importances_.any()
    assert not hasattr(quick(), "feature_importances_")


def test_a_search_reaches_into_the_automatic_prior():
    grid = {"gibbsranker__prior__expected_size": [1, 3]}
    search = GridSearchCV(make_pipeline(quick(prior="auto", draws=10, tune=10)), grid, cv=2)
    best = search.fit(*plain(80, 8)).best_estimator_[-1]
    assert best.prior == AutoPrior(*search.best_params_.values())
    assert best.prior_.expected_size == best.get_params()["prior__expected_size"]


def test_setting_a_priors_parameter_replaces_the_prior():
    shared = BetaBinomial(2, forced=["a"])
    ranker = GibbsRanker().set_params(prior=shared, prior__expected_size=4)
    assert (ranker.prior, shared.expected_size) == (BetaBinomial(4, forced=["a"]), 2)
    assert GibbsRanker().set_params(**GibbsRanker().get_params()).prior == "auto"
    with pytest.raises(ValueError, match="no parameter 'alpha'"):
        ranker.set_params(prior__alpha=0.5)
