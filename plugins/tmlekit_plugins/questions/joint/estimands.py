"""Each exposure's own effect, and the exposures' interaction."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, product
from operator import add, mul
from typing import Any

import tmlekit as tk

from . import NAME

Levels = Mapping[str, list[str]]  # by exposure, with its reference first


def label_of(levels: Levels, given: Iterable[str]) -> str:
    """What a combination is called, such as "smoking=1, asbestos=0"."""
    return ", ".join(f"{name}={level}" for name, level in zip(levels, given, strict=True))


def levels_of(sample: tk.Sample) -> Levels:
    """The exposures of an analysis."""
    if NAME not in sample.details:
        raise tk.OptionError(
            '"interaction" and "own_effect" need several exposures, as in treatment=tk.Joint(["smoking", "asbestos"]). '
            "To see how one treatment's effect varies with a covariate, use tk.Subgroups."
        )
    levels: Levels = sample.details[NAME]["levels"]
    return levels


@dataclass(frozen=True)
class OneExposureSet:
    """Sets one exposure, and leaves each row's others as they were."""

    label: str
    changes: tuple[tuple[str, str], ...]  # each combination, and the one that it becomes

    def assign(self, decision: tk.Decision) -> tk.Assignment:
        changed = dict(self.changes)
        return decision.modify(lambda natural: [changed[level] for level in natural], uses_history=False)


class OfExposures(tk.Options):
    """An estimand that needs ``tk.Joint``, and leaves out what a combination that nobody has rules out."""

    required: bool = True
    """Whether it is an error if nothing is left."""

    def _found(self, formulas: dict[str, tk.Formula], sample: tk.Sample) -> tk.Planned:
        if self.required and not formulas:
            raise tk.DataError(
                f"Nobody has the combination {tk.listing(sample.details[NAME]['absent'])}, which {tk.name_of(self)!r} "
                'needs. Merge some levels, or compare the other combinations with "ate".'
            )
        return formulas

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], b=[0, 1], y=[0, 1])
        return table, {"outcome": "y", "treatment": {"name": NAME, "columns": ["a", "b"]}, "covariates": ["w"]}


class OwnEffect(OfExposures):
    """The effect of setting one exposure for everybody, with the others as they were: E[Y(1, B)] - E[Y(0, B)]."""

    def plan(self, planner: tk.Planner) -> tk.Planned:
        levels, formulas = levels_of(planner.sample), {}
        present = [given for given in product(*levels.values()) if label_of(levels, given) in planner.levels]
        for at, (name, (reference, *others)) in enumerate(levels.items()):
            policies = {}
            for level in (reference, *others):
                changes = {
                    label_of(levels, given): label_of(levels, (*given[:at], level, *given[at + 1 :]))
                    for given in present
                }
                if set(changes.values()) <= set(planner.levels):
                    policies[level] = OneExposureSet(f"{name}={level}", tuple(changes.items()))
            for level in others:
                if level in policies and reference in policies:
                    label = name if len(others) == 1 else f"{name}={level}"
                    formulas[label] = planner.mean(policies[level]) - planner.mean(policies[reference])
        return self._found(formulas, planner.sample)


class Interaction(OfExposures):
    """How far two exposures' joint effect is from the sum, and from the product, of their effects alone.

    With m the mean under each combination, it is m11 - m10 - m01 + m00 on the additive scale, and m11 m00 / (m10 m01)
    on the ratio scale. Any further exposure is held at its reference. That of three is how the third changes it.
    """

    def plan(self, planner: tk.Planner) -> tk.Planned:
        levels, formulas = levels_of(planner.sample), {}
        references = [own[0] for own in levels.values()]
        is_lone = [len(own) for own in levels.values()] == [2, 2]
        for given in product(*levels.values()):
            exposed = [at for at, level in enumerate(given) if level != references[at]]
            sides: tuple[list[str], list[str]] = [], []  # the combinations that are added, and those taken away
            for count in range(len(exposed) + 1):
                for dropped in combinations(exposed, count):
                    corner = [references[at] if at in dropped else level for at, level in enumerate(given)]
                    sides[count % 2].append(label_of(levels, corner))
            if len(exposed) < 2 or not {*sides[0], *sides[1]} <= set(planner.levels):
                continue
            added, taken = ([planner.mean(tk.Static(label)) for label in side] for side in sides)
            which = "" if is_lone else f": {label_of(levels, given)}"
            formulas[f"additive{which}"] = reduce(add, added) - reduce(add, taken)
            if has_ratio_scale(planner.sample.outcome):
                formulas[f"ratio{which}"] = reduce(mul, added).ratio_to(reduce(mul, taken))
        return self._found(formulas, planner.sample)


def has_ratio_scale(outcome: tk.Outcome) -> bool:
    """Whether a ratio of the outcome's means is one of risks, or of amounts that cannot be negative."""
    return bool(outcome.bounds[0] == 0 if outcome.kind == "binary" else outcome.bounds[0] >= 0)
