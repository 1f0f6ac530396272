"""When the steps of a shared schedule start and end."""

import warnings

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import OptionError
from tmlekit._base.findings import Finding
from tmlekit.data.calendar import elapsed, unit_of
from tmlekit.data.long.report import GridReport
from tmlekit.data.long.timeline import DECIMALS, Clocks
from tmlekit.data.miscoded_times import refuse_dates_as_numbers
from tmlekit.data.table import Column


def timed_steps(when: Column, clocks: Clocks, survival: bool, is_closed: bool) -> GridReport | None:
    """Each step lasts from its visit to the next. None if the visits are only in order, or their times do not matter.

    If ``is_closed``, the last visit ends the last step.
    """
    visits = np.unique(when.values)
    are_given = clocks.end is not None or clocks.unit is not None
    if not survival or when.labels is not None or (len(visits) == 1 and clocks.end is None):
        if are_given:
            raise OptionError(
                "Without a `grid`, `end` and `unit` give the times of a curve of risk. They need survival=True, and "
                "several visits whose `time` holds numbers or dates."
            )
        return None
    if when.clock is None and (np.diff(visits) == 1).all() and not are_given:
        return None
    unit = unit_of(when, clocks.unit)
    refuse_dates_as_numbers(when, when, unit)
    bounds = np.round(elapsed(visits[:1], visits, when.clock, unit), DECIMALS)
    if not is_closed:
        bounds = np.append(bounds, _last_end(bounds, clocks.end))
    elif clocks.end is not None:
        raise OptionError("The last visit starts no step, so it ends the one before. Leave out `end`.")
    steps = pd.DataFrame({"start": bounds[:-1], "end": bounds[1:]}, pd.RangeIndex(1, len(bounds), name="step"))
    counted = f"in {unit}" if unit else f"in the unit of {when.name!r}"
    return GridReport(steps, pd.DataFrame(), (f"Time is counted {counted}, from the first visit.",))


def _last_end(starts: Floats, end: object) -> float:
    if end is not None:
        time = pd.to_numeric(str(end), errors="coerce")
        if not starts[-1] < time < np.inf:
            raise OptionError(
                f"Without a `grid`, `end` is the time from the first visit to the end of the last step: a number "
                f"above {starts[-1]:g}. A column of each person's own end needs a `grid`."
            )
        return float(time)
    lengths = np.diff(starts)
    assumed = round(float(starts[-1] + lengths[-1]), DECIMALS)
    if not np.allclose(lengths, lengths[-1]):
        finding = Finding(
            "visits",
            f"The visits are unevenly spaced, and nothing says when the step that starts at {starts[-1]:g} ends. It is "
            f"taken to end at {assumed:g}, which matters to the last restricted mean. Give that time as `end`.",
        )
        warnings.warn(finding.warning(), stacklevel=5)
    return assumed
