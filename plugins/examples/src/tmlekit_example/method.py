"""Doubly robust estimation by a weighted mean of the residuals."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

import tmlekit as tk


class NormalisedAIPW(tk.Options):
    """At each step, add the followers' weighted mean residual, sum(H (Y - Q)) / sum(H), to every prediction."""

    description: ClassVar[str] = "augmented inverse probability weighting with normalised weights"

    def check(self, sample: tk.Sample, plan: tk.Plan) -> None:
        if any(population.basis is not None for population in plan.populations):
            raise tk.OptionError("normalised_aipw solves one score for each mean, so it cannot estimate a projection.")

    def estimate(self, task: tk.MethodTask) -> list[tk.MeanEstimate]:
        return [tk.recurse([track], add_mean_residual)[0] for track in task.tracks]


def add_mean_residual(
    tracks: Sequence[tk.Track], step: int, targets: Sequence[tk.Floats]
) -> tuple[list[tk.Floats], None]:
    (track,), (target,) = tracks, targets
    stage, initial = track.stages[step], track.initial[step]
    residuals = target[stage.followers] - stage.of_followers(initial)
    return [initial + np.average(residuals, weights=track.follower_weights(step))], None
