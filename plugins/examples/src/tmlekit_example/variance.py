"""The delete-a-group jackknife."""

import numpy as np
import pydantic

import tmlekit as tk


class GroupedJackknife(tk.Options):
    """Deals the clusters into groups at random, and targets again with each group left out."""

    groups: int = pydantic.Field(default=50, ge=2)

    def estimate(self, task: tk.VarianceTask) -> tk.Uncertainty:
        units = np.arange(len(task.influence)) if task.clusters is None else task.clusters
        count = min(self.groups, int(units.max()) + 1)
        group = np.random.default_rng(task.seed).permutation(int(units.max()) + 1)[units] % count
        estimates = np.array(task.workers.map(lambda left_out: task.retarget((group != left_out) * 1.0), range(count)))
        deviations = estimates - estimates.mean(axis=0)
        return tk.Uncertainty(deviations.T @ deviations * (count - 1) / count, degrees_of_freedom=count - 1)
