"""From a table with gaps to the completed tables whose estimates are pooled."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Mask, Name
from tmlekit._base.errors import DataError, OptionError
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


@dataclass(frozen=True)
class Imputing:
    """How a table's gaps are dealt with."""

    imputer: Imputer
    count: int | Literal["auto"]
    fills_treatment: bool
    other: Callable[[], Imputer] | None  # makes the imputer for the other assumption, if ``imputer`` draws nothing
    seed: int

    def versions(self, table: Table, analysis: BaseAnalysis, read: Reader, workers: Workers) -> Versions:
        """The tables to fit and pool, and those for the other assumption about the gaps.

        Parameters
        ----------
        table, analysis
            The user's data and question.
        read
            Checks and encodes a table.
        workers
            Draw the imputations side by side.

        Returns
        -------
        Versions
            Each is read and checked.
        """
        table.require(analysis.roles.columns)
        name = analysis.roles.treatments[0]
        lacks_treatment = self.fills_treatment and table.column(name).gaps() is not None
        readable = _with_stand_ins(table, name) if lacks_treatment else table
        marked = Version(readable, *read(readable))
        if not lacks_treatment and not marked.sample.gaps:
            return Versions(marked, [marked], [])
        task, groups = imputation_task(table, analysis, marked.sample, marked.design, self.seed, workers)
        marked = replace(marked, sample=replace(marked.sample, by_design=by_design(groups, {})))
        if not task.to_fill:
            return Versions(marked, [marked], [])
        gaps = {column.name: column.wanted for column in task.columns if column.name in task.to_fill}
        task = replace(task, count=auto_imputations(gaps, analysis.roles) if self.count == "auto" else self.count)

        def completed(draws: Sequence[Mapping[Name, Floats]], imputer: Imputer = self.imputer) -> list[Version]:
            return [replace(_completed(table, task, groups, draw, read), imputer=imputer) for draw in draws]

        draws = checked_draws(self.imputer, task)
        if lacks_treatment and not (draws and name in draws[0]):
            raise OptionError(f"The imputer {name_of(self.imputer)} does not fill the gaps of the treatment {name!r}.")
        versions = completed(draws) or [marked]
        in_doubt = [gaps[filled] for filled in (draws[0] if draws else gaps) if filled != name]
        recorded = _completed(table, task, groups, {name: draws[0][name]}, read) if lacks_treatment else marked
        if self.other is None or not in_doubt or np.any(in_doubt, axis=0).mean() < MANY_GAPS:
            other = []
        elif not draws:
            other = completed(checked_draws(imputer := self.other(), task), imputer)
        else:
            other = completed([{name: draw[name]} for draw in draws]) if lacks_treatment else [marked]
        return Versions(recorded, versions, other)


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
