"""A plug-in variance for thin overlap, after Tran, Petersen, Schwab and van der Laan."""

import numpy as np

import tmlekit as tk
from tmlekit_plugins.variances.influence import Influence


class Robust(tk.Options):
    """Counts the huge weights that a sample is likely to have missed.

    The squared weighted residuals sum(H^2 (Y - Q)^2) involve only the rows that followed the policy. Their
    expectation, the mean of H Var(Y | history) under the policy, involves every row. The excess is added.
    """

    def estimate(self, task: tk.VarianceTask) -> tk.Uncertainty:
        usual = Influence().estimate(task)
        excess = [
            max(0.0, _excess(track, mean, task.outcome)) for track, mean in zip(task.tracks, task.means, strict=True)
        ]
        added = (task.gradient * excess) @ task.gradient.T / len(task.influence) ** 2
        return tk.Uncertainty(usual.covariance + added, usual.degrees_of_freedom)


def _excess(track: tk.Track, mean: tk.MeanEstimate, outcome: tk.Outcome) -> float:
    total = 0.0
    reach = np.ones(len(track.weights)) if track.population is None else track.population.astype(float)
    for stage, predicted, target in zip(track.stages, mean.predictions, mean.targets, strict=True):
        squared_weights = track.weights[stage.follow_up.rows] ** 2
        squared_errors = stage.fitted * (target - predicted) ** 2
        low, high = outcome.bounds
        shape = (
            np.ones_like(predicted)
            if outcome.kind == "continuous"
            else ((predicted - low) * (high - predicted)).clip(0)
        )
        variance = shape * squared_errors.sum() / ((stage.fitted * shape).sum() or 1)
        expected = reach * stage.assignment.probabilities * stage.clever * variance
        total += float(squared_weights @ (expected - stage.clever**2 * squared_errors).sum(axis=0))
        reach = (stage.fitted * stage.clever).sum(axis=0)[stage.follow_up.continues]
    return total
