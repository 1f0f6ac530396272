"""From the models of one split into folds to estimates and their covariance."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tmlekit._base.arrays import Floats, Mask
from tmlekit._base.errors import DataError
from tmlekit._base.workers import Workers
from tmlekit.engine.method import MethodTask, run_method
from tmlekit.engine.nuisance import Fit
from tmlekit.engine.recursion import MeanEstimate, influence_values
from tmlekit.engine.submodel import Submodel
from tmlekit.engine.tracks import Track
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.plan import Plan, Quantity
from tmlekit.inference.few_events import has_few_events, suits_newcombe
from tmlekit.inference.options import DEFAULT_VARIANCE, TargetingOptions, submodel_of
from tmlekit.inference.variance import VarianceTask, checked_uncertainty


@dataclass(frozen=True, eq=False)
class Targeted:
    """What the method made of one fit. Ratios are on the log scale."""

    plan: Plan
    tracks: Sequence[Track]  # under the fitted propensities
    means: Sequence[MeanEstimate]
    values: Floats  # (quantities,)
    gradient: Floats  # (quantities, means); NaN for a quantity that has no interval

    @cached_property
    def influence(self) -> Floats:
        """Shape (rows, quantities). It can outweigh everything else, and few need it."""
        return influence_values(self.gradient, self.means)

    @property
    def last_tracks(self) -> list[Track]:
        """One track for each policy in each population: of the outcome itself if it has one, at the last horizon."""
        in_order = sorted(self.tracks, key=lambda track: (not track.endpoint.measure, track.key.endpoint))
        return list({track.key.arm: track for track in in_order}.values())


@dataclass(frozen=True, eq=False)
class Inference:
    """Estimates from one fit, or from several pooled. A quantity that has no interval has NaN for its variance."""

    repeats: tuple[Targeted, ...]  # one for each fit
    values: Floats  # (quantities,) with ratios on the log scale
    covariance: Floats
    degrees_of_freedom: Floats
    intervals: Floats | None  # (quantities, 2) the variance estimator's own
    split_variance: Floats  # the part of each variance that is spread between splits
    within_bounds: bool = False  # whether intervals are kept inside the outcome's known bounds
    missing_information: Floats | None = None  # the fraction of each quantity's information that gaps cost
    newcombe: Mask | None = None  # whether each quantity, if it is a difference of two arms, gets Newcombe's interval
    tested: Inference | None = None  # of the formulas on which intervals that invert a test rest

    @property
    def plan(self) -> Plan:
        return self.repeats[0].plan

    @property
    def last_tracks(self) -> dict[str, Track]:
        """Those of the first fit, by label. Coefficients share their weights, so the first stands for all."""
        return {self.plan.mean_label(track.key): track for track in self.repeats[0].last_tracks if track.term == 0}


def combine(plan: Plan, means: Floats) -> tuple[Floats, Floats]:
    """Each quantity, and its gradient in the means: shapes (quantities,) and (quantities, means)."""
    with np.errstate(all="ignore"):
        values, gradients = zip(*(quantity.formula.evaluate(means) for quantity in plan.quantities), strict=True)
    return np.array(values), np.array(gradients)


def tested_plan(plan: Plan) -> Plan:
    """The same means, with each formula that some quantity's inversion tests in place of the quantities."""
    tested: dict[Formula, Quantity] = {}
    for quantity in plan.quantities:
        if (inversion := quantity.formula.inversion) is not None:
            for formula in inversion.tested(quantity.formula):
                tested.setdefault(formula, replace(quantity, formula=formula))
    return replace(plan, quantities=tuple(tested.values()))


def tested_repeat(repeat: Targeted) -> Targeted:
    """What one fit makes of the formulas of ``tested_plan``."""
    plan = tested_plan(repeat.plan)
    return Targeted(plan, repeat.tracks, repeat.means, *combine(plan, mean_values(plan, repeat.means)))


