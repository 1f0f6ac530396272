"""Which column is which, step by step."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from math import isclose
from numbers import Real
from typing import Any

from tmlekit._base.arrays import Name
from tmlekit._base.errors import DataError, OptionError, listing
from tmlekit.data.arguments import is_list
from tmlekit.data.time_to_event import TimeToEvent


@dataclass(frozen=True)
class StepRoles:
    """The columns of one time step, in the order in which they happen."""

    time_varying: tuple[Name, ...]
    treatment: Name | None
    observed: Name | None
    outcome: Name | None
    competing: Name | None
    interim: bool = False  # only the chance of being lost between the last step's outcome and the next visit


@dataclass(frozen=True)
class Roles:
    covariates: tuple[Name, ...]
    steps: tuple[StepRoles, ...]
    survival: bool
    weights: Name | None = None
    cluster: Name | None = None
    fold: Name | None = None
    strata: Name | None = None
    time_to_event: TimeToEvent | None = None  # there is then one step, whose outcome is the column of times
    unused: tuple[StepRoles, ...] = ()  # the steps after the last horizon
    grid: tuple[float, ...] | None = None  # when the first step starts, and each ends, if events fall inside steps
    mediators: tuple[Name, ...] = ()  # there are then two steps, and these are the second's time-varying columns

    @property
    def treatments(self) -> list[Name]:
        return [step.treatment for step in self.steps if step.treatment is not None]

    @property
    def all_covariates(self) -> list[Name]:
        return [*self.covariates, *(name for step in self.steps for name in step.time_varying)]

    def by_role(self) -> dict[str, list[Name]]:
        """The columns that may have only one role."""
        covariates = list(self.covariates) if self.mediators else self.all_covariates
        roles = {"a covariate": covariates, "the treatment": self.treatments, "a mediator": list(self.mediators)}
        for role, field in (("the outcome", "outcome"), ("observed", "observed"), ("a competing event", "competing")):
            roles[role] = [name for step in self.steps if (name := getattr(step, field)) is not None]
        if self.time_to_event is not None:
            roles["the outcome"] = self.time_to_event.columns
        return roles

    @property
    def columns(self) -> list[Name]:
        design = [name for name in (self.weights, self.cluster, self.fold, self.strata) if name is not None]
        return [*(name for names in self.by_role().values() for name in names), *design]

    def number(self, step: int) -> int:
        """A step as the user counts it, from 1. An interim one counts with the step before."""
        return step + 1 - sum(earlier.interim for earlier in self.steps[: step + 1])

    def end(self, step: int) -> float:
        """When a step ends, as the user counts time: on the grid, or else by its number."""
        return self.number(step) if self.grid is None else self.grid[self.number(step)]

    def history(self, step: int) -> list[Name]:
        """What is known when the treatment of this step is chosen."""
        past = [name for earlier in self.steps[:step] for name in (*earlier.time_varying, earlier.treatment)]
        return [name for name in (*self.covariates, *past, *self.steps[step].time_varying) if name is not None]


def assign_roles(
    *,
    outcome: Any,
    treatment: Any,
    covariates: Any,
    time_varying: Any,
    observed: Any,
    competing: Any,
    attended: Any = None,
    **design: Name,
) -> Roles:
    """Line the arguments of ``fit`` up by step. A lone treatment comes first; a lone outcome, last."""
    time_to_event = outcome if isinstance(outcome, TimeToEvent) else None
    if time_to_event is not None:
        _refuse_steps(treatment, time_varying=time_varying, observed=observed, competing=competing, attended=attended)
        outcome = [time_to_event.time]
    outcomes, treatments = as_list(outcome), as_list(treatment)
    count = max(len(outcomes), len(treatments), len(as_list(observed)))
    survival = len(outcomes) > 1 or competing is not None or time_to_event is not None
    if not outcomes or not treatments or treatments[0] is None or None in outcomes:
        raise OptionError("Name the outcome and the treatment; the first step must have a treatment.")
    if covariates is None:
        raise OptionError("Name the covariates, or pass covariates=[] to adjust for none.")
    if not is_list(treatment):
        treatments += [None] * (count - 1)
    if not survival:
        outcomes = [None] * (count - 1) + outcomes
    per_step = {
        "time_varying": [()] * count
        if time_varying is None
        else [tuple(as_list(item)) for item in as_list(time_varying)],
        "treatment": treatments,
        "observed": [None] * count if observed is None else as_list(observed),
        "outcome": outcomes,
        "competing": [None] * count if competing is None else as_list(competing),
        "attended": [None] * count if attended is None else as_list(attended),
    }
    for argument, names in per_step.items():
        if len(names) != count:
            raise OptionError(
                f"There are {count} time steps, but `{argument}` has {len(names)} entries. "
                "Give one for each step, with None (or [] for time_varying) where a step has none."
            )
    if per_step["attended"][0] is not None:
        raise OptionError("Every row attends the first visit, so `attended` must start with None.")
    steps = []
    for *names, came in zip(*per_step.values(), strict=True):
        if came is not None:
            steps.append(StepRoles((), None, came, None, None, interim=True))
        steps.append(StepRoles(*names))
    roles = Roles(
        tuple(dict.fromkeys(as_list(covariates))), tuple(steps), survival, time_to_event=time_to_event, **design
    )
    _refuse_double_roles(roles)
    return roles


def with_mediators(roles: Roles, mediators: Any) -> Roles:
    """The roles with their one step split in two, around the mediators."""
    if not (names := tuple(dict.fromkeys(as_list(mediators)))):
        return roles
    if roles.survival:
        raise OptionError(
            "Mediation does not cover a time to an event: those who have the event early may never have their "
            "mediators measured. If all were followed past them, use the event by a fixed time as a 0/1 outcome."
        )
    (step, *later) = roles.steps
    if later or step.time_varying:
        raise OptionError("Mediation needs one treatment, one outcome and no `time_varying` covariates.")
    steps = StepRoles((), step.treatment, None, None, None), StepRoles(names, None, step.observed, step.outcome, None)
    roles = replace(roles, steps=steps, mediators=names)
    _refuse_double_roles(roles)
    return roles


def with_horizons(roles: Roles, grid: tuple[float, ...] | None, horizons: Any) -> Roles:
    """The roles with the times of their steps, and ending at the last horizon."""
    if grid is None and horizons is None:
        return roles
    name = "grid" if horizons is None else "horizons"
    if roles.time_to_event is not None:
        raise OptionError(f"A time to an event takes no `{name}` in fit. Give its horizons to tk.TimeToEvent.")
    if not roles.survival:
        raise OptionError(f"`{name}` is for a list of outcomes, one for each step, but there is only one.")
    count = roles.number(len(roles.steps) - 1)
    if grid is not None and (len(grid) != count + 1 or not all(start < end for start, end in pairwise(grid))):
        raise OptionError(f"`grid` must be {count + 1} increasing times: when the first step starts, and each ends.")
    roles = replace(roles, grid=grid)
    last = horizon_steps(roles, horizons)[-1]
    return replace(roles, steps=roles.steps[: last + 1], unused=roles.steps[last + 1 :])


def horizon_steps(roles: Roles, horizons: Any) -> list[int]:
    """The steps by whose end the outcome is wanted, from 0 and in order; by default all that have one."""
    ends = {at: roles.end(at) for at, step in enumerate(roles.steps) if step.outcome is not None}
    if horizons is None:
        return list(ends)
    chosen = set()
    for horizon in as_list(horizons) or [None]:
        is_number = isinstance(horizon, Real) and not isinstance(horizon, bool)
        if not (found := [at for at, end in ends.items() if is_number and isclose(end, horizon, abs_tol=1e-9)]):
            choices = (
                f"one of {listing(ends.values(), most=12)}" if roles.grid else f"a whole number from 1 to {len(ends)}"
            )
            raise OptionError(f"Each of the `horizons` is the end of a step, so it must be {choices}, not {horizon!r}.")
        chosen.add(found[0])
    return sorted(chosen)


def as_list(value: Any) -> list[Name]:
    if isinstance(value, set | frozenset):
        raise OptionError("Give columns as a list: a set has no order.")
    return [] if value is None else list(value) if is_list(value) else [value]


def _refuse_steps(treatment: Any, **by_step: Any) -> None:
    given = [f"`{argument}`" for argument, names in by_step.items() if names is not None]
    if len(as_list(treatment)) > 1:
        given.append("a list of treatments")
    if given:
        raise OptionError(
            f"tk.TimeToEvent cannot be combined with {given[0]}: it has one treatment, given at time zero, and its "
            "status says who was lost and who had a competing event. For visits, use tk.widen with a grid."
        )


def _refuse_double_roles(roles: Roles) -> None:
    by_role = roles.by_role()
    names = [name for names in by_role.values() for name in names]
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        held = [role for role, names in by_role.items() for other in names if other == name]
        raise DataError(
            f"Column {name!r} is given as {' and as '.join(held[:3])}. A column can have only one of these roles."
        )
