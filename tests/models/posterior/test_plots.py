import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from seeds import generator, seed
from small_fits import ODD, empty, mixed, plain, quick
from tolerance import (
    assert_usually,
)


@pytest.mark.parametrize("fit", [mixed, empty])
def test_every_plot_draws_on_the_given_axes_and_labels_them(fit):
    ranker, X, y = fit()
    figure = Figure()
    axes = figure.subplots(5)
    assert ranker.plot_inclusion(ax=axes[0]) is axes[0]
    assert ranker.plot_effect(ranker.inclusion_.index[0], ax=axes[1]) is axes[1]
    assert ranker.plot_explanation(X[16:17], ax=axes[2]) is axes[2]
    assert ranker.plot_roc(X, y, ax=axes[3]) is axes[3]
    assert ranker.plot_effects(top=1, ax=axes[4:])[0] is axes[4]
    # Read as mathematics, the odd names would fail to draw.
    figure.draw_without_rendering()
    assert all(ax.get_xlabel() and ax.get_ylabel() for ax in axes)
    assert not plt.get_fignums()


def test_a_curve_shows_its_table_and_a_rug():
    ranker, X, _ = mixed()
    ax, table = ranker.plot_effect(ODD), ranker.effect(ODD)
    assert_allclose(ax.lines[-1].get_xydata(), table["effect"].reset_index())
    band, rug = ax.collections
    heights = band.get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max()) == (table["lower"].min(), table["upper"].max())
    assert_allclose([tick[0, 0] for tick in rug.get_segments()], np.sort(X[ODD]))
    assert ax.get_xlabel() == r"é \$a_\$ <b>/x" and "class <ill>" in ax.get_ylabel()


def test_dates_categories_and_missing():
    ranker, X, _ = mixed()
    seen, site, *_ = axes = ranker.plot_effects(["seen", "site", "stay", 7, "constant"])
    seen.figure.draw_without_rendering()
    assert seen.figure.axes == list(axes)
    assert "2021" in [label.get_text() for label in seen.get_xticklabels()]
    ((place, height),) = seen.lines[-1].get_xydata()
    assert place > max(dates.date2num(X["seen"].max()), *seen.get_xticks())
    assert height == ranker.effect("seen", if_included=True)["effect"].iloc[-1]
    levels = [label.get_text() for label in site.get_xticklabels()]
    assert levels == [r"\$b_\$", "c", "missing", "(missing)"]


def test_bars_show_their_tables():
    ranker, X, _ = mixed()
    for ax, lengths in [
        (ranker.plot_inclusion(), ranker.summary()["inclusion"]),
        (ranker.plot_explanation(X.iloc[0]), ranker.explain(X.iloc[0])["contribution"][1:-1]),
    ]:
        assert_allclose([bar.get_width() for bar in ax.patches], lengths)


def test_a_bad_request_opens_no_figure():
    ranker, _, _ = mixed()
    with pytest.raises(ValueError, match="no column named"):
        ranker.plot_effects(["bowl", "age"])
    with pytest.raises(ValueError, match="must hold 3 axes"):
        ranker.plot_effects(top=3, ax=Figure().subplots(2))
    assert not plt.get_fignums()


def test_a_doubtful_covariate_shows_its_shape_and_its_probability():
    ranker = quick(inverse_temperature=10).fit(*plain())
    ax, table = ranker.plot_effect(2), ranker.effect(2, if_included=True)
    assert_allclose(ax.lines[-1].get_ydata(), table["effect"])
    assert f"{ranker.inclusion_['x2']:.2f}" in ax.get_title() and "if included" in ax.get_title()


def test_a_rare_level_with_a_large_effect_is_shown():
    rng = generator()
    site = np.r_[rng.choice([f"site {k}" for k in range(20)], 588), ["rare"] * 12]
    y = (rng.random(600) < 0.15) | (site == "rare")
    ax = quick().fit(pd.DataFrame({"site": site}), y).plot_effect("site")
    assert "rare" in [label.get_text() for label in ax.get_xticklabels()]


# ArviZ's own rank plot calls a deprecated xarray method.
@pytest.mark.filterwarnings("ignore:Dataset.to_array is deprecated")
def test_arviz_passes_chains_that_agree_and_plots_their_pairs():
    def fit(stream):
        ranker = quick(inverse_temperature=60, draws=300, random_state=seed(stream))
        return ranker.fit(*plain(80, 30)).idata_

    def holds(stream):
        axes = az.plot_rank(fit(stream)).viz["figure"].item().axes
        verdicts = [text.get_text() for ax in axes for text in ax.texts]
        assert len(verdicts) == 6
        return not any(text.startswith("p=0.00") for text in verdicts)

    # Ties would fail ArviZ's test every time. Without them each p-value is under 0.005 that often.
    assert_usually(holds, rate=0.1, trials=5)
    assert az.plot_pair(fit(0)).viz["figure"].item().axes
