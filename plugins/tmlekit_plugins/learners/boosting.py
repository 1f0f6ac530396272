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
    Pairing,
    TunedLearner,
    class_by_class,
    merged_folds,
    pairs_folds,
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
PILOT_SHARE = 0.4  # of the folds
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


class _Run:
    """One fold's booster, with its held-out risk at each check so far."""

    def __init__(self, booster: Any, verbosity: int) -> None:
        self.booster, self._verbosity = booster, verbosity
        self._risks: dict[int, float] = {}

    def risk_after(self, rounds: int) -> float:
        if rounds not in self._risks:
            # LightGBM keeps its log level by thread, so a new thread would print to stdout.
            self.booster.reset_parameter({"verbosity": self._verbosity})
            for _ in range(rounds - max(self._risks, default=0)):
                self.booster.update()
            self._risks[rounds] = float(sum(scores[2] for scores in self.booster.eval_valid()[:1]))
        return self._risks[rounds]


def _pooled_risk(runs: Sequence[_Run], rounds: int, shares: tk.Floats, task: tk.Task) -> float:
    """The held-out risk of the first folds, which these runs belong to, after so many rounds."""
    return float(shares[: len(runs)] @ task.workers.map(lambda run: run.risk_after(rounds), runs))


def _pilot_folds(folded: tk.FoldedTask) -> int:
    """How many folds try trees first. One is enough for a target that is smooth."""
    if not len(folded.held_out[0]):
        return 0
    return 1 if folded.task.is_pseudo_outcome else int(PILOT_SHARE * folded.count)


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
    paired_folds: Pairing = False
    """From ten folds on, fit once for each pair of folds, which halves the time; with "auto", from 4,000 rows."""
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
        if not pairs_folds(self.paired_folds, folded):
            return self._fit(folded)
        # These are not the pairs of `adaptive_basis`, so a stack of both misses no partner's rows altogether.
        pair_of = np.arange(folded.count) % ((folded.count + 1) // 2)
        by_pair = self._fit(merged_folds(folded, pair_of))
        return [by_pair[pair] for pair in pair_of.tolist()]

    def _fit(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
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

        def begin(fold: int) -> _Run:
            linear = None if first is None else _linear(first.predict(fold, features), task.kind, centre, scale)

            def part(rows: tk.Indices) -> Any:
                subset = binned.subset(rows.tolist()).construct()
                if len(standard.targets) > 1:  # otherwise it has the table's labels already
                    subset.set_label(standard.target(fold)[rows])
                return subset if linear is None else subset.set_init_score(linear[rows])

            booster = lightgbm.Booster(parameters, part((folded.fold != fold).nonzero()[0]))
            if len(rows := folded.held_out[fold]):
                booster.add_valid(part(rows), "held out")
            return _Run(booster, parameters["verbosity"])

        shares = np.bincount(folded.fold, weights, minlength=folded.count).astype(float)
        pilots = 0 if first is None else _pilot_folds(folded)
        runs = task.workers.map(begin, range(pilots))
        if first is not None and pilots:
            # Trees seldom improve on a start, and a few folds are enough to show it.
            before, after = (_pooled_risk(runs, rounds, shares, task) for rounds in (0, ROUNDS_PER_CHECK))
            least_gain = LEAST_FIRST_GAIN / len(folded.held_out[0]) if task.is_pseudo_outcome else 0
            if after >= before * (1 - least_gain):
                return first.predictors
        runs += task.workers.map(begin, range(pilots, folded.count))
        best, least = 0, np.inf if first is None else _pooled_risk(runs, 0, shares, task)
        for rounds in range(ROUNDS_PER_CHECK, self.max_rounds + ROUNDS_PER_CHECK, ROUNDS_PER_CHECK):
            risk = _pooled_risk(runs, rounds, shares, task)
            if risk < least * (1 - (1e-4 if best else LEAST_FIRST_GAIN / len(matrix))):
                best, least = min(rounds, self.max_rounds), risk
            if rounds - best >= min(self.patience, best + ROUNDS_PER_CHECK):
                break
        if first is not None and best == 0:
            return first.predictors
        starts = [None] * folded.count if first is None else first.predictors
        return [
            Trees(run.booster.free_dataset(), best, centre, scale, task.kind, start)
            for run, start in zip(runs, starts, strict=True)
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
            "bin_construct_sample_cnt": int(np.clip(len(task.target) // 3, 2_000, 200_000)),
            "feature_pre_filter": False,
            "enable_bundle": False,
            "use_missing": False,
            "seed": task.seed % 2**31,
            "deterministic": True,
            "force_row_wise": True,
            "num_threads": 1,
            "verbosity": -1,
        } | (under_main_names(self.parameters) if self.parameters else {})
