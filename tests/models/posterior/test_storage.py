import datetime as dt
import json
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal

import arviz as az
import h5netcdf
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from seeds import generator, seed
from small_fits import ODD, empty, mixed, plain, quick

from concordant import GibbsRanker
from concordant.models import BetaBinomial, BSplines, Dictionary, Prior, SpikeSlab
from concordant.models._posterior import storage
from concordant.models._posterior.codec import decode, encode


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ranker é.nc"


def reloaded(ranker, path, **keywords):
    ranker.save(path)
    return GibbsRanker.load(path, **keywords)


def through_json(value):
    return decode(json.loads(json.dumps(encode(value))))


def assert_same_results(first, second, X):
    for method in ("predict", "predict_proba", "score_samples", "score_draws"):
        assert_array_equal(getattr(first, method)(X), getattr(second, method)(X), strict=True)
    for table in (
        lambda r: r.summary(None),
        lambda r: r.effect(r.inclusion_.index[0]),
        lambda r: r.substitutes(),
        lambda r: r.diagnose().quantities,
        lambda r: r.diagnose().inclusion,
        lambda r: r.diagnose().acceptance,
    ):
        assert table(first).equals(table(second))
    assert first.idata_.identical(second.idata_)


@pytest.mark.parametrize("fit", [mixed, empty])
def test_round_trip(fit, path):
    ranker, X, _ = fit()
    loaded = reloaded(ranker, path)
    assert loaded.get_params() == ranker.get_params() and loaded.prior_ == ranker.prior_
    assert loaded._repr_html_() == ranker._repr_html_()
    for copy in (loaded, reloaded(loaded, path), pickle.loads(pickle.dumps(loaded))):
        assert_same_results(ranker, copy, X)
    assert os.listdir(path.parent) == [path.name]


def test_a_new_process_gives_the_same_scores_without_pymc_or_compiling(path):
    X, y = plain()
    ranker = quick().fit(X, y)
    ranker.save(path)
    code = (
        "import sys, concordant; ranker = concordant.GibbsRanker.load(sys.argv[1]); "
        f"X = {X.tolist()}; ranker.score(X, {y.tolist()}); ranker.predict_proba(X); "
        "assert not {'pymc', 'pytensor'} & set(sys.modules); "
        "import gc, numba; kernels = [*filter(numba.extending.is_jitted, gc.get_objects())]; "
        "assert kernels and not any(kernel.signatures for kernel in kernels); "
        "print(ranker.score_samples(X).tolist())"
    )
    output = subprocess.check_output([sys.executable, "-c", code, path])
    assert json.loads(output) == ranker.score_samples(X).tolist()


def test_substitutes_survive_and_follow_a_refit(path):
    X, y = plain()
    ranker = quick(inverse_temperature=100).fit(X[:, [0, 0, 1]], y)
    loaded = reloaded(ranker, path)
    assert len(loaded.substitutes()) == 1 and loaded.substitutes().equals(ranker.substitutes())
    assert loaded.fit(X, y).substitutes().empty


def test_arviz_opens_the_file(path):
    ranker, _, _ = mixed()
    ranker.save(path)
    with az.from_netcdf(path) as tree:
        assert tree["posterior"].to_dataset().equals(ranker.idata_["posterior"].to_dataset())
        assert f"importance[{ODD}]" in az.summary(tree, var_names="importance").index


