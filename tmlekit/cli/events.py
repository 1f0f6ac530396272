"""The flags for a time and a status, as a ``TimeToEvent``."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from tmlekit import questions
from tmlekit._base.errors import OptionError
from tmlekit.cli.visits import statuses_in
from tmlekit.data.sample import Sample


def with_time_to_event(arguments: Mapping[str, Any], data: pd.DataFrame) -> dict[str, Any]:
    """The arguments of ``fit``, with those that describe a time and a status gathered into its outcome."""
    if "status" not in arguments:
        for key in arguments.keys() & {"or_else", "entry", "unit", "origin", "censored"}:
            raise OptionError(f"`{key}` describes a time to an event, so name the column of statuses with `status`.")
        return dict(arguments)
    if "horizons" not in arguments:
        raise OptionError("A time to an event needs `horizons`: the times by which risks are wanted, such as 1,2,5.")
    if isinstance(arguments["outcome"], list):
        raise OptionError(
            "With `status`, `outcome` is the one column that says when follow-up ended. "
            "For one that fills its gaps, use `or_else`."
        )
    options = {key: value for key, value in arguments.items() if key in questions.TimeToEvent.model_fields}
    others = {key: value for key, value in arguments.items() if key not in options}
    return others | {
        "outcome": questions.TimeToEvent(
            arguments["outcome"], **options | statuses_in(options, data[options["status"]])
        )
    }


def coding_of(sample: Sample) -> dict[str, Any]:
    """For JSON: how the statuses were read, and what the times count."""
    if (times := sample.times) is None:
        return {}
    censored = sample.details["time_to_event"]["censored"]
    statuses = {"event": times.event, "censored": censored, "competing": times.competing}
    return {"statuses": statuses, "unit": times.unit}
