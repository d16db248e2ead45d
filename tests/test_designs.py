"""Whole study designs, drawn at random. benchmarks/designs.py says what each must get right."""

import pytest
from seeds import seed
from tolerance import most_events

from benchmarks.designs import run_design

# The share of designs with an error that chance must cause, such as an interval that misses.
CHANCE = 0.1
# The same for an error of about four standard errors, or a missed signal of five.
RARE = 0.004


@pytest.mark.parametrize(
    "streams",
    [range(12), *(pytest.param(range(k, k + 18), marks=pytest.mark.slow) for k in (12, 30))],
    ids=str,
)
def test_each_design_gets_the_right_answer_or_is_told_why_not(streams):
    runs = [run_design([seed(), 7, stream]) for stream in streams]

    def remarks(kind):
        return [(dict(design), x) for design, x in runs if any(r.startswith(kind) for r in x)]

    assert len(remarks("wrong")) <= most_events(len(runs), RARE), remarks("wrong")
    assert len(remarks("chance")) <= most_events(len(runs), CHANCE), remarks("chance")
    assert len(remarks("told")) <= most_events(len(runs), 0.1), remarks("told")
