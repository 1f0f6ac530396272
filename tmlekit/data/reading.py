"""Validates a table against its roles, and gives the arrays that the engine works on."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.errors import DataError, OptionError, blaming
from tmlekit.data.analysis import BaseAnalysis
from tmlekit.data.covariates import encode_covariate, read_covariate, refuse_blank_covariates
from tmlekit.data.design import BASELINE, Design, Encoded, encode_matrix
from tmlekit.data.endpoints import Endpoint
from tmlekit.data.features import Variable
from tmlekit.data.followup import FollowUp, follow
from tmlekit.data.layout import Course, Reading
from tmlekit.data.outcome import Outcome, describe_outcome, outcome_numbers
from tmlekit.data.replaced import without_weightless_gaps
from tmlekit.data.roles import Roles, horizon_steps
from tmlekit.data.sample import Sample
from tmlekit.data.table import Column, Table
from tmlekit.data.treatment import read_treatment


def prepared_table(data: Any, analysis: BaseAnalysis, extra_columns: Collection[Name] = ()) -> Table:
    """The user's data, with the columns and rows that the layouts add."""
    table = Table(data)
    for layout in analysis.layouts:
        with blaming(layout, "prepare the table"):
            table = layout.prepare(table, analysis.roles)
    return without_weightless_gaps(table, analysis.roles, extra_columns)


def read_sample(
    table: Table, analysis: BaseAnalysis, extra_columns: Collection[Name], by_level: Collection[Name] = ()
) -> tuple[Sample, Design]:
    """Check and encode a table. The learners expect an indicator for each level of a covariate in ``by_level``."""
    roles = analysis.roles
    table.require([*roles.columns, *extra_columns])
    course = _course(table, analysis)
    at_risk = tuple(step.rows for step in course.steps)

    treated_at = {index: step.treatment for index, step in enumerate(roles.steps) if step.treatment is not None}
    columns = {index: table.column(name, at_risk[index]) for index, name in treated_at.items()}
    treatment, codes = read_treatment(list(columns.values()), analysis.reference, analysis.treatment_kind)
    received = dict(zip(treated_at, codes, strict=True))
    treatments = {}
    for index, column in columns.items():
        dtype = column.dtype if column.labels is None and treatment.levels else None
        variable = Variable(column.name, treatment.levels, dtype, is_treatment=True)
        treatments[index] = Encoded(variable, received[index], index)
    for index, step in enumerate(roles.steps):
        if step.repeats_treatment:
            received[index] = received[index - 1][course.steps[index - 1].continues]

    weights = _weights(table, roles.weights)
    variables, gaps = _variables(table, roles, at_risk, treatments, weights)
    clusters, strata = _clusters_and_strata(table, roles)
    sample = Sample(
        roles,
        course.outcome,
        treatment,
        tuple(course.steps),
        tuple(received.get(index) for index in range(len(at_risk))),
        weights,
        clusters,
        _group_codes(table, roles.fold, "fold"),
        tuple(gaps),
        analysis.event,
        analysis.history,
        strata,
        tuple(course.endpoints),
        times=course.times,
        pooled=analysis.pooled,
    )
    reading = Reading(table, sample, variables, by_level)
    for layout in analysis.layouts:
        with blaming(layout, "read the table"):
            reading = layout.complete(reading)

    extras = {name: np.array(table.raw(name)) for name in extra_columns}
    in_order, _, measured_at = zip(*reading.variables, strict=True)
    matrix, oldest = encode_matrix(reading.variables, at_risk), _oldest_steps(roles, analysis.history)
    return reading.sample, Design(matrix, in_order, measured_at, at_risk, extras, oldest)


def _course(table: Table, analysis: BaseAnalysis) -> Course:
    """Each layout may change, or replace, what those before it have read."""
    is_binary = analysis.outcome_kind in (None, "binary") and analysis.outcome_bounds in (None, (0, 1))
    if analysis.roles.survival and (analysis.event is not None or not is_binary):
        raise OptionError("Survival outcomes are 0 or 1: leave out event, outcome_kind and outcome_bounds.")
    read: Callable[[], Course] = partial(_usual_course, table, analysis)
    for layout in analysis.layouts:
        read = partial(layout.follow, table, analysis.roles, read)
    return read()


