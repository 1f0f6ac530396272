"""An outcome that is a time and a status."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

import tmlekit as tk

from . import NAME


class TimeToEvent(tk.TimeAndStatus, tk.Layout):
    """An outcome recorded as the time at which follow-up ended, and the reason. Pass it to ``fit`` as ``outcome``.

    Every status is listed under ``event``, ``censored`` or ``competing``, unless they are the usual codes: 0 for
    censored, 1 for the event, and 2, 3, ... for competing events.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0, 1] * 50, "years": [1, 1, 2, 4, 2, 4, 4, 4, 4, 4] * 10}
    >>> data["status"] = ["stroke" if years < 4 else "alive" for years in data["years"]]
    >>> follow_up = tk.TimeToEvent("years", "status", horizons=[1, 3], event="stroke", censored="alive")
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> result = estimator.fit(data, outcome=follow_up, treatment="a", covariates=[])
    >>> round(result["ate"].estimate, 2)  # by three years, risks of 0.2 and 0.6
    -0.4
    """

    excused: ClassVar[dict[str, str]] = {
        "influence_is_the_derivative": "no learner makes its hazards saturated in time"
    }

    if TYPE_CHECKING:  # pydantic would tell the checker that every argument is a keyword
        __init__ = tk.TimeAndStatus.__init__

    @property
    def column(self) -> tk.Name:
        return self.time

    def arrange(self, roles: tk.Roles, arguments: Mapping[str, Any]) -> tk.Roles:
        _refuse_ignored(roles, arguments)
        named, origin = (
            (*roles.named, ("the outcome", tuple(self.columns))),
            () if self.origin is None else (self.origin,),
        )
        return replace(roles, survival=True, named=named, also_read=(*roles.also_read, *origin))

    def follow(self, table: tk.Table, roles: tk.Roles, usual: Callable[[], tk.Course]) -> tk.Course:
        """One step, in which nobody is lost: the hazards work out an outcome for every row, at each horizon."""
        times, everybody = self.read(table), np.ones(len(table.rows), dtype=bool)
        has_event = times.ended_by(self.horizons[-1], tk.Ending.EVENT)
        _require_events(times, self.horizons[-1], has_event)
        step = tk.FollowUp(table.rows, everybody, ~everybody, has_event.astype(float))
        endpoints = [
            tk.Endpoint(0, horizon, measure, is_modelled=True)
            for measure in (tk.TIME_LOST, "")
            for horizon in self.horizons
        ]
        return tk.Course([step], endpoints, tk.Outcome("binary", (0.0, 1.0), True), times)

    def complete(self, reading: tk.Reading) -> tk.Reading:
        return reading.keeping(NAME, {"censored": list(self.censored)})

    def tell_imputer(self, sample: tk.Sample) -> Sequence[tuple[tk.Floats, bool]]:
        """For each kind of ending, whether the row had it and the hazard of it that the row went through."""
        times, columns = sample.times, []
        assert times is not None
        for ending in (tk.Ending.EVENT, tk.Ending.COMPETING, tk.Ending.LOST):
            if (has_it := times.ending == ending).any():
                columns += [(values, ending == tk.Ending.EVENT) for values in (has_it * 1.0, times.expected(ending))]
        return columns if times.entry is None else [*columns, (times.entry, False)]

    def review(self, sample: tk.Sample, plan: tk.Plan) -> tk.Plan:
        """Each arm has its own hazards, so each that a policy gives must reach the last horizon."""
        times, horizon, levels = sample.times, self.horizons[-1], sample.treatment.levels
        assert times is not None
        for name, code, among in _arms_followed(sample, plan):
            end = times.exit[among].max()
            if end < tk.without_rounding_errors(horizon) and not times.runs_out_by_events(among, horizon):
                arm = "" if levels is None else f" in the arm {sample.roles.treatments[0]} = {levels[code]!r}"
                raise tk.DataError(
                    f"The horizon {horizon:g} is beyond the follow-up{arm}, which ends at {times.named(end)} for the "
                    f"policy {name}. Its risk there would be pure extrapolation: choose an earlier horizon."
                )
        return plan

    def fit(self, models: tk.Models, plan: tk.Plan) -> tk.Models:
        from .cohort import fit_time_to_event

        return fit_time_to_event(models, plan)

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"time": "years", "status": "status", "horizons": [2, 3]}

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], years=[1, 2, 3, 4], status=[0, 1])
        return table, {"outcome": self, "treatment": "a", "covariates": ["w"], "estimands": ["ate", "rmst"]}


def _refuse_ignored(roles: tk.Roles, arguments: Mapping[str, Any]) -> None:
    by_step = [
        f"`{name}`" for name in ("time_varying", "observed", "competing", "attended") if arguments[name] is not None
    ]
    if by_step or len(roles.steps) > 1:
        raise tk.OptionError(
            f"tk.TimeToEvent cannot be combined with {by_step[0] if by_step else 'a list of treatments'}: it has one "
            "treatment, given at time zero, and its status says who was lost and who had a competing event. For "
            "visits, use tk.widen with a grid."
        )
    for name in ("horizons", "grid"):
        if arguments[name] is not None:
            raise tk.OptionError(f"A time to an event takes no `{name}` in fit. Give its horizons to tk.TimeToEvent.")
    if arguments["event"] is not None:
        raise tk.OptionError("For a time to an event, give `event` to tk.TimeToEvent and not to fit.")


def _require_events(times: tk.EventTimes, horizon: float, has_event: tk.Mask) -> None:
    in_unit = f" {times.unit}" if times.unit else ""
    if tk.without_rounding_errors(horizon) > times.exit.max():
        raise tk.DataError(
            f"The horizon {horizon:g} is beyond everybody's follow-up, which ends at {times.exit.max():g}{in_unit}. "
            "Choose horizons within it, in the same unit."
        )
    if not has_event.any():
        first = times.exit[times.ending == tk.Ending.EVENT].min()
        raise tk.DataError(
            f"Nobody has the event by the last horizon, {horizon:g}: the first is at {first:g}{in_unit}. "
            "Choose a later horizon, in the same unit."
        )


def _arms_followed(sample: tk.Sample, plan: tk.Plan) -> Iterator[tuple[str, int, tk.Mask]]:
    """For each policy in each population, and each arm that it gives: its name, the arm, and the followers there."""
    counted = np.ones(sample.size, dtype=bool) if sample.weights is None else sample.weights > 0
    arms = np.zeros(sample.size) if sample.treatment.levels is None else np.asarray(sample.received[0])
    for policy, group in dict.fromkeys(key.arm for key in plan.means):
        population, following = plan.populations[group], counted & plan.assignments[policy][0].follows
        if population.subgroup is not None:
            following &= population.subgroup
        name = repr(plan.policies[policy]) + (f" with {population.label}" if population.label else "")
        for code in np.flatnonzero(np.bincount(arms[following].astype(np.intp))).tolist():
            yield name, code, following & (arms == code)
