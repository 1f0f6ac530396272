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


@dataclass(frozen=True, eq=False)
class Equations:
    """A sampler. Each equation ``(past, n, rng)`` draws its column for every row; follow-up is applied afterwards."""

    equations: Mapping[Any, Equation]
    analysis: tk.Analysis

    def __post_init__(self) -> None:
        order, roles = list(self.equations), self.analysis.roles
        for name in roles.columns:
            if name not in order and not self._makes_columns:
                raise tk.OptionError(f"No equation draws the column {name!r}. {tk.did_you_mean(name, order)}")
        if self._timed is not None:
            event_times.check_outcome(self._timed)
        for index, step in enumerate(roles.steps):
            for name in roles.history(index) if step.treatment in order else ():
                if name in order and order.index(name) > order.index(step.treatment):
                    raise tk.OptionError(f"{name!r} is measured before {step.treatment!r}, so put its equation first.")

    def __call__(self, n: int, rng: np.random.Generator) -> Columns:
        outcome = self._timed
        seen = self._as_seen(self._draw_all(n, rng), n) if outcome is None else self._entrants(outcome, n, rng)
        return {name: values for name, values in seen.items() if not str(name).startswith("_")}

    @property
    def _timed(self) -> tk.TimeAndStatus | None:
        return self.analysis.outcome if isinstance(self.analysis.outcome, tk.TimeAndStatus) else None

    @property
    def _makes_columns(self) -> bool:
        return any(type(layout).prepare is not tk.Layout.prepare for layout in self.analysis.layouts)

    def prepared(self, columns: Columns) -> tk.Table:
        """Drawn columns, with those that the layouts make of them."""
        drawn = table = tk.Table(columns)
        for layout in self.analysis.layouts:
            table = layout.prepare(table, self.analysis.roles)
        if len(table.rows) != len(drawn.rows):
            raise tk.OptionError(
                "A layout adds or drops rows, so equations cannot give the truth. Give it to Scenario."
            )
        return table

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
        if policy is not None and treatment is not None and roles.treatments[0] not in self.equations:
            columns = self._under(None, None, n, seed, self._parts_given(policy, treatment, columns, seed))
        elif policy is not None and roles.post_treatment:  # these stand, while the policy may give the treatment again
            columns = self._under(policy, treatment, n, seed, {name: columns[name] for name in roles.post_treatment})
        if (outcome := self._timed) is not None:
            return World(columns, event_times.as_fully_followed(outcome, columns))
        return World(columns, self._as_seen(columns, n))

    def _parts_given(self, policy: tk.Policy, treatment: tk.Treatment, natural: Columns, seed: int) -> Columns:
        """Where a layout makes the treatment of several columns, their values at the level that a policy gives."""
        table, name = self.prepared(natural), self.analysis.roles.treatments[0]
        received = np.asarray(table.raw(name))
        levels, first_with_level, level_of_row = np.unique(received, return_index=True, return_inverse=True)
        parts = self.treatment_parts
        if not parts or any((natural[part] != natural[part][first_with_level][level_of_row]).any() for part in parts):
            raise tk.OptionError(f"Each level of {name!r} must fix each column that its layout lists in `roles.named`.")
        columns = {known: np.asarray(table.raw(known)) for known in table.names}
        given = self._treat(policy, treatment, columns, 0, np.random.default_rng([seed, len(columns)]), is_second=False)
        if not np.isin(given, levels).all():
            raise tk.OptionError(f"The policy {policy} gives a level of {name!r} that is too rare. Raise `draws`.")
        return {part: natural[part][first_with_level[np.searchsorted(levels, given)]] for part in parts}

    @property
    def treatment_parts(self) -> list[Any]:
        """The drawn columns that are the treatments, or that a layout makes them of."""
        roles = self.analysis.roles
        if roles.treatments[0] in self.equations:
            return roles.treatments
        named = [name for role, names in roles.named if "treatment" in role for name in names]
        return [name for name in named or roles.also_read if name in self.equations]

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

    def _draw(self, name: Any, past: Columns, n: int, rng: np.random.Generator) -> Any:
        try:
            drawn = self.equations[name](dict(past), n, rng)
            return drawn if isinstance(drawn, pd.Categorical) else np.array(np.broadcast_to(drawn, n))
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
        if name not in self.equations:
            raise tk.OptionError(f"A layout makes the treatment {name!r}, so no equation gives its true propensity.")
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
                if name in columns and gone.any():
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
            elif step.outcome in columns and lost.any():
                seen[step.outcome] = _blank(columns[step.outcome], lost)
        return seen


def _as_drawn(treatment: tk.Treatment, drawn: Any) -> Any:
    """The levels, of the type in which their equation gives them, so that later equations recognise them."""
    return np.array(treatment.levels, None if drawn.dtype.kind == "U" else drawn.dtype)


def _blank(values: Any, where: tk.Mask) -> Any:
    if isinstance(values, pd.Categorical):
        return pd.Series(values).mask(where).array
    return np.where(where, np.nan, values if values.dtype.kind in "biuf" else values.astype(object))
