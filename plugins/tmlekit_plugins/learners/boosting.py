"""Gradient-boosted trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import call
from typing import Any, Self

import numpy as np
import pydantic
from scipy.special import logit

import tmlekit as tk
from tmlekit_plugins.learners.base import (
    EVERYTHING,
    TunedLearner,
    class_by_class,
    standardised_target,
    workers_for_nesting,
)
from tmlekit_plugins.learners.boosting_parameters import under_main_names
from tmlekit_plugins.learners.mean import Mean
from tmlekit_plugins.numerics.linear import mean_of

OBJECTIVES = {
    "continuous": "regression",
    "binary": "cross_entropy",
    "fractional": "cross_entropy",
    "categorical": "multiclass",
}
ROUNDS_PER_CHECK = 5
LEAST_FIRST_GAIN = 2.0  # in rows' worth of risk: less than this over a starting fit is chance


@dataclass(frozen=True)
class Trees:
    booster: Any
    rounds: int
    centre: float
    scale: float
    kind: tk.TargetKind
    start: tk.Predictor | None

    def predict(self, features: tk.Features) -> tk.Floats:
        if self.start is None:
            return self.centre + self.scale * self._trees(features.matrix, raw=False)
        linear = _linear(self.start.predict(features), self.kind, self.centre, self.scale)
        return self.centre + self.scale * mean_of(linear + self._trees(features.matrix, raw=True), self.kind)

    def _trees(self, matrix: tk.Floats, raw: bool) -> tk.Floats:
        return np.asarray(self.booster.predict(matrix, num_iteration=self.rounds, raw_score=raw, num_threads=1))


def _linear(means: tk.Floats, kind: tk.TargetKind, centre: float, scale: float) -> tk.Floats:
    """Predictions on the scale on which trees are added."""
    return (means - centre) / scale if kind == "continuous" else np.asarray(logit(means.clip(1e-6, 1 - 1e-6)))


class LightGBM(TunedLearner):
    """LightGBM, stopped at the round with the least held-out risk over all folds."""

    start: tk.AnyLearner | None = None
    """A learner whose fit the trees start from, and improve on only if they can."""
    learning_rate: pydantic.PositiveFloat = 0.25
    """The share of each tree that is added."""
    num_leaves: int = pydantic.Field(default=4, ge=2)
    """The most leaves in a tree."""
    min_data_in_leaf: pydantic.PositiveInt | None = None
    """By default 20, and fewer in a small table."""
    max_rounds: pydantic.PositiveInt = 500
    """The most trees."""
    patience: pydantic.PositiveInt = 5
    """Rounds without a gain before it stops."""
    parameters: dict[str, Any] = pydantic.Field(default_factory=dict)
    """Other parameters of LightGBM's trees, under any of their names. One that could have no effect is refused."""

    @pydantic.model_validator(mode="after")
    def _check_parameters(self) -> Self:
        if self.parameters:
            for name in under_main_names(self.parameters).keys() & self.model_fields_set:
                if getattr(self, name) != type(self).model_fields[name].default:
                    raise ValueError(f"`{name}` is set both as an option and in `parameters`")
        return self

    @property
    def label(self) -> str:
        return "lightgbm" if self.start is None else f"{tk.name_of(self.start)} + lightgbm"

    @property
    def description(self) -> str:
        return "lightgbm" if self.start is None else f"lightgbm started from {tk.description_of(self.start)}"

    @property
    def supports(self) -> tk.Supports:
        return EVERYTHING if self.start is None else tk.Supports.of(self.start)

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        import lightgbm

        features, matrix = folded.task.features, folded.task.features.matrix
        if (matrix == matrix[0]).all():
            return tk.cross_fit(Mean(), folded).predictors
        if self.start is not None and folded.task.kind == "categorical":
            return class_by_class(self, folded)
        standard, centre, scale = standardised_target(folded)
        task, parameters = standard.task, self._parameters(folded.task)
        weights = None if task.weights is None else task.weights / task.weights.mean()
        # Binning looks at the features alone, so it is done once. It uses one core, and the start fills the others.
        binned = lightgbm.Dataset(matrix, task.target, weight=weights, params=parameters)
        jobs: list[Any] = [binned.construct, lambda: None if self.start is None else tk.cross_fit(self.start, folded)]
        first: tk.CrossFit | None = workers_for_nesting(task).map(call, jobs)[1]

        def begin(fold: int) -> Any:
            linear = None if first is None else _linear(first.predict(fold, features), task.kind, centre, scale)

            def part(rows: tk.Indices) -> Any:
                subset = binned.subset(rows.tolist()).construct().set_label(standard.target(fold)[rows])
                return subset if linear is None else subset.set_init_score(linear[rows])

            booster = lightgbm.Booster(parameters, part((folded.fold != fold).nonzero()[0]))
            return booster.add_valid(part(rows), "held out") if len(rows := folded.held_out[fold]) else booster

        def advance(booster: Any, rounds: int = ROUNDS_PER_CHECK) -> float:
            # LightGBM keeps its log level by thread, so a new thread would print to stdout.
            booster.reset_parameter({"verbosity": parameters["verbosity"]})
            for _ in range(rounds):
                booster.update()
            return float(sum(scores[2] for scores in booster.eval_valid()[:1]))

        if first is not None and task.is_pseudo_outcome and (size := len(folded.held_out[0])):
            # Trees seldom improve on a start whose target is smooth, and one fold is enough to show it.
            pilot = begin(0)
            if advance(pilot, 0) * (1 - LEAST_FIRST_GAIN / size) <= advance(pilot):
                return first.predictors
        boosters = task.workers.map(begin, range(folded.count))
        shares = np.bincount(folded.fold, weights, minlength=folded.count)
        best, least = 0, np.inf if first is None else float(shares @ [advance(booster, 0) for booster in boosters])
        for rounds in range(ROUNDS_PER_CHECK, self.max_rounds + ROUNDS_PER_CHECK, ROUNDS_PER_CHECK):
            risk = float(shares @ task.workers.map(advance, boosters))
            if risk < least * (1 - (1e-4 if best else LEAST_FIRST_GAIN / len(matrix))):
                best, least = min(rounds, self.max_rounds), risk
            if rounds - best >= min(self.patience, best + ROUNDS_PER_CHECK):
                break
        if first is not None and best == 0:
            return first.predictors
        starts = [None] * folded.count if first is None else first.predictors
        return [
            Trees(b.free_dataset(), best, centre, scale, task.kind, s) for b, s in zip(boosters, starts, strict=True)
        ]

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
            "use_missing": False,
            "seed": task.seed % 2**31,
            "deterministic": True,
            "force_row_wise": True,
            "num_threads": 1,
            "verbosity": -1,
        } | (under_main_names(self.parameters) if self.parameters else {})
