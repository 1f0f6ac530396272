"""Validates a table against its roles, and gives the arrays that the engine works on."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.errors import DataError, OptionError
from tmlekit.data.analysis import Analysis
from tmlekit.data.covariates import encode_covariate, read_covariate, refuse_blank_covariates
from tmlekit.data.design import BASELINE, Design, Encoded, encode_matrix
from tmlekit.data.event_times import EVENT, LOST, EventTimes, read_event_times
from tmlekit.data.features import Variable
from tmlekit.data.followup import FollowUp, follow
from tmlekit.data.mediators import lose_before_mediators, with_treatment_last
from tmlekit.data.outcome import Outcome, describe_outcome, outcome_numbers
from tmlekit.data.roles import Roles, horizon_steps
from tmlekit.data.sites import with_sites
from tmlekit.data.table import Column, Table
from tmlekit.data.treatment import Treatment, read_treatment


@dataclass(frozen=True)
class Endpoint:
    """An outcome whose mean can be asked for. A survival analysis has one for each horizon."""

    step: int
    """The step at whose end it is known, from 0."""
    horizon: float
    """That moment, as the user counts time."""
    is_time_lost: bool = False
    """If so, it is not whether there was an event, but the share of the horizon that comes after one."""


@dataclass(frozen=True)
class GapsByDesign:
    """The gaps of a covariate that lie in groups of rows in which it is never recorded."""

    name: Name
    count: int
    by: tuple[Name, ...]
    """The columns whose values define those groups."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Everything about the rows except their covariates."""

    roles: Roles
    """Which column is which."""
    outcome: Outcome
    """Its kind and bounds."""
    treatment: Treatment
    """Its levels."""
    steps: tuple[FollowUp, ...]
    """By step: who is at risk, who stays observed, and whose outcome is settled."""
    received: tuple[Floats | None, ...]
    """By step, for the rows at risk: doses, or positions in the levels."""
    weights: Floats | None
    """Sampling weights, scaled to a mean of one."""
    clusters: Indices | None
    """Each row's cluster, numbered from 0."""
    given_folds: Indices | None
    """Each row's fold, if the user chose them."""
    gaps: tuple[tuple[Name, int], ...]
    """How many values of each covariate were filled and marked."""
    event: Any = None
    """As the user gave it, for the report."""
    history: int | None = None
    """How many earlier steps the models see, as the user gave it."""
    strata: Indices | None = None
    """Each row's stratum in a survey's design, numbered from 0."""
    endpoints: tuple[Endpoint, ...] = ()
    """The outcomes whose means can be asked for."""
    sites: tuple[Name, ...] = ()
    """The covariates that the models see through summaries of each level."""
    carrying: Floats | None = None
    """With sites, a factor for each row's first density ratio: see carrying_weights."""
    imputed: tuple[tuple[Name, int], ...] = ()
    """How many values of each column were drawn by the imputer."""
    splits_clusters: bool = False
    """The models have an effect for each cluster, so every fold needs rows of each."""
    times: EventTimes | None = None
    """Of a time to an event, whose step has only the events seen by the last horizon."""
    pooled: bool | Literal["auto"] = False
    """Whether the steps share their models of treatment and loss."""
    site_codes: Indices | None = None
    """Each row's level of the finest of ``sites``. Only fitting needs it, so a saved result has none."""
    by_design: tuple[GapsByDesign, ...] = ()
    """Those of the ``gaps`` that no imputer is asked to fill."""

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.steps[0].rows)

    @property
    def fold_groups(self) -> Indices | None:
        """The groups of rows that must share a fold."""
        return None if self.splits_clusters else self.clusters

    @property
    def unexplained_gaps(self) -> list[tuple[Name, int]]:
        """How many values of each covariate were filled and marked, though not blank by design."""
        explained = {gaps.name: gaps.count for gaps in self.by_design}
        return [(name, left) for name, count in self.gaps if (left := count - explained.get(name, 0))]

    @property
    def lost(self) -> int:
        """How many rows have a missing outcome or were lost to follow-up."""
        if self.times is not None:
            return int(self.times.ended_by(self.endpoints[-1].horizon, LOST).sum())
        return sum(int((~step.observed).sum()) for step in self.steps)

    def __repr__(self) -> str:
        return f"<Sample: rows={self.size:,}, steps={len(self.steps)}, lost={self.lost:,}>"


