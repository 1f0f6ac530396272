"""The contract of a variance estimator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Protocol

import numpy as np

from tmlekit._base.arrays import Floats, Indices
from tmlekit._base.errors import PluginError, TmlekitError
from tmlekit._base.workers import Workers
from tmlekit.data.outcome import Outcome
from tmlekit.engine.recursion import MeanEstimate, influence_values
from tmlekit.engine.tracks import Track
from tmlekit.plugin.describing import name_of


@dataclass(frozen=True, eq=False)
class VarianceTask:
    """Estimates and what lies behind them. Ratios are on the log scale throughout."""

    estimates: Floats  # (quantities,)
    clusters: Indices | None  # (rows,) numbered from 0
    retarget: Callable[[Floats], Floats]  # the estimates, targeted again with each row counted this many times
    refit: Callable[[Floats], Floats]  # the same with every model refitted, in the same folds
    gradient: Floats  # (quantities, means)
    means: Sequence[MeanEstimate]  # the targeted predictions
    tracks: Sequence[Track]  # the initial predictions and density ratios of each mean
    outcome: Outcome
    confidence_level: float
    seed: int
    workers: Workers

    @cached_property
    def influence(self) -> Floats:
        """Shape (rows, quantities), with the sampling weights applied."""
        return influence_values(self.gradient, self.means)


@dataclass(frozen=True, eq=False)
class Uncertainty:
    covariance: Floats  # (quantities, quantities)
    degrees_of_freedom: float | Floats = inf  # one number, or one for each quantity
    intervals: Floats | None = None  # (quantities, 2), in place of the t or normal ones


class VarianceEstimator(Protocol):
    def estimate(self, task: VarianceTask) -> Uncertainty: ...


def checked_uncertainty(estimator: VarianceEstimator, task: VarianceTask) -> Uncertainty:
    def fault(problem: str) -> PluginError:
        return PluginError(f"The variance estimator {name_of(estimator)} {problem}.")

    try:
        given = estimator.estimate(task)
        covariance, freedom = (
            np.asarray(given.covariance, dtype=float),
            np.asarray(given.degrees_of_freedom, dtype=float),
        )
        intervals = None if given.intervals is None else np.asarray(given.intervals, dtype=float)
    except TmlekitError:
        raise
    except Exception as error:
        raise fault(f"failed: {type(error).__name__}: {error}") from error
    count = len(task.estimates)
    if covariance.shape != (count, count):
        raise fault(f"gave a covariance of shape {covariance.shape}, not {(count, count)}")
    if not np.isfinite(covariance).all() or covariance.diagonal().min() < 0:
        raise fault("gave a variance that is negative, infinite or NaN")
    if freedom.shape not in ((), (count,)) or not freedom.min() > 0:
        raise fault("must give positive degrees of freedom: one number, or one for each quantity")
    if intervals is not None and (intervals.shape != (count, 2) or not (intervals[:, 0] <= intervals[:, 1]).all()):
        raise fault(f"must give intervals of shape {(count, 2)}, each with its lower end first")
    return Uncertainty(covariance, freedom, intervals)
