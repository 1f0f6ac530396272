"""What a reader of a result must be told."""

from collections.abc import Iterator

import numpy as np

from tmlekit._base.errors import PositivityWarning, TmlekitWarning, listing
from tmlekit.engine.nuisance import Nuisance
from tmlekit.engine.submodel import Submodel
from tmlekit.engine.tracks import Track
from tmlekit.inference.estimates import Inference
from tmlekit.inference.positivity import doubts

FEW_ROWS = 30
FEW_FOLLOWERS = 10
FEW_CLUSTERS = 10


def cautions(nuisance: Nuisance, inference: Inference, submodel: Submodel) -> list[TmlekitWarning]:
    messages = [*_small_samples(nuisance, inference), *_targeting(nuisance, inference, submodel)]
    for name, count in nuisance.sample.gaps:
        if any(f", {name}=" in f", {population.label}" for population in inference.plan.populations):
            messages.append(f"{count:,} rows have a gap in {name!r}, so they belong to none of its subgroups.")
    for predictions in nuisance.repeats:
        messages += [
            f"In the {name} model: {text}" for name, report in predictions.reports.items() for text in report.warnings
        ]
    positivity = doubts(nuisance, _last_tracks(inference))
    return [*map(PositivityWarning, positivity), *map(TmlekitWarning, dict.fromkeys(messages))]


def _last_tracks(inference: Inference) -> dict[str, Track]:
    """Each mean's track at its last horizon."""
    return {inference.plan.mean_label(track.key): track for track in inference.repeats[0].tracks}


def _small_samples(nuisance: Nuisance, inference: Inference) -> Iterator[str]:
    sample = nuisance.sample
    if sample.size < FEW_ROWS:
        yield f"The sample size is only {sample.size} rows, too few for the large-sample theory behind the intervals."
        return
    clusters = sample.clusters
    if clusters is not None and (count := clusters.max() + 1) < FEW_CLUSTERS:
        yield f"There are only {count} clusters, so the standard errors are themselves uncertain."
        clusters = None
    for label, track in _last_tracks(inference).items():
        rows, fitted = track.stages[-1].follow_up.rows, track.stages[-1].fitted
        if sample.weights is not None:
            fitted = fitted & (sample.weights[rows] > 0)
        if (count := np.count_nonzero(fitted)) < FEW_FOLLOWERS:
            yield f"Only {count} observed rows follow the policy of {label}, too small a sample for a sound interval."
        elif clusters is not None and (count := len(np.unique(clusters[rows[fitted.any(axis=0)]]))) < FEW_CLUSTERS:
            yield f"Those who follow the policy of {label} lie in only {count} clusters, too few for a sound interval."


def _targeting(nuisance: Nuisance, inference: Inference, submodel: Submodel) -> Iterator[str]:
    plan, outcome = inference.plan, nuisance.sample.outcome
    # An unbounded link or a shared epsilon has a root even then, so no status tells of an arm without events.
    shares_epsilon = plan is not nuisance.plan
    if not submodel.is_bounded or shares_epsilon:
        for label, track in _last_tracks(inference).items():
            if track.common_outcome is not None:
                yield f"All who follow the policy of {label} have the same outcome, so its intervals may be too narrow."
    for repeat in inference.repeats:
        for key, mean in zip(plan.means, repeat.means, strict=True):
            label = plan.mean_label(key)
            for step, root in enumerate(mean.roots):
                # A step at which nobody at all has an event is no surprise.
                if root.status == "no finite root" and np.ptp(mean.targets[step]) > 0:
                    yield (
                        f"Targeting found no finite root for {label}: all who follow its policy have the same outcome"
                        f"{' at some step' * (key.horizon > 0 or nuisance.sample.roles.survival)}. The predictions "
                        "there sit at the bound, and intervals that involve them may be too narrow."
                    )
                elif root.status not in ("converged", "no finite root"):
                    yield f"Targeting of {label} ended with the status {root.status!r}. Do not rely on its estimate."
            if outcome.bounds_are_known and not submodel.is_bounded and any(map(submodel.outside, mean.predictions)):
                yield (
                    f"Some targeted predictions of {label} lie outside the outcome's bounds {outcome.bounds}. "
                    "The logistic link keeps them inside."
                )
    if np.isnan(variances := inference.covariance.diagonal()).any():
        labels = dict.fromkeys(
            q.label + f" at horizon {q.horizon}" * nuisance.sample.roles.survival
            for q, variance in zip(plan.quantities, variances, strict=True)
            if np.isnan(variance)
        )
        yield f"No interval is given for {listing(labels)}: a mean in it is 0, 1 or negative, where it has no gradient."
