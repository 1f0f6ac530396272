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


@dataclass(frozen=True)
class StepRoles:
    """The columns of one time step, in the order in which they happen."""

    time_varying: tuple[Name, ...]
    """The covariates that are measured at this step."""
    treatment: Name | None
    """The treatment that is given, if any."""
    observed: Name | None
    """A column that is 1 while the row is still followed."""
    outcome: Name | None
    """The outcome that is measured at its end, if any."""
    competing: Name | None
    """A column that is 1 if an event has ruled the outcome out."""
    interim: bool = False
    """Whether it is only the chance of being lost between the last step's outcome and the next visit."""
    repeats_treatment: bool = False
    """Whether it is about the last step's treatment again, which then comes before this step's covariates."""


@dataclass(frozen=True)
class Roles:
    """Which column is which, step by step."""

    covariates: tuple[Name, ...]
    """Those of the baseline."""
    steps: tuple[StepRoles, ...]
    """The columns of each step."""
    survival: bool
    """Whether the outcome is an event, whose risk is wanted by one or more horizons."""
    weights: Name | None = None
    """The column of sampling weights."""
    cluster: Name | None = None
    """The column that names the clusters."""
    fold: Name | None = None
    """The column that gives each row's fold."""
    strata: Name | None = None
    """The column that names a survey's strata."""
    unused: tuple[StepRoles, ...] = ()
    """The steps after the last horizon."""
    grid: tuple[float, ...] | None = None
    """When the first step starts, and each ends, if events fall inside steps."""
    named: tuple[tuple[str, tuple[Name, ...]], ...] = ()
    """The roles that layouts add or redefine, each with its columns, as in ("the outcome", ("years", "status"))."""
    also_read: tuple[Name, ...] = ()
    """Further columns of follow-up that layouts read if the table has them. They may have another role too."""
    labelled: tuple[Name, ...] = ()
    """The covariates whose values are labels of groups, even if they are numbers."""

    @property
    def treatments(self) -> list[Name]:
        """The column of each treatment, in order."""
        return [step.treatment for step in self.steps if step.treatment is not None]

    @property
    def all_covariates(self) -> list[Name]:
        """Those of the baseline and of every step."""
        return [*self.covariates, *(name for step in self.steps for name in step.time_varying)]

    @property
    def post_treatment(self) -> list[Name]:
        """The columns of the steps that repeat a treatment. They are measured after it."""
        return [name for step in self.steps if step.repeats_treatment for name in step.time_varying]

    def by_role(self) -> dict[str, list[Name]]:
        """The columns that may have only one role."""
        over_time = [name for step in self.steps if not step.repeats_treatment for name in step.time_varying]
        roles = {"a covariate": [*self.covariates, *over_time], "the treatment": self.treatments}
        for role, field in (("the outcome", "outcome"), ("observed", "observed"), ("a competing event", "competing")):
            roles[role] = [name for step in self.steps if (name := getattr(step, field)) is not None]
        return roles | {role: list(names) for role, names in self.named}

    @property
    def columns(self) -> list[Name]:
        """Every column that has a role."""
        design = [name for name in (self.weights, self.cluster, self.fold, self.strata) if name is not None]
        return [*(name for names in self.by_role().values() for name in names), *design]

    def is_labelled(self, name: Name) -> bool:
        """Whether a covariate's values are labels of groups, even if they are numbers.

        Parameters
        ----------
        name
            A covariate.
        """
        return name is not None and name in (self.cluster, self.fold, *self.labelled)

    def number(self, step: int) -> int:
        """A step as the user counts it, from 1. An interim one counts with the step before.

        Parameters
        ----------
        step
            From 0.
        """
        return step + 1 - sum(earlier.interim for earlier in self.steps[: step + 1])

    def end(self, step: int) -> float:
        """When a step ends, as the user counts time: on the grid, or else by its number.

        Parameters
        ----------
        step
            From 0.
        """
        return self.number(step) if self.grid is None else self.grid[self.number(step)]

    def history(self, step: int) -> list[Name]:
        """What is known when a step's treatment is chosen.

        Parameters
        ----------
        step
            From 0.
        """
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
    outcomes, treatments = as_list(outcome), as_list(treatment)
    count = max(len(outcomes), len(treatments), len(as_list(observed)))
    survival = len(outcomes) > 1 or competing is not None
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
    return Roles(tuple(dict.fromkeys(as_list(covariates))), tuple(steps), survival, **design)


def with_horizons(roles: Roles, grid: tuple[float, ...] | None, horizons: Any) -> Roles:
    """The roles with the times of their steps, and ending at the last horizon."""
    if grid is None and horizons is None:
        return roles
    name = "grid" if horizons is None else "horizons"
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


def refuse_double_roles(roles: Roles) -> None:
    """Raise if a column is, say, both a covariate and the outcome."""
    by_role = roles.by_role()
    names = [name for names in by_role.values() for name in names]
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        held = [role for role, names in by_role.items() for other in names if other == name]
        raise DataError(
            f"Column {name!r} is given as {' and as '.join(held[:3])}. A column can have only one of these roles."
        )
