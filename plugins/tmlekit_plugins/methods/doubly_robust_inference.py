"""TMLE whose intervals, too, are doubly robust (Benkeser, Carone, van der Laan and Gilbert, 2017)."""

from dataclasses import replace
from typing import ClassVar

import pydantic
from scipy.special import logit

import tmlekit as tk
from tmlekit_plugins.methods.one_step_designs import require_fixed_treatments, require_own_epsilons

SMALLEST_CHANCE = 1e-4  # keeps the log odds of the fitted chance from having wild values


class DoublyRobustInference(tk.Options):
    """Also removes the first-order error that is left when one of the two models is wrong.

    Let F mark the rows that follow the policy and are observed, and g be its fitted chance. Two regressions on the
    pair (g, Q) measure what each model gets wrong::

        Qr = E[Y - Q | F = 1, g, Q]        gr = E[F | g, Q]

    TMLE then starts from Q + Qr and weights by 1 / gr, which solves the score of the influence curve
    F (Y - Q - Qr) / gr + Q + Qr - mean. If Q is right, Qr vanishes; if g is right, gr is g.
    """

    learner: tk.AnyLearner = pydantic.Field(default="adaptive_basis", validate_default=True)
    """Fits the two regressions."""

    label: ClassVar[str] = "DR-TMLE"
    description: ClassVar[str] = "targeted maximum likelihood estimation with doubly robust inference (DR-TMLE)"
    variance: ClassVar[str] = "finite_sample"

    def check(self, sample: tk.Sample, plan: tk.Plan) -> None:
        """Refuse all but one treatment, set by a fixed rule for everybody."""
        require_fixed_treatments("dr_tmle", sample, plan)

    def estimate(self, task: tk.MethodTask) -> list[tk.MeanEstimate]:
        require_own_epsilons("dr_tmle", task)
        return [self._mean(task, track) for track in task.tracks]

    def _mean(self, task: tk.MethodTask, track: tk.Track) -> tk.MeanEstimate:
        (stage,) = track.stages
        y, followed, q = stage.follow_up.outcome, stage.followed[0], track.initial[0][0]
        inputs = [logit((1 / stage.ratio[0]).clip(SMALLEST_CHANCE, 1 - SMALLEST_CHANCE)), q]
        q_error = task.regress(self.learner, inputs, y - q, "continuous", among=followed)
        chance = task.regress(self.learner, inputs, followed, "binary")
        clever = 1 / chance.clip(max(stage.bound, 1e-12))[None]
        updated, root = task.submodel.fluctuate((q + q_error)[None], 1.0, y, stage.followed * clever * track.weights)
        reweighted = replace(track, stages=(replace(stage, clever=clever),))
        return tk.recurse([reweighted], lambda tracks, step, targets: ([updated], root))[0]
