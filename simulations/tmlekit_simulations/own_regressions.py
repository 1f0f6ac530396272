"""Lets a scenario's right and wrong models reach a method that fits regressions of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

import tmlekit as tk


@dataclass(frozen=True)
class SeeingOnly:
    """A method whose regressions see the columns of the outcome's model, or of the propensity's."""

    method: Any
    outcome: Sequence[Any]
    propensity: Sequence[Any]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "method":  # as while it is unpickled
            raise AttributeError(name)
        return getattr(self.method, name)

    @property
    def label(self) -> str:
        return tk.name_of(self.method)

    def estimate(self, task: tk.MethodTask) -> Sequence[tk.MeanEstimate]:
        own = _Task(**{each.name: getattr(task, each.name) for each in fields(task)}, columns=self)
        means = list(self.method.estimate(own))
        if own.uses == {"read"} and set(self.outcome) != set(self.propensity):
            raise tk.OptionError(
                f"The method {self.label} fits its own models to `task.features()`, so a wrong outcome model cannot "
                "be told from a wrong propensity. Fit them by `task.regress`, or ask for an outcome model's features "
                "with `with_treatment=True`."
            )
        return means


@dataclass(frozen=True, eq=False, kw_only=True)
class _Task(tk.MethodTask):
    columns: SeeingOnly
    uses: set[str] = field(default_factory=set)  # of the features without the treatment, which may serve either model

    def features(self, step: int = 0, *, with_treatment: bool = False) -> tk.Features:
        features = super().features(step, with_treatment=with_treatment)
        if with_treatment:
            return features.select(self.columns.outcome)
        self.uses.add("read")
        return features.select([*self.columns.outcome, *self.columns.propensity])

    def regress(
        self, learner: tk.Learner, inputs: Any, target: tk.Floats, kind: tk.TargetKind, **options: Any
    ) -> tk.Floats:
        if isinstance(inputs, tk.Features):
            self.uses.add("regressed")
            is_propensity = self._is_about_treatment(target, options.get("step", 0))
            inputs = inputs.select(self.columns.propensity if is_propensity else self.columns.outcome)
        return super().regress(learner, inputs, target, kind, **options)

    def _is_about_treatment(self, target: tk.Floats, step: int) -> bool:
        """Whether the target says only which treatment each row had, and whether it stayed observed."""
        received, observed = self.sample.received[step], self.sample.steps[step].observed
        known = np.column_stack([observed] if received is None else [observed, received]).astype(float)
        kinds = len(np.unique(known, axis=0))
        if kinds == len(known):  # a dose tells every row apart
            return any(np.array_equal(target, column) for column in known.T)
        return len(np.unique(np.column_stack([known, target]), axis=0)) == kinds
