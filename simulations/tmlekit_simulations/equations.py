"""Structural equations: they draw the table that an analyst would see, or the one that a policy would bring about."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import tmlekit as tk

Columns = dict[Any, Any]
Equation = Callable[[Columns, int, np.random.Generator], Any]


@dataclass(frozen=True, eq=False)
class World:
    """What happens under one policy, with nobody lost to follow-up."""

    columns: Columns
    first_natural_treatment: Any
    outcomes: list[tk.Floats]  # at each horizon


@dataclass(frozen=True, eq=False)
class Equations:
    """A sampler. Each equation ``(past, n, rng)`` draws its column for every row; follow-up is applied afterwards."""

    equations: Mapping[Any, Equation]
    analysis: tk.Analysis

    def __post_init__(self) -> None:
        order, roles = list(self.equations), self.analysis.roles
        for name in roles.columns:
            if name not in order:
                raise tk.OptionError(f"No equation draws the column {name!r}. {tk.did_you_mean(name, order)}")
        for index, step in enumerate(roles.steps):
            for name in roles.history(index) if step.treatment is not None else ():
                if order.index(name) > order.index(step.treatment):
                    raise tk.OptionError(f"{name!r} is measured before {step.treatment!r}, so put its equation first.")

    def __call__(self, n: int, rng: np.random.Generator) -> Columns:
        columns: Columns = {}
        for name in self.equations:
            columns[name] = self._draw(name, columns, n, rng)
        return {name: values for name, values in self._as_seen(columns, n).items() if not str(name).startswith("_")}

    def intervene(self, policy: tk.Policy, n: int, seed: int) -> World:
        """Each equation has a stream of its own, so policies with one seed differ only by what they change."""
        roles = self.analysis.roles
        steps = {step.treatment: index for index, step in enumerate(roles.steps)}
        observed = {step.observed for step in roles.steps}
        columns: Columns = {}
        for position, name in enumerate(self.equations):
            rng = np.random.default_rng([seed, position])
            columns[name] = np.ones(n) if name in observed else self._draw(name, columns, n, rng)
            if name == roles.treatments[0]:
                natural = columns[name]
            if name in steps:
                given = np.broadcast_to(self._treat(policy, columns, name, steps[name], rng), n)
                columns[name] = _spelt_like(columns[name], given)
        seen = self._as_seen(columns, n)
        outcomes = [self._as_numbers(seen[step.outcome]) for step in roles.steps if step.outcome is not None]
        if not np.isfinite(outcomes).all():
            raise tk.OptionError(
                "An outcome's equation must give every row a number. To lose rows, add an equation for a 0/1 column "
                "and name it as `observed`."
            )
        return World(columns, natural, outcomes)

    def _as_numbers(self, outcome: Any) -> tk.Floats:
        """The outcome as an estimator reads it."""
        if self.analysis.event is None:
            return np.asarray(outcome, dtype=float)
        return np.where(pd.isna(outcome), np.nan, outcome == self.analysis.event)

    def _draw(self, name: Any, past: Columns, n: int, rng: np.random.Generator) -> Any:
        try:
            return np.array(np.broadcast_to(self.equations[name](dict(past), n, rng), n))
        except Exception as error:
            raise tk.OptionError(
                f"The equation of {name!r} must take (past, n, rng) and give n values, but raised {error!r}. "
                f"Its past holds {list(past)}."
            ) from error

    def _treat(self, policy: tk.Policy, columns: Columns, name: Any, step: int, rng: np.random.Generator) -> Any:
        roles, natural = self.analysis.roles, columns[name]
        if isinstance(policy, tk.Natural):
            return natural
        if isinstance(policy, tk.Shift):
            return policy.apply(natural)
        if isinstance(policy, tk.Static):
            return policy.level[roles.treatments.index(name)] if isinstance(policy.level, tuple) else policy.level
        history = pd.DataFrame({past: columns[past] for past in roles.history(step)}, index=range(len(natural)))
        if isinstance(policy, tk.Dynamic):
            return np.asarray(policy.rule(history, roles.number(step)))
        if isinstance(policy, tk.Modified):
            return np.asarray(policy.rule(natural, history, roles.number(step)))
        if not isinstance(policy, tk.Stochastic):
            raise tk.OptionError(f"The equations cannot be run under the policy {policy}.")
        given = (
            policy.probabilities(history, roles.number(step))
            if callable(policy.probabilities)
            else policy.probabilities
        )
        if not isinstance(given, Mapping):
            reference, other = self.levels(natural)
            given = {reference: 1 - np.asarray(given), other: given}
        ends = np.cumsum([np.broadcast_to(chance, len(natural)) for chance in given.values()], axis=0)
        return np.array(list(given))[(rng.random(len(natural)) > ends[:-1]).sum(axis=0)]

    def levels(self, treatment: Any) -> list[Any]:
        """The levels of a drawn treatment, with the reference first."""
        levels, reference = np.unique(treatment).tolist(), self.analysis.reference
        if len(levels) == 2:
            with suppress(tk.DataError):  # no and yes, however they are spelt
                code = tk.Treatment(tuple(levels), is_yes_no=True).code(0 if reference is None else reference)
                reference = levels[int(code)]
        return sorted(levels, key=lambda level: level != reference)

    def _as_seen(self, columns: Columns, n: int) -> Columns:
        """Events last once they happen, and nothing is measured after an event or a loss."""
        seen, roles, order = dict(columns), self.analysis.roles, list(columns)
        lost, event, competed = np.zeros((3, n), dtype=bool)
        for step in roles.steps:
            gone = lost | event | competed
            for name in (*step.time_varying, step.treatment):
                if name is not None and gone.any():
                    seen[name] = _blank(columns[name], gone)
            if step.observed is not None:
                lost = lost | (~gone & (columns[step.observed] == 0))
                seen[step.observed] = (~lost).astype(int)
            if roles.survival:
                # Of two events drawn in one step, the one whose equation comes first happens.
                for name in sorted({step.outcome, step.competing} - {None}, key=order.index):
                    happens = ~(lost | event | competed) & (columns[name] == 1)
                    event, competed = (
                        (event | happens, competed) if name == step.outcome else (event, competed | happens)
                    )
                    seen[name] = _blank((event if name == step.outcome else competed).astype(float), lost)
            elif step.outcome is not None and lost.any():
                seen[step.outcome] = _blank(columns[step.outcome], lost)
        return seen


def _spelt_like(natural: Any, given: Any) -> Any:
    """A policy may give 0 and 1, or booleans, for no and yes, which later equations would not recognise."""
    if natural.dtype.kind in "biuf" or given.dtype.kind not in "biuf":
        return given
    levels = np.unique(natural)
    return levels[tk.Treatment(tuple(levels.tolist()), is_yes_no=True).codes(given).astype(np.intp)]


def _blank(values: Any, where: tk.Mask) -> Any:
    return np.where(where, np.nan, values if values.dtype.kind in "biuf" else values.astype(object))
