"""Structural equations: they draw the table that an analyst would see, or the one that a policy would bring about."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations import event_times

Columns = dict[Any, Any]
Equation = Callable[[Columns, int, np.random.Generator], Any]

MOST_BATCHES = 1000  # of n rows each, drawn to find n who live to enter
REDRAWS = 64  # of a treatment, for each of two estimates of its true chances


@dataclass(frozen=True, eq=False)
class World:
    """What happens under one policy, with nobody lost to follow-up."""

    columns: Columns
    seen: Columns  # blank after an event
    outcomes: dict[int, tk.Floats]  # by step; for a time to an event, when each row has it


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
        if self._timed is not None:
            event_times.check_outcome(self._timed)
        for index, step in enumerate(roles.steps):
            for name in roles.history(index) if step.treatment is not None else ():
                if order.index(name) > order.index(step.treatment):
                    raise tk.OptionError(f"{name!r} is measured before {step.treatment!r}, so put its equation first.")

    def __call__(self, n: int, rng: np.random.Generator) -> Columns:
        outcome = self._timed
        seen = self._as_seen(self._draw_all(n, rng), n) if outcome is None else self._entrants(outcome, n, rng)
        return {name: values for name, values in seen.items() if not str(name).startswith("_")}

    @property
    def _timed(self) -> tk.TimeAndStatus | None:
        return self.analysis.outcome if isinstance(self.analysis.outcome, tk.TimeAndStatus) else None

    def _draw_all(self, n: int, rng: np.random.Generator) -> Columns:
        columns: Columns = {}
        for name in self.equations:
            columns[name] = self._draw(name, columns, n, rng)
        return columns

    def _entrants(self, outcome: tk.TimeAndStatus, n: int, rng: np.random.Generator) -> Columns:
        """The first n rows that come under observation."""
        batches: list[Columns] = []
        while sum(len(batch[outcome.time]) for batch in batches) < n:
            if len(batches) == MOST_BATCHES:
                raise tk.OptionError(f"Fewer than one row in {MOST_BATCHES:,} is still event-free at its entry.")
            batches.append(event_times.as_followed(outcome, self._draw_all(n, rng)))
        return {name: np.concatenate([batch[name] for batch in batches])[:n] for name in batches[0]}

    def intervene(self, policy: tk.Policy | None, n: int, seed: int, treatment: tk.Treatment | None = None) -> World:
        """Each equation has a stream of its own, so policies with one seed differ only by what they change."""
        roles = self.analysis.roles
        columns = self._under(policy, treatment, n, seed, {})
        if policy is not None and roles.post_treatment:  # these stand, while the policy may give the treatment again
            columns = self._under(policy, treatment, n, seed, {name: columns[name] for name in roles.post_treatment})
        if (outcome := self._timed) is not None:
            times = event_times.times_of_event(outcome, columns)
            return World(columns, event_times.as_fully_followed(outcome, columns), {0: times})
        seen = self._as_seen(columns, n)
        outcomes = {at: self._as_numbers(seen[s.outcome]) for at, s in enumerate(roles.steps) if s.outcome is not None}
        if not np.isfinite(list(outcomes.values())).all():
            raise tk.OptionError(
                "An outcome's equation must give every row a number. To lose rows, add an equation for a 0/1 column "
                "and name it as `observed`."
            )
        return World(columns, seen, outcomes)

    def _under(
        self, policy: tk.Policy | None, treatment: tk.Treatment | None, n: int, seed: int, held: Columns
    ) -> Columns:
        roles = self.analysis.roles
        steps = {step.treatment: index for index, step in enumerate(roles.steps)}
        observed = {step.observed for step in roles.steps}
        columns: Columns = {}
        for position, name in enumerate(self.equations):
            if name in held:
                columns[name] = held[name]
                continue
            rng = np.random.default_rng([seed, position])
            columns[name] = np.ones(n) if name in observed else self._draw(name, columns, n, rng)
            if name in steps and policy is not None and treatment is not None:
                columns[name] = self._treat(policy, treatment, columns, steps[name], rng, is_second=bool(held))
        return columns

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

    def _treat(
        self,
        policy: tk.Policy,
        treatment: tk.Treatment,
        columns: Columns,
        step: int,
        rng: np.random.Generator,
        is_second: bool,
    ) -> Any:
        """What the policy gives, asked as a fit would ask it."""
        roles = self.analysis.roles
        name = roles.steps[step].treatment
        natural, rows = columns[name], np.arange(len(columns[name]))
        decision = tk.Decision(
            str(policy),
            roles.number(step),
            roles.treatments.index(name),
            len(roles.treatments) + sum(later.treatment is not None for later in roles.unused),
            treatment,
            natural.astype(float) if treatment.levels is None else treatment.codes(natural),
            lambda: pd.DataFrame({past: columns[past] for past in roles.history(step)}, index=rows),
            is_repeated=bool(roles.post_treatment),
        )
        assignment = policy.assign(decision)
        if is_second and assignment.again is not None:
            assignment = assignment.again(decision)
        chances = assignment.probabilities
        if isinstance(assignment.pending, tk.OfPropensity):
            chances = self.at_true_propensity(assignment.pending, name, columns, treatment, rng)
        elif assignment.pending is not None:
            raise tk.OptionError(f"The policy {policy} is learned from each table, so equations cannot give its truth.")
        given = assignment.values[(rng.random(len(rows)) >= np.cumsum(chances, axis=0)[:-1]).sum(axis=0), rows]
        return given if treatment.levels is None else _as_drawn(treatment, natural)[given.astype(np.intp)]

    def at_true_propensity(
        self, function: tk.OfPropensity, name: Any, columns: Columns, treatment: tk.Treatment, rng: np.random.Generator
    ) -> tk.Floats:
        """A function of each row's chances of treatment, which are found by drawing its treatment again and again."""
        order, size = list(self.equations), len(columns[name])
        past = {earlier: columns[earlier] for earlier in order[: order.index(name)]}
        levels = _as_drawn(treatment, columns[name])[:, None]
        halves = np.zeros((2, len(levels), size))
        for redraw in range(2 * REDRAWS):
            halves[redraw % 2] += self._draw(name, past, size, rng) == levels
        first, second = (halves / REDRAWS).clip(1e-12)
        # The jackknife over the two halves removes the bias that noise causes in a curved function.
        return 2 * function.value((first + second) / 2) - (function.value(first) + function.value(second)) / 2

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


def _as_drawn(treatment: tk.Treatment, drawn: Any) -> Any:
    """The levels, of the type in which their equation gives them, so that later equations recognise them."""
    return np.array(treatment.levels, None if drawn.dtype.kind == "U" else drawn.dtype)


def _blank(values: Any, where: tk.Mask) -> Any:
    return np.where(where, np.nan, values if values.dtype.kind in "biuf" else values.astype(object))
