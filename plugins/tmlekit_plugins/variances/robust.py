"""A plug-in variance for thin overlap, after Tran, Petersen, Schwab and van der Laan."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import ClassVar, NamedTuple

import numpy as np

import tmlekit as tk
from tmlekit_plugins.variances.influence import Influence
from tmlekit_plugins.variances.no_events import covariance_without_events

ORDER = {"natural": 0, "modified": 1, "set": 3}  # any other kind comes just before "set"


class Robust(tk.Options):
    """Counts the huge weights that a sample is likely to have missed.

    The squared weighted residuals sum(H^2 (Y - Q)^2) involve only the rows that followed the policy. Their
    expectation, the sum of g H^2 Var(Y | history) with g the chance of following it, involves every row. The excess
    is added. Under a bound g H^2 is g / (bounded g)^2, and two policies share their excess where they agree.
    """

    description: ClassVar[str] = (
        "the variance of the estimated influence curve, enlarged for extreme weights that a sample may miss"
    )
    honours_strata: ClassVar[bool] = True
    is_quick: ClassVar[bool] = True

    def estimate(self, task: tk.VarianceTask) -> tk.Uncertainty:
        if not all(mean.predictions for mean in task.means):
            raise tk.OptionError("The robust variance needs an outcome model, which this method does not use.")
        usual = Influence().estimate(task)
        missed = task.gradient @ missed_covariance(task, range(len(task.means))) @ task.gradient.T
        covariance = usual.covariance + covariance_without_events(task) + missed
        np.fill_diagonal(covariance, covariance.diagonal().clip(0))  # rounding can take a variance of 0 below it
        return tk.Uncertainty(covariance, usual.degrees_of_freedom)


def missed_covariance(task: tk.VarianceTask, chosen: Sequence[int]) -> tk.Floats:
    """What the sample missed of the chosen means' covariance, shape (means, means).

    Each population and endpoint is taken apart, so that asking about one more leaves the others as they were.
    """
    groups = defaultdict(list)
    for index in chosen:
        key = task.tracks[index].key
        groups[key.endpoint, key.population if task.tracks[index].basis is None else None].append(index)
    missed = np.zeros((len(task.means), len(task.means)))
    for together in groups.values():
        steps = [list(_steps(task.tracks[index], task.means[index])) for index in together]
        excess = np.zeros((len(together), len(together)))
        for one, other in combinations_with_replacement(range(len(together)), 2):
            excess[one, other] = excess[other, one] = sum(map(_excess, steps[one], steps[other]))
        # Only an excess is added, never a shortfall.
        sizes, directions = np.linalg.eigh(excess)
        missed[np.ix_(together, together)] = (directions * sizes.clip(0)) @ directions.T
    return missed / len(task.tracks[0].weights) ** 2


def missed_variances(means: tk.ManyMeans) -> tk.Floats:
    """The same for many binary outcomes, shape (arms, outcomes). Two arms share no row, and so no excess."""
    shape, squares = (means.predictions * (1 - means.predictions)).clip(0), means.errors**2
    dispersion = np.vecdot(squares, means.followed) / np.vecdot(shape, means.followed).clip(1e-300)
    kept = means.clever / means.ratios.clip(1e-300)
    expected = dispersion * np.vecdot(shape, means.weights**2 * kept * means.clever)
    return np.asarray((expected - np.vecdot(squares, means.follower_weights**2)).clip(0) / means.units.size**2)


class Step(NamedTuple):
    """One step of one mean. Arrays have shape (branches, rows at risk)."""

    assignment: tk.Assignment
    stands_for: tk.Floats  # g H: how much of the population each branch of a row stands for
    spread: tk.Floats  # the modelled standard deviation, times the sampling weight
    clever: tk.Floats
    residuals: tk.Floats  # (rows at risk,) weighted, and 0 but for followers


def _steps(track: tk.Track, mean: tk.MeanEstimate) -> Iterator[Step]:
    outcome = track.outcome
    low, high = outcome.bounds
    reach = track.population  # the cumulative weight so far, without the bound
    for stage, predicted, target in zip(track.stages, mean.predictions, mean.targets, strict=True):
        errors = stage.followed * (target - predicted)
        is_continuous = outcome.kind == "continuous"
        shape = np.ones_like(predicted) if is_continuous else ((predicted - low) * (high - predicted)).clip(0)
        variance = shape * np.square(errors).sum() / ((stage.followed * shape).sum() or 1)
        kept = 1 / np.maximum(stage.ratio * stage.bound, 1)  # the share of each weight that the bound leaves
        loadings = track.loadings[stage.follow_up.rows]
        yield Step(
            stage.assignment,
            reach * stage.assignment.probabilities * kept,
            loadings * np.sqrt(variance),
            stage.clever,
            loadings * (stage.clever * errors).sum(axis=0),
        )
        reach = (stage.carried * (stage.clever / kept)[:, stage.follow_up.continues]).sum(axis=0)


def _excess(one: Step, other: Step) -> float:
    """The expected less the observed sum of the products of two means' weighted residuals."""
    # The second's weight must be known wherever the first leads. That of a set treatment always is: 0 off its branches.
    one, other = sorted((one, other), key=lambda step: ORDER.get(step.assignment.kind, 2))
    given, also_given = one.assignment.values, other.assignment.values
    if {one.assignment.kind, other.assignment.kind}.isdisjoint({"natural", "set"}) and not np.array_equal(
        given, also_given
    ):
        return 0.0
    agree = given[:, None] == also_given[None]  # (branches, the other's branches, rows at risk)
    theirs = (agree * other.clever * other.spread).sum(axis=1) / agree.sum(axis=1).clip(1)
    return float((one.stands_for * one.spread * theirs).sum() - one.residuals @ other.residuals)
