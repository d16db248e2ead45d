import subprocess
import sys

import pytest
from matplotlib.figure import Figure

import concordant
from concordant._fitting import atomic_fit
from concordant._text import plain


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, concordant; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pymc", "pytensor", "numba", "sklearn", "pandas"} & set(loaded)


def test_public_names():
    assert set(concordant.__all__) <= set(dir(concordant))
    assert concordant.combiners.__name__ == "concordant.combiners"
    assert not hasattr(concordant, "nothing")


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failed_fit_leaves_the_estimator_as_it_was(error):
    class Estimator:
        @atomic_fit
        def fit(self, value, fail=False):
            self.value_ = value
            if fail:
                self.extra_ = value
                raise error
            return self

    estimator = Estimator().fit(1)
    with pytest.raises(error):
        estimator.fit(2, fail=True)
    assert vars(estimator) == {"value_": 1}


@pytest.mark.parametrize("text", [r"$\nonsense{$", r"a\$b$_^$", "tab\there", 7])
@pytest.mark.parametrize("width", [None, 5])
def test_plain_text_is_drawn_as_text(text, width):
    figure = Figure()
    label = figure.text(0, 0, plain(text, width))
    figure.draw_without_rendering()
    assert label.get_window_extent().width > 0


def test_long_text_is_shortened_in_the_middle():
    shortened = [plain("abcdefg", width) for width in (7, 6, 5, 2, 1)]
    assert shortened == ["abcdefg", "abc…fg", "ab…fg", "a…", "…"]
    assert plain("$bcdef$", 3) == r"\$…\$"
