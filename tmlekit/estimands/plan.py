"""A plan: the means to estimate, and the formulas that combine them into what is reported."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from tmlekit._base.arrays import Floats, Mask
from tmlekit._base.errors import OptionError
from tmlekit.data.endpoints import Endpoint
from tmlekit.estimands.assignment import Assignment, OfPropensity
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.policies import Policy


@dataclass(frozen=True, eq=False)
class Population:
    """Whom a mean is taken over. Arrays have a value for each row of the table."""

    label: str
    """Empty for everybody."""
    mask: Mask | None = None
    """Who belongs to it; None for everybody."""
    subgroup: Mask | None = None
    """The mask without its condition on treatment."""
    treated_with: float | None = None
    """That condition, as a position in the levels."""
    weights: Floats | None = None
    """A function h of the baseline covariates: the mean is then E[h Y] / E[h]."""
    propensity_term: Floats | None = None
    """If h depends on the propensity, its derivative in the direction 1{A = level} - g."""
    pending: OfPropensity | None = None
    """What will give h once the propensity is fitted."""
    basis: Floats | None = None
    """Shape (rows, terms). If set, the "mean" is a coefficient of the outcome's least-squares fit on these terms."""
    term: int = 0
    """Which coefficient."""

    def shares(self, everybody: Floats) -> tuple[Floats, Floats]:
        """Each row's weight h before the first step, and its share in the population's mean.

        Parameters
        ----------
        everybody
            A one for each row.
        """
        start = everybody if self.subgroup is None else self.subgroup.astype(float)
        members = everybody if self.mask is None else self.mask.astype(float)
        if self.weights is None:
            return start, members
        # At a mean of 1 the bound caps the same weights as it does for a plain mean.
        unit = float(np.average(self.weights, weights=members))
        term = 0.0 if self.propensity_term is None else self.propensity_term
        return start * self.weights / unit, members * (self.weights + term) / unit

    def first_weight(
        self, start: Floats, ratio: Floats, assignment: Assignment, propensities: Floats | None
    ) -> tuple[Floats, Floats | None]:
        """The weight after the first step, as a part that the bound applies to and any part that it does not.

        Among those who received a level it is g(level) x ratio, in which only the other arms' chances can be too small.

        Parameters
        ----------
        start
            Shape (rows,): the weight h.
        ratio
            Shape (branches, rows): h times the policy's density ratio.
        assignment
            The policy at that step.
        propensities
            Shape (levels, rows), if the treatment was modelled.
        """
        if self.treated_with is None or propensities is None:
            return ratio, None
        is_own = assignment.values == self.treated_with
        if assignment.kind == "natural":
            return start * is_own, np.ones_like(ratio)
        chance = propensities[int(self.treated_with)]
        return np.where(is_own, start * assignment.probabilities, ratio), np.where(is_own, 1.0, chance)


class MeanKey(NamedTuple):
    """One mean, by positions in the plan's policies, populations and endpoints."""

    policy: int
    population: int
    endpoint: int

    @property
    def arm(self) -> tuple[int, int]:
        """The policy in the population, whatever the endpoint. The means of one arm share their weights."""
        return self.policy, self.population


@dataclass(frozen=True)
class Quantity:
    """One reported number."""

    label: str
    """What the result calls it."""
    horizon: float
    """When its outcome is known, as the user counts time."""
    formula: Formula
    """How it is made of means."""
    requested: bool = True
    """If false, it is shown because a requested quantity is made of it."""
    family: str | None = None
    """The label of the subgroups, the curve or the coefficients that it belongs to."""
    axis: str | None = None
    """What that curve runs along."""
    position: float | None = None
    """Where on the axis it lies."""
    null: Literal["equal", "zero"] | None = "equal"
    """What the test of its family supposes of it: that it equals the others, that it is 0, or nothing."""


