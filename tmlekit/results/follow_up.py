"""The numbers at risk in a survival analysis."""

from collections.abc import Iterable

import pandas as pd

from tmlekit._base.errors import OptionError
from tmlekit.results.record import Record


def at_risk(result: Record, times: Iterable[float] | None = None) -> pd.DataFrame:
    """How many rows follow each mean's policy and are at risk: a row for each mean, and a column for each time."""
    sample = result.nuisance.sample
    if not sample.roles.survival:
        raise OptionError("Only a survival analysis has numbers at risk.")
    if sample.times is None and times is not None:
        raise OptionError("With a list of outcomes, the numbers at risk are given at each horizon: leave out `times`.")
    endpoints = [endpoint for endpoint in sample.endpoints if not endpoint.measure]
    moments = [endpoint.horizon for endpoint in endpoints]
    if sample.times is not None:
        moments = [0.0, *moments] if times is None else list(times)
    counts = {}
    for label, track in result.tracks.items():
        following = [
            (stage.weight_so_far > 0) & stage.assignment.follows & (track.weights[stage.follow_up.rows] > 0)
            for stage in track.stages
        ]
        if sample.times is None:
            # A track ends early once all of its followers have had an event.
            counts[label] = [int(following[end.step].sum()) if end.step < len(following) else 0 for end in endpoints]
        else:
            counts[label] = sample.times.at_risk(moments, following[0]).tolist()
    return pd.DataFrame(counts, pd.Index(moments, name="time")).T.rename_axis("mean")
