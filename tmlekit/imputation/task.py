"""Gathers all that is known of each row, for an imputer."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices
from tmlekit._base.errors import DataError
from tmlekit._base.workers import Workers
from tmlekit.data.analysis import Analysis
from tmlekit.data.covariates import read_covariate
from tmlekit.data.design import BASELINE, Design
from tmlekit.data.event_times import COMPETING, EVENT, LOST, EventTimes
from tmlekit.data.sample import Sample
from tmlekit.data.table import Column, Table
from tmlekit.imputation.contract import ImputationColumn, ImputationTask


def imputation_task(
    table: Table, analysis: Analysis, sample: Sample, design: Design, seed: int, workers: Workers
) -> ImputationTask:
    """The task of filling a table's baseline gaps once. ``sample`` and ``design`` are the table's, with gaps marked."""
    covariates = [read_covariate(table, name, table.rows, analysis.is_site(name)) for name in sample.roles.covariates]
    columns = [as_imputation_column(column, "covariate") for column in covariates]
    treatment = table.column(sample.roles.treatments[0])
    if treatment.labels is None and sample.treatment.levels is not None:
        codes, found = pd.factorize(treatment.values)
        treatment = replace(treatment, values=np.where(codes < 0, np.nan, codes), labels=tuple(found.tolist()))
    columns.append(as_imputation_column(treatment, "treatment"))
    # In a column that is blank or has one value, such as a tick box, the gaps are all that there is to adjust for.
    columns = [_gaps_alone(column) if len(np.unique(column.values[~column.gaps])) < 2 else column for column in columns]
    for column in columns:
        if sample.weights is not None and not sample.weights[~column.gaps].any():
            raise DataError(f"Column {column.name!r} is blank in every row that has a weight above 0. Leave it out.")
    to_fill = tuple(column.name for column in columns if column.gaps.any())
    columns += _follow_up_columns(sample, design)
    return ImputationTask(tuple(columns), to_fill, 1, sample.weights, sample.clusters, seed, workers)


def as_imputation_column(column: Column, role: Literal["covariate", "treatment"]) -> ImputationColumn:
    """A read-only view of a whole column."""
    values = column.values.view()
    values.flags.writeable = False
    return ImputationColumn(column.name, values, role, column.labels)


def _gaps_alone(column: ImputationColumn) -> ImputationColumn:
    return replace(column, values=column.gaps.astype(float), levels=None)


def _follow_up_columns(sample: Sample, design: Design) -> Iterator[ImputationColumn]:
    """The outcome, who was lost, and everything that was measured after the first treatment.

    Without the outcome, imputed values would have no bearing on it, and their rows would stay confounded.
    """
    if sample.times is not None:
        yield from _time_to_event_columns(sample.times)
        return
    size, last = sample.size, sample.steps[-1]
    events, lost, hazard = np.zeros((3, size))
    for step in sample.steps:
        events[step.rows] += step.outcome
        lost[step.rows] = ~step.observed
        hazard[step.rows] += step.outcome.sum() / max(step.observed.sum(), 1)
    if sample.roles.survival:
        # The event and the Nelson-Aalen hazard up to the row's exit carry what a time to an event says of a covariate.
        yield ImputationColumn(None, events, "outcome")
        yield ImputationColumn(None, hazard, "outcome")
    else:
        outcome = _spread(last.outcome[last.observed], last.rows[last.observed], size, np.nan)
        yield ImputationColumn(None, outcome, "outcome")
    yield ImputationColumn(None, lost, "auxiliary")
    if len(sample.steps) > 1:
        # Steps at risk, and whether the row reached the last: with the above, they tell who had a competing event.
        at_risk = np.bincount(np.concatenate([step.rows for step in sample.steps]))
        yield ImputationColumn(None, at_risk.astype(float), "auxiliary")
        yield ImputationColumn(None, _spread(last.continues.astype(float), last.rows, size, 0), "auxiliary")

    start = 0
    for variable, measured_at in zip(design.variables, design.measured_at, strict=True):
        block, start = design.matrix[:, start : start + variable.width], start + variable.width
        if measured_at != BASELINE and variable.name != sample.roles.treatments[0] and variable.summary_of is None:
            rows = design.at_risk[measured_at]
            for values in block[rows].T:
                yield ImputationColumn(None, _spread(values, rows, size, values.mean()), "auxiliary")


def _time_to_event_columns(times: EventTimes) -> Iterator[ImputationColumn]:
    """For each kind of ending, whether the row had it and the hazard of it that the row went through."""
    for ending in (EVENT, COMPETING, LOST):
        if (has_it := times.ending == ending).any():
            yield ImputationColumn(None, has_it.astype(float), "outcome" if ending == EVENT else "auxiliary")
            yield ImputationColumn(None, times.accrued_hazard(ending), "outcome" if ending == EVENT else "auxiliary")
    if times.entry is not None:
        yield ImputationColumn(None, times.entry, "auxiliary")


def _spread(values: Floats, rows: Indices, size: int, elsewhere: float) -> Floats:
    spread = np.full(size, float(elsewhere))
    spread[rows] = values
    return spread