def test_names_that_hdf5_cannot_hold(path):
    X, y = plain()
    X = pd.DataFrame(X, columns=pd.Index(["a\0b", "", "a/b", "\n"], dtype=object))
    ranker = quick().fit(X, y)
    assert_same_results(ranker, reloaded(ranker, path), X)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-1, 1], dtype=np.int8),
        np.array([1, 2], dtype=np.float32),
        np.array(["é", "no"]),
        np.array(["01", "1"], dtype=object),
        np.array([b"a", b"b"]),
        np.array(["2020-01-01", "2021-01-01"], dtype="M8[D]"),
        np.array([dt.date(2020, 1, 1), dt.date(2021, 1, 1)]),
        np.array([Decimal(1), Decimal(2)]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_come_back_as_given(labels, path):
    X, y = plain()
    ranker = quick(pos_label=labels[0], draws=5, tune=5).fit(X, labels[y.astype(int)])
    loaded = reloaded(ranker, path)
    assert_array_equal(loaded.predict(X), ranker.predict(X), strict=True)
    assert repr([loaded.pos_label, loaded.pos_label_]) == repr([labels[0], ranker.pos_label_])


@pytest.mark.parametrize(
    "value",
    [
        2**80,
        np.array(["a", "b"], dtype="T"),
        pd.Timestamp("2020-06-01", tz="Europe/Paris"),
        pd.Period("2020Q1"),
        pd.Timedelta(3, "h"),
        pd.Interval(0, 1.5),
        dt.timedelta(1, 2, 3),
        {"tuple": (1, 2), 3: [None, np.True_]},
    ],
    ids=repr,
)
def test_values_survive_encoding(value):
    assert repr(through_json(value)) == repr(value)


@pytest.mark.parametrize(
    "weights", [{0: 2.0, "x1": 3}, [1, 2, 3, 4], np.arange(1.0, 5), pd.Series({"x1": 2.0})]
)
def test_a_loaded_ranker_refits_the_same(weights, path):
    X, y = plain()
    prior = BetaBinomial(1.5, weights=weights, forced=[3], slab_df=4)
    ranker = quick(prior=prior, dictionary=BSplines(5, scale="range"), draws=10).fit(X, y)
    loaded = reloaded(ranker, path)
    assert repr(loaded.prior_.weights) == repr(weights)
    assert_array_equal(loaded.fit(X, y).score_draws(X), ranker.score_draws(X))


@pytest.mark.parametrize(
    "kind", [np.random.default_rng, np.random.RandomState, np.random.Philox, np.random.SeedSequence]
)
def test_generators_keep_their_state(kind, path):
    ranker = quick(random_state=kind(seed(5)), draws=5, tune=5).fit(*plain())
    seeds = reloaded(ranker, path).random_state, ranker.random_state
    assert type(seeds[0]) is type(seeds[1])
    assert np.random.default_rng(seeds[0]).random() == np.random.default_rng(seeds[1]).random()


@dataclass(frozen=True, repr=False)
class Flat(Prior):
    def log_size_mass(self, d):
        return np.zeros(d + 1)


class Roots(Dictionary):
    def evaluate(self, position):
        return np.sqrt(position)[:, None]


def test_own_classes_lose_no_result_and_are_asked_for_at_a_refit(path):
    X, y = plain()
    ranker = quick(prior=Flat(), dictionary=Roots()).fit(X, y)
    assert_same_results(ranker, reloaded(ranker, path), X)
    loaded = GibbsRanker.load(path, dictionary=Roots())
    with pytest.raises(ValueError, match=r"Flat\(\), which a file cannot hold"):
        loaded.fit(X, y)
    assert_same_results(ranker, loaded.set_params(prior=Flat()).fit(X, y), X)
    with pytest.raises(ValueError, match="was saved with dictionary="):
        GibbsRanker.load(path, dictionary="linear")


@pytest.mark.filterwarnings("ignore:Most values in column")
def test_own_functions_are_passed_again_and_checked(path):
    X, y = plain()
    X = np.where(X > 1.5, np.nan, X)
    ranker = quick(dictionary=[np.tanh, lambda x: x**2]).fit(X, y)
    loaded = reloaded(ranker, path, dictionary=[np.tanh, np.square])
    assert_same_results(ranker, loaded, 3 * X)
    assert loaded.dictionary == [np.tanh, np.square]
    for wrong, message in [
        (None, "Pass the same list again"),
        ("linear", "Pass the same list again"),
        ([np.tanh], "list of 2"),
        ([np.square, np.tanh], r"dictionary\[0\] is not"),
        ([np.tanh, lambda x: 1.001 * x**2], r"dictionary\[1\] is not"),
    ]:
        with pytest.raises(ValueError, match=message):
            GibbsRanker.load(path, dictionary=wrong)


def test_parameters_set_after_the_fit_change_no_result(path):
    X, y = plain()
    ranker = quick().fit(X, y).set_params(dictionary=[np.sin], prior=SpikeSlab(0.1))
    loaded = reloaded(ranker, path)
    assert_same_results(ranker, loaded, X)
    assert (loaded.prior.alpha, loaded.prior_.alpha) == (0.1, 0.5)


def test_a_failed_save_leaves_the_earlier_file_whole(path, monkeypatch):
    empty()[0].save(path)
    before = path.read_bytes()

    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        mixed()[0].save(path)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


def test_saving_again_keeps_a_file_private(path):
    path.touch(mode=0o600)
    mode = path.stat().st_mode
    empty()[0].save(path)
    assert path.stat().st_mode == mode


def test_unusable_files(path, monkeypatch):
    ranker, _, _ = mixed()
    with pytest.raises(FileNotFoundError):
        GibbsRanker.load(path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        ranker.save(path / "deeper.nc")
    ranker.save(path)
    whole = path.read_bytes()
    for content in (b"", b"a,b\n1,2\n", whole[: len(whole) // 2], whole[:-1]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated, damaged, or not"):
            GibbsRanker.load(path)

    ranker.idata_.to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="not one written by"):
        GibbsRanker.load(path)

    path.write_bytes(whole)
    with h5netcdf.File(path, "r+") as file:
        file["concordant/values"][0] += 1
    with pytest.raises(ValueError, match="checksum"):
        GibbsRanker.load(path)
    with h5netcdf.File(path, "r+") as file:
        file.attrs["concordant_format"] = 99
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        GibbsRanker.load(path)

    path.write_bytes(whole)
    monkeypatch.setenv("CONCORDANT_MEMORY_LIMIT", "1e-6")
    with pytest.raises(MemoryError, match="Loading"):
        GibbsRanker.load(path)


def test_indices_out_of_range_are_refused_even_under_a_right_checksum(path):
    mixed()[0].save(path)
    with az.from_netcdf(path) as tree:
        tree = tree.load().copy()
    tree["concordant/covariates"][0] = 10**8
    tree.attrs["checksum"] = storage._checksum(tree)
    tree.to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="do not fit together"):
        GibbsRanker.load(path)


def test_a_flipped_bit_is_refused_or_harmless(path):
    ranker, X, _ = mixed()
    ranker.save(path)
    whole, refused = path.read_bytes(), 0
    for at in generator().integers(len(whole), size=15):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :])
        try:
            loaded = GibbsRanker.load(path)
        except ValueError:
            refused += 1
        else:
            assert_same_results(ranker, loaded, X)
    assert refused