def _usual_course(table: Table, analysis: BaseAnalysis) -> Course:
    roles = analysis.roles
    endpoints = [Endpoint(at, roles.end(at)) for at in horizon_steps(roles, analysis.horizons)]
    steps = follow(table, roles)
    if not roles.survival:
        steps[-1], values = _settle_last_step(table, roles.steps[-1].outcome, steps[-1], analysis.event)
        return Course(steps, endpoints, describe_outcome(values, analysis.outcome_kind, analysis.outcome_bounds))
    if not any(step.outcome.any() for step in steps):
        raise DataError("Nobody has an event at any step, so there is no effect to estimate.")
    return Course(steps, endpoints, Outcome("binary", (0.0, 1.0), True))


def _variables(
    table: Table, roles: Roles, at_risk: tuple[Indices, ...], treatments: Mapping[int, Encoded], weights: Floats | None
) -> tuple[list[Encoded], list[tuple[Name, int]]]:
    """The covariates and treatments in order of time, and how many gaps each covariate has."""
    encoded: list[Encoded] = []
    gaps, blank, post_treatment = [], [], roles.post_treatment
    for index, names in [(BASELINE, roles.covariates), *enumerate(step.time_varying for step in roles.steps)]:
        for name in names:
            column = read_covariate(table, name, at_risk[max(index, 0)], roles.is_labelled(name))
            variables, filled = encode_covariate(column, table.names)
            for variable, values in variables:
                marked = replace(variable, is_post_treatment=True) if name in post_treatment else variable
                encoded.append(Encoded(marked, values, index))
            gaps += [(name, filled)] if filled else []
            if filled and np.isnan(column.values if weights is None else column.values[weights[column.rows] > 0]).all():
                blank.append(name)
        if index in treatments:
            encoded.append(treatments[index])
    refuse_blank_covariates(roles, blank)
    if post_treatment:  # a model's treatment is always its last variable
        encoded.sort(key=lambda item: item.variable.is_treatment)
    return encoded, gaps


def _oldest_steps(roles: Roles, history: int | None) -> tuple[int, ...]:
    if history is None:
        return (0,) * len(roles.steps)
    numbers = [roles.number(step) for step in range(len(roles.steps))]
    return tuple(numbers.index(max(number - history, 1)) for number in numbers)


def _settle_last_step(table: Table, name: Name, step: FollowUp, event: Any) -> tuple[FollowUp, Column]:
    """A missing outcome is censoring at the last step."""
    values = np.full(len(step.rows), np.nan)
    values[step.observed] = outcome_numbers(table.column(name, step.rows[step.observed]), event)
    observed = ~np.isnan(values)
    settled = FollowUp(step.rows, observed, np.zeros(len(values), dtype=bool), np.where(observed, values, 0.0))
    return settled, Column(name, values[observed], step.rows[observed])


def _weights(table: Table, name: Name | None) -> Floats | None:
    if name is None:
        return None
    column = table.column(name)
    if column.labels is not None:
        raise DataError(f"The weights {name!r} must be numbers, but hold text such as {column.labels[-1]!r}.")
    if (gaps := column.gaps()) is not None:
        column.refuse(gaps, "a gap", "Every row needs its weight. One outside the population of interest has 0.")
    column.refuse(column.values < 0, "a negative weight", "Weights must be zero or more.")
    if not column.values.any():
        raise DataError(f"The weights {name!r} are all zero.")
    weights: Floats = column.values / column.values.mean()
    return weights


def _clusters_and_strata(table: Table, roles: Roles) -> tuple[Indices | None, Indices | None]:
    """Surveys number their clusters afresh in each stratum, so one id in two strata is two clusters."""
    clusters = _group_codes(table, roles.cluster, "cluster")
    if roles.strata is None:
        return clusters, None
    table.column(roles.strata, verbatim=True).refuse_gaps("stratum")
    strata: Indices = pd.factorize(table.raw(roles.strata))[0]
    if clusters is not None:
        clusters = pd.factorize(strata * (clusters.max() + 1) + clusters)[0]
    if strata.max() == (len(strata) - 1 if clusters is None else clusters.max()):
        raise DataError(
            f"Every stratum of {roles.strata!r} has one {'row' if clusters is None else 'cluster'}, so none shows any "
            "variance. Merge similar strata in pairs, or leave out `strata`."
        )
    return clusters, strata


def _group_codes(table: Table, name: Name | None, role: str) -> Indices | None:
    if name is None:
        return None
    table.column(name, verbatim=True).refuse_gaps(role)
    # Numbered from the raw values, since long ids do not survive as floats.
    codes: Indices = pd.factorize(table.raw(name))[0]
    if codes.max() == 0:
        raise DataError(f"Column {name!r} has one value, but at least two {role}s are needed.")
    return codes
