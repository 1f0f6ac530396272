"""The learner that ignores its features."""

from typing import ClassVar

import numpy as np

import tmlekit as tk
from tmlekit_plugins.learners.base import EVERYTHING


class Mean(tk.Options):
    """The target's weighted mean, or the share of each class."""

    supports: ClassVar[tk.Supports] = EVERYTHING

    def fit(self, task: tk.Task) -> tk.Predictor:
        target = task.target[:, None] == np.arange(task.classes) if task.kind == "categorical" else task.target
        return tk.Constant(np.average(target, axis=0, weights=task.weights))
