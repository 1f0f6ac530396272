"""Cuts one arm's follow-up into cells, so that the work is rows x cells and not rows x distinct times.

Nothing is rounded to a cell. The baselines keep every moment, and each row its own entry and exit. Only the weight for
being under observation is held constant through a cell.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

import tmlekit as tk

TURNOVER = 0.05  # a cell ends once this share of those at risk has come or gone
MOST_CELLS = 200  # beside those that horizons and periods add


class Stretch(NamedTuple):
    """What the baselines do from some moments to the ends of their cells."""

    event: tk.Floats
    """The event's hazard."""
    competing: tk.Floats
    """The competing hazard."""
    competing_first: tk.Floats
    """The part of it that comes before the event, on average."""
    remaining: tk.Floats
    """The mean time from an event to the cell's end."""

    def chances(self, event_rates: tk.Floats, competing_rates: tk.Floats) -> tuple[tk.Floats, tk.Floats]:
        """The chance of getting through, and that of the event. With rates of 1 they are Aalen and Johansen's."""
        spared = np.exp(-self.event * event_rates)
        if not self.competing.any():
            return spared, 1 - spared
        through = spared * np.exp(-self.competing * competing_rates)
        return through, (1 - spared) * np.exp(-self.competing_first * competing_rates)


@dataclass(frozen=True, eq=False)
class Cells:
    """Cell k holds the moments after bounds[k], up to and including bounds[k + 1]."""

    bounds: tk.Indices
    middles: tk.Indices
    """For each cell, the moment after which its risk set is most typical."""
    times: tk.Floats
    """The time of each moment."""
    event: tk.Floats
    """The arm's baseline hazards, at each moment."""
    competing: tk.Floats

    @staticmethod
    def cut(
        entries: tk.Indices,
        exits: tk.Indices,
        required: Iterable[int],
        times: tk.Floats,
        event: tk.Floats,
        competing: tk.Floats,
    ) -> Cells:
        """Cells for an arm whose rows enter and leave at these moments. Each required moment ends one."""
        count = len(event)
        coming, going = (np.bincount(moments, minlength=count)[:count] for moments in (entries, exits))
        present = np.cumsum(coming - going) + going
        turnover = np.minimum((coming + going) / np.maximum(present, 1), TURNOVER)
        turnover[0] = 0
        total = turnover.cumsum()
        passed = total // max(TURNOVER, total[-1] / MOST_CELLS)
        full = np.flatnonzero((np.diff(passed, prepend=0) > 0) | (turnover == TURNOVER))
        bounds = np.union1d(full, [0, count - 1, *required])
        # What comes and goes at a cell's last moment does so after its events.
        halfway = (total[bounds[:-1]] + total[bounds[1:] - 1]) / 2
        middles = np.clip(np.searchsorted(total, halfway), bounds[:-1], bounds[1:] - 1)
        return Cells(bounds, middles, times, event, competing)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def holding(self, moments: tk.Indices) -> tk.Indices:
        """The cell of each moment after the first; ``len(self)`` for one beyond the last."""
        return np.searchsorted(self.bounds, moments) - 1

    @cached_property
    def widths(self) -> tk.Floats:
        """The length of each cell in time, shape (cells, 1)."""
        return np.diff(self.times[self.bounds])[:, None]

    @cached_property
    def whole(self) -> Stretch:
        """The stretch over each cell, with arrays of shape (cells, 1)."""
        return Stretch(*(part[:, None] for part in self.rest_of(np.arange(len(self)), self.bounds[:-1])))

    def rest_of(self, cell: tk.Indices, after: tk.Indices) -> Stretch:
        """The stretch over what is left of each of these cells after a moment."""
        sums = self._running_sums
        event, competing, risk, time_lost = sums[:, self.bounds[cell + 1]] - sums[:, after]
        # `risk` counts from the cell's start, so it is divided by the chance of getting from there to the moment.
        so_far = (sums[:2, after] - sums[:2, self.bounds[cell]]).sum(axis=0)
        with np.errstate(all="ignore"):
            competing_first = np.where(risk > 0, np.log(-np.expm1(-event) / risk) - so_far, 0)
            remaining = np.where(risk > 0, time_lost / risk, 0)
        return Stretch(event, competing, competing_first.clip(0, competing), remaining)

    @cached_property
    def _running_sums(self) -> tk.Floats:
        """Through each moment: both hazards, and the risk and time lost of one event-free as each cell starts."""
        cell = np.maximum(self.holding(np.arange(len(self.event))), 0)
        hazard = np.cumsum(self.event + self.competing)
        before = np.append(0, hazard[:-1]) - hazard[self.bounds[cell]]
        risk = np.exp(-before) * -np.expm1(-self.event)
        remaining = self.times[self.bounds[cell + 1]] - self.times[: len(cell)]
        return np.cumsum([self.event, self.competing, risk, risk * remaining], axis=1)
