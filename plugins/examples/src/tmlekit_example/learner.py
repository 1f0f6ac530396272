"""Probit regression."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pydantic
from scipy.special import ndtr

import tmlekit as tk


@dataclass(frozen=True)
class Fitted:
    centre: tk.Floats
    scale: tk.Floats
    coefficients: tk.Floats
    is_probability: bool

    def predict(self, features: tk.Features) -> tk.Floats:
        linear: tk.Floats = self.coefficients[0] + (features.matrix - self.centre) / self.scale @ self.coefficients[1:]
        return ndtr(linear) if self.is_probability else linear


class ProbitGLM(tk.Options):
    """Probit regression on main terms by Fisher scoring, or least squares for a continuous target."""

    max_iterations: pydantic.PositiveInt = 25

    supports: ClassVar[tk.Supports] = tk.Supports(kinds=tk.ALL_KINDS - {"categorical"}, weights=True)

    def fit(self, task: tk.Task) -> tk.Predictor:
        matrix, y = task.features.matrix, task.target
        centre, scale = matrix.mean(axis=0), np.where(np.ptp(matrix, axis=0) > 0, matrix.std(axis=0), 1.0)
        design = np.column_stack([np.ones(len(y)), (matrix - centre) / scale])
        weights = np.ones(len(y)) if task.weights is None else task.weights
        if task.kind == "continuous":
            return Fitted(centre, scale, _least_squares(design, y, weights), is_probability=False)
        coefficients = np.zeros(design.shape[1])
        for _ in range(self.max_iterations):
            linear = (design @ coefficients).clip(-7, 7)
            mean, slope = ndtr(linear), np.exp(-(linear**2) / 2) / np.sqrt(2 * np.pi)
            step = _least_squares(design, (y - mean) / slope, weights * slope**2 / (mean * (1 - mean)))
            coefficients = coefficients + step
            if np.abs(step).max() < 1e-6:
                break
        return Fitted(centre, scale, coefficients, is_probability=True)


def _least_squares(design: tk.Floats, y: tk.Floats, weights: tk.Floats) -> tk.Floats:
    weighted = design.T * weights
    return np.asarray(np.linalg.lstsq(weighted @ design, weighted @ y)[0], dtype=float)
