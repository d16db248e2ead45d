"""Probabilities, and the verdict on whether there is a signal."""

import numpy as np
import pytest
from scipy.special import expit
from seeds import generator, seed
from sklearn.model_selection import cross_val_predict
from tolerance import Estimate, assert_usually, margin

from concordant import GibbsRanker
from concordant.models import Dense

SHORT = {"draws": 100, "tune": 40, "chains": 2, "random_state": seed()}


def test_the_curve_bends_to_uneven_risks():
    risks, dose = np.array([0.05, 0.8, 0.85, 0.9, 0.95]), np.arange(5000)[:, None] % 5
    tolerance = margin(Estimate(risks, np.sqrt(risks * (1 - risks) / 1000)))

    def holds(stream):
        y = generator(stream).random(5000) < risks[dose[:, 0]]
        ranker = GibbsRanker(**SHORT | {"random_state": seed(stream)}).fit(dose, y)
        assert ranker.diagnose().signal
        assert "no signal" not in repr(ranker.diagnose())
        return (np.abs(ranker.predict_proba(dose[:5])[:, 1] - risks) < tolerance).all()

    assert_usually(holds, rate=0.05, trials=6)


def test_few_draws_of_a_large_cold_model_give_no_false_confidence():
    def holds(stream):
        rng = generator(stream)
        X, y = rng.normal(size=(1060, 200)), rng.random(1060) < 0.5
        ranker = GibbsRanker(prior=Dense(), inverse_temperature=3000, **SHORT | {"draws": 10})
        assert ranker.fit(X[:60], y[:60]).score(X[:60], y[:60]) > 0.95
        modest = np.abs(ranker.predict_proba(X[60:]) - 0.5).max() < 0.3
        return modest and ranker.diagnose().held_out < 0.68

    assert_usually(holds, rate=0.15, trials=8)


@pytest.mark.parametrize("prevalence", [0.05, 0.5, 0.9])
def test_noise_gives_small_scores_the_base_rate_and_a_plain_verdict(prevalence):
    def holds(stream):
        X, y = generator(stream).normal(size=(1200, 10)), np.arange(200) < 200 * prevalence
        ranker = GibbsRanker(**SHORT | {"draws": 40}).fit(X[:200], y)
        score, p = ranker.score_samples(X), ranker.predict_proba(X)[:, 1]
        np.testing.assert_array_equal(score > 0, p > 0.5)
        assert (np.diff(p[score.argsort()]) >= 0).all()
        texts = repr(ranker.diagnose()), ranker._repr_html_()
        warned = all("The data show no signal" in text for text in texts)
        return warned and np.abs(score).max() < 5 and np.abs(p - prevalence).max() < 0.05

    # The curve is flat unless the held-out AUC is a standard error above one half: 16% of samples.
    assert_usually(holds, rate=0.2, trials=9)


def test_a_text_pos_label_survives_a_wrapper_that_recodes_y():
    X = generator().normal(size=(200, 3))
    y, ranker = np.where(X[:, 0] > 0, "ill", "well"), GibbsRanker(pos_label="ill", **SHORT)
    p = cross_val_predict(ranker, X, y, cv=2, method="predict_proba")
    assert np.mean((p[:, 0] > 0.5) == (y == "ill")) > 0.85


def test_an_important_column_in_other_units_is_named_and_a_noise_column_is_not():
    rng = generator()
    X = rng.uniform(5, 30, (400, 2))
    ranker = GibbsRanker(**SHORT).fit(X, rng.random(400) < expit(X[:, 0] / 3 - 6))
    ranker.predict(X * [1, 0.01])
    with pytest.warns(UserWarning, match="column 'x0' lie outside") as caught:
        ranker.predict_proba(X / 100)
    assert len(caught) == 1
