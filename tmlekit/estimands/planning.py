"""Reduces the estimands that a user wrote to a plan."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tmlekit._base.errors import OptionError, PluginError, TmlekitError
from tmlekit.data.analysis import Analysis
from tmlekit.data.replaced import without_weightless_gaps
from tmlekit.data.sample import Sample, read_sample
from tmlekit.data.table import Table
from tmlekit.estimands.assignment import Assignment
from tmlekit.estimands.decision import Decision, natural_course
from tmlekit.estimands.followers import require_followers
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.mediation import after_mediators, require_mediators
from tmlekit.estimands.plan import Plan, Quantity
from tmlekit.estimands.planner import Family, Planned, Planner, Requests
from tmlekit.estimands.policies import Policy
from tmlekit.plugin.describing import name_of


def make_plan(estimands: Mapping[str, Any], sample: Sample, table: Table) -> Plan:
    """The plan of a fit, which the table must support."""
    plan = _plan(estimands, sample, table)
    require_followers(plan, sample)
    return plan


def plan_analysis(data: Any, analysis: Analysis) -> tuple[Sample, Plan]:
    """What an analysis asks of a table, without fitting anything, and whether or not anybody follows its policies.

    Parameters
    ----------
    data
        A pandas or polars frame, or a dict of arrays.
    analysis
        The other arguments of ``fit``.

    Returns
    -------
    tuple
        The ``Sample`` and the ``Plan``.
    """
    table = without_weightless_gaps(Table(data), analysis.roles)
    sample = read_sample(table, analysis, ())[0]
    return sample, _plan(analysis.labelled_estimands, sample, table)


def _plan(estimands: Mapping[str, Any], sample: Sample, table: Table) -> Plan:
    """Let each estimand plan itself at each endpoint, and each policy assign treatment at each step."""
    requests = Requests()
    by_label: dict[str, list[Quantity]] = {}
    for label, estimand in estimands.items():
        for position, endpoint in enumerate(sample.endpoints):
            if endpoint.is_time_lost:
                continue
            planned = Planner(sample, table, requests, position).plan(estimand)
            for quantity in _quantities(label, endpoint.horizon, planned):
                by_label.setdefault(quantity.label, []).append(quantity)
    quantities = [quantity for by_horizon in by_label.values() for quantity in by_horizon]
    if not quantities:
        raise PluginError("The estimands gave no formula, so there is nothing to estimate.")

    names = _names(requests.policies)
    assignments = tuple(
        _assignments(policy, name, sample, table) for policy, name in zip(requests.policies, names, strict=True)
    )
    populations, sources = tuple(requests.populations.values()), tuple(requests.policies)
    time_lost = tuple(position for position, endpoint in enumerate(sample.endpoints) if endpoint.is_time_lost)
    plan = Plan(names, assignments, populations, tuple(requests.means), (), requests.plugins, sources, time_lost)
    shown = {quantity.formula.mean for quantity in quantities}
    for index, key in enumerate(plan.means):
        if index not in shown and populations[key.population].basis is None and key.endpoint not in time_lost:
            horizon = sample.endpoints[key.endpoint].horizon
            quantities.append(Quantity(plan.mean_label(key), horizon, Formula("mean", mean=index), requested=False))
    formulas = {
        quantity.formula
        for quantity in quantities
        if len(quantity.formula.parts) == 1 and quantity.formula.coefficients
    }
    for (measure, index), formula in requests.times.items():
        if formula not in formulas:
            key = plan.means[index]
            label = measure + plan.mean_label(key).removeprefix("mean")
            quantities.append(Quantity(label, sample.endpoints[key.endpoint].horizon, formula, requested=False))
    if len({(quantity.label, quantity.horizon) for quantity in quantities}) < len(quantities):
        raise OptionError("Two estimands have the same label. Give each its own.")
    return replace(plan, quantities=tuple(quantities))


def _quantities(label: str, horizon: float, planned: Planned) -> Iterator[Quantity]:
    if isinstance(planned, Formula):
        yield Quantity(label, horizon, planned)
    elif isinstance(planned, Family):
        positions = [None] * len(planned.formulas) if planned.positions is None else planned.positions
        for index, ((key, formula), position) in enumerate(zip(planned.formulas.items(), positions, strict=True)):
            member = Quantity(f"{label}[{key}]", horizon, formula, family=label, axis=planned.axis, position=position)
            yield replace(member, profiles=planned.profiles) if index == 0 else member
    elif isinstance(planned, Mapping):
        for key, inner in planned.items():
            yield from _quantities(f"{label}[{key}]", horizon, inner)
    else:
        raise PluginError(f"The estimand {label!r} must return formulas, not {planned!r}.")


def _names(policies: list[Policy]) -> tuple[str, ...]:
    """Each policy's own name, with a number where several share it."""
    names = [_name(policy) for policy in policies]
    return tuple(
        name if names.count(name) == 1 else f"{name} {names[: index + 1].count(name)}"
        for index, name in enumerate(names)
    )


def _name(policy: Policy) -> str:
    has_own_text = type(policy).__str__ is not object.__str__ and not hasattr(policy, "label")
    return (str(policy) if has_own_text else "") or name_of(policy)


def _assignments(policy: Policy, name: str, sample: Sample, table: Table) -> tuple[Assignment, ...]:
    require_mediators(policy, sample)
    if sample.roles.mediators:
        first = _assign(policy, name, sample, table, 0)
        return first, after_mediators(policy, first, sample)
    return tuple(_assign(policy, name, sample, table, step) for step in range(len(sample.steps)))


def _assign(policy: Policy, name: str, sample: Sample, table: Table, step: int) -> Assignment:
    roles, rows, received = sample.roles, sample.steps[step].rows, sample.received[step]
    if received is None:
        return natural_course(np.zeros(len(rows)))
    position, history = roles.treatments.index(roles.steps[step].treatment), roles.history(step)
    decision = Decision(
        name,
        roles.number(step),
        position,
        len(roles.treatments) + sum(later.treatment is not None for later in roles.unused),
        sample.treatment,
        received,
        partial(table.frame, history, rows),
        partial(table.recorded.frame, history, rows),
    )
    try:
        assignment = policy.assign(decision)
    except TmlekitError:
        raise
    except Exception as error:
        raise PluginError(f"The policy {name!r} failed to assign treatment: {error!r}") from error
    if not isinstance(assignment, Assignment):
        raise PluginError(f"The policy {name!r} must return what a method of its decision gives, not {assignment!r}.")
    return assignment
