"""The variance of the influence values."""

from math import inf
from typing import ClassVar

import tmlekit as tk


class Influence(tk.Options):
    """The sample covariance of the influence values, summed within clusters and centred within strata.

    With G clusters in H strata it has G - H degrees of freedom. Its intervals are the plain ones of R's packages.
    """

    description: ClassVar[str] = "the sample variance of the estimated influence curve"
    honours_strata: ClassVar[bool] = True
    is_quick: ClassVar[bool] = True

    def estimate(self, task: tk.VarianceTask) -> tk.Uncertainty:
        covariance = task.units.covariance_of_mean(task.influence)
        return tk.Uncertainty(covariance, design_freedom(task.units), within_bounds=False)

    def estimate_many(self, means: tk.ManyMeans, gradient: tk.Floats) -> tk.Uncertainty:
        """The same for many outcomes.

        Parameters
        ----------
        means, gradient
            As in ``tk.VarianceEstimator``.
        """
        return tk.Uncertainty(means.covariances(means.follower_weights), design_freedom(means.units), None, False)


def design_freedom(units: tk.Units) -> float:
    """Clusters less strata; for a simple random sample, the normal distribution."""
    return inf if units.clusters is None and units.row_strata is None else units.degrees_of_freedom
