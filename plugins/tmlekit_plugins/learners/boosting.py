"""Gradient-boosted trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.base import TunedLearner, standardised_target
from tmlekit_plugins.learners.mean import Mean

OBJECTIVES = {
    "continuous": "regression",
    "binary": "cross_entropy",
    "fractional": "cross_entropy",
    "categorical": "multiclass",
}
ROUNDS_PER_CHECK = 5


@dataclass(frozen=True)
class Trees:
    booster: Any
    rounds: int
    centre: float
    scale: float

    def predict(self, features: tk.Features) -> tk.Floats:
        predictions: tk.Floats = self.booster.predict(features.matrix, num_iteration=self.rounds, num_threads=1)
        return self.centre + self.scale * predictions


class LightGBM(TunedLearner):
    """LightGBM, stopped at the round with the least held-out risk over all folds."""

    learning_rate: pydantic.PositiveFloat = 0.1
    num_leaves: int = pydantic.Field(default=8, ge=2)
    min_data_in_leaf: pydantic.PositiveInt | None = None
    """By default 20, and fewer in a small table."""
    max_rounds: pydantic.PositiveInt = 500
    patience: pydantic.PositiveInt = 15
    """Rounds without a gain before it stops."""
    parameters: dict[str, Any] = pydantic.Field(default_factory=dict)
    """Any other parameters of LightGBM."""

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        import lightgbm

        matrix = folded.task.features.matrix
        if (matrix == matrix[0]).all():
            return tk.cross_fit(Mean(), folded).predictors
        folded, centre, scale = standardised_target(folded)
        task, parameters = folded.task, self._parameters(folded.task)
        weights = None if task.weights is None else task.weights / task.weights.mean()
        # Binning looks at the features alone, so it is done once.
        binned = lightgbm.Dataset(matrix, task.target, weight=weights, params=parameters).construct()

        def start(fold: int) -> Any:
            def part(rows: tk.Indices) -> Any:
                return binned.subset(rows.tolist()).construct().set_label(folded.target(fold)[rows])

            booster = lightgbm.Booster(parameters, part((folded.fold != fold).nonzero()[0]))
            return booster.add_valid(part(rows), "held out") if len(rows := folded.held_out[fold]) else booster

        def advance(booster: Any) -> float:
            for _ in range(ROUNDS_PER_CHECK):
                booster.update()
            return float(sum(scores[2] for scores in booster.eval_valid()[:1]))

        boosters = task.workers.map(start, range(folded.count))
        shares = np.bincount(folded.fold, weights, minlength=folded.count)
        best, least = 0, np.inf
        for rounds in range(ROUNDS_PER_CHECK, self.max_rounds + ROUNDS_PER_CHECK, ROUNDS_PER_CHECK):
            risk = float(shares @ task.workers.map(advance, boosters))
            if risk < least * (1 - 1e-4):
                best, least = min(rounds, self.max_rounds), risk
            if rounds - best >= self.patience:
                break
        return [Trees(booster.free_dataset(), best, centre, scale) for booster in boosters]

    def _parameters(self, task: tk.Task) -> dict[str, Any]:
        return {
            "objective": OBJECTIVES[task.kind],
            "num_class": task.classes or 1,
            "learning_rate": self.learning_rate,
            "num_leaves": self.num_leaves,
            "min_data_in_leaf": self.min_data_in_leaf or int(np.clip(len(task.target) // 20, 2, 20)),
            "lambda_l2": 1.0,
            "max_bin": 63,
            "min_data_in_bin": 1,
            "feature_pre_filter": False,
            "enable_bundle": False,
            "seed": task.seed % 2**31,
            "deterministic": True,
            "force_row_wise": True,
            "num_threads": 1,
            "verbosity": -1,
        } | self.parameters
