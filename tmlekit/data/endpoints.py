"""The outcomes whose means can be asked for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tmlekit._base.arrays import Floats, Name
from tmlekit.data.followup import FollowUp
from tmlekit.data.outcome import Outcome
from tmlekit.data.table import Table

TIME_LOST = "share of time lost"  # the measure of how much of a horizon comes after the event


@dataclass(frozen=True, eq=False)
class Endpoint:
    """An outcome whose mean can be asked for. A survival analysis has one for each horizon."""

    step: int
    """The step at whose end it is known, from 0."""
    horizon: float
    """That moment, as the user counts time."""
    measure: str = ""
    """What is measured, if not the analysis's outcome itself. The means of one measure never fall over horizons."""
    is_modelled: bool = False
    """If so, a layout works out its regression, and for each row an unbiased stand-in that may leave the bounds."""
    outcome: Outcome | None = None
    """Its own kind and bounds, if it has its own values."""
    follow_up: FollowUp | None = None
    """Those values, and in whom they are observed, for the rows at risk at its step."""
    learner: Callable[[Any], Any] | None = None
    """Given a split's ``tk.Models``, the learner of those values, in place of the outcome learner."""
    threshold: tuple[str, float] | None = None
    """If its values say whether an outcome is at most some value: that outcome's name, and the value."""
    recipe: Callable[[Table, Mapping[Name, Floats]], Floats] | None = None
    """Works them out from another table and its outcomes by name, as a simulation must. A fit does not keep it."""

    @property
    def on_curve(self) -> tuple[tuple[str, bool], float]:
        """The curve that it belongs to, and where it lies. Along horizons or thresholds, means never fall."""
        name, position = self.threshold or (self.measure, self.horizon)
        return (name, self.threshold is not None), position

    @property
    def is_time_lost(self) -> bool:
        """Whether it is the share of the horizon that comes after an event."""
        return self.measure == TIME_LOST
