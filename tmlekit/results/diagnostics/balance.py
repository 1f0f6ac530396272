"""Covariates compared between two groups of rows, before and after weighting."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices, Mask
from tmlekit._base.disclosure import FEWEST_PEOPLE, is_few
from tmlekit._base.errors import DataError
from tmlekit.data.design import BASELINE, Design
from tmlekit.results.diagnostics.steps import when
from tmlekit.results.diagnostics.weights import Visit, visits
from tmlekit.results.provenance import bounds_used
from tmlekit.results.record import Record

# A count is of the rows with a level; for a number, of those that its mean rests on.
PEOPLE = ["first_measured", "second_measured", "first_count", "second_count"]
BEFORE = ["covariate", "binary", "rows", *PEOPLE, "first", "second", "first_sd", "second_sd", "smd_before"]
AFTER = ["first_weighted", "second_weighted", "smd_after"]

Weighting = tuple[Mask, Floats]  # a group's rows, and their weights


@dataclass(frozen=True)
class Comparison:
    label: str
    groups: tuple[str, str]
    step: int  # from 0
    rows: Indices
    weights: Floats  # (2 or 4, rows): the two groups as sampled, and then as weighted


def balance(result: Record, repeat: int) -> pd.DataFrame:
    if (design := result.nuisance.fits[repeat].design) is None:
        return _saved(result, "balance", repeat)
    rows = []
    for comparison in comparisons(result, repeat):
        names = (comparison.label, *comparison.groups, *when(result, comparison.step).values())
        rows += [(*names, *row) for row in _compare(design, comparison)]
    return pd.DataFrame(rows, columns=["comparison", "first_group", "second_group", *when(result, 0), *BEFORE, *AFTER])


def overlap_profile(result: Record, repeat: int) -> pd.DataFrame:
    if (design := result.nuisance.fits[repeat].design) is None:
        return _saved(result, "overlap_profile", repeat)
    sample = result.nuisance.sample
    # Kept apart by mean: those who could not be treated and those who always are lie at opposite extremes.
    by_mean: dict[str, Floats] = {}
    for visit in visits(result, repeat):
        if (lacking := visit.lacks_overlap).any():
            subgroup = visit.track.stages[0].weight_so_far > 0
            groups = by_mean.setdefault(visit.mean, np.array([np.zeros(sample.size), subgroup]))
            groups[:, visit.stage.follow_up.rows[lacking]] = [[1], [0]]
    rows = []
    for mean, groups in by_mean.items():
        weights = groups if sample.weights is None else groups * sample.weights
        if weights.any(axis=1).all():
            used = np.flatnonzero(weights.any(axis=0))
            comparison = Comparison(mean, ("lacking", "others"), 0, used, weights[:, used])
            rows += [(mean, *row) for row in _compare(design, comparison)]
    names = {"first": "lacking", "second": "others", "smd_before": "smd"}
    return pd.DataFrame(rows, columns=["mean", *BEFORE]).rename(columns=names).drop(columns=["first_sd", "second_sd"])


def _saved(result: Record, name: str, repeat: int) -> pd.DataFrame:
    saved = result.nuisance.fits[repeat].saved
    if saved is not None and saved.bounds == bounds_used(result.inference.repeats[repeat]):
        table: pd.DataFrame = getattr(saved, name)
        return table.copy()
    raise DataError(
        "A saved result holds no covariates, so it can compare them only under the propensity bound that it was "
        "saved with. Fit again to see them under this one."
    )


def comparisons(result: Record, repeat: int) -> Iterator[Comparison]:
    """At the first step, the two sides of each contrast. Otherwise, a policy's followers and those they stand for."""
    plan = result.inference.plan
    every = list(visits(result, repeat))
    first = {visit.track.key.arm: visit for visit in every if visit.step == 0}
    sides = [tuple(dict.fromkeys(plan.means[mean].arm for mean in q.formula.means())) for q in plan.quantities]
    pairs = [pair for pair in dict.fromkeys(sides) if len(pair) == 2 and pair[0][1] == pair[1][1] and pair[0] in first]
    # A policy that admits everybody to its second step is judged there, against those whom they stand for.
    pairs = [pair for pair in pairs if not any(plan.assignments[policy][-1].admits_everybody for policy, _ in pair)]
    for one, other in pairs:
        among = plan.populations[one[1]].label
        groups = plan.policies[one[0]], plan.policies[other[0]]
        label = " vs ".join(groups) + (f" | {among}" if among else "")
        yield _comparison(label, groups, first[one], _followers(first[one]), _followers(first[other]))
    for visit in every:
        stage, key = visit.stage, visit.track.key
        is_paired = visit.step == 0 and any(key.arm in pair for pair in pairs)
        is_reweighted = stage.assignment.kind != "natural" or not stage.follow_up.observed.all()
        if is_reweighted and not is_paired:
            standing = visit.track.population
            if visit.step > 0:
                before = visit.track.stages[visit.step - 1]
                standing = (before.clever * before.followed).sum(axis=0)[before.follow_up.continues]
            label = f"{visit.mean}: followers vs all"
            yield _comparison(label, ("followers", "all"), visit, _followers(visit), (standing > 0, standing))


