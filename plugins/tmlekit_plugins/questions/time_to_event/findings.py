"""Signs that a time to an event was not followed well enough for its last horizon."""

from collections.abc import Iterator, Mapping

import numpy as np

import tmlekit as tk

from . import NAME

FOLLOW_UP = "follow-up"
NOTABLE_SHARE = 0.01
FEW_AT_RISK = 10
NOTABLE_DELAY = 0.05  # as a share of the last horizon
JUST_AFTER = 1.02  # times a horizon
HEAP_EVENTS, HEAP_SHARE = 10, 0.15  # of the events around a horizon; evenly spread, 2% would fall just after it


def follow_up_problems(fit: tk.Fit, tracks: Mapping[str, tk.Track]) -> Iterator[tk.Finding]:
    """A warning for each sign, given each mean's track at the last horizon."""
    sample, times = fit.sample, fit.sample.times
    if times is None:
        return
    horizon = sample.endpoints[-1].horizon
    yield from _heaps_after(times, sorted({endpoint.horizon for endpoint in sample.endpoints}))
    for label, track in tracks.items():
        stage = track.stages[0]
        chance = fit.predictions.details[NAME]["under_observation"][track.key.policy]
        rare = (stage.ratio * stage.threshold > chance) & (stage.ratio * stage.threshold <= 1)
        share = (stage.assignment.probabilities * rare).sum() / np.count_nonzero(stage.weight_so_far)
        following = stage.followed.any(axis=0) & (track.weights > 0)
        has_run_out = times.runs_out_by_events(following, horizon)
        if share >= NOTABLE_SHARE and not has_run_out:
            yield tk.Finding.of(
                "positivity",
                f"Positivity is in doubt for {label}: ",
                tk.Private.part(share, np.count_nonzero(stage.weight_so_far)),
                f" have a chance below {stage.threshold:.2g} of "
                f"following the policy and being under observation at {times.named(horizon)}. For them the estimate "
                "rests on the model of the event alone, and the interval may be too narrow. Try an earlier horizon.",
            )
        if (count := times.at_risk([horizon], following)[0]) < FEW_AT_RISK and not has_run_out:
            yield tk.Finding.of(
                FOLLOW_UP,
                f"Of the rows that follow the policy of {label}, only ",
                tk.Private.count(count),
                f" are at risk at {times.named(horizon)}, too few for a sound interval there.",
            )
        yield from _late_starts(times, following, horizon, label)
    if (share := fit.predictions.details[NAME]["share_bounded"]) >= NOTABLE_SHARE:
        yield tk.Finding.of(
            "positivity",
            tk.Private.part(share, sample.size),
            " had almost no chance of being event-free at their entry, so "
            "they cannot stand for all those like them who were never seen. Choose a later origin, or leave out the "
            "latest entries.",
        )


def _heaps_after(times: tk.EventTimes, horizons: list[float]) -> Iterator[tk.Finding]:
    """Events that are seen at a visit, or on an anniversary, may miss their horizon by an hour or a day."""
    events = np.sort(times.exit[times.ending == tk.Ending.EVENT])
    for horizon in horizons:
        marks = tk.without_rounding_errors(horizon * np.array([0.5, 1, JUST_AFTER, 1.5]))
        early, by, just_after, late = np.searchsorted(events, marks, "right")
        if just_after - by >= max(HEAP_EVENTS, HEAP_SHARE * (late - early)):
            yield tk.Finding(
                FOLLOW_UP,
                f"Many events fall just after the horizon at {times.named(horizon)}, and are not counted by it. If "
                "they belong to it, give local dates with an `origin`, or make the horizon a little later.",
            )
            return


def _late_starts(times: tk.EventTimes, following: tk.Mask, horizon: float, label: str) -> Iterator[tk.Finding]:
    if times.entry is None:
        return
    entries = times.entry[following]
    if entries.min() > NOTABLE_DELAY * horizon:
        yield tk.Finding.of(
            FOLLOW_UP,
            f"Nobody who follows the policy of {label} enters ",
            tk.Private(f"before {times.named(entries.min())}", "until well after the origin"),
            ", so its risk until then is taken as 0. Choose an origin by which some rows of every arm have entered.",
        )
    events = times.exit[
        following & (times.ending != tk.Ending.LOST) & (times.exit <= min(horizon, np.quantile(entries, 0.9)))
    ]
    counts = times.at_risk(events, following)
    if len(counts) and counts.min() < FEW_AT_RISK:
        yield tk.Finding.of(
            FOLLOW_UP,
            f"Of the rows that follow the policy of {label}, only ",
            tk.Private.count(counts.min()),
            " were at risk at ",
            tk.Private(f"the event at {times.named(events[counts.argmin()])}", "an early event"),
            ", which therefore sways every later risk. Choose a later origin.",
        )
