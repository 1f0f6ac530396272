"""The influence-curve variance, with corrections that matter in real samples and vanish in large ones."""

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.variances.influence import covariance_of_sum, unit_totals

MOST_LEVERAGE = 0.5
TINY = 1e-300


class FiniteSample(tk.Options):
    """Corrects the residuals for the shrinking that targeting causes, and uses a t interval.

    Each step's weights are scaled to the total that they should have, and the residuals of a row or cluster with a
    share h of that total are divided by 1 - h, as a jackknife would. The degrees of freedom are Satterthwaite's,
    and so are few when a few rows or clusters carry the weight.
    """

    remainder: pydantic.NonNegativeFloat = 2.0
    """The variance is multiplied by 1 + remainder / sqrt(rows), for the models' errors that influence values omit."""

    def estimate(self, task: tk.VarianceTask) -> tk.Uncertainty:
        influence = np.array([mean.influence for mean in task.means])
        size = influence.shape[1]
        units = size if task.clusters is None else int(task.clusters.max()) + 1
        expected = np.zeros((len(influence), units))
        for index, (track, mean) in enumerate(zip(task.tracks, task.means, strict=True)):
            _correct(track, mean, task.clusters, influence[index], expected[index])
        covariance = covariance_of_sum(unit_totals(influence.T, task.clusters)) / size**2
        for index, track in enumerate(task.tracks):
            if task.outcome.bounds_are_known and track.common_outcome in task.outcome.bounds:
                covariance[index, index] += _without_events(track, task.outcome)
        covariance = task.gradient @ covariance @ task.gradient.T * (1 + self.remainder / size**0.5)
        # With v each unit's expected share of a quantity's variance, Satterthwaite's count is sum(v)^2 / sum(v^2).
        expected /= expected.max() or 1
        slopes = (task.gradient / np.abs(task.gradient).max(axis=1, keepdims=True, initial=TINY)) ** 2
        squares = np.vecdot(slopes @ (expected @ expected.T), slopes)
        effective = np.where(squares > 0, (slopes @ expected.sum(axis=1)) ** 2 / (squares + TINY), units)
        return tk.Uncertainty(_symmetric(covariance), np.maximum(effective - 1, 1))


def _without_events(track: tk.Track, outcome: tk.Outcome) -> float:
    """No events among m rows is not certainty: this variance takes a 95% interval to the rule of three, 3 / m."""
    stage = track.stages[-1]
    flat, place = stage.followers
    weights = track.weights[stage.follow_up.rows[place]] * stage.clever.take(flat)
    effective = weights.sum() ** 2 / (weights @ weights) if weights.any() else 1.0
    return float((outcome.bounds[1] - outcome.bounds[0]) * 3 / 1.96 / effective) ** 2


def _symmetric(covariance: tk.Floats) -> tk.Floats:
    """Without the rounding errors that could make a variance of zero negative."""
    mended = (covariance + covariance.T) / 2
    np.fill_diagonal(mended, mended.diagonal().clip(0))
    return mended


def _correct(
    track: tk.Track, mean: tk.MeanEstimate, clusters: tk.Indices | None, influence: tk.Floats, expected: tk.Floats
) -> None:
    """Correct one mean's influence values, and add each unit's expected squared residual to ``expected``."""
    size, units = len(influence), len(expected)
    due = float(size)
    for stage, predicted, target in zip(track.stages, mean.predictions, mean.targets, strict=False):
        flat, place = stage.followers
        rows = stage.follow_up.rows[place]
        shares = track.weights[rows] * stage.clever.take(flat)
        if (total := shares.sum()) == 0:
            return
        shares /= total
        residuals = shares * (target[place] - predicted.take(flat))
        leverage = shares if clusters is None else np.bincount(clusters[rows], shares)[clusters[rows]]
        spread = due**2 * (residuals @ residuals) / (shares @ shares)
        # Rows of one cluster all carry the same value, which is added once.
        expected[rows if clusters is None else clusters[rows]] += spread * leverage**2
        residuals *= due * (1 - 1 / units) / (1 - np.minimum(leverage, MOST_LEVERAGE)) - total
        influence[rows] += residuals
        due *= float(shares @ stage.follow_up.continues[place])
