"""The built-in scenarios."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import pydantic

import tmlekit as tk
from tmlekit_simulations.scenario import Scenario
from tmlekit_simulations.scenarios import (
    distributions,
    doses,
    exposures,
    formulas,
    modification,
    over_time,
    paths,
    point,
    published,
    several_outcomes,
    time_to_event,
    trials,
)


def _with_checked_parameters(factory: Callable[..., Scenario]) -> Callable[..., Scenario]:
    @wraps(factory)
    def make(**given: Any) -> Scenario:
        fields: dict[str, Any] = {
            n: (p.annotation, p.default) for n, p in inspect.signature(factory).parameters.items()
        }
        return factory(**dict(pydantic.create_model(factory.__name__, __base__=tk.Options, **fields)(**given)))

    return make


_BUILT_IN: list[Callable[..., Scenario]] = [
    published.kang_schafer,
    published.luque_fernandez,
    published.statins,
    published.sparse_overlap,
    point.binary,
    point.bounded,
    point.continuous,
    point.missing_outcome,
    point.clusters,
    point.three_arms,
    point.subgroups,
    modification.effect_modification,
    modification.learned_rule,
    distributions.skewed_costs,
    distributions.heaped_answers,
    distributions.many_zeros,
    distributions.ordered_scale,
    point.dose_shift,
    doses.dose_curve,
    several_outcomes.mixed_outcomes,
    several_outcomes.score_and_death,
    several_outcomes.many_outcomes,
    formulas.instrument,
    formulas.two_periods,
    formulas.person_time,
    exposures.joint_exposures,
    exposures.transport,
    paths.mediation,
    paths.months_of_treatment,
    over_time.feedback,
    over_time.survival,
    over_time.competing_risks,
    time_to_event.informative_loss,
    time_to_event.competing_events,
    time_to_event.crossing_hazards,
    time_to_event.rare_events,
    time_to_event.delayed_entry,
    time_to_event.yearly_visits,
    trials.curved_trial,
    distributions.halved_survival,
    distributions.halved_crossing,
    distributions.halved_at_visits,
]
FACTORIES = {factory.__name__: _with_checked_parameters(factory) for factory in _BUILT_IN}