def mean_values(plan: Plan, means: Sequence[MeanEstimate]) -> Floats:
    """The means, with each curve that must rise replaced by the nearest that never falls: no farther from the truth."""
    values = np.array([mean.value for mean in means])
    curves: dict[Hashable, dict[float, int]] = defaultdict(dict)
    for index, key in enumerate(plan.means):
        if plan.populations[key.population].basis is None:
            name, position = plan.endpoints[key.endpoint].on_curve
            curves[key.arm, name][position] = index
    for by_horizon in curves.values():
        curve = [by_horizon[horizon] for horizon in sorted(by_horizon)]
        if len(curve) > 1 and (np.diff(values[curve]) < 0).any():
            from scipy.optimize import isotonic_regression

            values[curve] = isotonic_regression(values[curve]).x
    return values


def estimate_means(task: MethodTask, options: TargetingOptions) -> list[MeanEstimate]:
    """Run the method once for each outcome, so that it sees only that one's kind and bounds."""
    plan, method = task.plan, options.components.method
    if all(endpoint.follow_up is None for endpoint in plan.endpoints):
        return run_method(method, task)
    by_outcome: dict[int | None, list[int]] = defaultdict(list)
    for index, key in enumerate(plan.means):
        by_outcome[None if plan.endpoints[key.endpoint].follow_up is None else key.endpoint].append(index)
    found: dict[int, MeanEstimate] = {}
    for indices in by_outcome.values():
        own = task.of_means(indices)
        means = run_method(method, replace(own, submodel=submodel_of(options, own.sample)))
        found.update(zip(indices, means, strict=True))
    return [found[index] for index in range(len(plan.means))]


def infer(fit: Fit, options: TargetingOptions, submodel: Submodel, workers: Workers) -> Inference:
    """Run the method, combine its means by the delta method, and ask the variance estimator for their covariance."""
    plan = plan_under(fit, options.fluctuation)
    tested = tested_plan(plan)
    if not tested.quantities:
        return _infer(fit, plan, options, submodel, workers)
    # One call of the variance estimator serves both, since it may resample.
    both = _infer(fit, replace(plan, quantities=(*plan.quantities, *tested.quantities)), options, submodel, workers)
    count = len(plan.quantities)
    return replace(_part(both, plan, slice(count)), tested=_part(both, tested, slice(count, None)))


def _part(whole: Inference, plan: Plan, part: slice) -> Inference:
    """The inference of some of one fit's quantities. An inversion takes the place of a variance's own interval."""
    (repeat,), intervals = whole.repeats, None
    if whole.intervals is not None:
        is_inverted = np.array([quantity.formula.inversion is not None for quantity in plan.quantities])
        intervals = np.where(is_inverted[:, None], np.nan, whole.intervals[part])
    return replace(
        whole,
        repeats=(replace(repeat, plan=plan, values=repeat.values[part], gradient=repeat.gradient[part]),),
        values=whole.values[part],
        covariance=whole.covariance[part, part],
        degrees_of_freedom=whole.degrees_of_freedom[part],
        intervals=intervals,
        split_variance=whole.split_variance[part],
        newcombe=None if whole.newcombe is None else whole.newcombe[part],
    )