@dataclass(frozen=True, eq=False)
class Plan:
    """Every mean that the estimands need, each once, and the quantities that are made of them."""

    policies: tuple[str, ...]
    """Their names."""
    assignments: tuple[tuple[Assignment, ...], ...]
    """By policy and step."""
    populations: tuple[Population, ...]
    """Whom the means are taken over."""
    endpoints: tuple[Endpoint, ...]
    """What they are means of: the sample's endpoints, and then those that estimands added."""
    means: tuple[MeanKey, ...]
    """What the engine estimates."""
    quantities: tuple[Quantity, ...]
    """What is reported."""
    details: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By the label of a family, the plain data that its estimand keeps with it."""
    plugins: Mapping[str, str] = field(default_factory=dict)
    """The version of each registered estimand that was used."""
    sources: tuple[Policy, ...] = ()
    """The policies themselves. A saved plan does not hold them."""
    methods: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By the name of each estimand that needs particular methods, their names."""

    @property
    def families(self) -> list[str]:
        """The label of each set of subgroups."""
        return list(dict.fromkeys(q.family for q in self.quantities if q.family and not q.axis and q.null == "equal"))

    @property
    def curves(self) -> dict[str, str]:
        """The label of each curve along something other than time, and the name of its axis."""
        return {q.family: q.axis for q in self.quantities if q.family and q.axis is not None}

    @property
    def coefficients(self) -> list[str]:
        """The label of each set of coefficients."""
        return list(dict.fromkeys(q.family for q in self.quantities if q.family and q.null != "equal"))

    @property
    def depends_on_propensity(self) -> bool:
        """Whether the propensity is part of what some policy or population means."""
        parts: list[Population | Assignment] = [*self.populations, *(a for steps in self.assignments for a in steps)]
        return any(part.propensity_term is not None or isinstance(part.pending, OfPropensity) for part in parts)

    def details_of(self, plugin: str) -> dict[str, Any]:
        """What one plugin's estimands keep with their families, by label.

        Parameters
        ----------
        plugin
            The key that they used in ``Family.details``.
        """
        return {label: kept[plugin] for label, kept in self.details.items() if plugin in kept}

    def is_plain_mean(self, formula: Formula) -> bool:
        """Whether a formula is one bare mean, and not a coefficient.

        Parameters
        ----------
        formula
            Of this plan.
        """
        return formula.operation == "mean" and self.populations[self.means[formula.mean].population].basis is None

    def mean_label(self, key: MeanKey) -> str:
        """What the result calls a policy's mean in a population.

        Parameters
        ----------
        key
            One of ``means``.
        """
        policy, population = self.policies[key.policy], self.populations[key.population].label
        return f"mean[{policy} | {population}]" if population else f"mean[{policy}]"

    def in_pairs(self) -> Plan:
        """The plan for a single epsilon, where each difference targets its own pair of means."""
        requested = [quantity for quantity in self.quantities if quantity.requested]
        if len(self.assignments[0]) > 1:
            raise OptionError("fluctuation='single' serves one time step only. Use 'weighted' or 'covariate'.")
        has_coefficients = any(population.basis is not None for population in self.populations)
        means: list[MeanKey] = []
        quantities = []
        for quantity in requested:
            measures = {self.endpoints[self.means[mean].endpoint].measure for mean in quantity.formula.means()}
            if has_coefficients or len(measures) > 1 or not quantity.formula.is_difference_of_means:
                raise OptionError(
                    f"fluctuation='single' solves only the score of a difference, so it cannot estimate "
                    f"{quantity.label!r}. Use 'weighted' or 'covariate'."
                )
            pair = (Formula("mean", mean=len(means)), Formula("mean", mean=len(means) + 1))
            means += [self.means[part.mean] for part in quantity.formula.parts]
            quantities.append(replace(quantity, formula=replace(quantity.formula, parts=pair)))
        return replace(self, means=tuple(means), quantities=tuple(quantities))
