"""The front-door effect, for a treatment that is confounded but acts only through measured columns M.

The unmeasured confounder leaves M alone, and the treatment received stands in for it in the outcome's regression:

    E[Y(a)] = sum over b of  P(A = b) E[Y(b, M(a)) | A = b]

The layout makes two steps: the treatment, and then M with that treatment again.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pydantic

import tmlekit as tk

NAME = "front_door"


class FrontDoor(tk.Layout):
    """A design in which some columns carry the whole effect of the treatment."""

    through: tuple[tk.ColumnName, ...] = pydantic.Field(min_length=1)
    """Those columns. They are measured after the treatment and before the outcome."""

    @property
    def default_estimands(self) -> Mapping[str, Any]:
        return {NAME: FrontDoorEffect()}

    def arrange(self, roles: tk.Roles, arguments: Mapping[str, Any]) -> tk.Roles:
        step, *later = roles.steps
        if later or step.time_varying or roles.survival or arguments["history"] is not None:
            raise tk.OptionError("A front door needs one treatment and one outcome, with no steps or `history`.")
        before = replace(step, observed=None, outcome=None)
        after = replace(step, time_varying=self.through, treatment=None, repeats_treatment=True)
        return replace(roles, steps=(before, after), named=(*roles.named, ("a front door", self.through)))

    def follow(self, table: tk.Table, roles: tk.Roles, usual: Callable[[], tk.Course]) -> tk.Course:
        for name in self.through:
            table.column(name).refuse_gaps("value of the front door")
        return usual()

    def complete(self, reading: tk.Reading) -> tk.Reading:
        return reading.keeping(NAME, {"through": list(self.through)})

    def review(self, sample: tk.Sample, plan: tk.Plan) -> tk.Plan:
        for name, policy in zip(plan.policies, plan.sources, strict=True):
            if not isinstance(policy, Carried | tk.Natural):
                raise tk.OptionError(
                    f"The treatment is confounded, so the policy {name} is not identified. Ask for {NAME!r}."
                )
        return plan

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"through": ["m"]}

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], y=[0, 1], **dict.fromkeys(self.through, (0, 1, 2)))
        return table, {"outcome": "y", "treatment": "a", "covariates": ["w"], "design": self}


@dataclass(frozen=True)
class Carried:
    """The policy of Y(b, M(a)): the level a acts on M, and the level b on the outcome."""

    on_door: Any
    on_outcome: Any

    def assign(self, decision: tk.Decision) -> tk.Assignment:
        first = decision.give(self.on_door)
        return first if self.on_door == self.on_outcome else replace(first, again=self._second)

    def _second(self, decision: tk.Decision) -> tk.Assignment:
        """A row's M counts in proportion to P(A = a | M, W), which by Bayes' rule takes the place of its density."""
        level = int(decision.treatment.code(self.on_door))
        return replace(decision.give(self.on_outcome), find_entering=partial(_chance_given_door, level))

    def __str__(self) -> str:
        return f"{self.on_outcome}, front door under {self.on_door}"


def _chance_given_door(level: int, models: tk.Models, step: int) -> tk.Floats:
    chances: tk.Floats = models.predictions.propensities[step][level]
    return chances


class FrontDoorEffect(tk.AgainstReference):
    """E[Y(1)] - E[Y(0)], by the front-door formula."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        if NAME not in planner.sample.details:
            raise tk.OptionError(f'This effect needs design={{"name": "{NAME}", "through": [...]}}.')
        return _mean(planner, level) - _mean(planner, reference)

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        return FrontDoor(through=("m",)).example_analysis()


def _mean(planner: tk.Planner, level: Any) -> tk.Formula:
    first, *rest = (_share(planner, b) * planner.mean(Carried(level, b), treated_with=b) for b in planner.levels)
    return sum(rest, first)


def _share(planner: tk.Planner, level: Any) -> tk.Formula:
    """P(A = level), asked for as a mean so that its own error reaches the interval."""
    name, treatment = planner.sample.roles.treatments[0], planner.sample.treatment
    received = planner.of(f"{name}={level}", lambda rows: treatment.codes(rows[name]) == treatment.code(level), [name])
    return received.mean(tk.Natural())


@tk.hookimpl
def tmlekit_layouts() -> tk.Factories:
    return {NAME: FrontDoor}


@tk.hookimpl
def tmlekit_estimands() -> tk.Factories:
    return {NAME: FrontDoorEffect}


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if (details := result.nuisance.sample.details.get(NAME)) is None:
        return None
    through = tk.in_words(details["through"])
    assumptions = (
        f"The treatment may have unmeasured confounders. The estimate assumes that it acts only through {through}; "
        f"that nothing unmeasured affects both {through} and the treatment, or both {through} and the outcome; and "
        f"that each value of {through} can occur in every arm."
    )
    headline = [f"Effects were found by the front door, through {through}."]
    return [tk.Section("Front door", [assumptions], headline=headline, methods=[assumptions])]
