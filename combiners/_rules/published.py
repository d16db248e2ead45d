"""The published consensus rules."""

import math
from functools import partial

import numpy as np

from .._numerics.kernels import Euclidean, quorum_gap
from .._numerics.scaling import typical_gap
from .._numerics.search import descend_bandwidths, search_bandwidths
from .combiner import Combiner
from .engine import Distance, first_best
from .spaces import MixedRule, OpinionRule


class MixCobra(MixedRule):
    """MixCOBRA (Fischer and Mougeot): average the rows that are near in inputs and predictions.

    Stored row i has weight ``K((X_i - x) / alpha, (r(X_i) - r(x)) / beta)``, where r is the vector
    of base predictions and K is radial. If no row has weight, the nearest rows vote equally.

    Parameters
    ----------
    alpha, beta : float, optional
        The bandwidths of the inputs and of the predictions; ``inf`` ignores that part. One that
        is left out is tuned on leave-one-out squared error.
    kernel : {"gaussian", "box", "epanechnikov", "triangular"}, default="gaussian"
        At norm t: ``exp(-t**2)``, or up to t = 1, ``1``, ``1 - t**2`` and ``1 - t``.
    standardize : bool, default=True
        Measure inputs and numeric predictions in standard deviations. With False and both
        bandwidths given, this is exactly the paper's formula.
    task : {"auto", "regression", "classification"}, default="auto"
        "auto" means classification if `y` is text or boolean, if the predictions are 3D, or if
        they are integers that all occur in an integer `y`.

    Attributes
    ----------
    alpha_, beta_ : float
        The bandwidths in use.
    classes_ : ndarray or None
        The sorted labels; None for regression.

    Examples
    --------
    >>> from concordant.combiners import MixCobra
    >>> rule = MixCobra(alpha=1.5, beta=1.0, kernel="box", standardize=False)
    >>> rule = rule.fit([[0.0], [1.0], [5.0]], [[1.0], [1.5], [9.0]], [1.0, 2.0, 10.0])
    >>> rule.predict([[0.5]], [[1.2]])
    array([1.5])
    """

    def __init__(
        self,
        alpha: float | None = None,
        beta: float | None = None,
        kernel: str = "gaussian",
        standardize: bool = True,
        task: str = "auto",
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.kernel = kernel
        self.standardize = standardize
        self.task = task

    def _tune(self, rows: np.ndarray) -> None:
        bandwidths = np.array([self.alpha, self.beta], dtype=float)
        free = np.isnan(bandwidths)
        typical = self._typical_gaps()

        def error(*tried: float) -> float:
            bandwidths[free] = tried
            return self._error_at(bandwidths[0], bandwidths[1], rows)

        if free.all() and self.kernel == "gaussian":
            bandwidths = descend_bandwidths(
                self._stored.points,
                self._targets,
                self._weights,
                self._units,
                rows,
                self._blocks(),
                typical,
            )
        elif free.any():
            bandwidths[free] = search_bandwidths(error, typical[free])
        self.alpha_, self.beta_ = bandwidths.tolist()
        self._set_bandwidths(self.alpha_, self.beta_)


class KernelCobra(OpinionRule):
    """Kernel COBRA (Has): `MixCobra` with alpha infinite, which looks at the predictions alone.

    Parameters
    ----------
    beta : float, optional
        The bandwidth. If left out, it is tuned on leave-one-out squared error.
    kernel, standardize, task
        As in `MixCobra`.

    Attributes
    ----------
    beta_ : float
        The bandwidth in use.
    classes_ : ndarray or None
        The sorted labels; None for regression.
    """

    def __init__(
        self,
        beta: float | None = None,
        kernel: str = "gaussian",
        standardize: bool = True,
        task: str = "auto",
    ) -> None:
        self.beta = beta
        self.kernel = kernel
        self.standardize = standardize
        self.task = task

    def _tune(self, rows: np.ndarray) -> None:
        points = self._stored.points
        typical = np.array([typical_gap(points)])

        def distance_at(beta: float) -> Distance:
            return Euclidean(points, np.full(points.shape[1], 1 / beta))

        if self.beta is not None:
            beta = self.beta
        elif self.kernel == "gaussian":
            blocks = np.zeros(points.shape[1], dtype=int)
            (beta,) = descend_bandwidths(
                points, self._targets, self._weights, self._units, rows, blocks, typical
            )
        else:
            (beta,) = search_bandwidths(lambda b: self._error_with(distance_at(b), rows), typical)
        self.beta_ = float(beta)
        self._distance = distance_at(self.beta_)


class Cobra(OpinionRule):
    """COBRA (Biau, Fischer, Guedj and Malley): average the rows on which enough estimators agree.

    A stored row votes if at least the share `quorum` of the estimators predict for it within
    `epsilon` of what they predict for the query. If none does, epsilon grows until one does.

    Parameters
    ----------
    epsilon : float, optional
        The tolerance. If left out, it is tuned on leave-one-out squared error.
    quorum : float in (0, 1], optional
        The share of estimators that must agree. If left out, it is tuned.
    kernel : {"box", "gaussian", "epanechnikov", "triangular"}, default="box"
        Applied to the least tolerance that gives a quorum, over `epsilon`. The paper's is "box".
    standardize, task
        As in `MixCobra`.

    Attributes
    ----------
    epsilon_, quorum_ : float
        The values in use.
    classes_ : ndarray or None
        The sorted labels; None for regression.
    """

    # A quorum's distance costs several times a Euclidean one.
    _tuning_pairs, _tuning_rows = 10**6, 250

    def __init__(
        self,
        epsilon: float | None = None,
        quorum: float | None = None,
        kernel: str = "box",
        standardize: bool = True,
        task: str = "auto",
    ) -> None:
        self.epsilon = epsilon
        self.quorum = quorum
        self.kernel = kernel
        self.standardize = standardize
        self.task = task

    def _learn_scales(self, inputs: np.ndarray, opinions: np.ndarray) -> None:
        super()._learn_scales(inputs, opinions)
        if self.classes_ is not None:
            self._opinion_scale[:] = 1  # epsilon bounds the gap in each class's probability

    def _tune(self, rows: np.ndarray) -> None:
        n_rows, n_estimators, _ = self._stored.opinions.shape
        points = self._stored.points
        stored = np.ascontiguousarray(points.T).reshape(n_estimators, -1, n_rows)
        typical = np.array([typical_gap(points) / np.sqrt(n_estimators)])

        def distance_at(epsilon: float, count: int) -> Distance:
            return partial(_quorum_distance, stored=stored, count=count, epsilon=epsilon)

        def error(epsilon: float, count: int) -> float:
            return self._error_with(distance_at(epsilon, count), rows)

        options = [
            (self.epsilon or search_bandwidths(partial(error, count=count), typical)[0], count)
            for count in _quorum_counts(self.quorum, n_estimators)
        ]
        epsilon, count = min(options, key=lambda o: error(*o)) if options[1:] else options[0]
        self.epsilon_, self.quorum_ = float(epsilon), count / n_estimators
        self._distance = distance_at(epsilon, count)


class _Vote(Combiner):
    """A rule that counts the classifiers that label a stored row and the query differently."""

    task = "classification"

    def _learn_scales(self, inputs: np.ndarray, opinions: np.ndarray) -> None:
        """Labels have no scale."""

    def _opinion_points(self, opinions: np.ndarray) -> np.ndarray:
        labels = first_best(opinions)[..., None] == np.arange(opinions.shape[2])
        return labels.reshape(len(labels), -1).astype(np.float64)

    def _distance_at(self, bandwidth: float) -> Distance:
        return partial(_vote_distance, stored=self._stored.points, bandwidth=bandwidth)


class ExactVote(_Vote):
    """The exact vote (Mojirsheibani): poll the rows that get the query's predicted labels.

    If no row has a quorum, those with the fewest disagreements vote. Probabilities are first
    turned into labels.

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
    """

    kernel = "box"

    def __init__(self, quorum: float | None = 1.0) -> None:
        self.quorum = quorum

    def _tune(self, rows: np.ndarray) -> None:
        n_estimators = self._stored.opinions.shape[1]
        distances = {
            count: self._distance_at(n_estimators - count + 0.5)
            for count in _quorum_counts(self.quorum, n_estimators)
        }
        count, *others = distances
        if others:
            count = min(distances, key=lambda count: self._error_with(distances[count], rows))
        self.quorum_, self._distance = count / n_estimators, distances[count]


class KernelVote(_Vote):
    """The kernel vote (Mojirsheibani): weigh a row by how few classifiers disagree on it.

    A stored row has weight ``K(disagreements / bandwidth)``. Probabilities are first turned into
    labels.

    Parameters
    ----------
    bandwidth : float, optional
        The paper's h. If left out, it is tuned on the leave-one-out Brier score.
    kernel : {"gaussian", "box", "epanechnikov", "triangular"}, default="gaussian"
        As in `MixCobra`.

    Attributes
    ----------
    bandwidth_ : float
        The bandwidth in use.
    classes_ : ndarray
        The sorted labels.
    """

    def __init__(self, bandwidth: float | None = None, kernel: str = "gaussian") -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel

    def _tune(self, rows: np.ndarray) -> None:
        def error(bandwidth: float) -> float:
            return self._error_with(self._distance_at(bandwidth), rows)

        self.bandwidth_ = float(self.bandwidth or search_bandwidths(error, np.ones(1))[0])
        self._distance = self._distance_at(self.bandwidth_)


def _quorum_counts(quorum: float | None, n_estimators: int) -> list[int]:
    """Return the numbers of agreeing estimators to try: the one asked for, or up to five."""
    shares = [1.0, 0.8, 0.6, 0.4, 0.2] if quorum is None else [quorum]
    # 0.28 * 25 is a hair above 7 in floating point.
    counts = {max(math.ceil(share * n_estimators - 1e-9), 1) for share in shares}
    return sorted(counts, reverse=True)


def _quorum_distance(
    queries: np.ndarray, stored: np.ndarray, count: int, epsilon: float
) -> np.ndarray:
    return (quorum_gap(queries.reshape(-1, *stored.shape[:2]), stored, count) / epsilon) ** 2


def _vote_distance(queries: np.ndarray, stored: np.ndarray, bandwidth: float) -> np.ndarray:
    return (((1 - queries) @ stored.T) / bandwidth) ** 2
