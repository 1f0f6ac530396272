"""Each row's curve of risk under one treatment: as the hazards predict it, and corrected by what the row showed.

With V(t) the outcome expected of a row that is event-free at t (or the outcome itself, once it has had an event), and
C(t) its chance of being under observation then, the unbiased outcome is

    V(0) + the integral, over the row's time at risk, of dV(t) / C(t-).

Its mean is the true one if either the events' hazards or C are right. V is linear in the row's state, so the integral
is found for all horizons in one pass forwards. Each piece of follow-up takes away a mass 1 / C where it starts, and
puts it back where it ends, in the state that the row was then in. Event-free mass then follows the hazards.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

import tmlekit as tk

from .cells import Cells
from .model import Hazard


class Hazards(NamedTuple):
    """All that can happen to a row, in the order in which it happens within a moment."""

    event: Hazard
    competing: Hazard
    loss: Hazard
    entry: Hazard | None


class Curves(NamedTuple):
    """The state at the end of each cell. Arrays have shape (cells, rows)."""

    event_free: tk.Floats
    risk: tk.Floats
    time_lost: tk.Floats


@dataclass(frozen=True, eq=False)
class Arm:
    """The baselines of one arm, on its cells."""

    index: int
    hazards: Hazards
    cells: Cells

    @cached_property
    def typical_censoring_survival(self) -> tk.Floats:
        """The chance of being under observation in each cell at relative rates of 1, shape (cells, 1)."""
        loss, entry = self.hazards.loss, self.hazards.entry
        return self.censoring_survival(
            np.ones((len(loss.periods), 1)), None if entry is None else np.ones((len(entry.periods), 1))
        )

    def censoring_survival(self, loss_rates: tk.Floats, entry_rates: tk.Floats | None) -> tk.Floats:
        """The chance of having entered and not been lost, in the middle of each cell. Shape (cells, rows)."""
        loss = self.hazards.loss.accrued(self.index, self.cells.middles) @ loss_rates
        if entry_rates is None:
            return np.exp(-loss)
        loss = np.diff(loss, axis=0, prepend=0)
        censoring_survival = self.entering(entry_rates)[:-1] * np.exp(-loss * self._loss_after_entry)
        for cell in range(1, len(censoring_survival)):
            censoring_survival[cell] += censoring_survival[cell - 1] * np.exp(-loss[cell])
        return censoring_survival

    def entering(self, entry_rates: tk.Floats) -> tk.Floats:
        """The chance of entering between the middles of two cells, or after the last. Shape (cells + 1, rows)."""
        assert self.hazards.entry is not None
        waiting = np.exp(-self.hazards.entry.accrued(self.index, self.cells.middles) @ entry_rates)
        return -np.diff(waiting, axis=0, prepend=1, append=0)

    @cached_property
    def _loss_after_entry(self) -> tk.Floats:
        """The share of the hazard of loss between two middles that is met by those who enter between them."""
        assert self.hazards.entry is not None
        middles = self.cells.middles
        loss, entry = (
            hazard.cumulative[self.index, : middles[-1] + 1] for hazard in (self.hazards.loss, self.hazards.entry)
        )
        following = np.searchsorted(middles, np.arange(len(loss)))
        entering = -np.diff(np.exp(-entry), prepend=1)
        staying = entering * np.exp(loss - loss[middles][following])
        with np.errstate(all="ignore"):
            met = np.log(np.bincount(following, entering) / np.bincount(following, staying))
            return np.asarray(np.nan_to_num(met / np.diff(loss[middles], prepend=0)).clip(0, 1)[:, None])


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of the table under one treatment."""

    arm: Arm
    treatment: int
    rows: tk.Indices

    @cached_property
    def predicted(self) -> Curves:
        """The curves of a row that is event-free at time zero."""
        starts = np.zeros((len(self.arm.cells), 1))
        starts[0] = 1
        return self._follow(starts, self._nothing())

    @cached_property
    def censoring_survival(self) -> tk.Floats:
        """Each row's chance of being under observation in each cell, if it is event-free."""
        return self.arm.censoring_survival(self._rates(self.arm.hazards.loss), self._entry_rates)

    def correction(self, entry: tk.Indices, exit: tk.Indices, ending: tk.Indices, weights: tk.Floats) -> Curves:
        """The integral of dV / C, for rows that had this treatment.

        Parameters
        ----------
        entry, exit, ending
            For each row: the moment after which it was at risk, the moment at which it left, and how.
        weights
            1 / C, shape (cells, rows).
        """
        cells, arrivals = self.arm.cells, self._nothing()
        is_at_risk = (entry < cells.bounds[:, None]) & (cells.bounds[:, None] < exit)
        arrivals.event_free[:] = weights * is_at_risk[1:]

        entry_cell, exit_cell = cells.holding(entry + 1), cells.holding(exit)
        enters, leaves = ((entry < exit) & (cell < len(cells)) for cell in (entry_cell, exit_cell))
        self._release(arrivals, np.flatnonzero(enters), entry_cell, entry, -weights)
        self._release(arrivals, np.flatnonzero(leaves & (ending == tk.Ending.LOST)), exit_cell, exit, weights)
        row = np.flatnonzero(leaves & (ending == tk.Ending.EVENT))
        cell = exit_cell[row]
        arrivals.risk[cell, row] += weights[cell, row]
        arrivals.time_lost[cell, row] += weights[cell, row] * (
            cells.times[cells.bounds[cell + 1]] - cells.times[exit[row]]
        )
        return self._follow(-weights * is_at_risk[:-1], arrivals)

    def chance_of_entry(self, floor: float) -> tk.Floats:
        """The chance of being event-free at entry, and so in the table, among all who are like each row."""
        assert self._entry_rates is not None
        entering = self.arm.entering(self._entry_rates)
        return np.asarray(entering[0] + (entering[1:] * np.maximum(self.predicted.event_free, floor)).sum(axis=0))

    def entry_correction(self, correction: Curves, floor: float) -> tk.Floats:
        """What a row's follow-up adds to the mean of 1 / S(entry) among rows like it: -E[dS(entry) / S(entry)]."""
        assert self._entry_rates is not None
        free = self.predicted.event_free
        change = np.divide(correction.event_free, free, out=np.zeros_like(free), where=free > floor)
        return np.asarray(-(self.arm.entering(self._entry_rates)[1:] * change).sum(axis=0))

    def _release(
        self, arrivals: Curves, row: tk.Indices, cells: tk.Indices, moments: tk.Indices, masses: tk.Floats
    ) -> None:
        """Let an event-free mass follow the hazards from a moment of each of these rows to the end of its cell."""
        cell = cells[row]
        stretch, mass = self.arm.cells.rest_of(cell, moments[row]), masses[cell, row]
        through, risk = stretch.chances(*(rates[cell, row] for rates in self._rates_by_cell))
        arrivals.event_free[cell, row] += mass * through
        arrivals.risk[cell, row] += mass * risk
        arrivals.time_lost[cell, row] += mass * risk * stretch.remaining

    def _follow(self, starts: tk.Floats, arrivals: Curves) -> Curves:
        """Where mass goes that is put in event-free as each cell starts, or arrives in any state as it ends."""
        cells, (through, risk) = self.arm.cells, self._chances
        free, risks, lost = arrivals
        for cell in range(len(cells)):
            exposed = starts[cell] + free[cell - 1] if cell else starts[cell]
            events = exposed * risk[cell]
            free[cell] += exposed * through[cell]
            risks[cell] += events
            lost[cell] += events * cells.whole.remaining[cell]
            if cell:
                risks[cell] += risks[cell - 1]
                lost[cell] += lost[cell - 1] + risks[cell - 1] * cells.widths[cell]
        return arrivals

    def _nothing(self) -> Curves:
        return Curves(*np.zeros((3, len(self.arm.cells), len(self.rows))))

    def _rates(self, hazard: Hazard) -> tk.Floats:
        return hazard.rates(self.treatment, self.arm.index, self.rows)

    @cached_property
    def _entry_rates(self) -> tk.Floats | None:
        return None if self.arm.hazards.entry is None else self._rates(self.arm.hazards.entry)

    @cached_property
    def _rates_by_cell(self) -> list[tk.Floats]:
        hazards, ends = self.arm.hazards, self.arm.cells.bounds[1:]
        return [self._rates(hazard)[hazard.period_of(ends)] for hazard in (hazards.event, hazards.competing)]

    @cached_property
    def _chances(self) -> tuple[tk.Floats, tk.Floats]:
        return self.arm.cells.whole.chances(*self._rates_by_cell)
