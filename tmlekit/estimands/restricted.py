"""Areas under and over the curve of risk: the time lost to an event, and the time free of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from tmlekit._base.arrays import Name
from tmlekit._base.errors import OptionError
from tmlekit.data.endpoints import TIME_LOST
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.planner import Planner
from tmlekit.estimands.standard import Mean


@dataclass(frozen=True)
class _Area:
    policy: Any
    """Such as ``tk.Static(1)``."""
    _: KW_ONLY
    times: Sequence[float] | None = None
    """For steps without a grid, when each ends; 1, 2, 3, ... by default. An event counts at the end of its step."""
    treated_with: Any = None
    """Only among those who received this level."""
    subgroup: Mapping[Name, Any] | None = None
    """Only among those with these values of baseline covariates."""

    is_lost: ClassVar[bool]

    def plan(self, planner: Planner) -> Formula:
        sample = planner.sample
        if not sample.roles.survival:
            raise OptionError("A restricted mean, or the time lost, needs a list of outcomes, or a time and a status.")
        mean = Mean(self.policy, treated_with=self.treated_with, subgroup=self.subgroup)
        horizon = sample.endpoints[planner.endpoint].horizon
        shares = [at for at, end in enumerate(sample.endpoints) if (end.measure, end.horizon) == (TIME_LOST, horizon)]
        if not shares:
            return self._in_steps(planner, mean).in_unit("time")
        if self.times is not None:
            raise OptionError("A time to an event has its own unit, so leave out `times`.")
        formula = self._of([mean.plan(planner.at(shares[0]))], [horizon], horizon).in_unit("time")
        return planner.show("time_lost" if self.is_lost else "rmst", formula)

    def _in_steps(self, planner: Planner, mean: Mean) -> Formula:
        """The time lost is the sum over steps t <= h of (time t - time t-1) x the risk by t-1.

        On a grid an event falls anywhere in its step, so the mean of the risks by t-1 and by t takes that one's place.
        """
        roles, reached = planner.sample.roles, planner.endpoint + 1
        if roles.number(planner.sample.endpoints[planner.endpoint].step) != reached:
            raise OptionError(
                "A restricted mean, or the time lost, adds up the risks of every step, so `horizons` may not skip any. "
                "Leave it out, or list every step up to the last that you want."
            )
        risks = [mean.plan(planner.at(endpoint)) for endpoint in range(reached)]
        if roles.grid is not None:
            if self.times is not None:
                raise OptionError("The `grid` says when each step ends, so leave out `times`.")
            lengths = np.diff(roles.grid[: reached + 1])
            return self._of(risks, ((lengths + np.append(lengths[1:], 0)) / 2).tolist(), float(lengths.sum()))
        count = sum(not step.interim for step in (*roles.steps, *roles.unused))
        lengths = np.diff([0, *(range(1, count + 1) if self.times is None else self.times)]).astype(float)
        if len(lengths) != count or not (lengths > 0).all():
            raise OptionError(f"`times` must be {count} positive, increasing numbers: when each step ends.")
        return self._of(risks, [*lengths[1:reached].tolist(), 0.0], float(lengths[:reached].sum()))

    def _of(self, means: list[Formula], lengths: list[float], horizon: float) -> Formula:
        if self.is_lost:
            return Formula("sum", tuple(means), coefficients=tuple(lengths))
        return Formula("sum", tuple(means), coefficients=tuple(-length for length in lengths), constant=horizon)


class TimeLost(_Area):
    """The mean time lost to the event up to each horizon h: the integral of the risk from 0 to h."""

    is_lost = True


class RestrictedMean(_Area):
    """The mean time free of the event up to each horizon h, which is h less the time lost."""

    is_lost = False
