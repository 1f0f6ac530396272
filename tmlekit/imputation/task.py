"""Gathers all that is known of each row, for an imputer."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.workers import Workers
from tmlekit.data.analysis import BaseAnalysis
from tmlekit.data.covariates import read_covariate
from tmlekit.data.design import BASELINE, Design
from tmlekit.data.sample import Sample
from tmlekit.data.table import Column, Table
from tmlekit.imputation.by_design import NeverRecorded, never_recorded, refuse_gaps_by_arm
from tmlekit.imputation.contract import ImputationColumn, ImputationTask
from tmlekit.plugin.describing import columns_read_by


def imputation_task(
    table: Table, analysis: BaseAnalysis, sample: Sample, design: Design, seed: int, workers: Workers
) -> tuple[ImputationTask, list[NeverRecorded]]:
    """The task of filling a table's gaps once, and the groups of rows whose gaps it leaves alone.

    ``sample`` and ``design`` are the table's, with gaps marked.
    """
    roles, has_gaps = sample.roles, dict(sample.gaps)
    has_weight = np.ones(sample.size, dtype=bool) if sample.weights is None else sample.weights > 0

    def covariate(name: Name, rows: Indices) -> ImputationColumn:
        return as_imputation_column(
            read_covariate(table, name, rows, roles.is_labelled(name)), "covariate", sample.size
        )

    past = [_informative(covariate(name, table.rows)) for name in roles.covariates]
    baseline, later, groups = list(past), [], []
    for column in baseline:
        groups += never_recorded(column, past, has_weight)
    unchecked = list(baseline)
    for step, follow_up in zip(roles.steps, sample.steps, strict=True):
        read = [covariate(name, follow_up.rows) for name in step.time_varying]
        past += map(_informative, read)
        for column in read:
            if column.name in has_gaps and _varies(column):
                later.append(column)
                unchecked.append(column)
                groups += never_recorded(column, past, has_weight)
        if step.treatment is not None:
            past.append(_treatment(table.column(step.treatment, follow_up.rows), sample))
            refuse_gaps_by_arm(unchecked, past[-1], groups, has_weight)
            unchecked = []

    first_treatment = next(column for column in past if column.role == "treatment")
    columns, markers = [], []
    for column in (*baseline, first_treatment, *later):
        if left_alone := [group.rows for group in groups if group.name == column.name]:
            # That a value is blank says much about the column which decides whether it is recorded.
            markers.append(ImputationColumn(None, column.wanted.astype(float), "auxiliary"))
            column = replace(column, applies=~column.gaps | (column.wanted & ~np.any(left_alone, axis=0)))
        columns.append(column)
    to_fill = tuple(column.name for column in columns if column.wanted.any())
    columns += markers
    if told := next(filter(None, (layout.tell_imputer(sample) for layout in analysis.layouts)), None):
        columns += [ImputationColumn(None, values, "outcome" if is_own else "auxiliary") for values, is_own in told]
    else:
        columns += _follow_up_columns(sample, design, [column.name for column in later])
    for name in dict.fromkeys(columns_read_by(list(analysis.labelled_estimands.values()))):
        # As with the outcome, imputed values would otherwise have no bearing on it.
        table.require([name])
        values = None if name in roles.columns else table.column(name).as_numbers()
        if values is not None and (is_known := np.isfinite(values)).any():
            columns.append(ImputationColumn(None, np.where(is_known, values, values[is_known].mean()), "auxiliary"))
    # Clusters that were made from a column with gaps would set the rows with a gap apart from every donor.
    clusters = None if roles.cluster is None and has_gaps.keys() & set(sample.summarised) else sample.clusters
    task = ImputationTask(tuple(columns), to_fill, 1, sample.weights, clusters, seed, workers)
    if sample.target_weights is not None and sample.weights is not None:
        task = replace(task, weights=sample.weights + sample.target_weights, is_studied=sample.is_studied)
    return task, groups


def as_imputation_column(column: Column, role: Literal["covariate", "treatment"], size: int) -> ImputationColumn:
    """A read-only column with a place for every row of the table. It applies to the rows that were read."""
    values, applies = column.values.view(), None
    if len(column.rows) < size:
        values, applies = _spread(values, column.rows, size, np.nan), np.isin(np.arange(size), column.rows)
    values.flags.writeable = False
    return ImputationColumn(column.name, values, role, column.labels, applies)


def _treatment(column: Column, sample: Sample) -> ImputationColumn:
    if column.labels is None and sample.treatment.levels is not None:
        codes, found = pd.factorize(column.values)
        column = replace(column, values=np.where(codes < 0, np.nan, codes), labels=tuple(found.tolist()))
    return as_imputation_column(column, "treatment", sample.size)


def _varies(column: ImputationColumn) -> bool:
    known = column.values[~column.gaps]
    return bool((known != known[:1]).any())


def _informative(column: ImputationColumn) -> ImputationColumn:
    """In a column that has one value, such as a tick box, the gaps are all that there is to adjust for."""
    return column if _varies(column) else replace(column, values=column.gaps.astype(float), levels=None)


def _follow_up_columns(sample: Sample, design: Design, to_fill: Collection[Name]) -> Iterator[ImputationColumn]:
    """The outcome, who was lost, and all that was measured after the baseline, but for the covariates ``to_fill``.

    Without the outcome, imputed values would have no bearing on it, and their rows would stay confounded.
    """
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
    for step in sample.steps[:-1] if to_fill else ():
        # A visit's covariates bear most on what ends follow-up right after it.
        for ended in (step.outcome, ~step.observed):
            if ended.any():
                yield ImputationColumn(None, _spread(ended.astype(float), step.rows, size, 0), "auxiliary")

    start, elsewhere = 0, {sample.roles.treatments[0], *to_fill}
    for variable, measured_at in zip(design.variables, design.measured_at, strict=True):
        block, start = design.matrix[:, start : start + variable.width], start + variable.width
        if (
            measured_at != BASELINE
            and variable.summary_of is None
            and not elsewhere & {variable.name, variable.gaps_of}
        ):
            rows = design.at_risk[measured_at]
            for values in block[rows].T:
                yield ImputationColumn(None, _spread(values, rows, size, values.mean()), "auxiliary")


def _spread(values: Floats, rows: Indices, size: int, elsewhere: float) -> Floats:
    spread = np.full(size, float(elsewhere))
    spread[rows] = values
    return spread
