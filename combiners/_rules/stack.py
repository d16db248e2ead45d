"""The linear stack that `StackedCobra` starts from: ridge for numbers, logistic for classes.

Its coefficients are estimated within `folds`, as in a fixed-effects model, since each fold's base
predictions come from models with an intercept of their own.
"""

import numpy as np
from scipy.optimize import minimize, nnls

from .._numerics.weights import centre_within

# The precision of a normal prior on the weights, centred on 1 / n_estimators. It stabilises fits on
# few rows or on collinear predictions.
_RIDGE = 20.0
# The same for the logistic stack's pool, and for its regression, whose prior is centred on zero.
_POOL_RIDGE, _REGRESSION_RIDGE = 30.0, 1.0
# Added to a probability before taking its logarithm, since a forest can predict exactly 0.
_SMOOTHING = 0.01


class LinearStack:
    """Non-negative ridge regression of the outcome on the predictions, shrunk to their average."""

    #: Converts a correction from the scale of the predictions to that of the scores.
    link_slope = 1.0

    def __init__(
        self, predictions: np.ndarray, targets: np.ndarray, weights: np.ndarray, folds: np.ndarray
    ) -> None:
        predictions, y = predictions[..., 0], targets[:, 0]
        # Take the range that covers the outcomes and the estimator's central 90%, and clip the
        # estimator to one such range beyond either end. This bounds the effect of an outlier.
        central = np.quantile(predictions, [0.05, 0.95], axis=0, method="nearest")
        low, high = np.minimum(central[0], y.min()), np.maximum(central[1], y.max())
        self.bounds = low - (high - low), high + (high - low)
        predictions = np.clip(predictions, *self.bounds)

        self.centre = np.average(predictions, axis=0, weights=weights)
        self.intercept = np.average(y, weights=weights)
        scale = (np.ptp(y) or 1.0) / np.sqrt(weights)
        design = centre_within(predictions, weights, folds) / scale[:, None]
        outcome = centre_within(y, weights, folds) / scale
        # The noise variance, which scales the prior, is estimated from the best single predictor.
        least = min(((design - outcome[:, None]) ** 2).sum(axis=0).min(), outcome @ outcome)
        prior = np.sqrt(_RIDGE * least / weights.sum()) * np.eye(design.shape[1])
        self.weights = nnls(
            np.vstack([design, prior]), np.concatenate([outcome, prior.mean(axis=1)])
        )[0]

    def scores(self, predictions: np.ndarray) -> np.ndarray:
        """Return the stack's predictions, shape (n_rows, 1)."""
        design = np.clip(predictions[..., 0], *self.bounds) - self.centre
        return (design @ self.weights + self.intercept)[:, None]

    @staticmethod
    def mean(scores: np.ndarray) -> np.ndarray:
        """Turn scores into predictions."""
        return scores

    @staticmethod
    def losses(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return each row's loss, whose gradient in the scores is ``mean(scores) - targets``."""
        return (scores - targets)[:, 0] ** 2 / 2

    @staticmethod
    def curvatures(scores: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Return the second derivative of each row's loss along `shifts`."""
        return shifts[:, 0] ** 2


class LogisticStack:
    """Logistic regression on the classifiers' probabilities, plus a logarithmic pool.

    The pool is a weighted sum of log-probabilities, with one weight per classifier. It lets the
    stack reach probabilities as extreme as theirs. The regression has a weight per classifier and
    pair of classes, and corrects each classifier's systematic confusions.
    """

    #: At p = 1/2, moving two classes' scores by +2d and -2d moves their probabilities by about d.
    link_slope = 2.0

    def __init__(
        self, predictions: np.ndarray, targets: np.ndarray, weights: np.ndarray, folds: np.ndarray
    ) -> None:
        self.centre = np.average(predictions, axis=0, weights=weights)
        indicators = 1.0 * (folds[:, None] == np.unique(folds))
        if indicators.shape[1] > 1:
            # A new row belongs to no fold, so average the folds' effects out of the targets.
            effects = self._fit(predictions, targets, weights, indicators)
            scores, shares = self.scores(predictions), np.average(indicators, 0, weights)
            # Leaving a fold out moves the intercept away from it, which inflates its effect.
            marginal = sum(
                share * self.mean(scores + (1 - share) * effect)
                for share, effect in zip(shares, effects, strict=True)
            )
            targets = targets - self.mean(scores + indicators @ effects) + marginal
        self._fit(predictions, targets, weights, indicators[:, :0])

    def _fit(
        self, predictions: np.ndarray, targets: np.ndarray, weights: np.ndarray, extra: np.ndarray
    ) -> np.ndarray:
        """Set the coefficients, and return those of the `extra` columns of the regression."""
        _, n_estimators, n_classes = predictions.shape
        logs, centred = self._terms(predictions)
        centred = np.hstack([centred, extra])
        # The coefficients are one vector: the pool's weights, the intercepts, then the regression.
        sizes = [n_estimators, n_classes, centred.shape[1] * n_classes]
        log_rates = np.log(np.maximum(np.average(targets, axis=0, weights=weights), 0) + 1e-12)
        prior = np.hstack([np.full(n_estimators, 1 / n_estimators), log_rates, np.zeros(sizes[2])])
        ridge = np.repeat([_POOL_RIDGE, 0, _REGRESSION_RIDGE], sizes)

        def objective(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            scores, departure = self._linear(coefficients, logs, centred), coefficients - prior
            value = weights @ self.losses(scores, targets) + ridge @ departure**2 / 2
            d_scores = weights[:, None] * (self.mean(scores) - targets)
            parts = np.einsum("ipk,ik->p", logs, d_scores), d_scores.sum(0), centred.T @ d_scores
            return value, np.concatenate(parts, axis=None) + ridge * departure

        bounds = [(low, None) for low in np.repeat([0, -np.inf, -np.inf], sizes)]
        found = minimize(objective, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
        self.coefficients, rest = np.split(found, [len(found) - extra.shape[1] * n_classes])
        self.weights = self.coefficients[:n_estimators]
        return rest.reshape(-1, n_classes)

    def scores(self, predictions: np.ndarray) -> np.ndarray:
        """Return log-probabilities up to a constant in each row, shape (n_rows, n_classes)."""
        return self._linear(self.coefficients, *self._terms(predictions))

    @staticmethod
    def mean(scores: np.ndarray) -> np.ndarray:
        """Turn scores into probabilities."""
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    @staticmethod
    def losses(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return each row's loss, whose gradient in the scores is ``mean(scores) - targets``."""
        scores = scores - scores.max(axis=1, keepdims=True)
        return np.log(np.exp(scores).sum(axis=1)) - (scores * targets).sum(axis=1)

    @classmethod
    def curvatures(cls, scores: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Return the second derivative of each row's loss along `shifts`."""
        probabilities = cls.mean(scores)
        return (probabilities * shifts**2).sum(axis=1) - (probabilities * shifts).sum(axis=1) ** 2

    @staticmethod
    def _linear(coefficients: np.ndarray, logs: np.ndarray, centred: np.ndarray) -> np.ndarray:
        pool, intercepts, regression = np.split(coefficients, np.cumsum(logs.shape[1:]))
        regression = regression.reshape(-1, len(intercepts))
        return np.einsum("ipk,p->ik", logs, pool) + centred @ regression + intercepts

    def _terms(self, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = np.log((predictions + _SMOOTHING) / (self.centre + _SMOOTHING))
        return logs, (predictions - self.centre).reshape(len(predictions), -1)


type Stack = LinearStack | LogisticStack
