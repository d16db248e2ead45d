"""The published consensus rules."""

import math
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from .._numerics.kernels import Euclidean, quorum_gap
from .._numerics.search import descend_bandwidths, search_bandwidths
from .combiner import Combiner, Tuned
from .embedding import Embedding, LabelEmbedding
from .predictors import KernelAverage
from .surface import MixedRule
from .training import TrainingSet


@dataclass(eq=False, repr=False)
class MixCobra(MixedRule):
    """MixCOBRA: average the outcomes of the rows that are near in inputs and base predictions.

    Training row i has weight ``K((X_i - x) / alpha, (r(X_i) - r(x)) / beta)``, where r is the
    vector of base predictions and K is radial [1]_. If no row has positive weight, the nearest
    rows vote equally.

    Parameters
    ----------
    alpha : float, default=None
        The bandwidth of the inputs; ``inf`` ignores them. None tunes it on leave-one-out squared
        error.
    beta : float, default=None
        The bandwidth of the base predictions, with the same options.
    kernel : {"gaussian", "box", "epanechnikov", "triangular"}, default="gaussian"
        K(t) is ``exp(-t**2)``; or, up to t = 1, ``1``, ``1 - t**2`` and ``1 - t``.
    standardize : bool, default=True
        Measure inputs and numeric predictions in standard deviations. With False and both
        bandwidths given, this is exactly the paper's formula.
    task : {"auto", "regression", "classification"}, default="auto"
        With "auto", the task is classification if `y` is text or boolean, if the predictions are
        3D, or if they are integers that all occur in an integer `y`.

    Attributes
    ----------
    alpha_, beta_ : float
        The bandwidths in use.
    classes_ : ndarray or None
        The sorted labels; None for regression.

    See Also
    --------
    StackedCobra : Applies this rule to the residuals of a stack, and is usually more accurate.
    KernelCobra : The same rule without the inputs.

    References
    ----------
    .. [1] A. Fischer and M. Mougeot (2019). Aggregation using input-output trade-off. Journal of
       Statistical Planning and Inference 200, 1-19. arXiv:1803.03166.

    Examples
    --------
    >>> from concordant.combiners import MixCobra
    >>> rule = MixCobra(alpha=1.5, beta=1.0, kernel="box", standardize=False)
    >>> rule = rule.fit([[0.0], [1.0], [5.0]], [[1.0], [1.5], [9.0]], [1.0, 2.0, 10.0])
    >>> rule.predict([[0.5]], [[1.2]])
    array([1.5])
    """

    alpha: float | None = None
    beta: float | None = None
    kernel: str = "gaussian"
    standardize: bool = True
    task: str = "auto"

    def _embedding(self, inputs: np.ndarray, predictions: np.ndarray, y: np.ndarray) -> Embedding:
        return Embedding(inputs, predictions, y, standardize=self.standardize)

    def _tune(self, data: TrainingSet, rows: np.ndarray) -> Tuned:
        alpha, beta = _tune_bandwidths(data, rows, self.kernel, [self.alpha, self.beta])
        return _euclidean_average(data, self.kernel, [alpha, beta]), {
            "alpha_": alpha,
            "beta_": beta,
        }

    def _predictor_at(self, alpha: float, beta: float) -> KernelAverage:
        kernel = cast(KernelAverage, self._predictor).kernel
        return _euclidean_average(self._data, kernel, [alpha, beta])


@dataclass(eq=False, repr=False)
class KernelCobra(Combiner):
    """Kernel COBRA: average the outcomes of the rows that have similar base predictions.

    Training row i has weight ``K((r(X_i) - r(x)) / beta)``, where r is the vector of base
    predictions and K is radial [1]_.

    Parameters
    ----------
    beta : float, default=None
        The bandwidth. None tunes it on leave-one-out squared error.
    kernel : {"gaussian", "box", "epanechnikov", "triangular"}, default="gaussian"
        K(t) is ``exp(-t**2)``; or, up to t = 1, ``1``, ``1 - t**2`` and ``1 - t``.
    standardize : bool, default=True
        Measure numeric predictions in standard deviations.
    task : {"auto", "regression", "classification"}, default="auto"
        With "auto", the task is classification if `y` is text or boolean, if the predictions are
        3D, or if they are integers that all occur in an integer `y`.

    Attributes
    ----------
    beta_ : float
        The bandwidth in use.
    classes_ : ndarray or None
        The sorted labels; None for regression.

    See Also
    --------
    MixCobra : Also uses the inputs. With alpha infinite, it is this rule.

    References
    ----------
    .. [1] S. Has (2023). Gradient COBRA: A kernel-based consensual aggregation for regression.
       Journal of Data Science, Statistics, and Visualisation 3(2).
    """

    beta: float | None = None
    kernel: str = "gaussian"
    standardize: bool = True
    task: str = "auto"

    def _embedding(self, inputs: np.ndarray, predictions: np.ndarray, y: np.ndarray) -> Embedding:
        return Embedding(inputs[:, :0], predictions, y, standardize=self.standardize)

    def _tune(self, data: TrainingSet, rows: np.ndarray) -> Tuned:
        (beta,) = _tune_bandwidths(data, rows, self.kernel, [self.beta])
        return _euclidean_average(data, self.kernel, [beta]), {"beta_": beta}


