"""Every step's history in the same columns, so that one model can serve them all."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tmlekit._base.arrays import Floats, Indices
from tmlekit.data.design import BASELINE, Design
from tmlekit.data.features import Features, Variable
from tmlekit.data.roles import Roles

TREATMENT = "treatment"
TREATMENT_NOW = "this visit: treatment"


class Series(NamedTuple):
    """One encoded column, as it recurs from visit to visit."""

    source: str
    """The treatment, a covariate by its place in ``time_varying``, or a summary of a group."""
    level: Any = None
    """The level that it indicates, if any."""
    marks_gaps: bool = False

    def __str__(self) -> str:
        name = self.source if self.level is None else f"{self.source}[{self.level}]"
        return f"{name}_missing" if self.marks_gaps else name


Visit = dict[Series, Floats]  # each with a value for every row of the table


def has_equal_visits(roles: Roles) -> bool:
    """Whether every visit after the first has the same number of time-varying covariates."""
    return len({len(step.time_varying) for step in roles.steps[1:] if not step.interim}) <= 1


def has_recurring_names(roles: Roles) -> bool:
    """Whether their names also differ from visit to visit only by digits, as cd4_2 and cd4_3 do."""
    visits = [step.time_varying for step in roles.steps[1:] if not step.interim]
    return len({tuple(re.sub("[0-9]+", "", str(name)) for name in names) for names in visits}) <= 1


@dataclass(frozen=True, eq=False)
class AlignedDesign:
    """The baseline covariates, the step's number, this visit, the one before, and the mean of all earlier ones.

    If the analysis limits the ``history``, that many earlier visits take the place of the last two.
    Visits before the first are taken to have had its covariates, and the reference treatment.
    """

    design: Design
    roles: Roles
    history: int | None

    def features(self, step: int, with_treatment: bool) -> Features:
        """What a pooled model sees at a step, for the rows at risk."""
        design, visit, rows = self.design, self.roles.number(step) - 1, self.design.at_risk[step]
        variables = [v for v, time in zip(design.variables, design.measured_at, strict=True) if time == BASELINE]
        baseline = design.matrix[rows, : sum(variable.width for variable in variables)]
        columns = {"this visit: number": np.full(len(rows), visit + 1.0), **dict(self._since_baseline(visit, rows))}
        variables += map(Variable, columns)
        blocks, treatment = [baseline, *columns.values()], None
        if with_treatment:
            variables.append(replace(next(v for v in design.variables if v.is_treatment), name=TREATMENT_NOW))
            blocks += [self._values(visit, series, rows) for series in self._series if series.source == TREATMENT]
            # A policy sets nothing at a step without a treatment of its own.
            treatment = None if self.roles.steps[step].treatment is None else TREATMENT_NOW
        return Features(np.asfortranarray(np.column_stack(blocks)), tuple(variables), rows, treatment)

    def _since_baseline(self, visit: int, rows: Indices) -> Iterator[tuple[str, Floats]]:
        for series in self._series:
            if series.source != TREATMENT:
                yield f"this visit: {series}", self._values(visit, series, rows)
            elif len(self.roles.treatments) == 1:
                continue  # the earlier treatments are all this one
            for lag in range(1, 2 if self.history is None else min(self.history + 1, len(self._visits))):
                yield f"{lag} before: {series}", self._values(visit - lag, series, rows)
            if self.history is None:
                earlier = [self._values(at, series, rows) for at in (range(visit) if visit else [-1])]
                yield f"mean before: {series}", np.mean(earlier, axis=0)

    def _values(self, visit: int, series: Series, rows: Indices) -> Floats:
        """A level that nobody had at a visit, or a gap that nobody had, is 0 there."""
        values = None if visit < 0 and series.source == TREATMENT else self._visits[max(visit, 0)].get(series)
        return np.zeros(len(rows)) if values is None else values[rows]

    @cached_property
    def _series(self) -> list[Series]:
        """Those of any visit, less the first level of each variable, which the others imply."""
        found = list(dict.fromkeys(series for visit in self._visits for series in visit))
        first_levels = {series.source: series for series in reversed(found) if series.level is not None}
        return [series for series in found if series not in first_levels.values()]

    @cached_property
    def _visits(self) -> list[Visit]:
        design, roles = self.design, self.roles
        visits: list[Visit] = [{} for step in roles.steps if not step.interim]
        start = 0
        for variable, step in zip(design.variables, design.measured_at, strict=True):
            block, start = design.matrix[:, start : start + variable.width], start + variable.width
            if step == BASELINE or roles.steps[step].interim:
                continue
            source, own = self._source(variable, step), visits[roles.number(step) - 1]
            if variable.levels is None:
                own[Series(source, marks_gaps=variable.gaps_of is not None)] = block[:, 0]
            else:
                indicators = [1 - block.sum(axis=1), *block.T]
                own |= {Series(source, level): has for level, has in zip(variable.levels, indicators, strict=True)}
        # A visit without a treatment of its own has the latest one.
        for earlier, visit in pairwise(visits):
            visit |= {s: values for s, values in earlier.items() if s.source == TREATMENT and s not in visit}
        return visits

    def _source(self, variable: Variable, step: int) -> str:
        if variable.is_treatment:
            return TREATMENT
        if variable.summary_of is not None:
            return str(variable.name).removesuffix(f", step {step + 1}")
        names, usual = self.roles.steps[step].time_varying, self.roles.steps[-1].time_varying
        name = variable.name if variable.gaps_of is None else variable.gaps_of
        # The first visit may have fewer covariates than the rest, and then its places mean something else.
        return f"covariate {names.index(name) + 1}" if len(names) == len(usual) else f"first visit's {name}"
