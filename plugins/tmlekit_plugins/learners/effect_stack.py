"""The default last stage of conditional effects: a blend of learners, for a target that is mostly noise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.base import TunedLearner, workers_for_nesting
from tmlekit_plugins.learners.mean import Mean
from tmlekit_plugins.learners.stack import Mixture

PULL = 2.0  # toward equal weights: missing them by 1 costs as much as this many rows' squared errors
LIBRARY = (
    "ridge",
    {"name": "adaptive_basis", "main_terms": "selected"},
    {
        "name": "random_forest",
        "trees": 40,
        "min_leaf": 20,
        "feature_share": 1,
        "row_share": 0.25,
        "max_leaves": 31,
        "min_gain": 6,
    },
)


class EffectStack(TunedLearner):
    """The mean, plus a multiple of each candidate's departure from it, by non-negative least squares.

    The multiples need not sum to one, so the blend can flatten all candidates, or undo their shrinkage. Each fold's
    come from the other folds' held-out predictions, so that no row's own noise chooses its blend.
    """

    library: tuple[tk.AnyLearner, ...] = pydantic.Field(default=LIBRARY, min_length=1, validate_default=True)
    """The candidates."""
    start: tk.AnyLearner | None = None
    """One more. For conditional effects, it is the difference between the outcome model's predictions."""

    @property
    def supports(self) -> tk.Supports:
        supports = tk.Supports.of(*self._candidates)
        return replace(supports, kinds=supports.kinds & {"continuous"})

    @property
    def _candidates(self) -> tuple[tk.Learner, ...]:
        return self.library if self.start is None else (self.start, *self.library)

    def starting_from(self, learner: tk.Learner) -> "EffectStack":
        """The same stack, with this as its ``start``."""
        return self.replace(start=learner)

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        task = folded.task
        mean, *fits = workers_for_nesting(task).map(
            lambda learner: tk.cross_fit(learner, folded), (Mean(), *self._candidates)
        )
        level = mean.predict_held_out()
        departures = np.array([fit.predict_held_out() - level for fit in fits]).T
        root = np.ones(len(level)) if task.weights is None else np.sqrt(task.weights)
        residuals = root * (task.target - level)
        scale = np.sqrt(np.mean(residuals**2)) or 1.0
        departures, residuals = departures * (root / scale)[:, None], residuals / scale

        training = (folded.fold != fold for fold in range(folded.count))
        by_fold = np.array([_multiples(departures[rows], residuals[rows]) for rows in training])
        shown = zip(self._candidates, by_fold.mean(axis=0).tolist(), strict=True)
        report = tk.LearnerReport(
            [{"learner": tk.name_of(learner), "weight": weight} for learner, weight in shown],
            [warning for fit in fits for warning in fit.report.warnings],
        )
        blends = []
        for fold, multiples in enumerate(by_fold.tolist()):
            members = zip([1 - sum(multiples), *multiples], [mean, *fits], strict=True)
            blends.append(Mixture([(weight, fit.predictors[fold]) for weight, fit in members if weight], report))
        return blends


def _multiples(departures: tk.Floats, residuals: tk.Floats) -> tk.Floats:
    """The b >= 0 that minimises |residuals - departures b|^2 + PULL |b - 1 / candidates|^2."""
    from scipy.optimize import nnls

    count = departures.shape[1]
    design = np.vstack([departures, np.sqrt(PULL) * np.eye(count)])
    multiples: tk.Floats = nnls(design, np.r_[residuals, np.full(count, np.sqrt(PULL) / count)])[0]
    return multiples
