"""One mean, if its missing outcomes were not as predicted.

A row that is lost at step t has the predicted outcome Q_t. Suppose that its true one is Q_t + d(Q_t): with a shift in
the outcome's units d is that shift, and for an event d(Q) = expit(logit(Q) + shift) - Q. The mean then changes by

    E[ sum over t of  W_t x 1{lost at t} x d(Q_t) ],

where W_t is the weight for treatment alone. With p_t the chance of staying, the error in estimating Q_t adds
(1 - p_t) d'(Q_t) times the weighted residuals from step t on. At the first step, (1 - p) d(Q) under the policy takes
the place of its weighted average, which makes the estimate doubly robust and, for one step, efficient.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

import tmlekit as tk


@dataclass(frozen=True, eq=False)
class ShiftedMean:
    """A mean with what is needed to shift its missing outcomes."""

    track: tk.Track
    mean: tk.MeanEstimate
    predictions: tk.Predictions

    def change(self, shift: float) -> tuple[float, tk.Floats]:
        """What a shift adds to the mean, and to its influence values. For an event the shift is in log odds."""
        track, size = self.track, len(self.track.weights)
        corrections, later_losses, first_weights = np.zeros((3, size))
        stayed = np.ones(size)  # each row's chance of having stayed so far
        slopes = np.zeros(size)  # what its residuals count for
        for step, stage in enumerate(track.stages):
            rows, received, predicted = stage.follow_up.rows, stage.assignment.received, self.mean.predictions[step]
            is_last = step + 1 == len(track.stages)
            staying = self.predictions.staying(track.key.policy, step, track.key.endpoint if is_last else None)
            staying = np.broadcast_to(1.0 if staying is None else staying, predicted.shape)
            difference, slope = self._difference(predicted, shift)
            weights = stage.clever * staying * received * stayed[rows]
            losses = (weights * difference).sum(axis=0) * ~stage.follow_up.observed
            if step == 0:
                expected = (1 - staying) * difference
                under_policy, first_weights = stage.assignment.pseudo_outcome(expected), weights.sum(axis=0)
                corrections += losses - (weights * expected).sum(axis=0)
            else:
                later_losses[rows] += losses
            slopes[rows] += stayed[rows] * ((1 - staying) * slope * received).sum(axis=0)
            stayed[rows] *= (staying * received).sum(axis=0)
            followers = stage.followers
            residuals = self.mean.targets[step][followers] - stage.of_followers(predicted)
            corrections[rows[followers]] += slopes[rows[followers]] * stage.of_followers(stage.clever) * residuals
        typical = (track.weights @ later_losses) / (track.weights @ first_weights)
        corrections += later_losses - typical * first_weights
        value, influence = track.average(under_policy + typical, corrections)
        return value, influence + track.weights * corrections

    def _difference(self, predicted: tk.Floats, shift: float) -> tuple[tk.Floats, tk.Floats]:
        """d(Q) and its derivative."""
        if self.track.outcome.kind != "binary":
            return np.full(predicted.shape, shift), np.zeros(predicted.shape)
        risks = predicted.clip(1e-9, 1 - 1e-9)
        shifted = expit(logit(risks) + shift)
        return shifted - risks, shifted * (1 - shifted) / (risks * (1 - risks)) - 1
