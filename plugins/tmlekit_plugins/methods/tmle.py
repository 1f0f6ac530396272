"""Targeted maximum likelihood estimation."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np

import tmlekit as tk

Updated = tuple[Sequence[tk.Floats], tk.Root]


class Targeted(tk.Options):
    """TMLE: at each step, move the predictions Q along the link until sum(H (Y - Q)) = 0, then average them."""

    label: ClassVar[str] = "TMLE"
    description: ClassVar[str] = "targeted maximum likelihood estimation (TMLE)"
    variance: ClassVar[str] = "finite_sample"

    def estimate(self, task: tk.MethodTask) -> list[tk.MeanEstimate]:
        tracks = task.tracks
        if task.fluctuation == "single":
            pairs = zip(tracks[::2], tracks[1::2], strict=True)
            return [mean for pair in pairs for mean in tk.recurse(pair, partial(_one_epsilon, task.submodel))]
        update = partial(_own_epsilon, task.submodel, task.fluctuation == "weighted")
        return [tk.recurse([track], update)[0] for track in tracks]


def _own_epsilon(
    submodel: tk.Submodel, is_weighted: bool, tracks: Sequence[tk.Track], step: int, targets: Sequence[tk.Floats]
) -> Updated:
    """H is either a weight on an intercept, or the covariate itself."""
    (track,), (target,) = tracks, targets
    stage = track.stages[step]
    weights = _counted(track, step)
    covariate: tk.Floats | float
    if is_weighted:
        covariate, weights = 1.0, weights * stage.clever
    else:
        # Every row moves by its H under the policy, whatever treatment it received.
        covariate = stage.clever
    if track.basis is not None:  # a projection has a score for each of its terms
        terms = track.basis[stage.follow_up.rows].T[:, None]
        covariate = np.broadcast_to(terms * covariate, (len(terms), *weights.shape))
    updated, root = submodel.fluctuate(track.initial[step], covariate, target, weights)
    return [updated], root


def _one_epsilon(submodel: tk.Submodel, tracks: Sequence[tk.Track], step: int, targets: Sequence[tk.Floats]) -> Updated:
    """For a difference, the covariate is H of the first policy less H of the second."""
    first, second = tracks
    initial = np.vstack([first.initial[step], second.initial[step]])
    covariate = np.vstack([first.stages[step].clever, -second.stages[step].clever])
    weights = np.vstack([_counted(first, step), _counted(second, step)])
    updated, root = submodel.fluctuate(initial, covariate, targets[0], weights)
    return np.split(updated, [len(first.initial[step])]), root


def _counted(track: tk.Track, step: int) -> tk.Floats:
    """Each follower's sampling weight, at the branch that it took."""
    stage = track.stages[step]
    weights: tk.Floats = stage.followed * track.weights[stage.follow_up.rows]
    return weights
