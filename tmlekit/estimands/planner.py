"""What an estimand is handed: it asks for means, and returns formulas of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Mask, Name
from tmlekit._base.errors import DataError, OptionError, PluginError, blaming, did_you_mean
from tmlekit.data.covariates import read_covariate
from tmlekit.data.endpoints import Endpoint
from tmlekit.data.sample import Sample
from tmlekit.data.table import Column, Table
from tmlekit.data.treatment import require_reference
from tmlekit.estimands.assignment import OfPropensity
from tmlekit.estimands.derived import derived_endpoint, have_same_values, threshold_endpoint
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.plan import MeanKey, Population
from tmlekit.estimands.requests import Family, Planned, Requests
from tmlekit.plugin.describing import name_of, plugins_in
from tmlekit.plugin.resolving import resolve

HIDDEN_RISK = "risk"  # the measure of the endpoints that `by` adds


class Estimand(Protocol):
    """A quantity to estimate, written as a function of means under policies.

    It may also have ``methods``, the names of the only methods that estimate it rightly.
    """

    def plan(self, planner: Planner) -> Planned:
        """Ask for the means that are needed. It is called once for each horizon.

        Parameters
        ----------
        planner
            Gives each mean as a formula.

        Returns
        -------
        Formula, Family or dict
            One formula, or several by label.
        """


class Coefficient(NamedTuple):
    """One coefficient of the outcome's least-squares fit on some terms."""

    basis: Floats
    term: int
    label: str


