"""The second backward pass: fluctuate each step's predictions, and collect the influence values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit.data.sample import Sample
from tmlekit.engine.submodel import Root, Submodel, solve
from tmlekit.engine.tracks import Track

Form = Literal["weighted", "covariate", "single"]

LARGEST_AUTO_CLIP = 5e-4


@dataclass(frozen=True, eq=False)
class MeanEstimate:
    """One policy's mean in one population at one horizon."""

    value: float
    influence: Floats  # (rows,) in the outcome's units, with the sampling weights applied
    predictions: tuple[Floats, ...] = ()  # by step: (branches, rows at risk)
    targets: tuple[Floats, ...] = ()  # by step: what the predictions were compared with, (rows at risk,)
    roots: tuple[Root, ...] = ()


def influence_values(gradient: Floats, means: Sequence[MeanEstimate]) -> Floats:
    """Those of functions of the means, by the delta method. Shape (rows, functions)."""
    values: Floats = gradient @ np.array([mean.influence for mean in means])
    return values.T


# Given the tracks, a step and each track's target there: the updated predictions, and the root if one was sought.
Update = Callable[[Sequence[Track], int, Sequence[Floats]], tuple[Sequence[Floats], Root | None]]


def recurse(tracks: Sequence[Track], update: Update | None = None) -> list[MeanEstimate]:
    """Walk back from the horizon, for tracks that share an epsilon. Without an update this is G-computation.

    influence = sum over t of H_t (Q_t+1 - Q_t) + (Q_1 - mean), where Q_t+1 is the outcome once that is settled.
    """
    walks = [_Walk(track) for track in tracks]
    roots: list[Root] = []
    for step in reversed(range(len(tracks[0].stages))):
        targets = [walk.target_at(step) for walk in walks]
        predictions, root = update(tracks, step, targets) if update else ([t.initial[step] for t in tracks], None)
        for walk, target, predicted in zip(walks, targets, predictions, strict=True):
            walk.step_back(step, target, predicted)
        if root is not None:
            roots.insert(0, root)
    return [walk.estimate(tuple(roots)) for walk in walks]


class _Walk:
    """What one track has gathered on its way back."""

    def __init__(self, track: Track) -> None:
        self.track = track
        self.residuals = np.zeros(len(track.weights))  # each row's sum of H_t (Q_t+1 - Q_t)
        self.predictions: tuple[Floats, ...] = ()
        self.targets: tuple[Floats, ...] = ()

    def target_at(self, step: int) -> Floats:
        """The outcome where it is settled, and elsewhere the next step's prediction under the policy."""
        follow_up = self.track.stages[step].follow_up
        if not self.predictions:
            return follow_up.outcome
        target = follow_up.outcome.copy()
        target[follow_up.continues] = self.track.stages[step + 1].assignment.average(self.predictions[0])
        return target

    def step_back(self, step: int, target: Floats, predicted: Floats) -> None:
        stage = self.track.stages[step]
        flat, row = stage.followers
        self.residuals[stage.follow_up.rows[row]] += stage.clever.take(flat) * (target[row] - predicted.take(flat))
        self.predictions, self.targets = (predicted, *self.predictions), (target, *self.targets)

    def estimate(self, roots: tuple[Root, ...]) -> MeanEstimate:
        track = self.track
        first = track.stages[0].assignment.average(self.predictions[0])
        population = track.weights if track.population is None else track.weights * track.population
        value = float(population @ first) / len(first)
        influence = population * (first - value)
        influence += np.multiply(track.weights, self.residuals, out=self.residuals)
        return MeanEstimate(value, influence, self.predictions, self.targets, roots)


def target(tracks: Sequence[Track], submodel: Submodel, form: Form) -> list[MeanEstimate]:
    """Target each mean with its own epsilon, or under "single" each consecutive pair with one."""

    def update(coupled: Sequence[Track], step: int, targets: Sequence[Floats]) -> tuple[list[Floats], Root]:
        offsets, directions, rows = [], [], []
        for track, outcome, sign in zip(coupled, targets, (1.0, -1.0), strict=False):
            stage = track.stages[step]
            offsets.append(submodel.offset(track.initial[step]))
            directions.append(1.0 if form == "weighted" else sign * stage.clever)
            flat, row = stage.followers
            clever, weights = stage.clever.take(flat), track.weights[stage.follow_up.rows[row]]
            # The ratio is either a weight on a constant covariate, or the covariate itself.
            placed = (1.0, weights * clever) if form == "weighted" else (sign * clever, weights)
            rows.append((outcome[row], offsets[-1].take(flat), *placed))
        root = solve(submodel, *(rows[0] if len(rows) == 1 else map(np.concatenate, zip(*rows, strict=True))))
        # Every row moves by its ratio under the policy, whatever treatment it received.
        return [submodel.checked_mean(o, root.epsilon, d) for o, d in zip(offsets, directions, strict=True)], root

    size = 2 if form == "single" else 1
    return [mean for start in range(0, len(tracks), size) for mean in recurse(tracks[start : start + size], update)]


def auto_clip(sample: Sample) -> float:
    """Far closer to the bounds than the outcome usually is, so that a rare event or an outlier flattens nothing."""
    low, high = sample.outcome.bounds
    if sample.roles.survival:
        return min(LARGEST_AUTO_CLIP, 0.01 / sample.size)
    last = sample.steps[-1]
    scaled = (last.outcome[last.observed] - low) / (high - low)
    mean = float(scaled.sum()) / len(scaled)
    typical = min(mean, 1 - mean)
    if sample.outcome.kind != "binary":
        distances = np.minimum(scaled, 1 - scaled)
        if len(inside := distances[distances > 0]):
            typical = min(typical, float(np.partition(inside, len(inside) // 2)[len(inside) // 2]))
    return min(LARGEST_AUTO_CLIP, 0.01 * typical)
