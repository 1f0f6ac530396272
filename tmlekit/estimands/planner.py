"""Reduces the estimands that a user wrote to a plan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tmlekit._base.arrays import Name
from tmlekit._base.errors import DataError, OptionError, did_you_mean
from tmlekit.data.sample import Sample
from tmlekit.data.table import Table
from tmlekit.data.treatment import require_reference
from tmlekit.estimands.assignment import assign
from tmlekit.estimands.followers import require_followers
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.plan import MeanKey, Plan, Population, Quantity
from tmlekit.estimands.policies import Policy, Static
from tmlekit.estimands.standard import Contrast, Difference, Function, Mean, OddsRatio, Ratio, RestrictedMean, Subgroups

NAMED_ESTIMANDS = ("ate", "att", "atc", "rr", "or", "mean", "rmst")
MOST_SUBGROUPS = 50

Subgroup = tuple[tuple[Name, Any], ...]


def make_plan(estimands: Mapping[str, Any], sample: Sample, table: Table) -> Plan:
    planner = _Planner(sample, table)
    quantities = [
        Quantity(label, sample.roles.number(horizon), planner.formula(estimand, horizon, subgroup), family=family)
        for given_label, given in estimands.items()
        for label, estimand, subgroup, family in planner.expand(given_label, given)
        for horizon in planner.horizons
    ]
    assignments = tuple(
        tuple(assign(policy, sample, table, step) for step in range(len(sample.steps))) for policy in planner.policies
    )
    names = [str(policy) for policy in planner.policies]
    names = [name if names.count(name) == 1 else f"{name} {names[: i + 1].count(name)}" for i, name in enumerate(names)]
    plan = Plan(tuple(names), assignments, tuple(planner.populations.values()), tuple(planner.means), ())
    shown = {quantity.formula.mean for quantity in quantities}
    for index, key in enumerate(plan.means):
        if index not in shown:
            horizon = sample.roles.number(key.horizon)
            quantities.append(Quantity(plan.mean_label(key), horizon, Formula("mean", mean=index), False))
    if len({(quantity.label, quantity.horizon) for quantity in quantities}) < len(quantities):
        raise OptionError("Two estimands have the same label. Give each its own.")
    require_followers(plan, sample, list(planner.policies))
    return replace(plan, quantities=tuple(quantities))


class _Planner:
    def __init__(self, sample: Sample, table: Table) -> None:
        self.sample, self.table = sample, table
        self.horizons = [index for index, step in enumerate(sample.roles.steps) if step.outcome is not None]
        self.policies: dict[Policy, int] = {}
        self.populations: dict[tuple[float | None, Subgroup], Population] = {}
        self.means: dict[MeanKey, int] = {}

    def expand(self, label: str, given: Any) -> Iterator[tuple[str, Any, Subgroup, str | None]]:
        """Spell out names and subgroups as (label, estimand, subgroup, family)."""
        if isinstance(given, Subgroups):
            values = self._baseline(given.by).dropna().drop_duplicates().sort_values().tolist()
            if not 2 <= len(values) <= MOST_SUBGROUPS:
                raise DataError(f"{given.by!r} has {len(values)} values, but subgroups need 2 to {MOST_SUBGROUPS}.")
            for inner, estimand, subgroup, _ in self.expand(label, given.estimand):
                for value in values:
                    yield f"{inner}[{given.by}={value}]", estimand, (*subgroup, (given.by, value)), inner
        elif not isinstance(given, str):
            yield label, given, (), None
        elif given not in NAMED_ESTIMANDS:
            raise OptionError(f"No estimand is named {given!r}. {did_you_mean(given, NAMED_ESTIMANDS)}")
        elif given == "mean":
            for level in self.sample.treatment.levels or require_reference(self.sample.treatment):
                yield f"{label}[{level}]", Mean(Static(level)), (), None
        else:
            reference, *others = require_reference(self.sample.treatment)
            for level in others:
                suffix = f"[{level} vs {reference}]" if len(others) > 1 else ""
                yield label + suffix, _named_contrast(given, level, reference), (), None

    def formula(self, estimand: Any, horizon: int, subgroup: Subgroup) -> Formula:
        if isinstance(estimand, Policy):
            estimand = Mean(estimand)
        if isinstance(estimand, Mean):
            return self._mean(estimand, horizon, subgroup)
        if isinstance(estimand, RestrictedMean):
            return self._restricted_mean(estimand, horizon, subgroup)
        if isinstance(estimand, Function):
            if not (callable(estimand.function) and isinstance(estimand.of, list | tuple) and estimand.of):
                raise OptionError("tk.Function takes a function, and then a list of the estimands to pass to it.")
            parts = tuple(self.formula(part, horizon, subgroup) for part in estimand.of)
            return Formula("function", parts, function=estimand.function)
        if not isinstance(estimand, Contrast):
            raise OptionError(
                f"{estimand!r} is not an estimand. Use a name such as 'ate', or tk.Mean, tk.Difference..."
            )
        parts = (self.formula(estimand.first, horizon, subgroup), self.formula(estimand.second, horizon, subgroup))
        if isinstance(estimand, Difference):
            return Formula("sum", parts, coefficients=(1, -1))
        self._check_ratio(estimand)
        return Formula("ratio" if isinstance(estimand, Ratio) else "odds_ratio", parts)

    def _mean(self, mean: Mean, horizon: int, subgroup: Subgroup) -> Formula:
        if not isinstance(mean.policy, Policy):
            raise OptionError(f"{mean.policy!r} is not a policy. For one level, use tk.Static({mean.policy!r}).")
        treated = mean.treated_with
        if treated is not None and (len(self.sample.roles.treatments) > 1 or self.sample.treatment.levels is None):
            raise OptionError("Effects among the treated (ATT, ATC) need one treatment with discrete levels.")
        code = None if treated is None else self.sample.treatment.code(treated)
        group = (code, (*subgroup, *(mean.subgroup or {}).items()))
        if group not in self.populations:
            self.populations[group] = self._population(*group)
        policy = self.policies.setdefault(mean.policy, len(self.policies))
        key = MeanKey(policy, list(self.populations).index(group), horizon)
        return Formula("mean", mean=self.means.setdefault(key, len(self.means)))

    def _restricted_mean(self, estimand: RestrictedMean, horizon: int, subgroup: Subgroup) -> Formula:
        count, reached = len(self.horizons), self.horizons.index(horizon) + 1
        if not self.sample.roles.survival:
            raise OptionError("A restricted mean survival time needs a list of outcomes, one for each step.")
        lengths = np.diff([0, *(range(1, count + 1) if estimand.times is None else estimand.times)]).astype(float)
        if len(lengths) != count or not (lengths > 0).all():
            raise OptionError(f"`times` must be {count} positive, increasing numbers: when each step ends.")
        risks = tuple(self._mean(Mean(estimand.policy), step, subgroup) for step in self.horizons[:reached])
        coefficients = (*(-lengths[1:reached]).tolist(), 0.0)
        return Formula("sum", risks, coefficients=coefficients, constant=float(lengths[:reached].sum()))

    def _population(self, treated_with: float | None, subgroup: Subgroup) -> Population:
        masks = [self._baseline(name).isin([value]).to_numpy(dtype=bool) for name, value in subgroup]
        labels = [f"{name}={value}" for name, value in subgroup]
        members = np.logical_and.reduce(masks) if masks else None
        if treated_with is not None and self.sample.treatment.levels is not None:
            masks.append(self.sample.received[0] == treated_with)
            labels.append(f"{self.sample.roles.treatments[0]}={self.sample.treatment.levels[int(treated_with)]}")
        mask = np.logical_and.reduce(masks) if masks else None
        if mask is not None and not (mask if self.sample.weights is None else mask * self.sample.weights).any():
            raise DataError(f"No row has {' and '.join(labels)}.")
        return Population(", ".join(labels), mask, members, treated_with)

    def _baseline(self, name: Name) -> Any:
        if name not in self.sample.roles.covariates:
            raise DataError(
                f"Subgroups must be defined by baseline covariates, which the models adjust for, and {name!r} "
                f"is not one. {did_you_mean(name, self.sample.roles.covariates)}"
            )
        return self.table.frame([name], self.table.rows)[name].mask(np.isnan(self.table.column(name).values))

    def _check_ratio(self, estimand: Contrast) -> None:
        outcome = self.sample.outcome
        low, high = outcome.bounds
        if isinstance(estimand, OddsRatio) and (low < 0 or high > 1):
            raise DataError(f"An odds ratio needs an outcome in [0, 1], but this one runs from {low:g} to {high:g}.")
        if outcome.kind == "binary" and low != 0:
            raise DataError(
                f"The outcome is coded {low:g} and {high:g}, so a ratio of its means is not a risk ratio. Say which "
                "value is the event with `event=`, or pass outcome_kind='continuous' if the numbers are amounts."
            )


def _named_contrast(name: str, level: Any, reference: Any) -> Contrast:
    if name == "rmst":
        return Difference(RestrictedMean(Static(level)), RestrictedMean(Static(reference)))
    among = {"att": level, "atc": reference}.get(name)
    contrast = {"rr": Ratio, "or": OddsRatio}.get(name, Difference)
    return contrast(Mean(Static(level), treated_with=among), Mean(Static(reference), treated_with=among))
