"""Standardised designs, and predictors that are linear on a link's scale."""

from dataclasses import dataclass

import numpy as np

import tmlekit as tk

LARGEST_LOGIT = 35.0  # beyond this a probability is 0 or 1 to machine precision


def expit(linear: tk.Floats) -> tk.Floats:
    # NumPy's vectorised exp is several times faster than scipy.special.expit.
    chances: tk.Floats = 1 / (1 + np.exp(np.minimum(-linear, LARGEST_LOGIT)))
    return chances


def softmax(linear: tk.Floats) -> tk.Floats:
    """Class probabilities along the second-to-last axis, with the first class as the baseline at 0."""
    scores = np.concatenate([np.zeros_like(linear[..., :1, :]), linear], axis=-2)
    odds = np.exp(np.maximum(scores - scores.max(axis=-2, keepdims=True), -LARGEST_LOGIT))
    probabilities: tk.Floats = odds / odds.sum(axis=-2, keepdims=True)
    return probabilities


def mean_of(linear: tk.Floats, kind: tk.TargetKind) -> tk.Floats:
    """The inverse of the canonical link, in the shape that a predictor returns."""
    return linear if kind == "continuous" else softmax(linear.T).T if kind == "categorical" else expit(linear)


@dataclass(frozen=True)
class LinearPredictor:
    intercept: tk.Floats
    slopes: tk.Floats  # (columns,), or (columns, classes - 1)
    kind: tk.TargetKind

    def predict(self, features: tk.Features) -> tk.Floats:
        return self.predict_matrix(features.matrix)

    def predict_matrix(self, matrix: tk.Floats) -> tk.Floats:
        return mean_of(matrix @ self.slopes + self.intercept, self.kind)


class Standardised:
    """A row of ones, then each column centred and scaled, so that fits do not depend on units. Constants become 0."""

    def __init__(self, matrix: tk.Floats) -> None:
        size, width = matrix.shape
        self.rows = np.empty((width + 1, size))  # transposed, for fast passes over the data
        self.rows[0] = 1
        self.centre = matrix.sum(axis=0, dtype=float) / size
        centred = np.subtract(matrix.T, self.centre[:, None], out=self.rows[1:])
        spread = np.sqrt(np.vecdot(centred, centred) / size)
        self.factor = 1 / np.where(spread > 1e-13 * np.abs(self.centre), spread, np.inf)
        centred *= self.factor[:, None]

    def predictors(self, coefficients: tk.Floats, kind: tk.TargetKind) -> list[LinearPredictor]:
        """A predictor in the original units for each fold's coefficients."""
        if kind == "categorical":
            coefficients = coefficients.reshape(len(coefficients), -1, len(self.rows))
        slopes = coefficients[..., 1:] * self.factor
        intercepts = coefficients[..., 0] - slopes @ self.centre
        return [LinearPredictor(intercepts[fold], slopes[fold].T, kind) for fold in range(len(slopes))]
