"""The influence-curve variance, with corrections that matter in real samples and vanish in large ones."""

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.variances.influence import covariance_of_sum, unit_totals

MOST_LEVERAGE = 0.5


class FiniteSample(tk.Options):
    """Corrects the residuals for the shrinking that targeting causes, and uses a t interval.

    Each step's weights are scaled to the total that they should have, and the residuals of a row or cluster with a
    share h of that total are divided by 1 - h, as a jackknife would. The degrees of freedom are Satterthwaite's,
    and so are few when a few rows or clusters carry the weight.
    """

    remainder: pydantic.NonNegativeFloat = 2.0
    """The variance is multiplied by 1 + remainder / sqrt(rows), for the models' errors that influence values omit."""

    def estimate(self, task: tk.VarianceTask) -> tk.Uncertainty:
        size = len(task.influence)
        units = size if task.clusters is None else int(task.clusters.max()) + 1
        influence, expected = np.empty((len(task.means), size)), np.zeros((len(task.means), units))
        for index, (track, mean) in enumerate(zip(task.tracks, task.means, strict=True)):
            influence[index] = mean.influence
            _correct(track, mean, task.clusters, influence[index], expected[index])
        totals = unit_totals((task.gradient @ influence).T, task.clusters)
        shares = task.gradient**2 @ expected
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        effective_units = 1 / np.maximum(np.vecdot(shares, shares), 1 / units)
        covariance = covariance_of_sum(totals) / size**2 * (1 + self.remainder / size**0.5)
        return tk.Uncertainty(covariance, np.maximum(effective_units - 1, 1))


def _correct(
    track: tk.Track, mean: tk.MeanEstimate, clusters: tk.Indices | None, influence: tk.Floats, expected: tk.Floats
) -> None:
    """Correct one mean's influence values, and add each unit's expected squared residual to ``expected``."""
    size, units = len(influence), len(expected)
    due = float(size)
    for stage, predicted, target in zip(track.stages, mean.predictions, mean.targets, strict=False):
        rows, by_branch = stage.follow_up.rows, stage.fitted * stage.clever
        own = track.weights[rows]
        weights, residuals = own * by_branch.sum(axis=0), own * (by_branch * (target - predicted)).sum(axis=0)
        if (total := weights.sum()) == 0:
            return
        unit = rows if clusters is None else clusters[rows]
        leverage = np.bincount(unit, weights, minlength=units) / total
        factor = (due / total) * (1 - 1 / units) / (1 - np.minimum(leverage, MOST_LEVERAGE))
        influence[rows] += (factor[unit] - 1) * residuals
        expected += (due * leverage) ** 2 * (residuals @ residuals / (weights @ weights))
        due *= weights @ stage.follow_up.continues / total