@dataclass(eq=False, repr=False)
class Cobra(Combiner):
    """COBRA: average the outcomes of the rows on which enough base estimators agree.

    A training row votes if at least the share `quorum` of the estimators predict for it within
    `epsilon` of what they predict for the query [1]_. If none does, epsilon grows until one does.

    Parameters
    ----------
    epsilon : float, default=None
        The tolerance. None tunes it on leave-one-out squared error.
    quorum : float in (0, 1], default=None
        The share of estimators that must agree. None tunes it likewise.
    kernel : {"box", "gaussian", "epanechnikov", "triangular"}, default="box"
        Applied to the least tolerance that gives a quorum, over `epsilon`. The paper's is "box".
    standardize : bool, default=True
        Measure numeric predictions in standard deviations.
    task : {"auto", "regression", "classification"}, default="auto"
        With "auto", the task is classification if `y` is text or boolean, if the predictions are
        3D, or if they are integers that all occur in an integer `y`.

    Attributes
    ----------
    epsilon_, quorum_ : float
        The values in use.
    classes_ : ndarray or None
        The sorted labels; None for regression.

    See Also
    --------
    KernelCobra : Replaces the count of agreeing estimators by a Euclidean distance.

    References
    ----------
    .. [1] G. Biau, A. Fischer, B. Guedj and J. D. Malley (2016). COBRA: A combined regression
       strategy. Journal of Multivariate Analysis 146, 18-28.
    """

    # `quorum_gap` costs several times as much as a Euclidean distance, so fewer rows are scored.
    _tuning_pairs, _tuning_rows = 10**6, 250

    epsilon: float | None = None
    quorum: float | None = None
    kernel: str = "box"
    standardize: bool = True
    task: str = "auto"

    def _embedding(self, inputs: np.ndarray, predictions: np.ndarray, y: np.ndarray) -> Embedding:
        # For classes, epsilon bounds the difference in each class's probability.
        return Embedding(
            inputs[:, :0], predictions, y, standardize=self.standardize, euclidean=False
        )

    def _tune(self, data: TrainingSet, rows: np.ndarray) -> Tuned:
        n_rows, n_estimators, _ = data.predictions.shape
        stored = np.ascontiguousarray(data.points.T).reshape(n_estimators, -1, n_rows)
        typical = data.block_norms() / np.sqrt(n_estimators)

        def average(epsilon: float, count: int) -> KernelAverage:
            distance = partial(_quorum_distance, stored=stored, count=count, epsilon=epsilon)
            return KernelAverage(data, self.kernel, distance)

        def error(epsilon: float, count: int) -> float:
            return average(epsilon, count).error(rows)

        options = [
            (self.epsilon or search_bandwidths(partial(error, count=count), typical)[0], count)
            for count in _quorum_counts(self.quorum, n_estimators)
        ]
        epsilon, count = min(options, key=lambda o: error(*o)) if options[1:] else options[0]
        fitted = {"epsilon_": float(epsilon), "quorum_": count / n_estimators}
        return average(epsilon, count), fitted


@dataclass(eq=False, repr=False)
class ExactVote(Combiner):
    """The exact vote: take a majority among the rows that get the query's predicted labels.

    This is the combined classifier of [1]_, with an optional quorum. If no row reaches the quorum,
    those with the fewest disagreements vote. Probabilities are first turned into labels.

    Parameters
    ----------
    quorum : float in (0, 1] or None, default=1.0
        At least this share of the classifiers must agree. None tunes it on the Brier score.

    Attributes
    ----------
    quorum_ : float
        The share in use.
    classes_ : ndarray
        The sorted labels.

    See Also
    --------
    KernelVote : Weights the rows smoothly by the number of disagreements.

    References
    ----------
    .. [1] M. Mojirsheibani (1999). Combining classifiers via discretization. Journal of the
       American Statistical Association 94, 600-609.
    """

    task = "classification"

    quorum: float | None = 1.0

    def _embedding(self, inputs: np.ndarray, predictions: np.ndarray, y: np.ndarray) -> Embedding:
        return LabelEmbedding(inputs[:, :0], predictions, y)

    def _tune(self, data: TrainingSet, rows: np.ndarray) -> Tuned:
        n_estimators = data.predictions.shape[1]
        votes = {
            count: _hamming_average(data, "box", n_estimators - count + 0.5)
            for count in _quorum_counts(self.quorum, n_estimators)
        }
        count = min(votes, key=lambda c: votes[c].error(rows)) if len(votes) > 1 else min(votes)
        return votes[count], {"quorum_": count / n_estimators}


