"""The estimators that TMLE is usually compared with."""

from typing import ClassVar

import numpy as np

import tmlekit as tk


class GComputation(tk.Options):
    """The mean of the outcome model's predictions. Only a variance that refits the models gives it an interval."""

    label: ClassVar[str] = "G-computation"
    description: ClassVar[str] = "G-computation"
    variance: ClassVar[None] = None

    def estimate(self, task: tk.MethodTask) -> list[tk.MeanEstimate]:
        return [tk.recurse([track])[0] for track in task.tracks]


class AIPW(tk.Options):
    """Augmented inverse probability weighting: G-computation, plus the mean of its influence values."""

    label: ClassVar[str] = "AIPW"
    description: ClassVar[str] = "augmented inverse probability weighting (AIPW)"

    def estimate(self, task: tk.MethodTask) -> list[tk.MeanEstimate]:
        return [tk.recurse([track], adds_residuals=True)[0] for track in task.tracks]


class IPW(tk.Options):
    """Inverse probability weighting, sum(H Y) / sum(H). Its influence values treat the propensities as known."""

    label: ClassVar[str] = "IPW"
    description: ClassVar[str] = "normalised inverse probability weighting (IPW)"

    def check(self, sample: tk.Sample, plan: tk.Plan) -> None:
        """Refuse an estimand whose interval would leave out the error of the propensity that defines it."""
        if any(by_step[-1].admits_everybody for by_step in plan.assignments):
            raise tk.OptionError(
                "IPW treats the chance of treatment given the mediators as known, so it has no valid interval for a "
                "direct or indirect effect. Use method='tmle' or 'aipw'."
            )
        if plan.depends_on_propensity:
            raise tk.OptionError(
                "IPW treats the propensity as known, so it has no valid interval for an overlap or incremental effect, "
                "which the propensity defines. Use method='tmle' or 'aipw'."
            )

    def estimate(self, task: tk.MethodTask) -> list[tk.MeanEstimate]:
        return [_weighted_mean(track) for track in task.tracks]


def _weighted_mean(track: tk.Track) -> tk.MeanEstimate:
    """Each row's outcome has the weight of the step at which it is settled."""
    weights, outcomes = np.zeros((2, len(track.weights)))
    for stage in track.stages:
        follow_up = stage.follow_up
        # A row that goes on is written again at its next step.
        weights[follow_up.rows] = (stage.followed * stage.clever).sum(axis=0)
        outcomes[follow_up.rows] = follow_up.outcome
    weights *= track.weights
    weights /= weights.mean()
    value = float(weights @ outcomes) / len(weights)
    return tk.MeanEstimate(value, weights * (outcomes - value))
