"""Follow-up in words and in numbers at risk."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from tmlekit._base.disclosure import Private, withheld_lines
from tmlekit._base.errors import OptionError
from tmlekit._base.findings import Finding
from tmlekit.data.event_times import COMPETING, EVENT, LOST
from tmlekit.data.sample import Sample
from tmlekit.inference.cautions import last_tracks
from tmlekit.results.record import Record


def follow_up_notes(sample: Sample) -> Iterator[str | Finding]:
    """How a time to an event was read, what happened by the last horizon, and what is assumed of it."""
    times, outcome = sample.times, sample.roles.time_to_event
    if times is None or outcome is None:
        return
    horizon = sample.endpoints[-1].horizon
    counts = np.array([[times.ended_by(horizon, ending).sum()] for ending in (EVENT, COMPETING, LOST)])
    events, competing, lost = (
        Private(f"{count:,}", "some" if is_withheld else f"{count:,}")
        for count, is_withheld in zip(counts[:, 0], withheld_lines(counts), strict=True)
    )
    parts: list[str | Private] = [f"By {times.named(horizon)}, ", events]
    parts.append(f" rows had the event ({outcome.status} = {' or '.join(map(str, outcome.event))})")
    if times.competing:
        parts += [", ", competing, f" had a competing event ({' or '.join(map(str, times.competing))})"]
    yield Finding.of("follow-up", *parts, " and ", lost, " were censored.", severity="note")
    if times.competing:
        yield "Risks are cumulative incidences, and time after a competing event counts as free of the event."
    if sample.lost:
        yield "Censoring is assumed to depend only on the treatment and covariates."
    if times.entry is not None:
        yield Finding.of(
            "follow-up",
            Private.count(np.count_nonzero(times.entry), of=sample.size),
            " rows entered late, which is assumed to depend only on the treatment "
            "and covariates. Rows are weighted to stand also for those who had an event before they could enter, "
            "which needs the covariates to be those of time zero.",
            severity="note",
        )


def at_risk(result: Record, times: Iterable[float] | None = None) -> pd.DataFrame:
    """How many rows follow each mean's policy and are at risk: a row for each mean, and a column for each time."""
    sample = result.nuisance.sample
    if not sample.roles.survival:
        raise OptionError("Only a survival analysis has numbers at risk.")
    if sample.times is None and times is not None:
        raise OptionError("With a list of outcomes, the numbers at risk are given at each horizon: leave out `times`.")
    endpoints = [endpoint for endpoint in sample.endpoints if not endpoint.is_time_lost]
    moments = [endpoint.horizon for endpoint in endpoints]
    if sample.times is not None:
        moments = [0.0, *moments] if times is None else list(times)
    counts = {}
    for label, track in last_tracks(result.inference).items():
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
