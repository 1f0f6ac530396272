"""Reduces the estimands that a user wrote to a plan."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tmlekit._base.arrays import Mask
from tmlekit._base.errors import OptionError, PluginError, blaming
from tmlekit.data.analysis import BaseAnalysis
from tmlekit.data.reading import prepared_table, read_sample
from tmlekit.data.sample import Sample
from tmlekit.data.table import Table
from tmlekit.estimands.assignment import CERTAIN, Assignment
from tmlekit.estimands.decision import Decision, natural_course
from tmlekit.estimands.followers import require_followers
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.plan import Plan, Quantity
from tmlekit.estimands.planner import Planner
from tmlekit.estimands.policies import Policy
from tmlekit.estimands.requests import Family, Planned, Requests
from tmlekit.plugin.describing import name_of


def make_plan(estimands: Mapping[str, Any], sample: Sample, table: Table) -> Plan:
    """The plan of a fit, which the table must support."""
    plan = _plan(estimands, sample, table)
    require_followers(plan, sample)
    # A recipe is an estimand's own code, which need not pickle.
    endpoints = tuple(replace(each, recipe=None) if each.recipe else each for each in plan.endpoints)
    return replace(plan, endpoints=endpoints)


def plan_analysis(data: Any, analysis: BaseAnalysis) -> tuple[Sample, Plan]:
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
    analysis = analysis.for_table(data)
    table = prepared_table(data, analysis)
    sample = read_sample(table, analysis, ())[0]
    plan = _plan(analysis.labelled_estimands, sample, table)
    for layout in analysis.layouts:
        if layout.restates_estimands:
            plan = layout.review(sample, plan)
    return sample, plan


def _plan(estimands: Mapping[str, Any], sample: Sample, table: Table) -> Plan:
    """Let each estimand plan itself at each horizon, and each policy assign treatment at each step."""
    requests = Requests(list(sample.endpoints))
    by_label: dict[str, list[Quantity]] = {}
    details: dict[str, Mapping[str, Any]] = {}
    for label, estimand in estimands.items():
        for position, endpoint in enumerate(sample.endpoints):
            if not endpoint.measure:
                planned = Planner(sample, table, requests, position).plan(estimand)
                for quantity in _quantities(label, endpoint.horizon, planned, details):
                    by_label.setdefault(quantity.label, []).append(quantity)
    if not by_label:
        raise PluginError("The estimands gave no formula, so there is nothing to estimate.")
    names = _names(requests.policies)
    plan = Plan(
        policies=names,
        assignments=tuple(
            _assignments(policy, name, sample, table) for policy, name in zip(requests.policies, names, strict=True)
        ),
        populations=tuple(requests.populations.values()),
        endpoints=tuple(requests.endpoints),
        means=tuple(requests.means),
        quantities=tuple(quantity for by_horizon in by_label.values() for quantity in by_horizon),
        details=details,
        plugins=requests.plugins,
        sources=tuple(requests.policies),
        methods=requests.methods,
    )
    quantities = (*plan.quantities, *_by_label_and_horizon(list(_shown_beside(plan, requests))))
    if len({(quantity.label, quantity.horizon) for quantity in quantities}) < len(quantities):
        raise OptionError("Two estimands have the same label. Give each its own.")
    return replace(plan, quantities=quantities)


def _quantities(
    label: str, horizon: float, planned: Planned, details: dict[str, Mapping[str, Any]]
) -> Iterator[Quantity]:
    if isinstance(planned, Formula):
        yield Quantity(label, horizon, planned)
    elif isinstance(planned, Family):
        if planned.details:
            details[label] = planned.details
        positions = [None] * len(planned.formulas) if planned.positions is None else planned.positions
        for (key, formula), position in zip(planned.formulas.items(), positions, strict=True):
            member = Quantity(f"{label}[{key}]", horizon, formula, family=label, axis=planned.axis, position=position)
            yield member if planned.tested is None else replace(member, null="zero" if key in planned.tested else None)
    elif isinstance(planned, Mapping):
        for key, inner in planned.items():
            yield from _quantities(f"{label}[{key}]", horizon, inner, details)
    else:
        raise PluginError(f"The estimand {label!r} must return formulas, not {planned!r}.")


def _shown_beside(plan: Plan, requests: Requests) -> Iterator[Quantity]:
    """The means of the outcome itself, and whatever an estimand asked to show, unless they were requested."""
    requested = {quantity.formula.mean for quantity in plan.quantities}
    for index, key in enumerate(plan.means):
        mean, endpoint = Formula("mean", mean=index), plan.endpoints[key.endpoint]
        if index not in requested and plan.is_plain_mean(mean) and not endpoint.measure:
            yield Quantity(plan.mean_label(key), endpoint.horizon, mean, requested=False)
    formulas = {quantity.formula for quantity in plan.quantities} if requests.shown else set()
    for (formula, measure), named_after in requests.shown.items():
        if formula not in formulas:
            key = plan.means[named_after]
            label = measure + plan.mean_label(key).removeprefix("mean")
            yield Quantity(label, plan.endpoints[key.endpoint].horizon, formula, requested=False)


def _by_label_and_horizon(quantities: list[Quantity]) -> list[Quantity]:
    """A result reads each label's horizons in order, whichever an estimand asked for first."""
    labels = {label: rank for rank, label in enumerate(dict.fromkeys(quantity.label for quantity in quantities))}
    return sorted(quantities, key=lambda quantity: (labels[quantity.label], quantity.horizon))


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
    assignments: list[Assignment] = []
    for step, roles in enumerate(sample.roles.steps):
        if sample.received[step] is None:
            assignments.append(natural_course(np.zeros(len(sample.steps[step].rows))))
            continue
        decision = _decision(name, sample, table, step)
        answer = assignments[-1].again if roles.repeats_treatment else policy.assign
        if answer is None:
            assignments.append(_standing(assignments[-1], sample.steps[step - 1].continues, decision))
            continue
        with blaming(f"The policy {name!r}", "assign treatment"):
            assignments.append(_checked(answer(decision), name, decision))
    return tuple(assignments)


