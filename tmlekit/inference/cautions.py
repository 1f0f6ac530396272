"""What a reader of a result must be told."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tmlekit._base.disclosure import Private
from tmlekit._base.errors import listing
from tmlekit._base.findings import HEAVY_ROWS, Finding
from tmlekit.data.sample import Sample
from tmlekit.engine.nuisance import Nuisance
from tmlekit.engine.submodel import Submodel
from tmlekit.engine.tracks import Track, effective_size
from tmlekit.inference.estimates import Inference, Targeted
from tmlekit.inference.positivity import positivity_problems
from tmlekit.inference.quotients import unstable_quotients
from tmlekit.inference.units import Units

SMALL_SAMPLE = "small sample"
FEW_ROWS = 30
FEW_FOLLOWERS = 10
FEW_CLUSTERS = 10
FEW_EFFECTIVE_ROWS = 20
FEW_IN_VARIANCE = 4  # the variance is a sum of squared weights


def cautions(nuisance: Nuisance, inference: Inference, submodel: Submodel, shares_epsilon: bool) -> list[Finding]:
    """Every finding about an analysis, each once."""
    sample, tracks = nuisance.sample, inference.last_tracks
    found = [
        *nuisance.findings,
        *positivity_problems(nuisance.fits[0], tracks),
        *_small_samples(sample, tracks),
        *(Finding("design", text) for text in _lone_clusters(sample)),
    ]
    # An unbounded link or a shared epsilon has a root even then, so no status tells of an arm without events.
    if not submodel.is_bounded or shares_epsilon or not inference.repeats[0].means[0].roots:
        found += _common_outcomes(tracks)
    for repeat in inference.repeats:
        found += [Finding("targeting", text) for text in _targeting(sample, repeat, submodel)]
    for text in (*_without_gradient(sample, inference), *unstable_quotients(sample, inference)):
        found.append(Finding("interval", text))
    for name, count in sample.gaps:
        if any(f", {name}=" in f", {population.label}" for population in inference.plan.populations):
            text = f" rows have a gap in {name!r}, so they belong to none of its subgroups."
            found.append(Finding.of("gaps", Private.count(count), text))
    for fit in nuisance.fits:
        for name, report in fit.predictions.reports.items():
            for text in report.warnings:
                # What follows the first sentence is often a library's own error, which may quote the table.
                first, stop, rest = text.partition(". ")
                found.append(Finding.of("models", f"In the {name} model: {first}", Private(stop + rest, stop.strip())))
    return list(dict.fromkeys(found))


def _small_samples(sample: Sample, tracks: dict[str, Track]) -> Iterator[Finding]:
    if sample.size < FEW_ROWS:
        text = f"The sample size is only {sample.size} rows, too few for the large-sample theory behind the intervals."
        yield Finding(SMALL_SAMPLE, text)
        return
    clusters = sample.clusters
    if clusters is not None and (count := clusters.max() + 1) < FEW_CLUSTERS:
        yield Finding(
            SMALL_SAMPLE, f"There are only {count} clusters, so the standard errors are themselves uncertain."
        )
        clusters = None
    for label, track in tracks.items():
        rows, weights = track.last_followers
        rows, effective = rows[weights > 0], effective_size(weights)
        if len(rows) < FEW_FOLLOWERS:
            text = f" observed rows follow the policy of {label}, too few for a sound interval."
            yield Finding.of(SMALL_SAMPLE, "Only ", Private.count(len(rows)), text)
        elif clusters is not None and (count := len(np.unique(clusters[rows]))) < FEW_CLUSTERS:
            text = f"Those who follow the policy of {label} lie in only {count} clusters, too few for a sound interval."
            yield Finding(SMALL_SAMPLE, text)
        elif effective < min(FEW_EFFECTIVE_ROWS, len(rows) / 2) or effective_size(weights**2) < FEW_IN_VARIANCE:
            heaviest = weights.max()
            yield Finding(
                HEAVY_ROWS,
                f"A few rows carry the estimate of {label}: the {len(rows):,} that follow its policy have an effective "
                f"size of {effective:.0f}, and the heaviest has {heaviest / weights.sum():.0%} of the weight and "
                f"{heaviest**2 / (weights @ weights):.0%} of the squared weight, on which the variance rests. "
                "See diagnostics.influential(), or choose an estimand that more rows support.",
            )


def _common_outcomes(tracks: dict[str, Track]) -> Iterator[Finding]:
    for label, track in tracks.items():
        if track.common_outcome is not None and track.endpoint.threshold is None:
            text = f"All who follow the policy of {label} have the same outcome, so its intervals may be too narrow."
            yield Finding("interval", text)


def _lone_clusters(sample: Sample) -> Iterator[str]:
    if sample.strata is None:
        return
    strata = Units(sample.size, sample.clusters, sample.strata).strata
    if strata is not None and (count := np.count_nonzero(np.bincount(strata) == 1)):
        yield (
            f"In {count} of the strata of {sample.roles.strata!r} there is only one "
            f"{'row' if sample.clusters is None else 'cluster'}. Its variance is measured from the overall mean, "
            "which tends to overstate it. To avoid that, merge such a stratum with a similar one."
        )


def _targeting(sample: Sample, targeted: Targeted, submodel: Submodel) -> Iterator[str]:
    last = {track.key.arm: track for track in targeted.last_tracks}
    for track, mean in zip(targeted.tracks, targeted.means, strict=True):
        key, outcome = track.key, track.outcome
        # Along a curve, a step without events is usual, and so is one at which all who are left have theirs.
        is_usual = (
            sample.roles.survival
            and (len(sample.steps) > 1 or sample.times is not None)
            and last[key.arm].common_outcome != 0
        )
        is_usual |= track.endpoint.threshold is not None  # an arm may have no row beyond a threshold
        label = targeted.plan.mean_label(key)
        if track.endpoint.follow_up is not None:
            label = f"{label} of {track.endpoint.measure}"
        for step, root in enumerate(mean.roots):
            # A step at which nobody at all has an event is no surprise.
            if root.status == "no finite root" and not is_usual and np.ptp(mean.targets[step]) > 0:
                when = " at some step" if len(mean.roots) > 1 or sample.roles.survival else ""
                yield (
                    f"Targeting found no finite root for {label}: all who follow its policy have the same outcome"
                    f"{when}. The predictions there sit at the bound, and their intervals may be too narrow."
                )
            elif root.status not in ("converged", "no finite root"):
                yield f"Targeting of {label} ended with the status {root.status!r}. Do not rely on its estimate."
        is_unbounded = bool(mean.roots) and outcome.bounds_are_known and not submodel.is_bounded
        if is_unbounded and any(map(replace(submodel, bounds=outcome.bounds).outside, mean.predictions)):
            yield (
                f"Some targeted predictions of {label} lie outside the outcome's bounds {outcome.bounds}. "
                "The logistic link keeps them inside."
            )


def _without_gradient(sample: Sample, inference: Inference) -> Iterator[str]:
    lacking = np.isnan(sum(repeat.gradient[:, 0] for repeat in inference.repeats))
    lacking &= [quantity.formula.inversion is None for quantity in inference.plan.quantities]
    if lacking.any():
        labels = dict.fromkeys(
            f"{quantity.label} at horizon {quantity.horizon:g}" if sample.roles.survival else quantity.label
            for quantity, lacks in zip(inference.plan.quantities, lacking, strict=True)
            if lacks
        )
        yield f"No interval is given for {listing(labels)}: a mean in it is 0, 1 or negative, where it has no gradient."