def _followers(visit: Visit) -> Weighting:
    return visit.stage.assignment.follows & (visit.stage.weight_so_far > 0), visit.ratios


def _comparison(label: str, groups: tuple[str, str], visit: Visit, one: Weighting, other: Weighting) -> Comparison:
    weights = np.array([one[0], other[0], one[1], other[1]]) * visit.sampling_weights
    used = weights.any(axis=0)
    return Comparison(label, groups, visit.step, visit.stage.follow_up.rows[used], weights[:, used])


def _compare(design: Design, comparison: Comparison) -> Iterator[tuple[object, ...]]:
    """Standardised differences: both divide by the root of the mean of the two variances before weighting."""
    whole = _totals(comparison.weights)
    for name, values, measured in _columns(design, comparison):
        weights = comparison.weights if measured is None else comparison.weights * measured
        totals, correction, fewest = whole if measured is None else _totals(weights)
        ones = np.count_nonzero(values == 1)
        binary = bool(ones == np.count_nonzero(values))
        with np.errstate(all="ignore"):
            # Measuring from one of the values keeps a constant at exactly zero, and a large offset harmless.
            origin = values[0 if measured is None else measured.argmax()]
            shifted = values - origin
            means = weights @ shifted / totals
            variances = (weights[:2] @ np.square(shifted) / totals[:2] - means[:2] ** 2).clip(0)
            variances *= 1 if binary else correction
            gaps = means[::2] - means[1::2]
            smd = np.where(gaps == 0, 0.0, gaps / np.sqrt(variances.mean()))
        rows = min(fewest, ones) if binary and ones else fewest
        means += origin
        groups = [values[own > 0] for own in weights[:2]]
        counts = [np.count_nonzero(own) if binary else _rows_behind_mean(own) for own in groups]
        yield (
            name,
            binary,
            rows,
            *map(len, groups),
            *counts,
            *means[:2],
            *np.sqrt(variances),
            smd[0],
            *means[2:],
            *smd[1:],
        )


def _rows_behind_mean(values: Floats) -> int:
    """All, unless all but a few share one value, which is then also the median of the first rows."""
    differing = np.count_nonzero(values != np.median(values[: 2 * FEWEST_PEOPLE - 1])) if len(values) else 0
    return int(differing) if is_few(differing) else len(values)


def _totals(weights: Floats) -> tuple[Floats, Floats, int]:
    """Each group's weight, the factor n / (n - 1) of a weighted variance, and the size of the smaller group."""
    totals = weights.sum(axis=1)
    with np.errstate(all="ignore"):
        unshared = 1 - np.square(weights[:2]).sum(axis=1) / totals[:2] ** 2
        correction = np.where(unshared > 1e-12, 1 / unshared, 0.0)
    return totals, correction, int(np.count_nonzero(weights[:2], axis=1).min())


def _columns(design: Design, comparison: Comparison) -> Iterator[tuple[str, Floats, Floats | None]]:
    """Each covariate of the baseline and of this step, one level at a time, and where it was measured."""
    rows = slice(None) if len(comparison.rows) == len(design.matrix) else comparison.rows
    starts = np.cumsum([0, *(variable.width for variable in design.variables)])
    gaps = {v.gaps_of: start for v, start in zip(design.variables, starts, strict=False) if v.gaps_of is not None}
    for variable, time, start in zip(design.variables, design.measured_at, starts, strict=False):
        if variable.is_treatment or time not in (BASELINE, comparison.step):
            continue
        if variable.levels is None:
            name = str(variable.name) if variable.gaps_of is None else f"{variable.gaps_of}: (missing)"
            measured = 1 - design.matrix[rows, gaps[variable.name]] if variable.name in gaps else None
            yield name, design.matrix[rows, start], measured
            continue
        codes = variable.values(design.matrix[:, start : start + variable.width])[rows]
        for code, level in list(enumerate(variable.levels))[variable.width == 1 :]:
            yield f"{variable.name}: {level}", (codes == code).astype(float), None