def _decision(name: str, sample: Sample, table: Table, step: int) -> Decision:
    roles, rows = sample.roles, sample.steps[step].rows
    history = roles.history(step)
    return Decision(
        name,
        roles.number(step),
        position=sum(earlier.treatment is not None for earlier in roles.steps[: step + 1]) - 1,
        count=len(roles.treatments) + sum(later.treatment is not None for later in roles.unused),
        treatment=sample.treatment,
        received=np.asarray(sample.received[step]),
        read_history=partial(table.frame, history, rows),
        read_recorded_history=partial(table.recorded.frame, history, rows),
        is_repeated=any(later.repeats_treatment for later in roles.steps[step + 1 : step + 2]),
    )


def _standing(earlier: Assignment, continues: Mask, decision: Decision) -> Assignment:
    """Where a treatment is repeated, the policy leaves it as it is."""
    if earlier.kind != "set" or len(earlier.values) > 1:
        return decision.leave()
    # For its followers this is the natural course. Keeping the level lets it share its regressions with any policy
    # that sets the same level again, so that their errors cancel in the difference.
    values, received = earlier.values[:, continues], earlier.received[:, continues]
    return Assignment("natural", values, CERTAIN, received, earlier.follows[continues])


def _checked(assignment: object, name: str, decision: Decision) -> Assignment:
    if not isinstance(assignment, Assignment):
        raise PluginError(f"The policy {name!r} must return what a method of its decision gives, not {assignment!r}.")
    if assignment.kind not in ("natural", "set", "modified") and assignment.find_ratio is None:
        raise PluginError(f"The policy {name!r} is of its own kind, {assignment.kind!r}, so it needs `find_ratio`.")
    if assignment.again is not None and not decision.is_repeated:
        raise OptionError(f"The policy {name!r} sets its treatment again at a later step, but no step repeats it.")
    return assignment
