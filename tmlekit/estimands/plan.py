"""A plan: the means to estimate, and the formulas that combine them into what is reported."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tmlekit._base.arrays import Floats, Mask
from tmlekit._base.errors import OptionError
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


class MeanKey(NamedTuple):
    """One mean, by positions in the plan's policies and populations, and in the sample's endpoints."""

    policy: int
    population: int
    endpoint: int

    @property
    def arm(self) -> tuple[int, int]:
        """The policy in the population, whatever the endpoint. The means of one arm share their weights."""
        return self.policy, self.population


@dataclass(frozen=True, eq=False)
class Profile:
    """Points at which to show a projection's fit, as one covariate runs over its range."""

    along: str
    """That covariate."""
    points: Mapping[str, list[Any]]
    """For each covariate of the formula, its value at each point."""
    terms: Floats
    """Shape (points, terms)."""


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
    """If false, it is a mean that is shown because a requested contrast uses it."""
    family: str | None = None
    """The label of the subgroups or the curve that it belongs to."""
    axis: str | None = None
    """What that curve runs along."""
    position: float | None = None
    """Where on the axis it lies."""
    profiles: tuple[Profile, ...] | None = None
    """Set on the intercept of a projection, whose coefficients are its family."""


@dataclass(frozen=True, eq=False)
class Plan:
    """Every mean that the estimands need, each once, and the quantities that are made of them."""

    policies: tuple[str, ...]
    """Their names."""
    assignments: tuple[tuple[Assignment, ...], ...]
    """By policy and step."""
    populations: tuple[Population, ...]
    """Whom the means are taken over."""
    means: tuple[MeanKey, ...]
    """What the engine estimates."""
    quantities: tuple[Quantity, ...]
    """What is reported."""
    plugins: Mapping[str, str] = field(default_factory=dict)
    """The version of each registered estimand that was used."""
    sources: tuple[Policy, ...] = ()
    """The policies themselves. A saved plan does not hold them."""
    time_lost: tuple[int, ...] = ()
    """The endpoints that are shares of time lost. Any others are the outcome itself."""

    @property
    def families(self) -> list[str]:
        """The label of each set of subgroups."""
        labels = dict.fromkeys(q.family for q in self.quantities if q.family and q.axis is None)
        return [label for label in labels if label not in self.projections and label not in self.working_models]

    @property
    def projections(self) -> dict[str, tuple[Profile, ...]]:
        """The label of each projection, and a profile for each covariate of its formula."""
        return {q.family: q.profiles for q in self.quantities if q.family and q.profiles is not None}

    @property
    def working_models(self) -> list[str]:
        """The label of each marginal structural model. Its coefficients, unlike subgroups, share their means."""
        parts: dict[str, set[tuple[Formula, ...]]] = {}
        last = {quantity.label: quantity for quantity in self.quantities}
        for quantity in last.values():
            if quantity.family and quantity.formula.model is not None:
                parts.setdefault(quantity.family, set()).add(quantity.formula.parts)
        return [label for label, distinct in parts.items() if len(distinct) == 1]

    @property
    def curves(self) -> dict[str, str]:
        """The label of each curve along something other than time, and the name of its axis."""
        return {q.family: q.axis for q in self.quantities if q.family and q.axis is not None}

    @property
    def depends_on_propensity(self) -> bool:
        """Whether the propensity is part of what some policy or population means."""
        parts: list[Population | Assignment] = [*self.populations, *(a for steps in self.assignments for a in steps)]
        return any(part.propensity_term is not None or isinstance(part.pending, OfPropensity) for part in parts)

    def mean_label(self, key: MeanKey) -> str:
        """What the result calls a mean.

        Parameters
        ----------
        key
            One of ``means``.
        """
        population = self.populations[key.population].label
        return f"mean[{self.policies[key.policy]}{' | ' if population else ''}{population}]"

    def in_pairs(self) -> Plan:
        """The plan for a single epsilon, where each difference targets its own pair of means."""
        requested = [quantity for quantity in self.quantities if quantity.requested]
        if len(self.assignments[0]) > 1:
            raise OptionError("fluctuation='single' serves one time step only. Use 'weighted' or 'covariate'.")
        has_projection = any(population.basis is not None for population in self.populations)
        means: list[MeanKey] = []
        quantities = []
        for quantity in requested:
            if has_projection or not quantity.formula.is_difference_of_means:
                raise OptionError(
                    f"fluctuation='single' solves only the score of a difference, so it cannot estimate "
                    f"{quantity.label!r}. Use 'weighted' or 'covariate'."
                )
            pair = (Formula("mean", mean=len(means)), Formula("mean", mean=len(means) + 1))
            means += [self.means[part.mean] for part in quantity.formula.parts]
            quantities.append(replace(quantity, formula=replace(quantity.formula, parts=pair)))
        return replace(self, means=tuple(means), quantities=tuple(quantities))
