"""Incremental interventions (Kennedy, 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from numbers import Real

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import OptionError
from tmlekit.data.treatment import require_reference
from tmlekit.estimands.assignment import Assignment, OfPropensity
from tmlekit.estimands.decision import Decision
from tmlekit.estimands.planner import Planner
from tmlekit.estimands.requests import Family, Planned


@dataclass(frozen=True)
class Incremental:
    """Multiply everybody's odds of treatment, at every step: a chance g becomes m g / (m g + 1 - g).

    Those who would never be treated, or always, are left so. It therefore needs no overlap.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0, 1] * 50, "y": [0, 1, 0, 1, 0, 1, 1, 1, 1, 0] * 10}  # risks of 0.4 and 0.8
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> wanted = {"tripled odds": tk.Incremental(3)}
    >>> result = estimator.fit(data, outcome="y", treatment="a", covariates=[], estimands=wanted)
    >>> round(result["tripled odds"].estimate, 2)  # three in four are treated, in place of half
    0.7
    """

    multiplier: float | Sequence[float]
    """The factor m. A list asks for the curve of the mean over its values, which ``result.curve`` gives."""

    def __post_init__(self) -> None:
        is_list = isinstance(self.multiplier, list | tuple | np.ndarray) and getattr(self.multiplier, "ndim", 1) > 0
        values = list(self.multiplier) if is_list else [self.multiplier]  # type: ignore[arg-type]
        if not values or not all(isinstance(value, Real) and 0 < float(value) < inf for value in values):
            raise OptionError(f"tk.Incremental takes a number above 0, or a list of them, not {self.multiplier!r}.")
        if is_list:
            object.__setattr__(self, "multiplier", tuple(sorted({float(value) for value in values})))  # type: ignore[arg-type]

    @staticmethod
    def example_options() -> dict[str, float]:
        return {"multiplier": 2.0}

    def plan(self, planner: Planner) -> Planned:
        if not isinstance(self.multiplier, Sequence):
            return planner.mean(self)
        means = {repr(value).removesuffix(".0"): planner.mean(Incremental(value)) for value in self.multiplier}
        return Family(means, "multiplier", self.multiplier)

    def assign(self, decision: Decision) -> Assignment:
        if isinstance(odds := self.multiplier, Sequence):
            raise OptionError("A list of multipliers is a curve. Within another estimand, give tk.Incremental one.")
        if len(require_reference(decision.treatment)) != 2:
            raise OptionError("tk.Incremental multiplies the odds of one arm against another, so it needs two arms.")

        def chances(g: Floats) -> Floats:
            treated = odds * g[1] / (odds * g[1] + g[0])
            return np.array([1 - treated, treated])

        def derivative(g: Floats, change: Floats) -> Floats:
            treated = odds * change[1] / (odds * g[1] + g[0]) ** 2
            return np.array([-treated, treated])

        return decision.draw(OfPropensity(chances, derivative))

    def __str__(self) -> str:
        return "odds x " + ", ".join(f"{value:g}" for value in np.atleast_1d(self.multiplier))
