"""The linear stack that `StackedCobra` starts from: ridge for numbers, logistic for classes."""

import numpy as np
from scipy.optimize import minimize

# The weights' prior: equal, give or take 1 / sqrt(this). It steadies small or collinear fits.
_RIDGE = 20.0
# The same for the logistic stack's pool, and for its regression, whose prior is centred on zero.
_POOL_RIDGE, _SHARE_RIDGE = 30.0, 1.0
# Added to a probability before its logarithm, so that a forest's 0 is not infinitely sure.
_SMOOTHING = 0.01


class LinearStack:
    """Ridge regression of the outcome on the base predictions, shrunk toward their average."""

    def __init__(self, opinions: np.ndarray, targets: np.ndarray) -> None:
        predictions, y = opinions[..., 0], targets[:, 0]
        # A prediction counts only up to one range beyond the outcomes and its own usual values.
        usual = np.quantile(predictions, [0.05, 0.95], axis=0, method="nearest")
        low, high = np.minimum(usual[0], y.min()), np.maximum(usual[1], y.max())
        self.bounds = low - (high - low), high + (high - low)
        predictions = np.clip(predictions, *self.bounds)

        self.centre, self.intercept = predictions.mean(axis=0), y.mean()
        unit = np.ptp(y) or 1.0
        design, outcome = (predictions - self.centre) / unit, (y - self.intercept) / unit
        n_estimators = design.shape[1]
        noise = min(((design - outcome[:, None]) ** 2).mean(axis=0).min(), outcome.var())
        prior = np.sqrt(_RIDGE * noise) * np.eye(n_estimators)
        self.weights = np.linalg.lstsq(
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
    def loss(scores: np.ndarray, targets: np.ndarray) -> float:
        """Return the summed loss, whose slope in the scores is ``mean(scores) - targets``."""
        return float(((scores - targets) ** 2).sum() / 2)


class LogisticStack:
    """Logistic regression on the classifiers' probabilities, plus a pool of their logarithms.

    The pool has one weight per classifier, and lets the stack be as sure as they are. The
    regression has a weight per classifier and pair of classes, and mends what each one confuses.
    """

    def __init__(self, opinions: np.ndarray, targets: np.ndarray) -> None:
        _, n_estimators, n_classes = opinions.shape
        self.centre = opinions.mean(axis=0)
        logs, shares = self._terms(opinions)
        sections = np.cumsum([n_estimators, n_classes])
        ridge = np.repeat(
            [_POOL_RIDGE, 0, _SHARE_RIDGE], [n_estimators, n_classes, shares.shape[1] * n_classes]
        )

        def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            self.weights, self.intercept, self.matrix = np.split(parameters, sections)
            scores = self._scores(logs, shares)
            slope = self.mean(scores) - targets
            slopes = np.einsum("ipk,ik->p", logs, slope), slope.sum(axis=0), shares.T @ slope
            departure = parameters - start
            value = self.loss(scores, targets) + ridge @ departure**2 / 2
            return value, np.concatenate(slopes, axis=None) + ridge * departure

        start = np.zeros(len(ridge))
        start[:n_estimators] = 1 / n_estimators
        start[slice(*sections)] = np.log(targets.mean(axis=0))
        bounds = [(0, None)] * n_estimators + [(None, None)] * (len(start) - n_estimators)
        found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds)
        self.weights, self.intercept, self.matrix = np.split(found.x, sections)

    def scores(self, opinions: np.ndarray) -> np.ndarray:
        """Return log-probabilities up to a constant in each row, shape (n_rows, n_classes)."""
        return self._scores(*self._terms(opinions))

    @staticmethod
    def mean(scores: np.ndarray) -> np.ndarray:
        """Turn scores into probabilities."""
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    @staticmethod
    def loss(scores: np.ndarray, targets: np.ndarray) -> float:
        """Return the summed loss, whose slope in the scores is ``mean(scores) - targets``."""
        scores = scores - scores.max(axis=1, keepdims=True)
        return float(np.log(np.exp(scores).sum(axis=1)).sum() - (scores * targets).sum())

    def _terms(self, opinions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = np.log((opinions + _SMOOTHING) / (self.centre + _SMOOTHING))
        return logs, (opinions - self.centre).reshape(len(opinions), -1)

    def _scores(self, logs: np.ndarray, shares: np.ndarray) -> np.ndarray:
        regression = shares @ self.matrix.reshape(shares.shape[1], -1)
        return np.einsum("ipk,p->ik", logs, self.weights) + regression + self.intercept


type Stack = LinearStack | LogisticStack
