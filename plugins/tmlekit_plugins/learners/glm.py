"""Generalised linear models."""

from collections.abc import Sequence
from typing import ClassVar

import tmlekit as tk
from tmlekit_plugins.learners.base import EVERYTHING
from tmlekit_plugins.numerics.newton import fit_glm


class GLM(tk.Options):
    """Unpenalised least squares, logistic or multinomial regression on main terms."""

    supports: ClassVar[tk.Supports] = EVERYTHING

    def fit(self, task: tk.Task) -> tk.Predictor:
        return self.fit_folds(task.as_one_fold())[0]

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        return fit_glm(folded.task.features.matrix, folded)
