"""A plan: the means to target, and the formulas that combine them into what is reported."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from tmlekit._base.arrays import Mask
from tmlekit._base.errors import OptionError
from tmlekit.estimands.assignment import Assignment
from tmlekit.estimands.formulas import Formula


@dataclass(frozen=True, eq=False)
class Population:
    label: str  # empty for everybody
    mask: Mask | None
    subgroup: Mask | None  # the mask without the condition on treatment
    treated_with: float | None


class MeanKey(NamedTuple):
    policy: int
    population: int
    horizon: int  # the last step, from 0


@dataclass(frozen=True)
class Quantity:
    """One reported number."""

    label: str
    horizon: int  # from 1
    formula: Formula
    requested: bool = True  # or else a mean that is shown because a requested contrast uses it
    family: str | None = None  # the label of the Subgroups that it belongs to


@dataclass(frozen=True, eq=False)
class Plan:
    policies: tuple[str, ...]
    assignments: tuple[tuple[Assignment, ...], ...]  # by policy and step
    populations: tuple[Population, ...]
    means: tuple[MeanKey, ...]
    quantities: tuple[Quantity, ...]

    @property
    def families(self) -> list[str]:
        """The label of each set of subgroups."""
        return list(dict.fromkeys(quantity.family for quantity in self.quantities if quantity.family))

    def mean_label(self, key: MeanKey) -> str:
        population = self.populations[key.population].label
        return f"mean[{self.policies[key.policy]}{' | ' if population else ''}{population}]"

    def in_pairs(self) -> Plan:
        """The plan for a single epsilon, where each difference targets its own pair of means."""
        requested = [quantity for quantity in self.quantities if quantity.requested]
        if len(self.assignments[0]) > 1:
            raise OptionError("fluctuation='single' serves one time step only. Use 'weighted' or 'covariate'.")
        means: list[MeanKey] = []
        quantities = []
        for quantity in requested:
            if not quantity.formula.is_difference_of_means:
                raise OptionError(
                    f"fluctuation='single' solves only the score of a difference, so it cannot estimate "
                    f"{quantity.label!r}. Use 'weighted' or 'covariate'."
                )
            pair = (Formula("mean", mean=len(means)), Formula("mean", mean=len(means) + 1))
            means += [self.means[part.mean] for part in quantity.formula.parts]
            quantities.append(replace(quantity, formula=replace(quantity.formula, parts=pair)))
        return replace(self, means=tuple(means), quantities=tuple(quantities))
