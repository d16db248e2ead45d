"""`GibbsRanker` as an estimator: its contract, its chains and its verdict."""

import itertools
import pickle
import threading

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from seeds import generator, seed
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from small_fits import indicators
from tolerance import (
    Estimate,
    Z,
    assert_agree,
    assert_usually,
    chain_mean,
    most_events,
    quick_and_full,
)
from truth import tiny_problem

from concordant import GibbsRanker
from concordant.models import (
    BetaBinomial,
    Dense,
    SpikeSlab,
    ranking_model,
    ranking_steps,
)
from concordant.models._inference import recorder, rounds
from concordant.models._moves.chain import Chain
from concordant.models._posterior import diagnosis
from concordant.models._posterior.diagnosis import MOST_ERROR, judge
from concordant.models._posterior.draws import Draws
from concordant.models._pymc.parts import parts_of

SHORT = {"tune": 30, "chains": 2, "random_state": seed()}
# The rows of the wide table that are fitted. The other thousand are held out.
N = 300


def sparse_truth(n, d, stream=0):
    rng = generator(stream)
    X = rng.normal(size=(n, d))
    return X, rng.random(n) < expit(3 * X[:, 3] + 3 * (np.abs(X[:, 7]) - 0.8) * 1.7)


@pytest.fixture(scope="module")
def wide():
    X, y = sparse_truth(N + 1000, 400)
    X = pd.DataFrame(X).add_prefix("gene ")
    return GibbsRanker(random_state=seed()).fit(X[:N], y[:N]), X, y


