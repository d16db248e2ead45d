"""Monotone constraints that the data oppose."""

import numpy as np
import pandas as pd
import pytest
from seeds import generator
from small_fits import problem_of, quick
from tolerance import assert_usually

from concordant.models._outcomes.reading import infer_family
from concordant.models._problem.opposition import opposed, warn_if_opposed
from concordant.models._problem.problem import Choices
from concordant.models._problem.sample import read_sample


def table(truth, rho=0.0, stream=0):
    rng = generator(stream)
    X = rng.normal(size=(400, 12))
    X[:, 1] = rho * X[:, 0] + np.sqrt(1 - rho**2) * X[:, 1]
    return X, truth(X) + rng.logistic(size=400)


def wrong_sign(X):
    return 1.2 * X[:, 1] - 4 * X[:, 0]


def test_lambda_owes_nothing_to_an_effect_that_is_ruled_out():
    X, amount = table(wrong_sign)
    bound, free = (problem_of(X, amount > 0, monotone={0: x}).inverse_temperature for x in (1, -1))
    assert bound < free / 3


@pytest.mark.filterwarnings("ignore:The data oppose")
def test_a_wrong_sign_makes_no_discovery_of_noise():
    def holds(stream):
        X, amount = table(wrong_sign, stream=stream)
        ranker = quick(monotone={0: 1}, prior="auto", inverse_temperature="auto").fit(X, amount > 0)
        return set(ranker.discoveries()["covariates"]) <= {("x1",)}

    assert_usually(holds, rate=0.03, trials=4)


@pytest.mark.parametrize(
    ("truth", "rho", "expected"),
    [
        pytest.param(wrong_sign, 0, ["x0"], id="wrong"),
        pytest.param(lambda X: 4 * X[:, 1] - 2.5 * X[:, 0], 0.8, ["x0"], id="wrong given x1"),
        pytest.param(lambda X: 2 * X[:, 0] ** 2 - 2, 0, ["x0"], id="a bowl"),
        pytest.param(lambda X: X[:, 0] - 3 * X[:, 1], 0.8, [], id="right given x1"),
        pytest.param(lambda X: 6 * (X[:, 0] > 0.3) - 3, 0, [], id="a step"),
        pytest.param(lambda X: 0, 0, [], id="no signal"),
    ],
)
def test_only_a_clear_opposition_is_reported(truth, rho, expected):
    def holds(stream):
        X, amount = table(truth, rho, stream)
        sample = read_sample(X, amount > 0, infer_family)
        return opposed(sample, Choices(monotone={0: 1, 2: 1, 3: -1})) == expected

    assert_usually(holds, rate=0.02, trials=3)


def test_the_warning_names_the_covariate():
    X, amount = table(lambda X: 2 * X[:, 0])
    grade = pd.Categorical(np.digitize(X[:, 0], [-1, 0, 1]), ordered=True)
    X = pd.DataFrame({"constant": 1, "grade": grade, "noise": X[:, 1]})
    X.loc[:20, "grade"] = np.nan
    sample = read_sample(X, amount, infer_family)
    with pytest.warns(UserWarning, match="oppose the sign that monotone gives to 'grade':"):
        warn_if_opposed(sample, Choices(monotone={"constant": 1, "grade": -1}))
