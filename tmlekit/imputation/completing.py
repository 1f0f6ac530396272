"""From a table with gaps to the completed tables whose estimates are pooled."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Mask, Name
from tmlekit._base.errors import DataError, OptionError, concerning
from tmlekit._base.workers import Workers
from tmlekit.data.analysis import BaseAnalysis
from tmlekit.data.design import Design
from tmlekit.data.replaced import Completed
from tmlekit.data.roles import Roles
from tmlekit.data.sample import Sample
from tmlekit.data.table import Table
from tmlekit.imputation.by_design import NeverRecorded, by_design
from tmlekit.imputation.checking import checked_draws
from tmlekit.imputation.contract import ImputationColumn, ImputationTask, Imputer
from tmlekit.imputation.joint import joint_task
from tmlekit.imputation.task import as_imputation_column, imputation_task
from tmlekit.plugin.describing import name_of

MANY_GAPS = 0.05  # of the rows: from here on, the estimate under the other assumption is given too
STRAY_GAPS = 0.01
MOST_IMPUTATIONS = 20
MANY_VISITS = 10

Reader = Callable[[Table], tuple[Sample, Design]]


def auto_imputations(gaps: Mapping[Name, Mask], roles: Roles) -> int:
    """Two for stray gaps, three for a few, and otherwise one for each 4% of the worst column, from five to twenty.

    Over time there are fewer, since each costs a fit of every step, and its draws cost more with each visit.
    """
    masks = list(gaps.values())
    incomplete = np.any(masks, axis=0).mean()
    if incomplete < MANY_GAPS:
        return 2 if incomplete < STRAY_GAPS else 3
    visits = [step for step in roles.steps if step.time_varying]
    if any(name in gaps for step in visits for name in step.time_varying):
        return 3 if len(visits) > MANY_VISITS else 4
    return min(max(ceil(25 * np.mean(masks, axis=1).max()), 5), MOST_IMPUTATIONS)


def filled_column(table: Table, column: ImputationColumn, values: Floats) -> Any:
    """A column with ``values`` in its gaps. If each is a value that some row has, it keeps its type and spelling."""
    known, drawn = (~column.gaps).nonzero()[0], column.gaps & ~np.isnan(values)
    found, first = np.unique(column.values[known], return_index=True)
    positions = pd.Index(found).get_indexer(pd.Index(values[drawn]))
    if (positions < 0).any():
        return values
    sources = table.rows.copy()
    sources[drawn] = known[first[positions]]
    return table.raw(column.name).take(sources)


@dataclass(frozen=True, eq=False)
class Version:
    """One version of the table, read and ready to fit."""

    table: Table
    sample: Sample
    design: Design
    imputer: Imputer | None = None  # the one that completed it


class Versions(NamedTuple):
    """Every version of the table that an analysis needs."""

    recorded: Version
    """With the covariates as they were recorded, and their gaps marked."""
    pooled: list[Version]
    """The imputations; or, if nothing is imputed, the recorded table alone."""
    other: list[Version]
    """Those for the other assumption about gaps. Empty unless gaps are many."""


@dataclass(frozen=True, eq=False)
class Draw:
    """One set of values for the gaps, by column."""

    values: Mapping[Name, Floats]
    imputer: Imputer

    def only(self, name: Name) -> Draw:
        return replace(self, values={name: self.values[name]})


class Source(NamedTuple):
    """An analysis, its table, and what checks and encodes any version of that."""

    table: Table
    analysis: BaseAnalysis
    read: Reader


@dataclass(frozen=True)
class Imputing:
    """How a table's gaps are dealt with."""

    imputer: Imputer
    count: int | Literal["auto"]
    fills_treatment: bool
    other: Callable[[], Imputer] | None  # makes the imputer for the other assumption, if ``imputer`` draws nothing
    seed: int

    def versions(self, sources: Mapping[str, Source], workers: Workers) -> dict[str, Versions]:
        """For each analysis of the same rows, its tables, read and checked. All are completed by the same draws."""
        first = next(iter(sources.values()))
        treatment = first.analysis.roles.treatments[0]
        lacks_treatment = self.fills_treatment and first.table.column(treatment).gaps() is not None
        marked: dict[str, Version] = {}
        for name, (table, _, read) in sources.items():
            with concerning(name):
                readable = _with_stand_ins(table, treatment) if lacks_treatment else table
                marked[name] = Version(readable, *read(readable))
        if len({(own.sample.size, own.sample.roles.treatments[0]) for own in marked.values()}) > 1:
            raise OptionError("Analyses that are fitted together need the same rows and the same treatment.")
        tasks: dict[str, ImputationTask] = {}
        groups: dict[str, list[NeverRecorded]] = {}
        if lacks_treatment or any(own.sample.gaps for own in marked.values()):
            for name, (table, analysis, _) in sources.items():
                sample, design = marked[name].sample, marked[name].design
                tasks[name], groups[name] = imputation_task(table, analysis, sample, design, self.seed, workers)
                marked[name] = replace(marked[name], sample=replace(sample, by_design=by_design(groups[name], {})))
        if not any(own.to_fill for own in tasks.values()):
            return {name: Versions(own, [own], []) for name, own in marked.items()}
        task = joint_task(list(tasks.values()))
        pooled, other = self._draws(task, first.analysis.roles, lacks_treatment)

        def versions_of(name: str) -> Versions:
            def completed(draw: Draw | None) -> Version:
                if draw is None:
                    return marked[name]
                table, _, read = sources[name]
                return replace(_completed(table, tasks[name], groups[name], draw.values, read), imputer=draw.imputer)

            recorded = pooled[0].only(treatment) if lacks_treatment and pooled[0] else None
            return Versions(completed(recorded), [*map(completed, pooled)], [*map(completed, other)])

        return {name: versions_of(name) for name in sources}

    def _draws(
        self, task: ImputationTask, roles: Roles, lacks_treatment: bool
    ) -> tuple[Sequence[Draw | None], Sequence[Draw | None]]:
        """Those to pool, and those for the other assumption. None stands for the table with its gaps marked."""
        treatment = roles.treatments[0]
        gaps = {column.name: column.wanted for column in task.columns if column.name in task.to_fill}
        task = replace(task, count=auto_imputations(gaps, roles) if self.count == "auto" else self.count)

        def drawn_by(imputer: Imputer) -> list[Draw]:
            return [Draw(values, imputer) for values in checked_draws(imputer, task)]

        draws = drawn_by(self.imputer)
        if lacks_treatment and not (draws and treatment in draws[0].values):
            raise OptionError(
                f"The imputer {name_of(self.imputer)} does not fill the gaps of the treatment {treatment!r}."
            )
        in_doubt = [gaps[filled] for filled in (draws[0].values if draws else gaps) if filled != treatment]
        if self.other is None or not in_doubt or np.any(in_doubt, axis=0).mean() < MANY_GAPS:
            return draws or [None], []
        if not draws:
            return [None], drawn_by(self.other())
        return draws, [draw.only(treatment) for draw in draws] if lacks_treatment else [None]


def _with_stand_ins(table: Table, name: Name) -> Table:
    """The table with any treatment in its gaps, so that all else can be read and checked before imputing."""
    column = as_imputation_column(table.column(name), "treatment", len(table.rows))
    if column.gaps.all():
        raise DataError(f"The treatment {name!r} is missing in every row.")
    values = column.values.copy()
    values[column.gaps] = np.resize(values[~column.gaps], column.gaps.sum())
    return Completed(table, {name: filled_column(table, column, values)})


def _completed(
    table: Table, task: ImputationTask, groups: list[NeverRecorded], draw: Mapping[Name, Floats], read: Reader
) -> Version:
    filled, imputed = {}, []
    for column in (column for column in task.columns if column.name in draw):
        drawn = column.wanted
        for group in groups:
            if group.name == column.name:
                drawn = drawn & ~group.members(draw)
        filled[column.name] = filled_column(table, column, np.where(drawn, draw[column.name], column.values))
        if drawn.any():
            imputed.append((column.name, int(drawn.sum())))
    completed = Completed(table, filled)
    sample, design = read(completed)
    return Version(completed, replace(sample, imputed=tuple(imputed), by_design=by_design(groups, draw)), design)
