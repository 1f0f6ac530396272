"""The second backward pass, which every method shares: a mean and its influence values from nested predictions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit.engine.submodel import Root
from tmlekit.engine.tracks import Track


@dataclass(frozen=True, eq=False)
class MeanEstimate:
    """One policy's mean in one population at one endpoint."""

    value: float
    """The estimate, in the outcome's units."""
    influence: Floats
    """Shape (rows,), in the outcome's units and with the sampling weights applied."""
    predictions: tuple[Floats, ...] = ()
    """By step, the final outcome regression, shape (branches, rows at risk)."""
    targets: tuple[Floats, ...] = ()
    """By step, what those predictions were compared with, shape (rows at risk,)."""
    roots: tuple[Root, ...] = ()
    """By step, where targeting ended, if there was any."""
    track: Track | None = None
    """The weights that it used, which a method may have changed."""


# Given the tracks, a step and each track's target there: the updated predictions, and the root if one was sought.
Update = Callable[[Sequence[Track], int, Sequence[Floats]], tuple[Sequence[Floats], Root | None]]


def recurse(
    tracks: Sequence[Track], update: Update | None = None, *, adds_residuals: bool = False
) -> list[MeanEstimate]:
    """Go back from the endpoint to the first step, letting a method update the predictions at each.

    The target Y_t of a step is the outcome where that is settled, and elsewhere the next step's updated prediction
    under the policy. With Q_t the updated prediction at the treatment received, and H_t the clever covariate::

        estimate  = the population's mean of Q_1 under the policy
        influence = sum over t of H_t (Y_t - Q_t)  +  (Q_1 under the policy - estimate)

    Parameters
    ----------
    tracks
        Means that are updated together, to the same endpoint. Usually there is one.
    update
        ``update(tracks, step, targets)`` returns each track's new predictions, and a ``Root`` or None. Without it,
        this is G-computation.
    adds_residuals
        Add the mean of the weighted residuals, H_t (Y_t - Q_t), to the estimate, as AIPW does.

    Returns
    -------
    list of MeanEstimate
        One for each track.
    """
    predictions: list[Sequence[Floats]] = []  # by step and track
    targets: list[Sequence[Floats]] = []
    roots: list[Root] = []
    for step in reversed(range(len(tracks[0].stages))):
        later = predictions[0] if predictions else [None] * len(tracks)
        targets.insert(0, [_target(track, step, own) for track, own in zip(tracks, later, strict=True)])
        if update is None:
            predictions.insert(0, [track.initial[step] for track in tracks])
            continue
        updated, root = update(tracks, step, targets[0])
        predictions.insert(0, updated)
        if root is not None:
            roots.insert(0, root)
    by_track = zip(tracks, zip(*predictions, strict=True), zip(*targets, strict=True), strict=True)
    return [_estimate(track, own, compared, tuple(roots), adds_residuals) for track, own, compared in by_track]


def _target(track: Track, step: int, later: Floats | None) -> Floats:
    follow_up = track.stages[step].follow_up
    if later is None:
        return follow_up.outcome
    target = follow_up.outcome.copy()
    target[follow_up.continues] = track.stages[step + 1].assignment.pseudo_outcome(later)
    return target


def _estimate(
    track: Track,
    predictions: tuple[Floats, ...],
    targets: tuple[Floats, ...],
    roots: tuple[Root, ...],
    adds_residuals: bool,
) -> MeanEstimate:
    residuals = np.zeros(len(track.weights))
    for stage, predicted, target in zip(track.stages, predictions, targets, strict=True):
        errors = target[stage.followers] - stage.of_followers(predicted)
        residuals[stage.follow_up.rows[stage.followers]] += stage.of_followers(stage.clever) * errors
    value, influence = track.average(
        track.stages[0].assignment.pseudo_outcome(predictions[0]), residuals if adds_residuals else 0.0
    )
    influence += track.loadings * residuals
    return MeanEstimate(value, influence, predictions, targets, roots, track)


def influence_values(gradient: Floats, means: Sequence[MeanEstimate]) -> Floats:
    """The delta method: from a gradient of shape (quantities, means), influence values of shape (rows, quantities)."""
    values: Floats = gradient @ np.array([mean.influence for mean in means])
    return values.T
