"""Bootstraps. A resample is a count for each row, so the copies of a row stay in its fold."""

from collections.abc import Callable
from typing import ClassVar, Literal

import numpy as np
import pydantic

import tmlekit as tk
from tmlekit_plugins.variances.influence import design_freedom
from tmlekit_plugins.variances.no_events import covariance_without_events

MOST_FAILURES = 0.05


class TargetedBootstrap(tk.Options):
    """Resamples rows, or whole clusters, within any strata, and targets again with the fitted models held fixed."""

    draws: int = pydantic.Field(default=500, ge=20)
    """How many resamples."""
    interval: Literal["wald", "percentile"] = "wald"
    """From the bootstrap's standard error, or from its quantiles."""

    honours_strata: ClassVar[bool] = True

    @property
    def description(self) -> str:
        return f"a bootstrap of the targeting step, with the fitted models held fixed ({self._details})"

    @property
    def _details(self) -> str:
        return f"draws {self.draws}, interval {self.interval}"

    def estimate(self, task: tk.VarianceTask) -> tk.Uncertainty:
        units, solve = task.units, self._solver(task)

        def resample(draw: int) -> tk.Floats:
            counts = _resample(units, np.random.default_rng([task.seed, 1, draw]))
            with np.errstate(all="ignore"):
                return solve(counts[units.of_row])

        estimates = np.array(task.workers.map(resample, range(self.draws), unit="resamples"))
        estimates = estimates[np.isfinite(estimates).all(axis=1)]
        if len(estimates) < (1 - MOST_FAILURES) * self.draws:
            raise tk.DataError(
                f"{self.draws - len(estimates)} of {self.draws} resamples have no finite estimate, as when an arm "
                "draws no rows or events. The data are too sparse for a bootstrap: use the default variance."
            )
        covariance = np.atleast_2d(np.cov(estimates, rowvar=False))
        if units.strata is None:
            covariance *= units.count / (units.count - 1)
        tail = (1 - task.confidence_level) / 2
        ends = np.quantile(estimates, [tail, 1 - tail], axis=0).T if self.interval == "percentile" else None
        # No resample of an arm without events has any, so its quantiles show none of the doubt about that arm.
        unseen = covariance_without_events(task)
        if ends is not None:
            ends[unseen.diagonal() > 0] = np.nan
        return tk.Uncertainty(covariance + unseen, design_freedom(task.units), ends)

    def _solver(self, task: tk.VarianceTask) -> Callable[[tk.Floats], tk.Floats]:
        return task.retarget


class Bootstrap(TargetedBootstrap):
    """Resamples and refits every model. With parametric models, its intervals stay valid when one is wrong."""

    draws: int = pydantic.Field(default=200, ge=20)

    @property
    def description(self) -> str:
        return f"a bootstrap that refitted every model ({self._details})"

    def _solver(self, task: tk.VarianceTask) -> Callable[[tk.Floats], tk.Floats]:
        return task.refit


def _resample(units: tk.Units, rng: np.random.Generator) -> tk.Floats:
    """How much each unit counts. A stratum of m units draws m - 1, each counting m / (m - 1) (Rao and Wu)."""
    if units.strata is None:
        return np.bincount(rng.integers(units.count, size=units.count), minlength=units.count).astype(float)
    sizes = np.bincount(units.strata)
    if sizes.min() == 1:
        raise tk.DataError(
            "A stratum with one cluster cannot be resampled. Merge it with a similar one, or use the default variance."
        )
    in_order, firsts = np.argsort(units.strata, kind="stable"), np.cumsum(sizes) - sizes
    stratum = np.repeat(np.arange(len(sizes)), sizes - 1)
    picks = in_order[firsts[stratum] + rng.integers(sizes[stratum])]
    counts: tk.Floats = np.bincount(picks, minlength=units.count) * (sizes / (sizes - 1))[units.strata]
    return counts