def _infer(fit: Fit, plan: Plan, options: TargetingOptions, submodel: Submodel, workers: Workers) -> Inference:
    sample, components = fit.sample, options.components
    task = MethodTask(
        fit,
        plan,
        submodel,
        options.fluctuation,
        options.propensity_bound,
        sample.weights,
        options.seed,
        workers,
    )
    means = estimate_means(task, options)
    of_means = mean_values(task.plan, means)
    values, gradient = combine(task.plan, of_means)
    # A ratio with a mean of zero has no gradient, and so no interval.
    regular = np.isfinite(values + gradient.sum(axis=1))
    for index, quantity in enumerate(task.plan.quantities):
        if quantity.formula.log_scale and _lacks_events(quantity.formula, task.tracks):
            regular[index] = False
    gradient[~regular] = np.nan

    count, kept = len(values), regular.nonzero()[0]
    targeted = Targeted(task.plan, task.tracks, means, values, gradient)
    covariance, freedom = np.full((count, count), np.nan), np.full(count, np.inf)
    without_intervals = Inference((targeted,), values, covariance, freedom, None, np.zeros(count))
    if components.variance is None or not len(kept):
        return without_intervals

    resamples = _Resamples(task, options, regular)
    few = [index for index, track in enumerate(task.tracks) if has_few_events(track, of_means[index])]
    variance_task = VarianceTask(
        values[regular],
        sample.clusters,
        resamples.retarget,
        resamples.refit,
        gradient[regular],
        means,
        [mean.track or track for mean, track in zip(means, task.tracks, strict=True)],
        sample.outcome,
        options.confidence_level,
        options.seed,
        workers,
        sample.strata,
        {} if fit.design is None else fit.design.extra_columns,
        with_few_events=few,
        study_size=sample.study_size,
        fit=fit,
    )
    found = checked_uncertainty(components.variance, variance_task)
    if getattr(components.method, "variance", DEFAULT_VARIANCE) is None and not resamples.were_refitted:
        return without_intervals
    covariance[kept[:, None], kept], freedom[kept] = found.covariance, found.degrees_of_freedom
    intervals = None
    if found.intervals is not None:
        intervals = np.full((count, 2), np.nan)
        intervals[kept] = found.intervals
    newcombe = suits_newcombe(gradient, task.tracks, few)
    return Inference(
        (targeted,), values, covariance, freedom, intervals, np.zeros(count), found.within_bounds, newcombe=newcombe
    )


def plan_under(fit: Fit, fluctuation: str) -> Plan:
    """The means that a form of fluctuation estimates."""
    return fit.plan.in_pairs() if fluctuation == "single" else fit.plan


def _lacks_events(ratio: Formula, tracks: Sequence[Track]) -> bool:
    """Whether a ratio has an arm without events, whose mean an unbounded link leaves near 0 and not at it."""
    limits = (0,) if ratio.operation == "ratio" else (0, 1)
    sides = [part.parts[0] if part.operation == "quotient" and 1 not in limits else part for part in ratio.parts]
    return any(side.operation == "mean" and tracks[side.mean].common_outcome in limits for side in sides)


@dataclass
class _Resamples:
    """Estimates again, with each row counted a given number of times."""

    task: MethodTask
    options: TargetingOptions
    regular: Mask
    were_refitted: bool = False

    def retarget(self, counts: Floats) -> Floats:
        return self._estimate(self.task.fit, counts)

    def refit(self, counts: Floats) -> Floats:
        if self.task.fit.refit is None:
            raise DataError("This variance refits the models, but a saved result does not hold the data. Fit again.")
        self.were_refitted = True
        return self._estimate(self.task.fit.refit(self._weights(counts)), counts)

    def _weights(self, counts: Floats) -> Floats:
        sampling = self.task.sample.weights
        return np.array(counts if sampling is None else counts * sampling, dtype=float)

    def _estimate(self, fit: Fit, counts: Floats) -> Floats:
        if (target := fit.sample.target_weights) is not None:
            fit = replace(fit, sample=replace(fit.sample, target_weights=counts * target))
        plan = replace(plan_under(fit, self.options.fluctuation), quantities=self.task.plan.quantities)
        task = replace(self.task, fit=fit, plan=plan, weights=self._weights(counts), workers=Workers())
        for track in task.tracks:
            if any(len(s.followers) and not track.follower_weights(t).any() for t, s in enumerate(track.stages)):
                # Nobody who follows this policy was counted, so there is no estimate.
                return np.full(np.count_nonzero(self.regular), np.nan)
        means = estimate_means(task, self.options)
        return combine(plan, mean_values(plan, means))[0][self.regular]