@dataclass(frozen=True, eq=False)
class Planner:
    """Hands out means as formulas, for one endpoint and within one subgroup."""

    sample: Sample
    """The roles, the treatment's levels, the outcome's kind and bounds, and the endpoints."""
    table: Table
    """Read it through ``baseline``."""
    requests: Requests
    """What has been asked for."""
    endpoint: int
    """Which endpoint means are for: a position in ``sample.endpoints``, or one that ``of`` added."""
    conditions: tuple[tuple[str, Mask], ...] = ()
    """The subgroup that means are within: each condition's label, and who meets it."""
    coefficient: Coefficient | None = None
    """Set if each mean is a coefficient, as ``projected`` asks."""

    @property
    def members(self) -> Mask:
        """Shape (rows,): who is in the subgroup, and has a sampling weight above 0."""
        counted = np.ones(self.sample.size, dtype=bool) if self.sample.weights is None else self.sample.weights > 0
        return np.asarray(np.all([counted, *(rows for _, rows in self.conditions)], axis=0))

    @property
    def levels(self) -> tuple[Any, ...]:
        """The treatment's levels, with the reference first. It is an error if there is no reference."""
        return require_reference(self.sample.treatment)

    def baseline(self, name: Name) -> pd.Series[Any]:
        """A baseline covariate, with a value or a gap for each row.

        Parameters
        ----------
        name
            The column.
        """
        self.require_baseline(name)
        column: pd.Series[Any] = self.table.frame([name], self.table.rows).iloc[:, 0]
        return column.mask(np.isnan(self.table.column(name).values))

    def covariate(self, name: Name) -> Column:
        """The same as the models read it: as numbers, or as positions in its labels, with NaN in any gaps.

        Parameters
        ----------
        name
            The column.
        """
        self.require_baseline(name)
        return read_covariate(self.table, name, self.table.rows)

    def require_baseline(self, name: Name) -> None:
        """Raise unless a column is a baseline covariate.

        Parameters
        ----------
        name
            The column.
        """
        if name not in self.sample.roles.covariates:
            raise DataError(
                f"Only baseline covariates, which the models adjust for, can say whom an effect is for, and "
                f"{name!r} is not one. {did_you_mean(name, self.sample.roles.covariates)}"
            )

    def within(self, label: str, members: Mask) -> Planner:
        """A planner whose means are among some rows.

        Parameters
        ----------
        label
            Says who they are, such as "sex=F". One label must always stand for the same rows.
        members
            Shape (rows,). It may depend on baseline covariates only.
        """
        return replace(self, conditions=(*self.conditions, (label, members)))

    def at(self, endpoint: int) -> Planner:
        """A planner whose means are of another endpoint.

        Parameters
        ----------
        endpoint
            A position in ``sample.endpoints``.
        """
        return replace(self, sample=self.sample.whole, endpoint=endpoint)

    def of(
        self,
        name: str,
        values: Callable[[pd.DataFrame], Any] | Name,
        columns: Sequence[Name] = (),
        *,
        learner: Callable[[Any], Any] | None = None,
    ) -> Planner:
        """A planner whose means are of another outcome, with its own kind, bounds, regression and gaps.

        Parameters
        ----------
        name
            What it is called. One name must always stand for the same values.
        values
            A column; or a function that gives a number for each row of a frame. The frame has the outcome and
            ``columns``, for the rows in which all are known. Each number may depend only on its own row.
        columns
            The further columns that the function reads.
        learner
            Given a split's ``tk.Models``, the learner of these values; by default the outcome learner.
        """
        endpoint = replace(derived_endpoint(self.sample, self.table, name, values, columns), learner=learner)
        endpoints = self.requests.endpoints
        position = next((at for at, known in enumerate(endpoints) if known.measure == name), len(endpoints))
        if position == len(endpoints):
            endpoints.append(endpoint)
        elif not have_same_values(endpoint, endpoints[position]):
            raise OptionError(f"Two different outcomes are both called {name!r}. Give each its own name.")
        return replace(self, sample=self.sample.at(endpoints[position]), endpoint=position)

    def at_most(self, value: float, *, learner: Callable[[Any], Any] | None = None) -> Planner:
        """A planner whose means are chances that the outcome is at most a value. They never fall as the value rises.

        Parameters
        ----------
        value
            The threshold. No label shows it, since it may be a cell of the table.
        learner
            As in ``of``.
        """
        if self.sample.roles.survival:
            raise OptionError("A threshold needs one measured outcome, which a survival analysis does not have.")
        outcome, endpoints = str(self.sample.roles.steps[-1].outcome), self.requests.endpoints
        thresholds = [known.threshold for known in endpoints]
        if (outcome, value) not in thresholds:
            number = 1 + sum(known is not None and known[0] == outcome for known in thresholds)
            added = threshold_endpoint(self.sample, f"{outcome} at threshold {number}", value)
            endpoints.append(replace(added, learner=learner))
            thresholds.append(added.threshold)
        position = thresholds.index((outcome, value))
        return replace(self, sample=self.sample.at(endpoints[position]), endpoint=position)

    def by(self, time: float) -> Planner:
        """For a time to an event, a planner whose means are risks by any time. The result does not show them.

        Parameters
        ----------
        time
            Above 0, and no later than the last horizon.
        """
        if self.sample.times is None or not 0 < time <= self.sample.endpoints[-1].horizon:
            raise OptionError(f"A risk by {time:g} needs a time to an event, with a horizon at least that late.")
        endpoints = self.requests.endpoints
        places = [(known.measure, known.horizon) for known in endpoints]
        if (HIDDEN_RISK, time) in places:
            return self.at(places.index((HIDDEN_RISK, time)))
        endpoints.append(Endpoint(0, time, HIDDEN_RISK, is_modelled=True))
        return self.at(len(places))

    def show(self, measure: str, formula: Formula, *, named_after: Formula | None = None) -> Formula:
        """Have the result show a formula of one policy's means beside the estimands, and return it.

        Parameters
        ----------
        measure
            What it is called, before the policy's name in square brackets.
        formula
            Such as one side of a difference.
        named_after
            The mean whose policy and population go in the brackets; by default the formula's first.
        """
        self.requests.shown[formula, measure] = next((named_after or formula).means())
        return formula

    def mean(
        self, policy: Any, *, treated_with: Any = None, weights: Floats | OfPropensity | None = None, label: str = ""
    ) -> Formula:
        """The mean outcome under a policy, E[Y(policy)]; or with weights h, E[h Y(policy)] / E[h].

        Parameters
        ----------
        policy
            A policy, or its name or option dict.
        treated_with
            Keep to the rows that received this level.
        weights
            At least 0: an array that depends on baseline covariates only, or a function of the first propensity.
        label
            Names the weights. One label must always stand for the same weights.
        """
        population = self._subgroup()
        if treated_with is not None:
            population = self._among_treated(population, treated_with)
        if weights is not None:
            if treated_with is not None or not label:
                raise OptionError("A mean's `weights` need a `label`, and cannot be combined with `treated_with`.")
            population = replace(_narrowed(population, label), **self._weighted(weights))
        if self.coefficient is not None:
            basis, term, name = self.coefficient
            population = replace(_narrowed(population, name), basis=basis, term=term)
        return self._request(policy, population)

    def projected(self, basis: Floats, term: int, label: str) -> Planner:
        """A planner whose every mean is one coefficient of the b that minimises E[(Y(policy) - basis b)^2].

        Parameters
        ----------
        basis
            Shape (rows, terms), of full rank. It may depend on baseline covariates only.
        term
            The coefficient's column.
        label
            Names the term. One label must always stand for the same column of the same basis.
        """
        if self.coefficient is not None:
            raise OptionError("A coefficient cannot be projected again. Put all the terms in one formula.")
        return replace(self, coefficient=Coefficient(basis, term, label))

    def plan(self, estimand: Any) -> Planned:
        """Let another estimand plan itself.

        Parameters
        ----------
        estimand
            An estimand or a policy, or its name or option dict.
        """
        estimand = self._resolved(estimand)
        if (methods := getattr(estimand, "methods", None)) is not None:
            self.requests.methods[name_of(estimand)] = tuple(methods)
        if not hasattr(estimand, "plan"):
            if not hasattr(estimand, "assign"):
                raise OptionError(
                    f"{estimand!r} is not an estimand. Use a name such as 'ate', or tk.Mean, tk.Difference..."
                )
            return self.mean(estimand)
        with blaming(f"The estimand {name_of(estimand)}", "plan"):
            planned: Planned = estimand.plan(self)
        if not isinstance(planned, Formula | Family | Mapping):
            raise PluginError(f"The estimand {name_of(estimand)} must return formulas, not {planned!r}.")
        return planned

    def formula(self, estimand: Any) -> Formula:
        """The same, where it must be a single number.

        Parameters
        ----------
        estimand
            An estimand or a policy, or its name or option dict.
        """
        if not isinstance(planned := self.plan(estimand), Formula):
            raise OptionError(f"{estimand!r} is not an estimand with one value, so it cannot be part of another.")
        return planned

    def _resolved(self, spec: Any) -> Any:
        if not isinstance(spec, str | Mapping | type):
            return spec
        component = resolve("estimand", spec)
        self.requests.plugins.update(plugins_in(component))
        return component

    def _request(self, given: Any, population: Population) -> Formula:
        policy = self._resolved(given) if isinstance(given, Mapping) else given
        if not hasattr(policy, "assign"):
            policy = self._named_policy(given)
        requests, sampling = self.requests, self.sample.weights
        if policy not in requests.policies:
            requests.policies.append(policy)
        if population.label not in requests.populations:
            if (mask := population.mask) is not None and not (mask if sampling is None else mask * sampling).any():
                raise DataError(f"No row has {population.label.replace(', ', ' and ')}.")
            requests.populations[population.label] = population
        elif population.label and not self._is_same(population, requests.populations[population.label]):
            raise OptionError(
                f"Two different populations are both called {population.label!r}. Give each its own label."
            )
        key = MeanKey(
            requests.policies.index(policy), list(requests.populations).index(population.label), self.endpoint
        )
        return Formula("mean", mean=requests.means.setdefault(key, len(requests.means)))

    def _is_same(self, one: Population, other: Population) -> bool:
        def definition(population: Population) -> list[Any]:
            weights = population.weights
            if population.pending is not None:  # functions are compared by their values at some propensities
                chances = np.random.default_rng(0).dirichlet(np.ones(len(self.levels)), self.sample.size)
                weights = population.pending.value(chances.T)
            return [population.mask, weights, population.basis, population.term]

        return all(a is b or np.array_equal(a, b) for a, b in zip(definition(one), definition(other), strict=True))

    def _named_policy(self, given: Any) -> Any:
        is_level = not isinstance(given, str) or given in (self.sample.treatment.levels or ())
        if is_level or not hasattr(policy := self._resolved(given), "assign"):
            raise OptionError(f"{given!r} is not a policy. For one level, use tk.Static({given!r}).")
        return policy

    def _subgroup(self) -> Population:
        if not self.conditions:
            return Population("")
        labels, masks = zip(*self.conditions, strict=True)
        members = np.logical_and.reduce(masks)
        return Population(", ".join(labels), members, members)

    def _among_treated(self, population: Population, level: Any) -> Population:
        treatment, names = self.sample.treatment, self.sample.roles.treatments
        if len(names) > 1 or treatment.levels is None:
            raise OptionError("Effects among the treated (ATT, ATC) need one treatment with discrete levels.")
        code = treatment.code(level)
        treated = np.asarray(self.sample.received[0] == code)
        population = _narrowed(population, f"{names[0]}={treatment.levels[int(code)]}")
        return replace(
            population, mask=treated if population.mask is None else treated & population.mask, treated_with=code
        )

    def _weighted(self, weights: Floats | OfPropensity) -> dict[str, Any]:
        if not isinstance(weights, OfPropensity):
            return {"weights": checked_weights(weights, self.sample.size)}
        if self.sample.treatment.levels is None:
            raise OptionError("Weights that depend on the propensity need a treatment with levels, not a dose.")
        return {"pending": weights}


def _narrowed(population: Population, label: str) -> Population:
    return replace(population, label=f"{population.label}, {label}" if population.label else label)


def checked_weights(weights: Any, size: int) -> Floats:
    """A population's weights, if they can be averaged with."""
    weights = np.asarray(weights, dtype=float)
    if weights.shape != (size,) or not (weights.min() >= 0 and 0 < weights.max() < np.inf):
        raise PluginError("A population's weights must be finite and at least 0, with one for each row and not all 0.")
    return np.asarray(weights)
