from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from seeds import generator, seed

from benchmarks.evaluation import Setting, simulate
from concordant import SurvivalRanker


def cohort(stream):
    return simulate(Setting("times", ties=True), 150, generator(stream))[:2]


@cache
def fitted():
    return SurvivalRanker(draws=20, tune=20, chains=1, random_state=seed()).fit(*cohort(0))


@pytest.mark.filterwarnings("ignore:The confidence interval is undefined")
def test_the_band_is_scipys_and_copies_do_not_narrow_it():
    X, y = cohort(1)
    curve = fitted().kaplan_meier(X, y, 1).loc[1]
    data = stats.CensoredData.right_censored(y["time"], ~y["event"])
    band = stats.ecdf(data).sf.confidence_interval(method="log-log")
    inner, limits = curve["survival"] > 0, ["lower", "upper"]
    expected = np.transpose([end.probabilities for end in band])
    np.testing.assert_allclose(curve[limits][inner], expected[inner])
    rows = np.arange(150).repeat(3)
    thrice = fitted().kaplan_meier(X[rows], y.iloc[rows], 1)
    np.testing.assert_allclose(thrice[limits][inner.to_numpy()], expected[inner])


def test_the_plot_has_the_numbers_at_risk_and_the_censoring_marks():
    X, y = cohort(1)
    ax, low = fitted().plot_kaplan_meier(X, y, cut_points=[0]), fitted().predict(X) <= 0
    numbers = [int(text.get_text()) for text in ax.texts if text.get_text().isdigit()]
    assert numbers == [np.sum(y["time"][x] >= t) for x in (low, ~low) for t in ax.get_xticks()]
    assert set(ax.collections[1].get_offsets()[:, 0]) == set(y["time"][low & ~y["event"]])
    ax.figure.draw_without_rendering()


def test_the_training_cut_points_stay_fixed_and_are_saved(tmp_path):
    fitted().save(tmp_path / "ranker.nc")
    ranker, (X, y) = SurvivalRanker.load(tmp_path / "ranker.nc"), cohort(1)
    cuts = np.quantile(ranker.predict(cohort(0)[0]), [1 / 3, 2 / 3], method="midpoint")
    high = ranker.predict(X) > cuts[0]
    table = ranker.kaplan_meier(X[high], y[high], cut_points="training")
    assert table.attrs["cut_points"] == pytest.approx(cuts, abs=1e-5)
    assert table.index.unique("group").tolist() == [2, 3]
    assert table.loc[3, "at_risk"].iloc[0] == np.sum(ranker.predict(X) > cuts[1])


def test_bad_cut_points():
    for cuts in "train", [1, 0], [[0, 1]]:
        with pytest.raises(ValueError, match="rising scores"):
            fitted().kaplan_meier(*cohort(1), cut_points=cuts)
    with pytest.raises(ValueError, match="up to 10 groups"):
        fitted().kaplan_meier(*cohort(1), 11, cut_points="training")
    older = SurvivalRanker.load(Path(__file__).parents[1] / "saved" / "format_4_SurvivalRanker.nc")
    with pytest.raises(ValueError, match="lacks the training rows' cut-points"):
        older._family.training_cuts(3)
