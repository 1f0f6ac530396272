"""The learner that ignores its features."""

from typing import ClassVar

import numpy as np

import tmlekit as tk
from tmlekit_plugins.learners.base import EVERYTHING, target_columns


class Mean(tk.Options):
    """The target's weighted mean, or the share of each class."""

    description: ClassVar[dict[str, str]] = {"treatment": "each arm's share of the rows"}
    supports: ClassVar[tk.Supports] = EVERYTHING
    excused: ClassVar[dict[str, str]] = {"learns_a_signal": "it ignores the features by design"}

    def fit(self, task: tk.Task) -> tk.Predictor:
        return tk.Constant(np.average(target_columns(task), axis=0, weights=task.weights))
