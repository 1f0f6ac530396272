"""Signs that a time to an event was not followed well enough for its last horizon."""

from collections.abc import Iterator, Mapping

import numpy as np

from tmlekit._base.arrays import Mask
from tmlekit._base.disclosure import Private
from tmlekit._base.findings import POSITIVITY, Finding
from tmlekit.data.event_times import EVENT, LOST, EventTimes, without_rounding_errors
from tmlekit.engine.nuisance import Fit
from tmlekit.engine.tracks import Track
from tmlekit.inference.positivity import NOTABLE_SHARE, share_of_rows

FOLLOW_UP = "follow-up"
FEW_AT_RISK = 10
NOTABLE_DELAY = 0.05  # as a share of the last horizon
JUST_AFTER = 1.02  # times a horizon
HEAP_EVENTS, HEAP_SHARE = 10, 0.15  # of the events around a horizon; evenly spread, 2% would fall just after it


def follow_up_problems(fit: Fit, tracks: Mapping[str, Track]) -> Iterator[Finding]:
    """A warning for each sign, given each mean's track at the last horizon."""
    sample, times = fit.sample, fit.sample.times
    if times is None:
        return
    horizon = sample.endpoints[-1].horizon
    yield from _heaps_after(times, sorted({endpoint.horizon for endpoint in sample.endpoints}))
    for label, track in tracks.items():
        stage = track.stages[0]
        chance = fit.predictions.under_observation[track.key.policy]
        rare = (stage.ratio * stage.threshold > chance) & (stage.ratio * stage.threshold <= 1)
        share = (stage.assignment.probabilities * rare).sum() / np.count_nonzero(stage.weight_so_far)
        following = stage.followed.any(axis=0) & (track.weights > 0)
        has_run_out = times.runs_out_by_events(following, horizon)
        if share >= NOTABLE_SHARE and not has_run_out:
            yield Finding.of(
                POSITIVITY,
                f"Positivity is in doubt for {label}: ",
                share_of_rows(share, np.count_nonzero(stage.weight_so_far)),
                f" have a chance below {stage.threshold:.2g} of "
                f"following the policy and being under observation at {times.named(horizon)}. For them the estimate "
                "rests on the model of the event alone, and the interval may be too narrow. Try an earlier horizon.",
            )
        if (count := times.at_risk([horizon], following)[0]) < FEW_AT_RISK and not has_run_out:
            yield Finding.of(
                FOLLOW_UP,
                f"Of the rows that follow the policy of {label}, only ",
                Private.count(count),
                f" are at risk at {times.named(horizon)}, too few for a sound interval there.",
            )
        yield from _late_starts(times, following, horizon, label)
    selection = fit.predictions.selection
    if selection is not None and selection.share_bounded >= NOTABLE_SHARE:
        yield Finding.of(
            POSITIVITY,
            share_of_rows(selection.share_bounded, sample.size),
            " had almost no chance of being event-free at their entry, so "
            "they cannot stand for all those like them who were never seen. Choose a later origin, or leave out the "
            "latest entries.",
        )


def _heaps_after(times: EventTimes, horizons: list[float]) -> Iterator[Finding]:
    """Events that are seen at a visit, or on an anniversary, may miss their horizon by an hour or a day."""
    events = np.sort(times.exit[times.ending == EVENT])
    for horizon in horizons:
        marks = without_rounding_errors(horizon * np.array([0.5, 1, JUST_AFTER, 1.5]))
        early, by, just_after, late = np.searchsorted(events, marks, "right")
        if just_after - by >= max(HEAP_EVENTS, HEAP_SHARE * (late - early)):
            yield Finding(
                FOLLOW_UP,
                f"Many events fall just after the horizon at {times.named(horizon)}, and are not counted by it. If "
                "they belong to it, give local dates with an `origin`, or make the horizon a little later.",
            )
            return


def _late_starts(times: EventTimes, following: Mask, horizon: float, label: str) -> Iterator[Finding]:
    if times.entry is None:
        return
    entries = times.entry[following]
    if entries.min() > NOTABLE_DELAY * horizon:
        yield Finding.of(
            FOLLOW_UP,
            f"Nobody who follows the policy of {label} enters ",
            Private(f"before {times.named(entries.min())}", "until well after the origin"),
            ", so its risk until then is taken as 0. Choose an origin by which some rows of every arm have entered.",
        )
    events = times.exit[following & (times.ending != LOST) & (times.exit <= min(horizon, np.quantile(entries, 0.9)))]
    counts = times.at_risk(events, following)
    if len(counts) and counts.min() < FEW_AT_RISK:
        yield Finding.of(
            FOLLOW_UP,
            f"Of the rows that follow the policy of {label}, only ",
            Private.count(counts.min()),
            " were at risk at ",
            Private(f"the event at {times.named(events[counts.argmin()])}", "an early event"),
            ", which therefore sways every later risk. Choose a later origin.",
        )
