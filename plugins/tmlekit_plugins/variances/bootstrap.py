"""Bootstraps. A resample is a count for each row, so the copies of a row stay in its fold."""

from collections.abc import Callable
from math import inf
from typing import Literal

import numpy as np
import pydantic

import tmlekit as tk

MOST_FAILURES = 0.05


class TargetedBootstrap(tk.Options):
    """Resamples rows, or whole clusters, and targets again with the fitted models held fixed."""

    draws: int = pydantic.Field(default=500, ge=20)
    interval: Literal["wald", "percentile"] = "wald"
    """From the bootstrap's standard error, or from its quantiles."""

    def estimate(self, task: tk.VarianceTask) -> tk.Uncertainty:
        unit = np.arange(len(task.influence)) if task.clusters is None else task.clusters
        units, solve = int(unit.max()) + 1, self._solver(task)

        def resample(draw: int) -> tk.Floats:
            picks = np.random.default_rng([task.seed, 1, draw]).integers(units, size=units)
            with np.errstate(all="ignore"):
                return solve(np.bincount(picks, minlength=units)[unit].astype(float))

        estimates = np.array(task.workers.map(resample, range(self.draws)))
        estimates = estimates[np.isfinite(estimates).all(axis=1)]
        if len(estimates) < (1 - MOST_FAILURES) * self.draws:
            raise tk.DataError(
                f"{self.draws - len(estimates)} of {self.draws} resamples have no finite estimate, as when an arm "
                "draws no rows or events. The data are too sparse for a bootstrap: use the default variance."
            )
        covariance = np.atleast_2d(np.cov(estimates, rowvar=False)) * units / (units - 1)
        tail = (1 - task.confidence_level) / 2
        ends = np.quantile(estimates, [tail, 1 - tail], axis=0).T if self.interval == "percentile" else None
        return tk.Uncertainty(covariance, inf if task.clusters is None else units - 1, ends)

    def _solver(self, task: tk.VarianceTask) -> Callable[[tk.Floats], tk.Floats]:
        return task.retarget


class Bootstrap(TargetedBootstrap):
    """Resamples and refits every model. With parametric models, its intervals stay valid when one is wrong."""

    draws: int = pydantic.Field(default=200, ge=20)

    def _solver(self, task: tk.VarianceTask) -> Callable[[tk.Floats], tk.Floats]:
        return task.refit
