"""The Super Learner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.base import TunedLearner, workers_for_nesting
from tmlekit_plugins.numerics.losses import Loss, Risk, convex_weights, evened


@dataclass(frozen=True)
class Mixture:
    members: Sequence[tuple[float, tk.Predictor]]
    report: tk.LearnerReport

    def predict(self, features: tk.Features) -> tk.Floats:
        parts = [weight * np.asarray(predictor.predict(features), dtype=float) for weight, predictor in self.members]
        mixture: tk.Floats = sum(parts[1:], parts[0])
        return mixture


class SuperLearner(TunedLearner):
    """The mixture of a library's candidates that has the least held-out risk."""

    library: tuple[tk.AnyLearner, ...] = pydantic.Field(
        default=("lasso", "adaptive_basis", "lightgbm"), min_length=1, validate_default=True
    )
    """The candidates."""
    method: Literal["convex", "best"] = "convex"
    """Weights on the simplex, or the single best candidate."""
    loss: Loss | None = None
    """By default squared error for a continuous target, and log loss for any other."""
    nested: bool = False
    """Learn the weights inside each fold, from inner folds, instead of once from the pooled held-out predictions."""
    slack: pydantic.NonNegativeFloat = 0.0
    """The share of risk, times sqrt(rows), given up for more equal weights, which depend less on the folds."""

    @property
    def description(self) -> str | dict[str, str]:
        return self._in_words(self.library)

    def _in_words(self, library: Sequence[tk.Learner]) -> str:
        how = "the best, by cross-validation, of" if self.method == "best" else "a Super Learner of"
        return f"{how} {tk.in_words([tk.description_of(candidate) for candidate in library])}"

    @property
    def supports(self) -> tk.Supports:
        supports = tk.Supports.of(*self.library)
        return replace(supports, kinds=supports.kinds - {"continuous"}) if self.loss == "log" else supports

    def fit(self, task: tk.Task) -> tk.Predictor:
        return self._stack(task.with_inner_folds())[-1]

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        if self.nested:
            return folded.task.workers.map(lambda fold: tk.fit_task(self, folded.training(fold)), range(folded.count))
        return self._stack(folded)

    def _library_for(self, task: tk.Task) -> Sequence[tk.Learner]:
        return self.library

    def _stack(self, folded: tk.FoldedTask) -> list[Mixture]:
        listed = self._library_for(folded.task)
        library = [candidate for learner in listed for candidate in getattr(learner, "candidates", [learner])]
        names = _numbered([tk.name_of(learner) for learner in library])
        # Side by side, one candidate's folds fill the cores while another prepares its data.
        attempts = workers_for_nesting(folded.task).map(lambda learner: _attempt(learner, folded), library)
        failures = [attempt for attempt in attempts if isinstance(attempt, str)]
        done = {name: attempt for name, attempt in zip(names, attempts, strict=True) if not isinstance(attempt, str)}
        fits, predictions = {name: fit for name, (fit, _) in done.items()}, [held_out for _, held_out in done.values()]
        if not fits:
            raise tk.PluginError("Every candidate of the stack failed." + "".join(f"\n- {cause}" for cause in failures))

        risk = Risk(folded.task, self.loss)
        risks, matrix = [risk(row) for row in predictions], np.array(predictions)
        if self.method == "best":
            weights = np.eye(len(risks))[np.argmin(risks)]
        else:
            # What a pooled model gives up, it gives up at every step, and the cumulative weight adds that up.
            slack = self.slack / len(folded.fold) ** 0.5 / folded.task.pooled_steps
            weights = evened(convex_weights(matrix, risk), matrix, risk, slack)
        fitted = dict(zip(fits, zip(weights.tolist(), risks, strict=True), strict=True))
        rows = [(name, *fitted.get(name, (0.0, np.nan))) for name in names]
        report = tk.LearnerReport(
            [{"learner": name, "weight": weight, "risk": own, "loss": risk.loss} for name, weight, own in rows],
            [f"A candidate was left out of the stack. {cause}" for cause in failures]
            + [warning for fit in fits.values() for warning in fit.report.warnings],
        )
        kept = [(weight, fit) for weight, fit in zip(weights.tolist(), fits.values(), strict=True) if weight > 0]
        return [
            Mixture([(weight, fit.predictors[fold]) for weight, fit in kept], report) for fold in range(folded.count)
        ]


class PropensitySuperLearner(SuperLearner):
    """The mixture with about the least held-out risk. The default library's weights get some slack."""

    library: tuple[tk.AnyLearner, ...] = pydantic.Field(
        default=(
            "lasso",
            {"name": "adaptive_basis", "paired_folds": True},
            {"name": "lightgbm", "paired_folds": "auto"},
        ),
        min_length=1,
        validate_default=True,
    )
    shift_library: tuple[tk.AnyLearner, ...] = ()
    """Candidates for the weights of a shift, if they differ. With the default library, trees added to ``balancing``."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _steady_the_default(cls, options: Any) -> Any:
        if not isinstance(options, dict) or "library" in options:
            return options
        # A classifier's noise does not shrink with the shift, and would swamp a ratio near 1.
        return {"slack": 0.2, "shift_library": [{"name": "lightgbm", "start": "balancing"}], **options}

    @property
    def description(self) -> dict[str, str]:
        usual = self._in_words(self.library)
        shifts = self._in_words(self.shift_library) if self.shift_library else usual
        return {"": usual, "treatment": usual, "observed": usual, "shift": shifts}

    @property
    def supports(self) -> tk.Supports:
        return replace(tk.Supports.of(*self.library, *self.shift_library), kinds=super().supports.kinds)

    def _library_for(self, task: tk.Task) -> Sequence[tk.Learner]:
        return self.shift_library if task.is_shift and self.shift_library else self.library

    @property
    def pools_steps(self) -> bool:
        """The default library can tell steps apart by itself, and names no column, so one fit can serve them all."""
        return "library" not in self.model_fields_set


class OutcomeSuperLearner(SuperLearner):
    """The mixture with the least held-out risk. By default no candidate shrinks the main terms.

    Shrinking a confounder in both models biases the estimate, and the propensity gains more from it.
    """

    library: tuple[tk.AnyLearner, ...] = pydantic.Field(
        default=("glm", {"name": "lightgbm", "start": {"name": "adaptive_basis", "paired_folds": "auto"}}),
        min_length=1,
        validate_default=True,
    )


def _attempt(learner: tk.Learner, folded: tk.FoldedTask) -> tuple[tk.CrossFit, tk.Floats] | str:
    """A candidate's fit and held-out predictions, or why it failed."""
    try:
        fit = tk.cross_fit(learner, folded)
        return fit, fit.predict_held_out().ravel()
    except tk.TmlekitError as error:
        return str(error)


def _numbered(names: list[str]) -> list[str]:
    return [name if names.count(name) == 1 else f"{name} {names[: i + 1].count(name)}" for i, name in enumerate(names)]
