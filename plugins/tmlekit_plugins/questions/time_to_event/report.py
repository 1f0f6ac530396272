"""What a result says of its follow-up."""

from collections.abc import Iterator

import numpy as np

import tmlekit as tk


def section(result: tk.Record) -> tk.Section:
    """What happened by the last horizon, what is assumed of it, and how it was modelled."""
    notes, described = list(_notes(result.nuisance.sample)), result.descriptions
    models = (
        "Each kind of ending had a baseline hazard for each arm, in continuous time, and a relative rate for each "
        f"row. The rates of events were modelled by {described['outcome']}, and those of censoring and of any late "
        f"entry by {described['observed']}. From these, each row's outcome at each horizon was replaced by its "
        "doubly robust, censoring-unbiased transformation."
    )
    return tk.Section("Follow-up", notes, methods=[*notes, models])


def _notes(sample: tk.Sample) -> Iterator[str | tk.Finding]:
    """How a time to an event was read, what happened by the last horizon, and what is assumed of it."""
    times = sample.times
    assert times is not None
    horizon = sample.endpoints[-1].horizon
    counts = np.array(
        [[times.ended_by(horizon, ending).sum()] for ending in (tk.Ending.EVENT, tk.Ending.COMPETING, tk.Ending.LOST)]
    )
    events, competing, lost = (
        tk.Private(f"{count:,}", "some" if is_withheld else f"{count:,}")
        for count, is_withheld in zip(counts[:, 0], tk.withheld_lines(counts), strict=True)
    )
    parts: list[str | tk.Private] = [f"By {times.named(horizon)}, ", events]
    parts.append(f" rows had the event ({times.event_in_words})")
    if times.competing:
        parts += [", ", competing, f" had a competing event ({' or '.join(map(str, times.competing))})"]
    yield tk.Finding.of("follow-up", *parts, " and ", lost, " were censored.", severity="note")
    if times.competing:
        yield "Risks are cumulative incidences, and time after a competing event counts as free of the event."
    if sample.lost:
        yield "Censoring is assumed to depend only on the treatment and covariates."
    if times.entry is not None:
        yield tk.Finding.of(
            "follow-up",
            tk.Private.count(np.count_nonzero(times.entry), of=sample.size),
            " rows entered late, which is assumed to depend only on the treatment "
            "and covariates. Rows are weighted to stand also for those who had an event before they could enter, "
            "which needs the covariates to be those of time zero.",
            severity="note",
        )