@parametrize_with_checks(
    [GibbsRanker(draws=20, tune=20, chains=2, random_state=seed())],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "A weight is no count of rows."
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_defaults_find_a_sparse_truth_and_converge(wide):
    ranker, X, y = wide
    signal = ["gene 3", "gene 7"]
    assert ranker.inclusion_[signal].min() > 0.9
    # Some noise covariate passes one half in about a tenth of fits, so four do in next to none.
    assert np.sum(ranker.inclusion_.drop(signal) > 0.5) <= most_events(398, 0.1 / 398)
    assert ranker.score(X[N:], y[N:]) > 0.9
    assert ranker.diagnose().converged


@pytest.mark.slow
def test_two_seeds_agree_on_every_inclusion(wide):
    ranker, X, y = wide
    other = GibbsRanker(random_state=seed(1)).fit(X[:N], y[:N])
    # Each fit has converged, which bounds the error of its few doubtful covariates.
    assert 0 < (ranker.inclusion_ - other.inclusion_).abs().max() < Z * np.sqrt(2) * MOST_ERROR


def test_score_draws_average_to_the_score_and_give_the_risk(wide):
    ranker, X, y = wide
    draws = ranker.score_draws(X[:N], n_draws=None)
    np.testing.assert_allclose(draws.mean(axis=0), ranker.decision_function(X[:N]), atol=1e-9)
    np.testing.assert_allclose(draws.std(axis=1), 1, atol=1e-4)
    pairs = 2 * y[:N].sum() * (~y[:N]).sum() / (N * (N - 1))
    risk = [pairs * (1 - roc_auc_score(y[:N], draw)) for draw in draws[::200]]
    np.testing.assert_allclose(ranker.idata_["exact"]["risk"].values.ravel()[::200], risk)


def test_prediction_reads_only_columns_that_were_included():
    X, y = sparse_truth(80, 300)
    ranker = GibbsRanker(prior=SpikeSlab(0.3), draws=30, **SHORT).fit(X, y)
    spoiled = np.where(ranker.inclusion_ > 0, X, np.inf)
    assert np.isinf(spoiled).any()
    np.testing.assert_array_equal(ranker.decision_function(spoiled), ranker.decision_function(X))


# ArviZ's own rank plot calls a deprecated xarray method.
@pytest.mark.filterwarnings("ignore:Dataset.to_array is deprecated")
def test_arviz_works_on_the_tree_without_warnings(wide):
    idata = wide[0].idata_
    assert "importance[gene 3]" in az.summary(idata).index
    for plot in (az.plot_trace, az.plot_rank, az.plot_forest):
        assert plot(idata).viz["figure"].item().axes
    assert idata.nbytes < 1000 * idata["exact"]["risk"].size


def test_probabilities_are_calibrated_out_of_sample(wide):
    ranker, X, y = wide
    p = ranker.predict_proba(X[N:])[:, 1]
    score = ranker.decision_function(X[N:])[:, None]
    hindsight = LogisticRegression(alpha=0).fit(score, y[N:]).predict_proba(score)
    # A curve of about four free parameters costs a chi-squared over 2N: 0.04 is its 1e-4 tail.
    assert log_loss(y[N:], p) < log_loss(y[N:], hindsight) + 0.04


@pytest.mark.parametrize(("n", "d"), [(80, 1000), (300, 12)])
def test_noise_gives_modest_probabilities_and_selects_nothing(n, d):
    def holds(stream):
        rng = generator(stream)
        X, y = rng.normal(size=(n + 1000, d)), rng.random(n + 1000) < 0.5
        ranker = GibbsRanker(draws=100, **SHORT).fit(X[:n], y[:n])
        overfitted = d < n or ranker.score(X[:n], y[:n]) > 0.8
        modest = log_loss(y[n:], ranker.predict_proba(X[n:])) < 0.73
        return overfitted and modest and ranker.inclusion_.max() < 0.5

    assert_usually(holds, rate=0.15, trials=8)


@quick_and_full
@pytest.mark.parametrize("n", [80, 3000])
def test_two_copies_of_a_column_share_the_inclusion(n, effort):
    rng = generator()
    X = rng.normal(size=(n, 12))
    y = 6 * X[:, 3] + rng.logistic(size=n) > 0
    ranker = GibbsRanker(draws=effort.draws(4000), random_state=seed()).fit(np.c_[X, X[:, 3]], y)
    shares, errors, df = chain_mean(indicators(ranker, ["x3", "x12"]))
    # Whatever their correlation, the error of a difference is at most the sum of the errors.
    assert_agree(Estimate(shares[0] - shares[1], errors.sum(), df), 0, within=0.05 * effort.slack)
    assert shares.sum() > 0.99


def test_chains_stuck_in_different_modes_fail_the_verdict():
    # The risk looks perfect, as it would for two copies of one column.
    covariates = np.repeat([0, 0, 1, 1], 500).astype(np.int32)
    draws = Draws(4, np.arange(3), np.ones(2000, dtype=int), covariates, np.ones(2000))
    risk = generator().normal(size=(4, 500))
    verdict = judge(
        {"risk": risk}, draws.estimate_inclusion(), ["a", "<b>"], pd.Series(dtype=float)
    )
    assert verdict.quantities.loc["risk", "r_hat"] < 1.01
    assert not verdict.converged
    assert "different places" in verdict.advice
    assert "<b>" not in verdict._repr_html_()


def test_a_spent_budget_warns_once_and_explicit_draws_are_obeyed():
    X, y = sparse_truth(60, 300)
    frozen = {"inverse_temperature": 1e5, "prior": SpikeSlab(0.05), "random_state": seed()}
    with pytest.warns(ConvergenceWarning, match="budget, or the memory, is spent") as caught:
        ranker = GibbsRanker(budget=1.5, **frozen).fit(X, y)
    assert len(caught) == 1
    assert ranker.idata_.posterior.sizes["draw"] == 450
    short = GibbsRanker(draws=37, chains=3, **frozen).fit(X, y)
    assert short.idata_.posterior["risk"].shape == (3, 37)
    assert not short.diagnose().converged


def test_threads_and_pickling_change_nothing():
    X, y = sparse_truth(400, 10)
    one, two = (GibbsRanker(n_jobs=n, random_state=seed(3)).fit(X, y) for n in (1, 2))
    copy = pickle.loads(pickle.dumps(two))
    assert copy.idata_.equals(one.idata_)
    np.testing.assert_array_equal(copy.predict_proba(X), one.predict_proba(X))
    assert copy.model_.coords["covariate"] == one.model_.coords["covariate"]


def test_the_class_that_ranks_high_can_be_chosen_without_fooling_scorers():
    X, _ = sparse_truth(150, 8)
    y = X[:, 3] > 0
    labels = np.where(y, "bad", "good")
    ranker = GibbsRanker(pos_label="bad", draws=30, **SHORT).fit(X, labels)
    assert roc_auc_score(y, ranker.score_samples(X)) == ranker.score(X, labels) > 0.9
    assert (ranker.predict(X) == labels).mean() > 0.8
    assert cross_val_score(ranker, X, labels, cv=2, scoring="roc_auc").min() > 0.8


@pytest.fixture
def strict(monkeypatch):
    """Ask for so small an error that one round is not enough."""
    monkeypatch.setattr(diagnosis, "MOST_ERROR", 0.003)


def test_long_runs_are_thinned_and_keep_their_answer(strict, monkeypatch):
    X, y = sparse_truth(60, 12)
    settings = {"prior": BetaBinomial(6, 20), "inverse_temperature": 30, "random_state": seed(3)}
    whole, factors, thin = GibbsRanker(**settings).fit(X, y), [], recorder.RecordedChain.thin
    monkeypatch.setattr(rounds, "_MOST_DRAWS", 1200)
    monkeypatch.setattr(
        recorder.RecordedChain, "thin", lambda *args: (factors.append(args[1]), thin(*args))
    )
    with pytest.warns(ConvergenceWarning):
        thinned = GibbsRanker(budget=8, **settings).fit(X, y)
    assert max(factors) > 1
    assert thinned.idata_.posterior.sizes["draw"] <= 300 < whole.idata_.posterior.sizes["draw"]
    # The reported errors come from 12 batches in each of 4 chains.
    tables = (ranker.diagnose().inclusion.sort_index() for ranker in (thinned, whole))
    assert_agree(
        *(Estimate(x["inclusion"].values, x["mcse"].values, 47) for x in tables), within=0.13
    )


def test_running_out_of_memory_late_keeps_the_draws_so_far(strict, monkeypatch):
    extend = recorder.RecordedChain.extend

    def failing(self, draws):
        if self.stats:
            raise MemoryError
        extend(self, draws)

    monkeypatch.setattr(recorder.RecordedChain, "extend", failing)
    ranker = GibbsRanker(prior=BetaBinomial(6, 20), inverse_temperature=30, random_state=seed(3))
    with pytest.warns(ConvergenceWarning, match="memory"):
        ranker.fit(*sparse_truth(60, 12))
    assert ranker.idata_.posterior["risk"].shape == (4, 300)


def test_chains_that_are_still_apart_warm_up_again_and_lose_their_first_draws(strict, monkeypatch):
    lengths, warm_up = [], recorder.RecordedChain.warm_up

    def recorded(self, length):
        lengths.append(length)
        warm_up(self, length)
        assert not self.stats

    monkeypatch.setattr(recorder.RecordedChain, "warm_up", recorded)
    monkeypatch.setattr(rounds, "_RESTART_R_HAT", 0.9)
    ranker = GibbsRanker(prior=BetaBinomial(6, 20), inverse_temperature=30, random_state=seed(3))
    assert ranker.fit(*sparse_truth(60, 12)).diagnose().converged
    assert lengths == [120] * 4 + [360] * 4


def test_a_fit_makes_the_draws_of_the_pymc_steps():
    X, y = sparse_truth(250, 8)
    step = ranking_steps(model := ranking_model(X, y))
    own = recorder.RecordedChain(parts_of(model).problem.target, generator(), lambda: None)
    own.warm_up(30)
    own.extend(10)
    step.setup_chain(generator(), 30, 0)
    point = model.initial_point()
    for draw in range(40):
        if draw == 30:
            step.stop_tuning()
        point, _ = step.step(point)
    np.testing.assert_array_equal(point["included"], own.included)
    counted = own.included.repeat(np.diff(own.target.design.start))
    np.testing.assert_array_equal(point["coefficient"] * counted, own.theta * counted)


def test_a_later_round_carries_on_where_the_first_stopped(strict):
    X, y = sparse_truth(60, 12)
    settings = {"prior": BetaBinomial(6, 20), "inverse_temperature": 30, "random_state": seed(3)}
    short, long = (GibbsRanker(draws=x, **settings).fit(X, y) for x in (300, "auto"))
    first, whole = (ranker.idata_.posterior["risk"].to_numpy() for ranker in (short, long))
    assert whole.shape[1] > 300
    np.testing.assert_array_equal(whole[:, :300], first)


@pytest.mark.parametrize("after", [0, 200])
def test_an_error_in_a_chain_is_raised_and_leaves_no_thread(monkeypatch, after):
    (X, y), calls, step = sparse_truth(60, 12), itertools.count(), Chain.model_step

    def failing(self, position):
        if next(calls) >= after:
            raise FloatingPointError("in a step")
        return step(self, position)

    with monkeypatch.context() as patch:
        patch.setattr(Chain, "model_step", failing)
        with pytest.raises(FloatingPointError, match="in a step"):
            GibbsRanker(n_jobs=2, random_state=seed()).fit(X, y)
    assert not [thread for thread in threading.enumerate() if "concordant" in thread.name]
    assert GibbsRanker(draws=20, random_state=seed()).fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ({"draws": 0}, "draws"),
        ({"tune": -1}, "tune"),
        ({"chains": 1}, "at least 2 chains"),
        ({"budget": np.nan}, "budget"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": "seed"}, "random_state"),
        ({"inverse_temperature": "hot"}, "inverse_temperature"),
        ({"inverse_temperature": np.inf}, "inverse_temperature"),
        ({"prior": "horseshoe"}, "prior must be"),
        ({"prior": SpikeSlab(forced=["age"])}, "lacks: 'age'"),
        ({"prior": SpikeSlab(weights=[1, 2])}, "4 columns"),
        ({"prior": SpikeSlab(weights={"x1": 0})}, "positive and finite.*'x1'"),
        ({"prior": BetaBinomial(9)}, "expected_size=9"),
        ({"pos_label": "sick"}, "pos_label"),
    ],
    ids=str,
)
def test_an_invalid_parameter_is_named(parameter, message):
    with pytest.raises(ValueError, match=message):
        GibbsRanker(**{"random_state": seed()} | parameter).fit(*tiny_problem())


def test_priors_check_their_parameters_and_print_briefly():
    for build in (lambda: SpikeSlab(0), lambda: Dense(slab_df=0.5), lambda: Dense(forced="age")):
        with pytest.raises(ValueError, match="must be"):
            build()
    prior = SpikeSlab(0.5, weights=np.ones(9000), forced=["age"])
    assert repr(prior) == "SpikeSlab(alpha=0.5, weights=<9000 values>, forced=['age'])"


def test_huge_terms_of_a_users_functions_are_sampled_without_the_surrogate():
    X, y = tiny_problem(n=300, signal=4)
    settings = {"prior": SpikeSlab(0.5), "inverse_temperature": 600, "draws": 100}
    ranker = GibbsRanker(dictionary=[lambda x: 1e24 * x], **settings, random_state=seed()).fit(X, y)
    assert ranker.inclusion_["x0"] > 0.9
