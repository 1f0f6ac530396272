"""The contract of a variance estimator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Any, Protocol

import numpy as np

from tmlekit._base.arrays import Floats, Indices, Name
from tmlekit._base.errors import DataError, OptionError, PluginError, blaming
from tmlekit._base.workers import Workers
from tmlekit.data.outcome import Outcome
from tmlekit.data.sample import Sample
from tmlekit.engine.nuisance import Fit
from tmlekit.engine.recursion import MeanEstimate, influence_values
from tmlekit.engine.tracks import Track
from tmlekit.inference.units import Units
from tmlekit.plugin.describing import name_of


@dataclass(frozen=True, eq=False)
class VarianceTask:
    """Estimates and what lies behind them. Ratios are on the log scale throughout."""

    estimates: Floats
    """Shape (quantities,)."""
    clusters: Indices | None
    """Shape (rows,): each row's cluster, numbered from 0."""
    retarget: Callable[[Floats], Floats]
    """The estimates, targeted again with each row counted this many times."""
    refit: Callable[[Floats], Floats]
    """The same with every model refitted, in the same folds."""
    gradient: Floats
    """Shape (quantities, means): the derivative of each estimate in each mean."""
    means: Sequence[MeanEstimate]
    """Each mean, with its influence values and final predictions."""
    tracks: Sequence[Track]
    """The initial predictions and the weights of each mean."""
    outcome: Outcome
    """The outcome's kind and bounds."""
    confidence_level: float
    """For an estimator that gives its own intervals."""
    seed: int
    """The only source of randomness."""
    workers: Workers
    """``workers.map`` uses the fit's threads."""
    strata: Indices | None = None
    """Shape (rows,): each row's stratum in a survey, numbered from 0. Each cluster lies in one."""
    extra_columns: Mapping[Name, Any] = field(default_factory=dict)
    """Read them through ``extra``."""
    with_few_events: Sequence[int] = ()
    """The positions of the means that are risks near 0 or 1, and rest on few rows with the rarer outcome."""
    study_size: int | None = None
    """How many rows the models were fitted on, if others only stand for a target population."""
    fit: Fit | None = None
    """The ``sample`` and the ``predictions`` behind the estimates, with any ``details`` of the design."""

    @cached_property
    def influence(self) -> Floats:
        """Shape (rows, quantities), with the sampling weights applied."""
        return influence_values(self.gradient, self.means)

    @cached_property
    def units(self) -> Units:
        """The clusters and strata, with the variance that they give."""
        return Units(len(self.means[0].influence), self.clusters, self.strata)

    def extra(self, name: Name) -> Any:
        """A column of the table, with a value for each row.

        Parameters
        ----------
        name
            One that the estimator lists in ``supports = tk.Supports(extra_columns=(...))``.
        """
        if name not in self.extra_columns:
            raise DataError(
                f"This variance needs the column {name!r}, which the result does not hold. Fit again with it, and "
                "list the column in its `supports.extra_columns`."
            )
        return self.extra_columns[name]


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """What a variance estimator returns."""

    covariance: Floats
    """Shape (quantities, quantities)."""
    degrees_of_freedom: float | Floats = inf
    """One number, or one for each quantity."""
    intervals: Floats | None = None
    """Shape (quantities, 2), in place of the t or normal ones. A row of NaN keeps the usual interval."""
    within_bounds: bool = True
    """Whether the t or normal interval of a mean is to be kept inside the outcome's known bounds."""


class VarianceEstimator(Protocol):
    """A way to find the covariance of the estimates.

    It may also have ``honours_strata = True``, without which a stratified survey is refused; ``supports``, to ask
    for columns; ``is_quick = True``, if it is cheap enough to run many times; and a ``description``. If it
    credits a design that ``Units`` does not know, ``covariance_of_mean(influence, fit)`` does so for influence values
    of shape (rows, estimates), which gives the correlation between several outcomes.

    For a scan it may have ``estimate_many(ManyMeans, gradient)``, given a contrast's gradient of shape (outcomes,
    arms). Its ``Uncertainty`` holds each outcome's covariance of its means, and its contrast's degrees of freedom.
    """

    def estimate(self, task: VarianceTask) -> Uncertainty:
        """Find the covariance.

        Parameters
        ----------
        task
            The estimates, their influence values, and ways to compute them again.

        Returns
        -------
        Uncertainty
            The covariance, with any degrees of freedom or intervals.
        """


def check_strata(estimator: VarianceEstimator, sample: Sample) -> None:
    """Refuse to ignore a survey's strata."""
    if sample.strata is not None and not getattr(estimator, "honours_strata", False):
        raise OptionError(
            f"The variance estimator {name_of(estimator)} does not honour strata. Choose one that does, or declare "
            "`honours_strata = True` if yours does."
        )


def checked_uncertainty(estimator: VarianceEstimator, task: VarianceTask) -> Uncertainty:
    """The one place where a variance estimator is called, and its output checked."""

    def fault(problem: str) -> PluginError:
        return PluginError(f"The variance estimator {name_of(estimator)} {problem}.")

    with blaming(f"The variance estimator {name_of(estimator)}"):
        given = estimator.estimate(task)
        covariance, freedom = (
            np.asarray(given.covariance, dtype=float),
            np.asarray(given.degrees_of_freedom, dtype=float),
        )
        intervals = None if given.intervals is None else np.asarray(given.intervals, dtype=float)
    count = len(task.estimates)
    if covariance.shape != (count, count):
        raise fault(f"gave a covariance of shape {covariance.shape}, not {(count, count)}")
    if not np.isfinite(covariance).all() or covariance.diagonal().min() < 0:
        raise fault("gave a variance that is negative, infinite or NaN")
    if freedom.shape not in ((), (count,)) or not freedom.min() > 0:
        raise fault("must give positive degrees of freedom: one number, or one for each quantity")
    if intervals is not None and (intervals.shape != (count, 2) or not _are_in_order(intervals)):
        raise fault(f"must give intervals of shape {(count, 2)}, each with its lower end first")
    return Uncertainty(covariance, freedom, intervals, bool(getattr(given, "within_bounds", True)))


def _are_in_order(intervals: Floats) -> bool:
    return bool(((intervals[:, 0] <= intervals[:, 1]) | np.isnan(intervals).all(axis=1)).all())
