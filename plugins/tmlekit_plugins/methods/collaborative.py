"""An outcome-adaptive collaborative TMLE, after Benkeser, Cai and van der Laan (2020)."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.methods.one_step_designs import require_fixed_treatments, require_own_epsilons


class Collaborative(tk.Options):
    """Weights by the chance of treatment given the predicted outcomes, and so not by what predicts treatment alone.

    Those weights are capped, and so steady, but would leave out the outcome model's own error in the effect. So the
    residual A - g of the full propensity is targeted as well, and each mean's influence values use the combination of
    the three covariates that balances them all. It trusts the outcome model where overlap is thin, and is not doubly
    robust.
    """

    learner: tk.AnyLearner = pydantic.Field(default="glm", validate_default=True)
    """Fits the chance of treatment given the two predicted outcomes."""
    most_weight: float = pydantic.Field(default=2.0, gt=1)
    """The largest weight, as a multiple of that which every row of its arm would have in a trial."""

    label: ClassVar[str] = "C-TMLE"
    description: ClassVar[str] = "outcome-adaptive collaborative targeted maximum likelihood estimation (C-TMLE)"
    variance: ClassVar[str] = "finite_sample"

    def check(self, sample: tk.Sample, plan: tk.Plan) -> None:
        """Refuse all but the comparison of treating everybody with treating nobody."""
        require_fixed_treatments("collaborative", sample, plan)
        given = sorted(np.unique(by_step[0].values).tolist() for by_step in plan.assignments)
        has_both_arms = len(plan.means) == 2 * len({key.endpoint for key in plan.means})
        if len(sample.treatment.levels or ()) != 2 or given != [[0], [1]] or not has_both_arms:
            raise tk.OptionError(
                "The method collaborative needs the predicted outcome under each of two arms, so it covers only "
                "comparisons of treating everybody with treating nobody, such as 'ate' or 'rr'. Use method='tmle'."
            )

    def estimate(self, task: tk.MethodTask) -> list[tk.MeanEstimate]:
        require_own_epsilons("collaborative", task)
        treated = np.asarray(task.sample.received[0])
        initial = np.vstack([track.initial[0] for track in task.tracks])  # (arms, rows)
        chance = task.regress(self.learner, list(initial), treated, "binary")
        share = np.average(treated, weights=task.weights)
        chance = chance.clip(share / self.most_weight, 1 - (1 - share) / self.most_weight)
        tracks = task.with_propensities({0: np.array([1 - chance, chance])}).tracks

        stages = [track.stages[0] for track in tracks]
        clever, arms = np.vstack([s.clever for s in stages]), np.vstack([s.assignment.values for s in stages])
        covariates = np.array([clever * [[1], [0]], clever * [[0], [1]], arms - task.propensities[0][1]])
        followed, y, weights = np.vstack([s.followed for s in stages]), stages[0].follow_up.outcome, tracks[0].weights
        updated, root = task.submodel.fluctuate(initial, covariates, y, followed * weights)

        # For each arm, the combination b'x of the covariates with E[b'x x] = E[x under that arm].
        as_treated, residuals = (covariates * followed).sum(axis=1), ((y - updated) * followed).sum(axis=0)
        balancing = np.linalg.lstsq((as_treated * weights) @ as_treated.T, covariates @ weights)[0].T @ as_treated
        estimates = []
        for arm, track in enumerate(tracks):
            (mean,) = tk.recurse([replace(track, initial=(updated[arm, None],))])
            further = weights * (balancing[arm] - clever[arm] * followed[arm]) * residuals
            estimates.append(replace(mean, influence=mean.influence + further, roots=(root,)))
        return estimates
