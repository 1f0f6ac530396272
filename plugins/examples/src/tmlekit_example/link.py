"""The probit link."""

from typing import ClassVar

import numpy as np
from scipy.special import ndtr, ndtri

import tmlekit as tk


class Probit(tk.Options):
    """Updates on the normal quantile of (mean - low) / (high - low).

    The probit likelihood's own score is not the one that targeting needs, which is why a link gives only its two maps.
    """

    bounded: ClassVar[bool] = True

    def forward(self, mean: tk.Floats, bounds: tk.Bounds) -> tk.Floats:
        low, high = bounds
        return ndtri((mean - low) / (high - low))

    def inverse(self, linear: tk.Floats, bounds: tk.Bounds) -> tk.Floats:
        low, high = bounds
        return np.minimum(low + (high - low) * ndtr(linear), high)
