"""Which covariates the predicted effects go with, and who is in each fifth of them."""

from collections.abc import Iterator
from math import ceil
from typing import Any

import numpy as np

import tmlekit as tk

BINS = 10  # of a number, by its quantiles
FIFTHS = 5
FEWEST_PEOPLE = 5
MOST_COVARIATES = 10


def modifiers(
    features: tk.Features, effects: tk.Floats, weights: tk.Floats, fifths: tk.Indices
) -> list[dict[str, Any]]:
    """The covariates that account for most of the effects' variance, each alone, with their value in each fifth."""
    counted = weights > 0
    effects, weights, fifths = effects[counted], weights[counted], fifths[counted]
    if np.ptp(effects) <= 1e-9 * np.abs(effects).max() or np.bincount(fifths, minlength=FIFTHS).min() < FEWEST_PEOPLE:
        return []
    found: list[dict[str, Any]] = []
    for variable in features.variables:
        values = features.values_of(variable)[counted]
        if variable.summary_of is not None or _rows_off_middle(values) < FEWEST_PEOPLE:
            continue
        if variable.levels is None and not np.isin(values, (0, 1)).all():
            groups = np.searchsorted(np.quantile(values, np.arange(1, BINS) / BINS), values)
            shown, by_fifth = f"mean {variable.name}", list(_means(values, weights, fifths))
        else:
            groups = values.astype(np.intp)
            code = _most_telling(groups, effects, weights)
            shown = f"share with {variable.name} = {1 if variable.levels is None else variable.levels[code]}"
            by_fifth = list(_shares(groups == (1 if variable.levels is None else code), weights, fifths))
        share = _share_of_variance(groups, effects, weights)
        found.append({"covariate": str(variable.name), "share": share, "shown": shown, "by_fifth": by_fifth})
    return sorted(found, key=lambda line: line["share"], reverse=True)[:MOST_COVARIATES]


def _variance_by_group(groups: tk.Indices, effects: tk.Floats, weights: tk.Floats) -> tk.Floats:
    """Each group's part in the share of the variance that lies between groups."""
    centred = effects - np.average(effects, weights=weights)
    between = np.bincount(groups, weights * centred) ** 2 / np.bincount(groups, weights).clip(1e-300)
    return np.asarray(between / (weights @ centred**2))


def _share_of_variance(groups: tk.Indices, effects: tk.Floats, weights: tk.Floats) -> float:
    """An adjusted R squared, so that a covariate does not rank high for its many levels."""
    unexplained = 1 - _variance_by_group(groups, effects, weights).sum()
    return max(0.0, float(1 - unexplained * (len(groups) - 1) / max(len(groups) - len(np.unique(groups)), 1)))


def _most_telling(groups: tk.Indices, effects: tk.Floats, weights: tk.Floats) -> int:
    """The level that stands out most, among those that more than a few rows have."""
    counts = np.bincount(groups)
    return int(np.where(counts >= FEWEST_PEOPLE, _variance_by_group(groups, effects, weights), -1).argmax())


def _rows_off_middle(values: tk.Floats) -> int:
    return int(np.count_nonzero(values != np.median(values)))


def _means(values: tk.Floats, weights: tk.Floats, fifths: tk.Indices) -> Iterator[str]:
    for rows in (fifths == fifth for fifth in range(FIFTHS)):
        rests_on_few = 0 < _rows_off_middle(values[rows]) < FEWEST_PEOPLE
        yield "withheld" if rests_on_few else tk.number(float(np.average(values[rows], weights=weights[rows])), 3)


def _shares(has_level: tk.Mask, weights: tk.Floats, fifths: tk.Indices) -> Iterator[str]:
    """A share that would give away a count of a few people is shown as a limit."""
    for rows in (fifths == fifth for fifth in range(FIFTHS)):
        share, count = float(np.average(has_level[rows], weights=weights[rows])), int(has_level[rows].sum())
        limit = ceil(100 * max(FEWEST_PEOPLE / rows.sum(), min(share, 1 - share)))
        if count < FEWEST_PEOPLE:
            yield f"under {limit}%"
        elif rows.sum() - count < FEWEST_PEOPLE:
            yield f"over {100 - limit}%"
        else:
            yield f"{share:.0%}"
