"""Fluctuation links."""

from typing import ClassVar

import numpy as np
from scipy.special import expit

import tmlekit as tk


class Logistic(tk.Options):
    """Updates on the logit of (mean - low) / (high - low), so predictions stay inside the bounds."""

    bounded: ClassVar[bool] = True

    def forward(self, mean: tk.Floats, bounds: tk.Bounds) -> tk.Floats:
        low, high = bounds
        return np.log((mean - low) / (high - mean))

    def inverse(self, linear: tk.Floats, bounds: tk.Bounds) -> tk.Floats:
        low, high = bounds
        share: tk.Floats = expit(linear)
        return share if bounds == (0, 1) else np.minimum(low + (high - low) * share, high)


class Identity(tk.Options):
    """Updates in the outcome's own units, with no regard for its bounds."""

    bounded: ClassVar[bool] = False

    def forward(self, mean: tk.Floats, bounds: tk.Bounds) -> tk.Floats:
        return mean

    def inverse(self, linear: tk.Floats, bounds: tk.Bounds) -> tk.Floats:
        return linear


class Log(tk.Options):
    """Updates by a factor, so predictions stay positive and have no upper bound: for counts and costs."""

    bounded: ClassVar[bool] = False

    def forward(self, mean: tk.Floats, bounds: tk.Bounds) -> tk.Floats:
        return np.log(mean)

    def inverse(self, linear: tk.Floats, bounds: tk.Bounds) -> tk.Floats:
        with np.errstate(over="ignore"):
            return np.exp(linear)
