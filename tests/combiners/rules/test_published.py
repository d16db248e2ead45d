"""Every published rule against a plain loop over its formula."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from seeds import generator

from concordant.combiners import Cobra, ExactVote, KernelCobra, KernelVote, MixCobra

KERNELS = {
    "gaussian": lambda t: math.exp(-(t**2)),
    "box": lambda t: float(t <= 1 + 1e-12),
    "epanechnikov": lambda t: max(1 - t**2, 0) * (t < 1 - 1e-12),
    "triangular": lambda t: max(1 - t, 0) * (t < 1 - 1e-12),
}
KINDS = ["regression", "whole numbers", "2 labels", "4 labels", "2 shares", "3 shares"]
# Each gives another problem, and a narrower bandwidth.
STREAMS = [0, pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.slow)]


def problem(kind, stream):
    """Return X, predictions and y for 40 stored rows, then X and predictions for 15 queries."""
    rng = generator(stream)
    d, p = rng.integers(1, 4), rng.integers(1, 6)
    X = rng.normal(size=(55, d))
    if kind == "regression":
        predictions, y = rng.normal(size=(55, p)), rng.normal(size=40)
    elif kind == "whole numbers":  # many rows lie exactly on a kernel's edge
        X, predictions = np.round(2 * X), np.round(2 * rng.normal(size=(55, p)))
        y = rng.normal(size=40)
    else:
        classes = np.array(list("abcd"[: int(kind[0])]))
        y = rng.permutation(np.resize(classes, 40))
        predictions = rng.choice(classes, size=(55, p))
        if kind.endswith("shares"):
            predictions = rng.dirichlet(np.ones(len(classes)), size=(55, p))
    return (X[:40], predictions[:40], y), (X[40:], predictions[40:])


def squared_gap(a, b):
    """One estimator's squared distance between two predictions."""
    if isinstance(a, str):
        return float(a != b)
    return (a - b) ** 2 if np.ndim(a) == 0 else sum((a - b) ** 2) / 2


def gap(a, b):
    return float(a != b) if isinstance(a, str) else np.max(np.abs(a - b))


def disagreements(r, s):
    label = lambda a: a if isinstance(a, str) else np.argmax(a)  # noqa: E731
    return sum(label(a) != label(b) for a, b in zip(r, s, strict=True))


def check(rule, stored, queries, weight, distance):
    """Compare with the weighted average, in which the nearest rows vote if none has weight."""
    rule.fit(*stored)
    y, expected = stored[2], []
    for query in zip(*queries, strict=True):
        rows = list(zip(*stored[:2], strict=True))
        weights = np.array([weight(query, row) for row in rows])
        if not weights.any():
            distances = np.array([distance(query, row) for row in rows])
            weights = np.isclose(distances, distances.min(), rtol=1e-12).astype(float)
        if y.dtype.kind == "f":
            expected.append(weights @ y / weights.sum())
        else:
            expected.append([weights[y == label].sum() / weights.sum() for label in np.unique(y)])
    if y.dtype.kind == "f":
        assert_allclose(rule.predict(*queries), expected, atol=1e-9)
    else:
        assert_allclose(rule.predict_proba(*queries), expected, atol=1e-9)
        assert_array_equal(rule.predict(*queries), np.unique(y)[np.round(expected, 11).argmax(1)])


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("alpha", [3.0, 0.7, np.inf])
def test_mixcobra_and_kernel_cobra(alpha, kernel, kind, stream):
    beta = (3.0, 1.0, 0.6)[stream]

    def distance(query, row):
        inputs = sum((query[0] - row[0]) ** 2) / alpha**2
        return math.sqrt(inputs + sum(map(squared_gap, query[1], row[1])) / beta**2)

    rules = [MixCobra(alpha, beta, kernel, standardize=False)]
    if alpha == np.inf:
        rules.append(KernelCobra(beta, kernel, standardize=False))
    for rule in rules:
        check(
            rule, *problem(kind, stream), lambda *pair: KERNELS[kernel](distance(*pair)), distance
        )


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("quorum", [1.0, 0.6, 0.2])
def test_cobra(quorum, kernel, kind, stream):
    epsilon = (1.0, 0.3, 0.1)[stream]

    def agreeing(query, row, tolerance):
        return np.mean([gap(a, b) <= tolerance for a, b in zip(query[1], row[1], strict=True)])

    def distance(query, row):
        return min(g for g in map(gap, query[1], row[1]) if agreeing(query, row, g) >= quorum)

    def weight(query, row):
        if kernel == "box":
            return float(agreeing(query, row, epsilon) >= quorum)
        return KERNELS[kernel](distance(query, row) / epsilon)

    check(
        Cobra(epsilon, quorum, kernel, standardize=False), *problem(kind, stream), weight, distance
    )


@pytest.mark.parametrize("stream", STREAMS)
@pytest.mark.parametrize("kind", KINDS[2:])
class TestVotes:
    @staticmethod
    def distance(query, row):
        return disagreements(query[1], row[1])

    @pytest.mark.parametrize("quorum", [1.0, 0.75, 0.4])
    def test_exact(self, quorum, kind, stream):
        def weight(query, row):
            return float(len(row[1]) - self.distance(query, row) >= quorum * len(row[1]))

        check(ExactVote(quorum), *problem(kind, stream), weight, self.distance)

    @pytest.mark.parametrize("kernel", KERNELS)
    def test_kernel(self, kernel, kind, stream):
        h = (2.0, 1.0, 0.5)[stream]

        def weight(query, row):
            return KERNELS[kernel](self.distance(query, row) / h)

        check(KernelVote(h, kernel), *problem(kind, stream), weight, self.distance)


def test_standardize_divides_by_standard_deviations():
    rng = generator()
    X, predictions = rng.uniform(size=(60, 3)) * [1, 50, 1e-4], rng.uniform(size=(60, 2)) * [3, 9]
    y = rng.uniform(size=60)
    scaled = X / X.std(axis=0), predictions / predictions.std(axis=0)
    expected = MixCobra(1.0, 2.0, standardize=False).fit(*scaled, y).predict(*scaled)
    assert_allclose(MixCobra(1.0, 2.0).fit(X, predictions, y).predict(X, predictions), expected)


@pytest.mark.parametrize("kernel", KERNELS)
def test_distant_clusters_keep_their_precision(kernel):
    (X, predictions, y), (queries, asked) = problem("regression", 0)
    X[::2] += 1e9
    queries[::2] += 1e9

    def distance(query, row):
        return math.hypot(*(query[0] - row[0]) / 2, *(query[1] - row[1]) / 4)

    rule = MixCobra(2.0, 4.0, kernel, standardize=False).fit(X, predictions, y)
    for query in zip(queries, asked, strict=True):
        weights = [KERNELS[kernel](distance(query, r)) for r in zip(X, predictions, strict=True)]
        if any(weights):
            found = rule.predict([query[0]], [query[1]])
            assert_allclose(found, np.average(y, weights=weights), atol=1e-5)


def test_one_probability_serves_for_two_classes():
    (X, shares, y), (queries, asked) = problem("2 shares", 1)
    full = MixCobra(1.0, 0.5).fit(X, shares, y).predict_proba(queries, asked)
    second = MixCobra(1.0, 0.5).fit(X, shares[..., 1], y).predict_proba(queries, asked[..., 1])
    assert_allclose(second, full)
