"""From means to estimates with standard errors, over one or more splits into folds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import DataError
from tmlekit._base.workers import Workers
from tmlekit.engine.nuisance import Nuisance, Predictions
from tmlekit.engine.recursion import MeanEstimate, influence_values
from tmlekit.engine.tracks import Bound, Track, lay_tracks
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.plan import Plan
from tmlekit.inference.variance import VarianceEstimator, VarianceTask, checked_uncertainty

Solver = Callable[[Sequence[Track]], Sequence[MeanEstimate]]


@dataclass(frozen=True, eq=False)
class Targeted:
    """The estimates from one split into folds, for the quantities of a plan. Ratios are on the log scale."""

    tracks: Sequence[Track]
    means: Sequence[MeanEstimate]
    values: Floats  # (quantities,)
    find_influence: Callable[[], Floats]

    @cached_property
    def influence(self) -> Floats:
        """Shape (rows, quantities). It can outweigh everything else, and few need it."""
        return self.find_influence()


@dataclass(frozen=True, eq=False)
class Inference:
    """All splits combined. A quantity that has no interval has NaN for its variance."""

    plan: Plan
    repeats: tuple[Targeted, ...]
    values: Floats  # (quantities,)
    covariance: Floats
    degrees_of_freedom: Floats
    intervals: Floats | None  # the variance estimator's own
    split_variance: Floats  # the part of each variance that is spread between splits


class _Split(NamedTuple):
    targeted: Targeted
    means: Floats  # (means,)
    covariance: Floats
    freedom: Floats
    margins: Floats | None  # (quantities, 2) from each value to the ends of the variance estimator's own interval


def combine(plan: Plan, means: Floats) -> tuple[Floats, Floats]:
    """Each quantity and its gradient in the means."""
    with np.errstate(all="ignore"):
        values, gradients = zip(*(quantity.formula.evaluate(means) for quantity in plan.quantities), strict=True)
    return np.array(values), np.array(gradients)


def mean_values(plan: Plan, means: Sequence[MeanEstimate]) -> Floats:
    """The means, with each risk curve replaced by the nearest that never falls: no farther from the truth."""
    values = np.array([mean.value for mean in means])
    curves = defaultdict(list)
    for index, key in enumerate(plan.means):
        curves[key[:2]].append(index)
    for curve in curves.values():
        if plan.means[curve[0]].horizon < plan.means[curve[-1]].horizon and (np.diff(values[curve]) < 0).any():
            from scipy.optimize import isotonic_regression

            values[curve] = isotonic_regression(values[curve]).x
    return values


def _is_unsupported(ratio: Formula, tracks: Sequence[Track]) -> bool:
    """Whether a ratio has an arm without events, whose mean an unbounded link leaves near 0 and not at it."""
    limits = (0,) if ratio.operation == "ratio" else (0, 1)
    return any(part.operation == "mean" and tracks[part.mean].common_outcome in limits for part in ratio.parts)


@dataclass(frozen=True)
class Inferrer:
    nuisance: Nuisance
    plan: Plan
    solver: Solver
    bound: Bound
    variance: VarianceEstimator
    confidence_level: float
    seed: int
    workers: Workers

    def infer(self) -> Inference:
        splits = [self._one_split(predictions) for predictions in self.nuisance.repeats]
        repeats, first = tuple(split.targeted for split in splits), splits[0]
        if len(splits) == 1:
            values = first.targeted.values
            intervals = None if first.margins is None else values[:, None] + first.margins
            no_spread = np.zeros(len(values))
            return Inference(self.plan, repeats, values, first.covariance, first.freedom, intervals, no_spread)

        # The means are averaged, and the spread between splits is added to their mean covariance.
        values = combine(self.plan, np.mean([split.means for split in splits], axis=0))[0]
        with np.errstate(all="ignore"):
            deviations = np.array([repeat.values for repeat in repeats]) - values
            spread = deviations.T @ deviations / len(repeats)
            covariance = np.mean([split.covariance for split in splits], axis=0) + spread
            widening = np.sqrt(covariance.diagonal() / (covariance - spread).diagonal())[:, None]
        margins = [split.margins for split in splits if split.margins is not None]
        intervals = None if first.margins is None else values[:, None] + np.mean(margins, axis=0) * widening
        freedom = np.mean([split.freedom for split in splits], axis=0)
        return Inference(self.plan, repeats, values, covariance, freedom, intervals, spread.diagonal())

    def _solve(self, predictions: Predictions, weights: Floats | None) -> tuple[list[Track], Sequence[MeanEstimate]]:
        tracks = lay_tracks(self.nuisance.sample, self.plan, predictions, self.bound, weights)
        return tracks, self.solver(tracks)

    def _one_split(self, predictions: Predictions) -> _Split:
        sample = self.nuisance.sample
        tracks, means = self._solve(predictions, sample.weights)
        levels = mean_values(self.plan, means)
        values, gradient = combine(self.plan, levels)
        # A ratio with a mean of zero has no gradient, and so no interval.
        regular = np.isfinite(values + gradient.sum(axis=1))
        for index, quantity in enumerate(self.plan.quantities):
            if quantity.formula.log_scale and _is_unsupported(quantity.formula, tracks):
                regular[index] = False
        gradient[~regular] = np.nan

        def weigh(counts: Floats) -> Floats:
            return np.asarray(counts if sample.weights is None else counts * sample.weights, dtype=float)

        def retarget(counts: Floats, fitted: Predictions = predictions) -> Floats:
            again = self._solve(fitted, weigh(counts))[1]
            if any(root.status == "zero clever covariate" for mean in again for root in mean.roots):
                # Nobody who follows some policy was counted, so there is no estimate.
                return np.full(np.count_nonzero(regular), np.nan)
            return combine(self.plan, mean_values(self.plan, again))[0].compress(regular)

        def refit(counts: Floats) -> Floats:
            if self.nuisance.refit is None:
                raise DataError(
                    "This variance refits the models, but a saved result does not hold the data. Fit again."
                )
            return retarget(counts, self.nuisance.refit(predictions.folds, weigh(counts)))

        task = VarianceTask(
            values[regular],
            sample.clusters,
            retarget,
            refit,
            gradient[regular],
            means,
            tracks,
            sample.outcome,
            self.confidence_level,
            self.seed,
            self.workers,
        )
        count, kept = len(values), regular.nonzero()[0]
        covariance, freedom, margins = np.full((count, count), np.nan), np.full(count, np.inf), None
        if len(kept):
            uncertainty = checked_uncertainty(self.variance, task)
            covariance[kept[:, None], kept], freedom[kept] = uncertainty.covariance, uncertainty.degrees_of_freedom
            if uncertainty.intervals is not None:
                margins = np.full((count, 2), np.nan)
                margins[kept] = uncertainty.intervals - task.estimates[:, None]
        targeted = Targeted(tracks, means, values, partial(influence_values, gradient, means))
        return _Split(targeted, levels, covariance, freedom, margins)
