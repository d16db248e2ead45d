"""The linear stack that `StackedCobra` starts from: ridge for numbers, logistic for classes."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls

# The weights' prior: equal, give or take 1 / sqrt(this). It steadies small or collinear fits.
_RIDGE = 20.0
# The same for the logistic stack's pool, and for its regression, whose prior is centred on zero.
_POOL_RIDGE, _SHARE_RIDGE = 30.0, 1.0
# Added to a probability before its logarithm, so that a forest's 0 is not infinitely sure.
_SMOOTHING = 0.01


class LinearStack:
    """Non-negative ridge regression of the outcome on the predictions, shrunk to their average."""

    #: What a score must move by, to move its prediction by 1.
    gain = 1.0

    def __init__(self, opinions: np.ndarray, targets: np.ndarray, row_weights: np.ndarray) -> None:
        predictions, y = opinions[..., 0], targets[:, 0]
        # A prediction counts only up to one range beyond the outcomes and its own usual values.
        usual = np.quantile(predictions, [0.05, 0.95], axis=0, method="nearest")
        low, high = np.minimum(usual[0], y.min()), np.maximum(usual[1], y.max())
        self.bounds = low - (high - low), high + (high - low)
        predictions = np.clip(predictions, *self.bounds)

        self.centre = np.average(predictions, axis=0, weights=row_weights)
        self.intercept = np.average(y, weights=row_weights)
        unit = (np.ptp(y) or 1.0) / np.sqrt(row_weights)
        design, outcome = (predictions - self.centre) / unit[:, None], (y - self.intercept) / unit
        least = min(((design - outcome[:, None]) ** 2).sum(axis=0).min(), outcome @ outcome)
        prior = np.sqrt(_RIDGE * least / row_weights.sum()) * np.eye(design.shape[1])
        self.weights = nnls(
            np.vstack([design, prior]), np.concatenate([outcome, prior.mean(axis=1)])
        )[0]

    def scores(self, opinions: np.ndarray) -> np.ndarray:
        """Return the stack's predictions, shape (n_rows, 1)."""
        design = np.clip(opinions[..., 0], *self.bounds) - self.centre
        return (design @ self.weights + self.intercept)[:, None]

    @staticmethod
    def mean(scores: np.ndarray) -> np.ndarray:
        """Turn scores into predictions."""
        return scores

    @staticmethod
    def losses(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return each row's loss, whose slope in the scores is ``mean(scores) - targets``."""
        return (scores - targets)[:, 0] ** 2 / 2

    @staticmethod
    def curvatures(scores: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Return the second derivative of each row's loss along `shifts`."""
        return shifts[:, 0] ** 2


class _Coefficients(NamedTuple):
    pool: np.ndarray  # one for each classifier
    intercepts: np.ndarray  # one for each class
    regression: np.ndarray  # one for each classifier and pair of classes

    def flat(self) -> np.ndarray:
        return np.concatenate(self, axis=None)

    def like(self, flat: np.ndarray) -> "_Coefficients":
        parts = np.split(flat, np.cumsum([self.pool.size, self.intercepts.size]))
        return _Coefficients(parts[0], parts[1], parts[2].reshape(self.regression.shape))

    def filled(self, pool: float, intercepts: float, regression: float) -> np.ndarray:
        return np.repeat([pool, intercepts, regression], [part.size for part in self])

    def scores(self, logs: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return np.einsum("ipk,p->ik", logs, self.pool) + shares @ self.regression + self.intercepts


class LogisticStack:
    """Logistic regression on the classifiers' probabilities, plus a pool of their logarithms.

    The pool has one weight per classifier, and lets the stack be as sure as they are. The
    regression has a weight per classifier and pair of classes, and mends what each one confuses.
    """

    #: A probability moves by at most half as much as the score of its class.
    gain = 2.0

    def __init__(self, opinions: np.ndarray, targets: np.ndarray, row_weights: np.ndarray) -> None:
        _, n_estimators, n_classes = opinions.shape
        self.centre = np.average(opinions, axis=0, weights=row_weights)
        logs, shares = self._terms(opinions)
        prior = _Coefficients(
            pool=np.full(n_estimators, 1 / n_estimators),
            intercepts=np.log(np.average(targets, axis=0, weights=row_weights) + 1e-12),
            regression=np.zeros((n_estimators * n_classes, n_classes)),
        )
        ridge = prior.filled(pool=_POOL_RIDGE, intercepts=0, regression=_SHARE_RIDGE)

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            scores, departure = prior.like(flat).scores(logs, shares), flat - prior.flat()
            value = row_weights @ self.losses(scores, targets) + ridge @ departure**2 / 2
            slope = row_weights[:, None] * (self.mean(scores) - targets)
            slopes = _Coefficients(
                np.einsum("ipk,ik->p", logs, slope), slope.sum(axis=0), shares.T @ slope
            )
            return value, slopes.flat() + ridge * departure

        least = prior.filled(pool=0, intercepts=-np.inf, regression=-np.inf)
        bounds = [(low, None) for low in least]
        found = minimize(objective, prior.flat(), jac=True, method="L-BFGS-B", bounds=bounds)
        self.coefficients = prior.like(found.x)
        self.weights = self.coefficients.pool

    def scores(self, opinions: np.ndarray) -> np.ndarray:
        """Return log-probabilities up to a constant in each row, shape (n_rows, n_classes)."""
        return self.coefficients.scores(*self._terms(opinions))

    @staticmethod
    def mean(scores: np.ndarray) -> np.ndarray:
        """Turn scores into probabilities."""
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    @staticmethod
    def losses(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return each row's loss, whose slope in the scores is ``mean(scores) - targets``."""
        scores = scores - scores.max(axis=1, keepdims=True)
        return np.log(np.exp(scores).sum(axis=1)) - (scores * targets).sum(axis=1)

    @classmethod
    def curvatures(cls, scores: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Return the second derivative of each row's loss along `shifts`."""
        shares = cls.mean(scores)
        return (shares * shifts**2).sum(axis=1) - (shares * shifts).sum(axis=1) ** 2

    def _terms(self, opinions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = np.log((opinions + _SMOOTHING) / (self.centre + _SMOOTHING))
        return logs, (opinions - self.centre).reshape(len(opinions), -1)


type Stack = LinearStack | LogisticStack