def read_sample(
    table: Table, analysis: Analysis, extra_columns: Collection[Name], by_level: Collection[Name] = ()
) -> tuple[Sample, Design]:
    """Check and encode a table. A covariate in ``by_level`` keeps an indicator per level, unless listed as a site."""
    roles = analysis.roles
    table.require([*roles.columns, *extra_columns])
    steps, endpoints, event_times = _follow_up(table, analysis)
    if roles.survival:
        is_binary = analysis.outcome_kind in (None, "binary") and analysis.outcome_bounds in (None, (0, 1))
        if analysis.event is not None or not is_binary:
            raise OptionError("Survival outcomes are 0 or 1: leave out event, outcome_kind and outcome_bounds.")
        if not any(step.outcome.any() for step in steps):
            raise DataError("Nobody has an event at any step, so there is no effect to estimate.")
        outcome = Outcome("binary", (0.0, 1.0), True)
    else:
        steps[-1], values = _settle_last_step(table, roles.steps[-1].outcome, steps[-1], analysis.event)
        outcome = describe_outcome(values, analysis.outcome_kind, analysis.outcome_bounds)
    if roles.mediators:
        steps = lose_before_mediators(table, roles, steps)

    at_risk = tuple(step.rows for step in steps)
    treated_at = {index: step.treatment for index, step in enumerate(roles.steps) if step.treatment is not None}
    columns = {index: table.column(name, at_risk[index]) for index, name in treated_at.items()}
    treatment, codes = read_treatment(list(columns.values()), analysis.reference, analysis.treatment_kind)
    received = dict(zip(treated_at, codes, strict=True))

    encoded: list[Encoded] = []
    gaps, blank, weights = [], [], _weights(table, roles.weights)
    for index, names in [(BASELINE, roles.covariates), *enumerate(step.time_varying for step in roles.steps)]:
        for name in names:
            column = read_covariate(table, name, at_risk[max(index, 0)], analysis.is_site(name))
            variables, filled = encode_covariate(column, table.names)
            encoded += [Encoded(variable, values, index) for variable, values in variables]
            gaps += [(name, filled)] if filled else []
            if filled and np.isnan(column.values if weights is None else column.values[weights[column.rows] > 0]).all():
                blank.append(name)
        if index in received:
            dtype = columns[index].dtype if columns[index].labels is None and treatment.levels else None
            variable = Variable(treated_at[index], treatment.levels, dtype, is_treatment=True)
            encoded.append(Encoded(variable, received[index], index))
    refuse_blank_covariates(roles, blank)
    if roles.mediators:
        encoded = with_treatment_last(encoded, roles, treatment)
        received[1] = received[0][steps[0].continues]

    clusters, strata = _clusters_and_strata(table, roles)
    sample = Sample(
        roles,
        outcome,
        treatment,
        tuple(steps),
        tuple(received.get(index) for index in range(len(steps))),
        weights,
        clusters,
        _group_codes(table, roles.fold, "fold"),
        tuple(gaps),
        analysis.event,
        analysis.history,
        strata,
        endpoints,
        times=event_times,
        pooled=analysis.pooled,
    )
    sample, encoded = with_sites(sample, encoded, analysis, by_level)
    extras = {name: np.array(table.raw(name)) for name in extra_columns}
    variables_in_order, _, times = zip(*encoded, strict=True)
    oldest = _oldest_steps(roles, analysis.history)
    return sample, Design(encode_matrix(encoded, at_risk), variables_in_order, times, at_risk, extras, oldest)


def _follow_up(table: Table, analysis: Analysis) -> tuple[list[FollowUp], tuple[Endpoint, ...], EventTimes | None]:
    """The steps and the endpoints. The last endpoint is always the outcome itself, at the last horizon."""
    roles, outcome = analysis.roles, analysis.roles.time_to_event
    if outcome is None:
        endpoints = [Endpoint(at, roles.end(at)) for at in horizon_steps(roles, analysis.horizons)]
        return follow(table, roles), tuple(endpoints), None
    if analysis.event is not None:
        raise OptionError("For a time to an event, give `event` to tk.TimeToEvent and not to fit.")
    times, everybody = read_event_times(table, outcome), np.ones(len(table.rows), dtype=bool)
    step = FollowUp(table.rows, everybody, ~everybody, times.ended_by(outcome.horizons[-1], EVENT).astype(float))
    endpoints = [Endpoint(0, horizon, is_time_lost) for is_time_lost in (True, False) for horizon in outcome.horizons]
    return [step], tuple(endpoints), times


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