@dataclass(eq=False, repr=False)
class KernelVote(Combiner):
    """The kernel vote: weight each row by how few classifiers label it unlike the query.

    A training row has weight ``K(d / bandwidth)``, where d is the Hamming distance between its
    predicted labels and the query's [1]_. Probabilities are first turned into labels.

    Parameters
    ----------
    bandwidth : float, default=None
        The paper's h. None tunes it on the leave-one-out Brier score.
    kernel : {"gaussian", "box", "epanechnikov", "triangular"}, default="gaussian"
        K(t) is ``exp(-t**2)``; or, up to t = 1, ``1``, ``1 - t**2`` and ``1 - t``.

    Attributes
    ----------
    bandwidth_ : float
        The bandwidth in use.
    classes_ : ndarray
        The sorted labels.

    See Also
    --------
    ExactVote : Gives equal weight to the rows that reach a quorum.

    References
    ----------
    .. [1] M. Mojirsheibani (2000). A kernel-based combined classification rule. Statistics and
       Probability Letters 48, 411-419.
    """

    task = "classification"

    bandwidth: float | None = None
    kernel: str = "gaussian"

    def _embedding(self, inputs: np.ndarray, predictions: np.ndarray, y: np.ndarray) -> Embedding:
        return LabelEmbedding(inputs[:, :0], predictions, y)

    def _tune(self, data: TrainingSet, rows: np.ndarray) -> Tuned:
        vote = partial(_hamming_average, data, self.kernel)
        h = self.bandwidth or search_bandwidths(lambda h: vote(h).error(rows), np.ones(1))[0]
        return vote(h), {"bandwidth_": float(h)}


def _tune_bandwidths(
    data: TrainingSet, rows: np.ndarray, kernel: str, given: list[float | None]
) -> list[float]:
    """Return a bandwidth for each block of columns: the given one, or for None a tuned one."""
    bandwidths, typical = np.array(given, dtype=float), data.block_norms()
    free = np.isnan(bandwidths)

    def error(*tried: float) -> float:
        bandwidths[free] = tried
        return _euclidean_average(data, kernel, bandwidths.tolist()).error(rows)

    if free.all() and kernel == "gaussian":
        bandwidths = descend_bandwidths(
            data.points, data.targets, data.weights, data.clusters, rows, data.blocks, typical
        )
    elif free.any():
        bandwidths[free] = search_bandwidths(error, typical[free])
    return bandwidths.tolist()


def _euclidean_average(data: TrainingSet, kernel: str, bandwidths: list[float]) -> KernelAverage:
    distance = Euclidean(data.points, 1 / np.array(bandwidths)[data.blocks])
    return KernelAverage(data, kernel, distance)


def _hamming_average(data: TrainingSet, kernel: str, bandwidth: float) -> KernelAverage:
    distance = partial(_hamming_distance, stored=data.points, bandwidth=bandwidth)
    return KernelAverage(data, kernel, distance)


def _quorum_counts(quorum: float | None, n_estimators: int) -> list[int]:
    """Return the numbers of agreeing estimators to try: the one asked for, or up to five."""
    shares = [1.0, 0.8, 0.6, 0.4, 0.2] if quorum is None else [quorum]
    # 0.28 * 25 is slightly above 7 in floating point.
    counts = {max(math.ceil(share * n_estimators - 1e-9), 1) for share in shares}
    return sorted(counts, reverse=True)


def _quorum_distance(
    queries: np.ndarray, stored: np.ndarray, count: int, epsilon: float
) -> np.ndarray:
    return (quorum_gap(queries.reshape(-1, *stored.shape[:2]), stored, count) / epsilon) ** 2


def _hamming_distance(queries: np.ndarray, stored: np.ndarray, bandwidth: float) -> np.ndarray:
    return (((1 - queries) @ stored.T) / bandwidth) ** 2
