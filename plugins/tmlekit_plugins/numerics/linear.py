"""Standardised designs, and predictors that are linear on a link's scale."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

import tmlekit as tk

LARGEST_LOGIT = 35.0  # beyond this a probability is 0 or 1 to machine precision
BLOCK_CELLS = 1 << 17  # a pass works on blocks of rows that stay in the processor's cache
KEPT_CELLS = 1 << 22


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
    """A row of ones, then each column centred and scaled, so that fits do not depend on units. Constants become 0.

    It is stored transposed and read in blocks. A large table's blocks are made when asked for, which saves a copy.
    """

    def __init__(self, matrix: Any) -> None:
        self.size, self.width = len(matrix), matrix.shape[1] + 1
        self._columns = matrix.T
        length = max(2048, BLOCK_CELLS // self.width)
        self.cuts = [slice(start, start + length) for start in range(0, self.size, length)]
        self.centre = np.add.reduce(self._columns, axis=1, dtype=float) / self.size
        self._kept = [self._centred(cut) for cut in self.cuts] if matrix.size <= KEPT_CELLS else None
        squares = sum(np.vecdot(block, block) for block in self._kept or map(self._centred, self.cuts))
        spread = np.sqrt(np.asarray(squares)[1:] / self.size)
        self.factor = 1 / np.where(spread > 1e-13 * np.abs(self.centre), spread, np.inf)
        for block in self._kept or ():
            block[1:] *= self.factor[:, None]

    def blocks(self) -> Iterable[tuple[slice, tk.Floats]]:
        """Each block's rows, and its values with shape (width, rows)."""
        return zip(self.cuts, self._kept or map(self.rows, self.cuts), strict=True)

    def rows(self, cut: slice) -> tk.Floats:
        block = self._centred(cut)
        block[1:] *= self.factor[:, None]
        return block

    def _centred(self, cut: slice) -> tk.Floats:
        columns = self._columns[:, cut]
        block = np.empty((self.width, columns.shape[1]))
        block[0] = 1
        np.subtract(columns, self.centre[:, None], out=block[1:])
        return block

    def predictors(self, coefficients: tk.Floats, kind: tk.TargetKind) -> list[LinearPredictor]:
        """A predictor in the original units for each fold's coefficients."""
        if kind == "categorical":
            coefficients = coefficients.reshape(len(coefficients), -1, self.width)
        slopes = coefficients[..., 1:] * self.factor
        intercepts = coefficients[..., 0] - slopes @ self.centre
        return [LinearPredictor(intercepts[fold], slopes[fold].T, kind) for fold in range(len(slopes))]
