"""TMLE whose intervals, too, are doubly robust (Benkeser, Carone, van der Laan and Gilbert, 2017)."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.methods.one_step_designs import require_fixed_treatments, require_own_epsilons


class DoublyRobustInference(tk.Options):
    """Also targets the first-order error that is left when one of the two models is wrong.

    Let F mark the rows that follow the policy and are observed, and g be its chance. Three regressions on one
    variable each measure what the models get wrong::

        Qr = E[Y - Q | F = 1, g]      gr = E[F | Q]      hr = E[(F - g) / g | Q]

    Q and g are updated until the two further terms of the influence curve have a mean of zero::

        F (Y - Q) / g + Q - mean  -  Qr (F - g) / g  -  F (Y - Q) hr / gr
    """

    learner: tk.AnyLearner = pydantic.Field(default="adaptive_basis", validate_default=True)
    """Fits the three regressions."""
    rounds: pydantic.PositiveInt = 2
    """How many times they are fitted, each time with the latest Q and g."""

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
        y, followed, floor = stage.follow_up.outcome, stage.followed[0], stage.threshold
        q, g = track.initial[0][0], (1 / stage.clever[0]).clip(max=1 - floor)
        for _ in range(self.rounds):
            q_error = task.regress(self.learner, [g], y - q, "continuous", among=followed)
            g = tk.fluctuate(followed, g, q_error / g, track.weights).predictions.clip(floor, 1 - floor)
            reduced = task.regress(self.learner, [q], followed, "binary").clip(floor)
            g_error = task.regress(self.learner, [q], (followed - g) / g, "continuous") / reduced
            covariates = np.array([1 / g, g_error])[:, None]
            (q,), root = task.submodel.fluctuate(q[None], covariates, y, stage.followed * track.weights)

        updated = replace(track, stages=(replace(stage, clever=1 / g[None]),), initial=(q[None],))
        (mean,) = tk.recurse([updated])
        further = q_error * (followed - g) / g + followed * (y - q) * g_error
        return replace(mean, influence=mean.influence - track.weights * further, roots=(root,))
