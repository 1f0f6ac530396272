"""The estimands that others are built from. Each plans itself, as a plugin's would."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from tmlekit._base.arrays import Name
from tmlekit._base.errors import DataError, OptionError
from tmlekit.data.outcome import Outcome
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.planner import Planner
from tmlekit.estimands.requests import Planned
from tmlekit.plugin.options import Options


@dataclass(frozen=True)
class Mean:
    """The mean outcome under a policy, E[Y(policy)]; for survival, the risk of the event by each horizon."""

    policy: Any
    """Such as ``tk.Static(1)``."""
    _: KW_ONLY
    treated_with: Any = None
    """Only among those who received this level."""
    subgroup: Mapping[Name, Any] | None = None
    """Only among those with these values of baseline covariates."""

    def plan(self, planner: Planner) -> Formula:
        if not isinstance(self.subgroup, Mapping | None):
            raise OptionError(
                '`subgroup` takes a dict of covariates and their values, such as {"sex": "F"}. For any other '
                "condition, make a covariate that is true where it holds."
            )
        for name, value in (self.subgroup or {}).items():
            planner = planner.within(f"{name}={value}", planner.baseline(name).isin([value]).to_numpy(dtype=bool))
        return planner.mean(self.policy, treated_with=self.treated_with)


class AgainstReference(Options):
    """The base of an estimand that compares each level with the reference. With over two arms, labels say which."""

    def plan(self, planner: Planner) -> Planned:
        reference, *others = planner.levels
        formulas = {f"{level} vs {reference}": self.compare(planner, level, reference) for level in others}
        return formulas if len(others) > 1 else formulas.popitem()[1]

    def compare(self, planner: Planner, level: Any, reference: Any) -> Planned:
        """The comparison of one level with the reference.

        Parameters
        ----------
        planner
            Gives each mean as a formula.
        level, reference
            As the table spells them.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Contrast:
    """A comparison of two estimands."""

    first: Any
    """An estimand, or a policy, which stands for its mean."""
    second: Any
    """What the first is compared with."""


class Difference(Contrast):
    """first - second.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0, 1] * 50, "y": [0, 1, 0, 1, 0, 1, 1, 1, 1, 0] * 10}  # risks of 0.4 and 0.8
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> wanted = {"against practice": tk.Difference(tk.Static(1), tk.Natural())}
    >>> result = estimator.fit(data, outcome="y", treatment="a", covariates=[], estimands=wanted)
    >>> round(result["against practice"].estimate, 2)
    0.2
    """

    def plan(self, planner: Planner) -> Formula:
        return planner.formula(self.first) - planner.formula(self.second)


class Ratio(Contrast):
    """first / second, with its standard error on the log scale.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0, 1] * 50, "y": [0, 1, 0, 1, 0, 1, 1, 1, 1, 0] * 10}  # risks of 0.4 and 0.8
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> wanted = {"against practice": tk.Ratio(tk.Static(1), tk.Natural())}
    >>> result = estimator.fit(data, outcome="y", treatment="a", covariates=[], estimands=wanted)
    >>> round(result["against practice"].estimate, 2)
    1.33
    """

    def plan(self, planner: Planner) -> Formula:
        _require_event(planner.sample.outcome)
        return planner.formula(self.first).ratio_to(planner.formula(self.second))


class OddsRatio(Contrast):
    """The odds of the first over the odds of the second, with its standard error on the log scale."""

    def plan(self, planner: Planner) -> Formula:
        low, high = planner.sample.outcome.bounds
        if low < 0 or high > 1:
            raise DataError(f"An odds ratio needs an outcome in [0, 1], but this one runs from {low:g} to {high:g}.")
        _require_event(planner.sample.outcome)
        return planner.formula(self.first).odds_ratio_to(planner.formula(self.second))


@dataclass(frozen=True)
class Function:
    """A smooth function of other estimands, with its standard error by the delta method.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0, 1] * 50, "y": [0, 1, 0, 1, 0, 1, 1, 1, 1, 0] * 10}  # risks of 0.4 and 0.8
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> wanted = {"attributable": tk.Function(lambda now, none: 1 - none / now, [tk.Natural(), tk.Static(0)])}
    >>> result = estimator.fit(data, outcome="y", treatment="a", covariates=[], estimands=wanted)
    >>> round(result["attributable"].estimate, 2)
    0.33
    """

    function: Callable[..., float]
    """Takes their estimates, and returns one number."""
    of: Sequence[Any]
    """The estimands or policies."""

    def plan(self, planner: Planner) -> Formula:
        if not (callable(self.function) and isinstance(self.of, list | tuple) and self.of):
            raise OptionError("tk.Function takes a function, and then a list of the estimands to pass to it.")
        return Formula("function", tuple(map(planner.formula, self.of)), function=self.function, is_contrast=True)


def _require_event(outcome: Outcome) -> None:
    low, high = outcome.bounds
    if outcome.kind == "binary" and low != 0:
        raise DataError(
            f"The outcome is coded {low:g} and {high:g}, so a ratio of its means is not a risk ratio. Say which "
            "value is the event with `event=`, or pass outcome_kind='continuous' if the numbers are amounts."
        )
