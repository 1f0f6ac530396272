"""An outcome that is a time and a status, as the user names it."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, timedelta
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import pydantic

from tmlekit._base.arrays import Name
from tmlekit._base.errors import OptionError
from tmlekit.data.statuses import Several, Statuses, as_tuple
from tmlekit.plugin.options import Options

MOST_HORIZONS = 500


class TimeToEvent(Options):
    """An outcome recorded as the time at which follow-up ended, and the reason. Pass it to ``fit`` as ``outcome``.

    Every status is listed under ``event``, ``censored`` or ``competing``, unless they are the usual codes: 0 for
    censored, 1 for the event, and 2, 3, ... for competing events.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"a": [0, 1] * 50, "years": [1, 1, 2, 4, 2, 4, 4, 4, 4, 4] * 10}
    >>> data["status"] = ["stroke" if years < 4 else "alive" for years in data["years"]]
    >>> follow_up = tk.TimeToEvent("years", "status", horizons=[1, 3], event="stroke", censored="alive")
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> result = estimator.fit(data, outcome=follow_up, treatment="a", covariates=[])
    >>> round(result["ate"].estimate, 2)  # by three years, risks of 0.2 and 0.6
    -0.4
    """

    time: Any
    """The column that says when follow-up ended: numbers, durations or dates."""
    status: Any
    """The column that says why."""
    horizons: Annotated[tuple[pydantic.PositiveFloat, ...], pydantic.Field(min_length=1, max_length=MOST_HORIZONS)]
    """The times since the origin by which risks are wanted, in the unit of ``time``."""
    event: Annotated[Several, pydantic.Field(min_length=1)] = (1,)
    """The status of the event, or a list of those that count as it."""
    censored: Several = (0,)
    """The status of a row whose follow-up ended without any event, or a list of them; None if there are none."""
    competing: Several = ()
    """The status of an event that rules out the one of interest, or a list of them."""
    or_else: Several = ()
    """A column that gives the time where ``time`` is blank, such as the last contact; or several, in order."""
    entry: Any = None
    """The column that says when each row came under observation, if that was after the origin."""
    origin: Any = None
    """Time zero, when treatment was assigned: a column, or one date for all. For dates it is ``entry`` by default."""
    unit: str | None = None
    """What the times count. Dates are counted in days (the default), weeks, or calendar months or years."""

    def __init__(self, /, time: Name = None, status: Name = None, horizons: Any = None, **options: Any) -> None:
        given = {"time": time, "status": status, "horizons": horizons}
        super().__init__(**{name: value for name, value in given.items() if value is not None}, **options)

    @pydantic.field_validator("horizons", mode="before")
    @classmethod
    def _as_numbers(cls, horizons: Any) -> tuple[Any, ...]:
        values = as_tuple(horizons)
        if any(isinstance(value, date | timedelta | np.datetime64 | np.timedelta64) for value in values):
            raise ValueError("give numbers, which count days (or `unit`) from each row's origin")
        return values

    @pydantic.field_validator("horizons")
    @classmethod
    def _in_order(cls, horizons: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(horizons)))

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        for option in ("time", "status", "entry", "origin"):
            value = getattr(self, option)
            if value is pd.NA or (not pd.api.types.is_scalar(value) and value is not None):
                raise OptionError(
                    f"`{option}` of tk.TimeToEvent is the name of one column, not a {type(value).__name__}."
                )
        _ = self.statuses
        if not all(pd.api.types.is_scalar(name) and not pd.isna(name) for name in self.or_else):
            raise OptionError("`or_else` of tk.TimeToEvent is the name of a column, or a list of names.")
        if len(set(self.columns)) < len(self.columns):
            raise OptionError("The time, status and entry of tk.TimeToEvent must be different columns.")
        return self

    @property
    def columns(self) -> list[Name]:
        """The columns that make up the outcome."""
        return [name for name in (self.time, *self.or_else, self.status, self.entry) if name is not None]

    @property
    def statuses(self) -> Statuses:
        """What each status means."""
        return Statuses(**{role: getattr(self, role) for role in self.model_fields_set & set(Statuses.model_fields)})

    @classmethod
    def if_meant(cls, outcome: Any) -> Any:
        """An outcome, with a table of options from a file turned into a ``TimeToEvent``.

        Parameters
        ----------
        outcome
            Whatever was given as the outcome.
        """
        return cls(**{str(key): value for key, value in outcome.items()}) if isinstance(outcome, Mapping) else outcome
