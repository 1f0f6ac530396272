"""An estimand as arithmetic on means, with its gradient for the delta method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import OptionError


@dataclass(frozen=True)
class Formula:
    operation: Literal["mean", "sum", "ratio", "odds_ratio", "function"]
    parts: tuple[Formula, ...] = ()
    mean: int = -1  # for "mean": its position among the plan's means
    coefficients: tuple[float, ...] = ()  # for "sum"
    constant: float = 0.0
    function: Callable[..., float] | None = None

    @property
    def log_scale(self) -> bool:
        return self.operation in ("ratio", "odds_ratio")

    @property
    def is_difference_of_means(self) -> bool:
        return self.coefficients == (1, -1) and all(part.operation == "mean" for part in self.parts)

    def evaluate(self, means: Floats) -> tuple[float, Floats]:
        """The value and its gradient in the means, on the log scale for ratios."""
        if self.operation == "mean":
            gradient = np.zeros(len(means))
            gradient[self.mean] = 1
            return means[self.mean], gradient
        values, gradients = np.empty(len(self.parts)), np.empty((len(self.parts), len(means)))
        for index, part in enumerate(self.parts):
            values[index], gradients[index] = part.evaluate(means)
            if part.log_scale:
                values[index] = np.exp(values[index])
                gradients[index] *= values[index]
        value, slopes = self._apply(values, gradients, means)
        return value, slopes @ gradients

    def _apply(self, values: Floats, gradients: Floats, means: Floats) -> tuple[float, Floats]:
        if self.operation == "sum":
            slopes = np.array(self.coefficients, dtype=float)
            return self.constant + float(slopes @ values), slopes
        if self.operation == "function":
            # A difference that happens to be near 0 needs a step that its rounding error does not swallow.
            sizes = np.maximum(np.abs(values), 1e-4 * np.abs(gradients) @ np.abs(means))
            steps = np.diag(1e-6 * np.where(sizes == 0, 1.0, sizes))
            differences = [self._call(values + step) - self._call(values - step) for step in steps]
            return self._call(values), np.array(differences) / (2 * np.diag(steps))
        if self.operation == "ratio":
            return np.log(values[0] / values[1]), np.array([1, -1]) / values
        logits = np.log(values) - np.log1p(-values)
        return logits[0] - logits[1], np.array([1, -1]) / (values * (1 - values))

    def _call(self, values: Floats) -> float:
        if self.function is None:
            raise OptionError("A saved result does not hold the code of a tk.Function. Fit again to retarget it.")
        try:
            return float(self.function(*values))
        except Exception as error:
            raise OptionError(f"A tk.Function must return one number, but raised {error!r} at {values}.") from error
