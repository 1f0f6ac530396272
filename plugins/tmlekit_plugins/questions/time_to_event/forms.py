"""A time and a status on the command line."""

from __future__ import annotations

from functools import partial
from typing import Any

import tmlekit as tk

from . import NAME

_flag = partial(tk.Flag, component=f"{__package__}.layout:TimeToEvent", role="outcome")

FORMS: list[tk.Flag | tk.Rewording] = [
    _flag(
        "status",
        "COLUMN",
        help="With a time as the outcome: why follow-up ended. It needs --horizons.",
        takes=("horizons", "event", "censored", "competing", "origin", "unit"),
    ),
    _flag("or_else", "COLUMNS", help="With a status: gives the time where the outcome is blank."),
    _flag("entry", "COLUMN", help="With a status: when each row came under observation."),
    tk.Rewording(r"outcome=tk\.TimeToEvent\(.+?, (.+?), horizons=\[\.\.\.\]\)", r"--status \1 with --horizons"),
    tk.Rewording("give tk.TimeToEvent an `origin`", "give an `origin`"),
    tk.Rewording(
        "tk.TimeToEvent takes the time first and the status second; if that is so,", "If it is the right column,"
    ),
    tk.Rewording("tk.TimeToEvent cannot", "A time with a `status` cannot"),
]


def coding_of(sample: tk.Sample) -> dict[str, Any]:
    """For JSON: how the statuses were read, and what the times count."""
    times = sample.times
    assert times is not None
    statuses = {"event": times.event, "censored": sample.details[NAME]["censored"], "competing": times.competing}
    return {"statuses": statuses, "unit": times.unit}
