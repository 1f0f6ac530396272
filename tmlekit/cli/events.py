"""The flags for a time and a status, as a ``TimeToEvent``."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from tmlekit._base.errors import OptionError
from tmlekit.cli.columns import names_in
from tmlekit.cli.questions import level_in
from tmlekit.data.time_to_event import TimeToEvent
from tmlekit.files.names import Header


def with_time_to_event(arguments: Mapping[str, Any], data: pd.DataFrame) -> dict[str, Any]:
    """The arguments of ``fit``, with those that describe a time and a status gathered into its outcome."""
    if "status" not in arguments:
        for key in arguments.keys() & {"entry", "unit", "origin", "censored"}:
            raise OptionError(f"`{key}` describes a time to an event, so name the column of statuses with `status`.")
        return dict(arguments)
    if "horizons" not in arguments:
        raise OptionError("A time to an event needs `horizons`: the times by which risks are wanted, such as 1,2,5.")
    if isinstance(arguments["outcome"], list):
        raise OptionError("With `status`, `outcome` is the one column that says when follow-up ended.")
    options = {key: value for key, value in arguments.items() if key in TimeToEvent.model_fields}
    others = {key: value for key, value in arguments.items() if key not in options}
    statuses = data[options["status"]]
    found = Header([str(status) for status in statuses.dropna().unique()], "the statuses")
    for key in options.keys() & {"event", "censored"}:
        options[key] = [level_in([statuses], status) for status in names_in(options[key], found) if status]
    return others | {"outcome": TimeToEvent(arguments["outcome"], **options)}
