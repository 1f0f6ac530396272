"""Policies and populations that are functions of the propensity, where that is learned from each site's share treated.

The share is the site's true propensity plus the noise of its own rows. That does no harm to a weight, but a curved
function f of it is off by f'' / 2 times the noise's variance, however many sites there are. This term is taken away.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np

import tmlekit as tk

from .finding import NOTABLE_SHARE

FEWEST_ROWS = 10  # of a site; with fewer, the terms beyond the second matter too
MOST_LEVERAGE = 0.5  # that of a row in a pair
NUDGE = 1e-5

Part = TypeVar("Part", tk.Population, tk.Assignment)


def without_share_noise(plan: tk.Plan, sample: tk.Sample, sites: tk.Indices) -> tk.Plan:
    """The plan, with each function of the propensity corrected. It raises if the sites are too small for that."""

    def corrected(part: Part, name: str, step: int) -> Part:
        if not isinstance(part.pending, tk.OfPropensity):
            return part
        rows = sample.steps[step].rows
        _require_size(part.pending, name, sample, sites[rows])
        weights = np.ones(len(rows)) if sample.weights is None else sample.weights[rows]
        return replace(part, pending=_corrected(part.pending, sites[rows], weights))

    return replace(
        plan,
        populations=tuple(corrected(population, population.label, 0) for population in plan.populations),
        assignments=tuple(
            tuple(corrected(assignment, name, step) for step, assignment in enumerate(by_step))
            for name, by_step in zip(plan.policies, plan.assignments, strict=True)
        ),
    )


def _corrected(function: tk.OfPropensity, codes: tk.Indices, weights: tk.Floats) -> tk.OfPropensity:
    """A function of the fitted propensity whose mean is that of the given function at the true propensity."""

    def value(g: tk.Floats) -> tk.Floats:
        leverage = _leverage(g, codes, weights)
        curvature = sum(g[level] * _second_derivative(function, g, level) for level in range(len(g)))
        plain = np.asarray(function.value(g), dtype=float)
        corrected = np.where(plain < 0, plain, np.maximum(plain - leverage / (1 - leverage) * curvature / 2, 0))
        is_policy = corrected.ndim == 2
        return np.asarray(corrected * plain.sum(axis=0) / corrected.sum(axis=0) if is_policy else corrected)

    return replace(function, value=value)


def _require_size(function: tk.OfPropensity, name: str, sample: tk.Sample, codes: tk.Indices) -> None:
    in_small = np.count_nonzero(np.bincount(codes)[codes] < FEWEST_ROWS)
    if in_small < NOTABLE_SHARE * sample.size or _is_quadratic(
        function, len(sample.treatment.levels or ()), len(codes)
    ):
        return
    raise tk.DataError(
        f"{name!r} depends on each row's chance of treatment, which a site of under {FEWEST_ROWS} rows cannot show, "
        f"and {in_small:,} rows are in such levels of {tk.listing(sample.summarised)}. Merge the small sites into "
        "larger units, or ask for a policy with chances of its own, such as tk.Stochastic."
    )


def _leverage(g: tk.Floats, codes: tk.Indices, weights: tk.Floats) -> tk.Floats:
    """Each row's part in the variance of its site's share: 1 / size, where the rows are alike."""
    variances = weights**2 * (g * (1 - g)).sum(axis=0)
    totals = np.bincount(codes, variances)[codes]
    return np.asarray(np.minimum(variances / np.where(totals > 0, totals, 1), MOST_LEVERAGE))


def _second_derivative(function: tk.OfPropensity, g: tk.Floats, level: int) -> tk.Floats:
    """In the direction in which one more row of this level would move the share."""
    change = np.eye(len(g))[:, level, None] - g
    nudged, here = (np.asarray(function.derivative(at, change.copy())) for at in (g + NUDGE * change, g.copy()))
    return np.asarray((nudged - here) / NUDGE)


def _is_quadratic(function: tk.OfPropensity, levels: int, rows: int) -> bool:
    """If so, as for the overlap weights of two arms, the correction is exact for sites of any size."""
    for level in range(levels):
        shares = np.linspace(0.1, 0.9, 6)
        line = [np.where(np.arange(levels) == level, share, (1 - share) / (levels - 1)) for share in shares]
        values = np.array([function.value(np.repeat(g[:, None], rows, axis=1)) for g in line])
        if not np.allclose(np.diff(values, n=3, axis=0), 0, atol=1e-9 * np.abs(values).max()):
            return False
    return True
