"""What each mean of a plan averages, in the world that a policy brings about."""

import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations import event_times
from tmlekit_simulations.equations import Equations, World


def outcomes_in(world: World, equations: Equations, sample: tk.Sample, plan: tk.Plan, seed: int) -> list[tk.Floats]:
    """Each row's value of each of the plan's endpoints."""
    table = equations.prepared(world.seen)
    outcomes = _of_layouts(world, table, equations, sample, seed)
    by_name = {}
    for endpoint, values in zip(sample.endpoints, outcomes, strict=True):
        by_name[endpoint.measure or sample.roles.steps[-1].outcome] = values
    for endpoint in plan.endpoints[len(outcomes) :]:
        if endpoint.is_modelled and isinstance(outcome := equations.analysis.outcome, tk.TimeAndStatus):
            times = event_times.times_of_event(outcome, world.columns)
            outcomes.append(event_times.at_endpoint(times, endpoint.horizon, endpoint.is_time_lost))
            continue
        if endpoint.recipe is None:
            raise tk.OptionError(f"Equations cannot give the truth of {endpoint.measure!r}. Give it to Scenario.")
        by_name[endpoint.measure] = endpoint.recipe(table, by_name)
        outcomes.append(by_name[endpoint.measure])
    if not all(np.isfinite(values).all() for values in outcomes):
        raise tk.OptionError(
            "An outcome's equation must give every row a number. To lose rows, add an equation for a 0/1 column "
            "and name it as `observed`."
        )
    return outcomes


def _of_layouts(world: World, table: tk.Table, equations: Equations, sample: tk.Sample, seed: int) -> list[tk.Floats]:
    """The values of the sample's own endpoints, before any that estimands add."""
    analysis, endpoints = equations.analysis, sample.endpoints
    if isinstance(analysis.outcome, tk.TimeAndStatus):
        times = event_times.times_of_event(analysis.outcome, world.columns)
        return [event_times.at_endpoint(times, each.horizon, each.is_time_lost) for each in endpoints]
    names = [sample.roles.steps[endpoint.step].outcome for endpoint in endpoints]
    if all(not endpoint.measure and name in table.names for endpoint, name in zip(endpoints, names, strict=True)):
        columns = [table.raw(name) for name in names]
        if analysis.event is not None:
            return [np.where(pd.isna(column), np.nan, column == analysis.event) for column in columns]
        if all(isinstance(column, np.ndarray) for column in columns):
            return [column.astype(float) for column in columns]
    return _as_read(world, equations, len(table.rows), seed)


def _as_read(world: World, equations: Equations, size: int, seed: int) -> list[tk.Floats]:
    """Values that only a layout can read. A table must have several arms, so it gets the natural treatment back."""
    natural = equations.intervene(None, size, seed).seen
    columns = world.seen | {name: natural[name] for name in equations.treatment_parts}
    sample = tk.plan_analysis(columns, equations.analysis.replace(estimands={"natural": tk.Natural()}))[0]
    values = []
    for endpoint in sample.endpoints:
        if endpoint.follow_up is None and (endpoint.measure or sample.roles.survival):
            raise tk.OptionError(
                "A layout models this outcome, so equations cannot give its truth. Give it to Scenario."
            )
        step = endpoint.follow_up or sample.steps[endpoint.step]
        values.append(np.where(step.observed, step.outcome, np.nan))
    return values
