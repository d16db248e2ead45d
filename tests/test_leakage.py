import numpy as np
import pandas as pd
import pytest
from seeds import generator

from concordant._leakage import refuse_leakage
from concordant._table import read_table

N = 200
RNG = generator()
NOISE = RNG.normal(size=N)
ILL, GRADE = RNG.permutation(N) < 70, RNG.permutation(N) % 4
DAYS = np.ceil(RNG.uniform(0, 3000, N))


def check(column, outcome, clusters=None, name=None, **options):
    n = len(outcome)
    values, schema = read_table(pd.DataFrame({"noise": NOISE[:n], "c": column}))
    clusters = np.arange(n) if clusters is None else clusters
    y = pd.Series(outcome, name=name)
    refuse_leakage(values, schema.names, y, [outcome], clusters, **options)


COPIES = {
    "equal": (ILL, ILL),
    "coded 1 and 2": (2 - ILL, ILL),
    "other labels": (np.where(ILL, "dead", "living"), ILL),
    "with gaps": (np.where(NOISE > 1, np.nan, ILL), ILL),
    "a tick box": (np.where(ILL, "x", ""), ILL),
    "named grades": (np.array(["none", "mild", "bad", "worst"])[GRADE], GRADE),
    "years": (DAYS / 365.25, DAYS),
    "rounded years": (np.round(DAYS / 365.25, 2), DAYS),
    "whole years": (DAYS // 365, DAYS),
    "days for whole months": (DAYS, np.ceil(DAYS / 30.44)),
    "single precision": ((DAYS / 7).astype(np.float32), DAYS),
    "time left": (5000 - DAYS, DAYS),
    "only for the events": (np.where(ILL, DAYS, np.nan), DAYS),
    "before the logarithm": (DAYS, np.log1p(DAYS)),
}


@pytest.mark.parametrize("case", COPIES)
def test_a_copy_of_the_outcome_is_refused_in_any_coding(case):
    with pytest.raises(ValueError, match="column 'c' is a copy of y"):
        check(*COPIES[case])


DOSE = np.arange(36) // 3
COVARIATES = {
    "separating": (NOISE + 20 * ILL, ILL),
    "cut to make the classes": (DAYS, DAYS > 1500),
    "cut to make the grades": (DAYS, DAYS // 800),
    "a separating genotype": (ILL * (1 + (NOISE > 0)), ILL),
    "measured only in cases": (np.where(ILL, NOISE, np.nan), ILL),
    "all but one row": (ILL ^ (np.arange(N) == 0), ILL),
    "marks the high grades": (GRADE > 1, GRADE),
    "a close prediction": (DAYS + 10 * NOISE, DAYS),
    "a trend": (np.arange(30), np.cumsum(1 + np.abs(NOISE[:30]))),
    "a precise dose response": (DOSE, DOSE + 0.03 * NOISE[:36]),
    "a treatment with a large effect": (ILL, 6 * ILL + NOISE),
    "doses with large effects": (np.arange(N) % 6, 6 * (np.arange(N) % 6) + NOISE),
    "equal in a small table": (np.arange(16) % 2, np.arange(16) % 2),
    "constant": (np.ones(N), np.ones(N)),
    "empty": (np.full(N, np.nan), ILL),
}


@pytest.mark.parametrize("case", COVARIATES)
def test_a_strong_covariate_is_no_copy(case):
    check(*COVARIATES[case])


def test_a_match_with_the_name_of_y_is_never_put_down_to_chance():
    y = np.arange(8) % 2
    check(NOISE[:8], y, name="c")
    with pytest.raises(ValueError, match="column 'c'"):
        check(y, y, name="c")


def test_the_rows_of_one_subject_are_one_piece_of_evidence():
    subjects = np.arange(N) // 25
    check(subjects % 2, subjects % 2, subjects)
    with pytest.raises(ValueError, match="column 'c'"):
        check(ILL, ILL, subjects)


def test_many_classes_are_copied_by_any_labels():
    y = np.arange(N) % 12
    with pytest.raises(ValueError, match="column 'c'"):
        check(5 * y % 12, y, nominal=True)
