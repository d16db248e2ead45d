"""`ranking_model` and its steps, as PyMC sees them."""

from unittest import mock

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.sampling.mcmc import assign_step_methods
from pymc.step_methods.state import equal_dataclass_values
from scipy import stats
from seeds import generator, seed
from truth import FUNCTIONS, paper_mass, plain_risk, tiny_problem

from concordant.models import (
    BetaBinomial,
    CoefficientSlice,
    Dense,
    ModelJump,
    SpikeSlab,
    ranking_model,
    ranking_steps,
)
from concordant.models._moves.adaptation import Adaptation

X, Y = tiny_problem()
QUIET = {"random_seed": seed(), "quiet": True, "compute_convergence_checks": False}


def tiny_model(prior=None):
    prior = prior or SpikeSlab(0.5)
    return ranking_model(X, Y, dictionary=FUNCTIONS, prior=prior, inverse_temperature=50)


@pytest.mark.parametrize("df", [None, 3])
def test_the_log_density_is_the_true_one(df):
    logp = tiny_model(SpikeSlab(0.5, slab_df=df)).compile_logp()
    terms, rng = np.stack([f(X) for f in FUNCTIONS], axis=2), generator()
    slab = (
        stats.multivariate_t(np.zeros(2), df=df) if df else stats.multivariate_normal(np.zeros(2))
    )
    for _ in range(40):
        m, theta = rng.integers(2, size=4, dtype=np.int8), rng.normal(size=(4, 2))
        expected = np.log(paper_mass(0.5)(m) / sum(0.5**k for k in range(5)))
        expected += slab.logpdf(theta).sum()
        expected -= 50 * plain_risk((terms * theta * m[:, None]).sum(axis=(1, 2)), Y)
        assert logp({"included": m, "coefficient": theta.ravel()}) == pytest.approx(expected)


def test_dimensions_are_named_and_constant_columns_left_out():
    table = pd.DataFrame({"age": X[:, 0], "same": 1.0, "site": np.resize(["a", "b", "c"], 36)})
    model = ranking_model(table, Y, dictionary="linear")
    assert model.coords["covariate"] == ("age", "site")
    assert model.coords["term"] == ("age[0]", "site[0]", "site[1]", "site[2]")


@pytest.mark.parametrize("prior", [Dense(), SpikeSlab(forced=[1]), BetaBinomial(2)], ids=repr)
def test_the_start_has_positive_density(prior):
    model = tiny_model(prior)
    assert np.isfinite(model.compile_logp()(model.initial_point()))


def test_our_steps_claim_our_variables_and_no_others():
    with tiny_model() as model:
        pm.Bernoulli("coin", 0.5)
        pm.Normal("noise")
        pm.Deterministic("length", (model["coefficient"] ** 2).sum())
        idata = pm.sample(50, tune=50, chains=1, **QUIET)
    chosen = {step: [v.name for v in own] for step, own in assign_step_methods(model)[1].items()}
    assert chosen == {
        ModelJump: ["included"],
        CoefficientSlice: ["coefficient"],
        pm.BinaryGibbsMetropolis: ["coin"],
        pm.NUTS: ["noise"],
    }
    pairs = idata.sample_stats["discordant_pairs"]
    np.testing.assert_allclose(idata.posterior["risk"], pairs * 2 / (36 * 35))


@pytest.mark.parametrize(
    "add",
    [
        lambda model: pm.Potential("extra", -3.0 * model["model_size"]),
        lambda model: pm.Normal("extra", model["coefficient"][0], observed=2.0),
        lambda model: pm.Normal("extra", model["risk"]),
    ],
)
def test_an_added_term_is_never_ignored(add):
    with tiny_model() as model:
        add(model)
        with pytest.raises(ValueError, match=r"'extra' depends.*BinaryGibbsMetropolis"):
            pm.sample(10, chains=1, **QUIET)


def test_a_transformed_model_falls_back_on_stock_steps():
    fixed = pm.do(tiny_model(), {"included": np.array([1, 0, 0, 1], dtype=np.int8)})
    assert list(assign_step_methods(fixed)[1]) == [pm.Metropolis]
    with pytest.raises(ValueError, match="need a model from ranking_model"):
        ranking_steps(fixed)


def test_an_impossible_start_is_refused():
    start = {"included": np.zeros(4, dtype=np.int8)}
    with pytest.raises(ValueError, match="zero prior density"):
        pm.sample(5, model=tiny_model(SpikeSlab(forced=[0])), initvals=start, chains=1, **QUIET)


@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_one_seed_gives_the_same_draws_in_sequence_and_in_processes(start):
    model = ranking_model(*tiny_problem(n=400, d=6))
    first, other = (
        pm.sample(30, tune=40, chains=2, model=model, **QUIET, **options)
        for options in ({"cores": 1}, {"cores": 2, "mp_ctx": start})
    )
    assert first.sample_stats["leap_accepted"].sum() > 0
    assert not np.array_equal(*first.posterior["risk"].values)
    for group in ("posterior", "sample_stats"):
        assert other[group].to_dataset().equals(first[group].to_dataset())


def test_restoring_the_state_replays_the_steps_and_inputs_are_untouched():
    model = ranking_model(*tiny_problem(n=400, d=6))
    step, point = ranking_steps(model), model.initial_point()
    step.setup_chain(generator(), 40, 0)

    def walk(point):
        for _ in range(15):
            for value in point.values():
                value.flags.writeable = False
            point, stats = step.step(point)
        return point, stats

    point, _ = walk(point)
    saved, first = step.sampling_state, walk(point)
    after, step.sampling_state = step.sampling_state, saved
    assert equal_dataclass_values(walk(point), first)
    assert equal_dataclass_values(step.sampling_state, after)
    assert not equal_dataclass_values(saved, after)


def test_a_step_keeps_its_lambda_after_an_interrupted_warm_up():
    model = tiny_model()

    def walk(step, point):
        step.setup_chain(generator(), 40, 0)
        for _ in range(60):
            point, _ = step.step(point)
        return point["coefficient"]

    used, fresh = ranking_steps(model), ranking_steps(model)
    with (
        mock.patch.object(Adaptation, "move", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        walk(used, model.initial_point())
    np.testing.assert_array_equal(*(walk(step, model.initial_point()) for step in (used, fresh)))


@pytest.mark.parametrize("mode", ["NUMBA", "FAST_COMPILE"])
@pytest.mark.parametrize(("covariates", "terms"), [(3000, 8), (4, 6000), (2, 4), (4, 7)])
def test_values_of_the_wrong_shape_are_refused(covariates, terms, mode):
    model = tiny_model()
    point = {"included": np.ones(covariates, dtype=np.int8), "coefficient": np.ones(terms)}
    risk = model.replace_rvs_by_values([model["risk"]])
    calls = [
        model.compile_fn(risk, inputs=model.value_vars, mode=mode),
        model.compile_logp(mode=mode),
    ]
    for call in (*calls, *(step.step for step in ranking_steps(model).methods)):
        with pytest.raises(ValueError, match="shape"):
            call(point)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_a_point_that_is_not_finite_is_refused_at_any_step(value):
    for step in ranking_steps(tiny_model()).methods:
        point = {"included": np.ones(4, dtype=np.int8), "coefficient": np.ones(8)}
        step.step(point)
        with pytest.raises(ValueError, match="zero prior density"):
            step.step(point | {"coefficient": np.full(8, value)})
