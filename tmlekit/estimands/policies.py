"""Policies: the rules for treatment whose mean outcome is estimated. Steps are numbered from 1."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf, isfinite
from numbers import Real
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from tmlekit._base.errors import OptionError
from tmlekit.data.arguments import is_list
from tmlekit.estimands.assignment import Assignment
from tmlekit.estimands.decision import Decision

Rule = Callable[[pd.DataFrame, int], Any]


@runtime_checkable
class Policy(Protocol):
    """A way to assign treatment. As an estimand, it stands for the mean outcome under it.

    Results call it by its ``label``, if it has one, and otherwise by ``str(policy)``.
    """

    def assign(self, decision: Decision) -> Assignment:
        """Say what is given at one step.

        Parameters
        ----------
        decision
            The rows at risk, and the methods ``give``, ``draw``, ``modify``, ``learn`` and ``leave``.

        Returns
        -------
        Assignment
            What one of those methods returns.
        """


@dataclass(frozen=True)
class Static:
    """Give everybody the same treatment.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0, 1] * 50, "y": [0, 1, 0, 1, 0, 1, 1, 1, 1, 0] * 10}  # risks of 0.4 and 0.8
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> wanted = {"all treated": tk.Static(1)}
    >>> result = estimator.fit(data, outcome="y", treatment="a", covariates=[], estimands=wanted)
    >>> round(result["all treated"].estimate, 2)
    0.8
    """

    level: Any
    """One level for every step, or a sequence with one for each treatment."""

    def __post_init__(self) -> None:
        if is_list(self.level) and isinstance(self.level, list | np.ndarray):
            object.__setattr__(self, "level", tuple(np.asarray(self.level, dtype=object).tolist()))

    def assign(self, decision: Decision) -> Assignment:
        if not isinstance(self.level, tuple):
            return decision.give(self.level)
        if len(self.level) != decision.count:
            raise OptionError(f"{self!r} has {len(self.level)} levels, but there are {decision.count} treatments.")
        return decision.give(self.level[decision.position])

    def __str__(self) -> str:
        return ", ".join(map(str, self.level)) if isinstance(self.level, tuple) else str(self.level)


@dataclass(frozen=True)
class Dynamic:
    """Treat each row by a rule that was fixed in advance.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"age": [40, 40, 70, 70] * 25, "a": [0, 1] * 50, "y": [0, 1, 0, 3] * 15 + [1, 2, 1, 4] * 10}
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> wanted = {"treat the old": tk.Dynamic(lambda history, step: history["age"] > 65)}
    >>> result = estimator.fit(data, outcome="y", treatment="a", covariates=["age"], estimands=wanted)
    >>> round(result["treat the old"].estimate, 2)
    1.9
    """

    rule: Rule
    """``rule(history, step)`` gives each row's level. The history ends just before the step's treatment."""
    sees_gaps: bool = False
    """Whether the history keeps its gaps, so that the rule can act on them. Otherwise it has the imputed values."""

    def assign(self, decision: Decision) -> Assignment:
        if self.sees_gaps:
            decision = decision.as_recorded()
        return decision.give(lambda history: self.rule(history, decision.number))

    def __str__(self) -> str:
        return _name(self.rule, "dynamic")


@dataclass(frozen=True, eq=False)
class Stochastic:
    """Draw the treatment with known probabilities.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0, 1] * 50, "y": [0, 1, 0, 1, 0, 1, 1, 1, 1, 0] * 10}  # risks of 0.4 and 0.8
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> wanted = {"one in four": tk.Stochastic(0.25)}
    >>> result = estimator.fit(data, outcome="y", treatment="a", covariates=[], estimands=wanted)
    >>> round(result["one in four"].estimate, 2)
    0.5
    """

    probabilities: float | Mapping[Any, float] | Rule
    """``{level: probability}``, or one number for the level that is not the reference, or a function
    ``(history, step)`` that returns either, with a value for each row."""

    def assign(self, decision: Decision) -> Assignment:
        if callable(given := self.probabilities):
            return decision.draw(lambda history: given(history, decision.number))
        if not all(isinstance(chance, Real) for chance in (given.values() if isinstance(given, Mapping) else [given])):
            raise OptionError("tk.Stochastic takes numbers. For chances that vary, pass a function of (history, step).")
        return decision.draw(given)

    def __str__(self) -> str:
        given = self.probabilities
        return _name(given, "stochastic") if callable(given) else f"chance {given}"


@dataclass(frozen=True)
class Natural:
    """Leave treatment as it is: the natural course, had nobody been lost to follow-up."""

    def assign(self, decision: Decision) -> Assignment:
        return decision.leave()

    def __str__(self) -> str:
        return "natural"


@dataclass(frozen=True)
class Modified:
    """Change each row's natural treatment by a rule: a modified treatment policy."""

    rule: Callable[[Any, pd.DataFrame, int], Any]
    """``rule(dose, history, step)`` gives each row's new dose or level."""

    def assign(self, decision: Decision) -> Assignment:
        return decision.modify(lambda dose, history: self.rule(dose, history, decision.number))

    def __str__(self) -> str:
        return _name(self.rule, "modified")


@dataclass(frozen=True, kw_only=True)
class Shift:
    """Give ``dose * multiply + add``, except that a dose which would leave [lower, upper] stays as it is.

    Examples
    --------
    >>> import tmlekit as tk
    >>> tk.Shift(add=5, upper=80).apply(70).item(), tk.Shift(add=5, upper=80).apply(78).item()
    (75.0, 78.0)
    >>> wanted = {"five more": tk.Difference(tk.Shift(add=5, upper=80), tk.Natural())}
    """

    add: float = 0.0
    """What is added to each dose."""
    multiply: float = 1.0
    """What each dose is first multiplied by."""
    lower: float = -inf
    """The least dose that may be given."""
    upper: float = inf
    """The greatest dose that may be given."""

    def __post_init__(self) -> None:
        are_numbers = all(isinstance(value, Real) for value in (self.add, self.multiply, self.lower, self.upper))
        if not (are_numbers and isfinite(self.add) and 0 < self.multiply < inf and self.lower < self.upper):
            raise OptionError("A shift needs a finite `add`, a positive `multiply`, and `lower` below `upper`.")

    def assign(self, decision: Decision) -> Assignment:
        if any(isinstance(level, str) for level in decision.treatment.levels or ()):
            raise OptionError("tk.Shift needs a numeric treatment. For text levels use tk.Modified.")
        return decision.modify(self.apply, uses_history=False)

    def apply(self, dose: Any) -> Any:
        """The doses that are given.

        Parameters
        ----------
        dose
            The natural doses.
        """
        # Stopping doses at the limit would pile them on one value, where no density ratio exists.
        shifted = dose * self.multiply + self.add
        return np.where((shifted >= self.lower) & (shifted <= self.upper), shifted, dose)

    def __str__(self) -> str:
        times = f" x {self.multiply:g}" if self.multiply != 1 else ""
        return f"dose{times} {self.add:+g}" if self.add else f"dose{times}"


def _name(rule: object, otherwise: str) -> str:
    name = getattr(rule, "__name__", otherwise)
    return otherwise if name == "<lambda>" else name
