"""Give each row the coordinates in which a rule measures distances."""

from typing import NamedTuple

import numpy as np

from .._numerics.scaling import centre_and_scale, log_tails, rescale


class Rows(NamedTuple):
    """Training rows or queries, after embedding."""

    #: (n_rows, n_columns): the scaled inputs, if the rule uses them, then the scaled predictions.
    points: np.ndarray
    #: (n_rows, n_estimators, n_outputs): the base predictions, unscaled.
    predictions: np.ndarray


class Embedding:
    """Centres and scales of the inputs and base predictions, learned from the training rows.

    Parameters
    ----------
    inputs : ndarray of shape (n_rows, n_inputs)
        With no columns, the embedding ignores the inputs of queries too.
    predictions : ndarray of shape (n_rows, n_estimators, n_outputs)
    targets : ndarray of shape (n_rows, n_outputs)
    standardize : bool
        Divide inputs and numeric predictions by a robust standard deviation.
    compress : bool
        Apply `log_tails` to the coordinates.
    euclidean : bool
        Scale class probabilities so that two different labels are at Euclidean distance 1.
    """

    def __init__(
        self,
        inputs: np.ndarray,
        predictions: np.ndarray,
        targets: np.ndarray,
        standardize: bool = False,
        compress: bool = False,
        euclidean: bool = True,
    ) -> None:
        self.n_inputs, self.compress = inputs.shape[1], compress
        centre, scale = centre_and_scale(inputs)
        self.input_scaling = centre, scale if standardize else np.ones_like(scale)
        centre, scale = centre_and_scale(predictions.reshape(len(predictions), -1))
        if standardize and targets.shape[1] == 1:
            # At least the scale of y, or a nearly constant estimator's noise would be magnified.
            scale = np.maximum(scale, np.nan_to_num(centre_and_scale(targets)[1], posinf=0.0))
        else:
            scale[:] = np.sqrt(2) if euclidean and targets.shape[1] > 2 else 1
        self.prediction_scaling = centre, scale

    def __call__(self, inputs: np.ndarray, predictions: np.ndarray) -> Rows:
        points = self._scaled(inputs[:, : self.n_inputs], *self.input_scaling)
        return Rows(np.hstack([points, self.prediction_points(predictions)]), predictions)

    def prediction_points(self, predictions: np.ndarray) -> np.ndarray:
        """Return the base predictions' coordinates. Of two classes, the second is enough."""
        points = self._scaled(predictions.reshape(len(predictions), -1), *self.prediction_scaling)
        return points[:, 1::2] if predictions.shape[2] == 2 else points

    def _scaled(self, values: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
        scaled = rescale(values, centre, scale)
        return log_tails(scaled) if self.compress else scaled


class LabelEmbedding(Embedding):
    """One-hot coordinates of each classifier's most probable label."""

    def prediction_points(self, predictions: np.ndarray) -> np.ndarray:
        labels = most_probable(predictions)[..., None] == np.arange(predictions.shape[2])
        return labels.reshape(len(labels), -1).astype(np.float64)


def most_probable(probabilities: np.ndarray) -> np.ndarray:
    """Return the argmax over classes. A tie, to within rounding error, goes to the first class."""
    return (probabilities >= probabilities.max(axis=-1, keepdims=True) - 1e-12).argmax(axis=-1)
