"""Values far beyond what the rest of their column leads one to expect: typing errors, and codes for "missing"."""

import re
from collections.abc import Iterator

import numpy as np

import tmlekit as tk

from .columns import located

FALSE_ALARMS = 0.005  # the chance allowed for a sound table, shared among its columns
SMALLEST_LEAP = 5.0  # a wild value lies at least this many times as far out as the next
TAIL, SHORTEST_TAIL = 30, 5  # how many values below a leap show how heavy the tail is
FEW_ROWS, FEW_SHARE = 3, 0.02  # more of one side than both is a part of the distribution, unless it looks like codes
MISSING_CODE = re.compile(r"-?(9+[6-9]?|7{2,}|8{2,})(\.9+)?")
MOST_CODES = 4
CODE_CHANCE = 0.05  # a leap that lands on such a code needs to be no rarer than this
DOMINANT_SHARE = 0.25  # of the total weight, in one row
DOMINANT_LOSS = 3.0  # or wild weights that divide the effective size by this


class WildCells:
    """Warns of values that lie far beyond the rest of their column."""

    def check(self, task: tk.CheckTask) -> Iterator[tk.Finding]:
        sample = task.sample
        measured = [column for column in task.covariates if column.labels is None]
        for step, roles in enumerate(sample.roles.steps):
            if roles.treatment is not None and sample.treatment.levels is None:
                measured.append(task.column(roles.treatment, sample.steps[step].rows))
            if sample.times is not None:
                measured.append(tk.Column(roles.outcome, sample.times.exit, task.sample.steps[0].rows))
            elif sample.outcome.kind != "binary":
                measured += task.outcomes(step)
        for column in measured:
            counted = ~np.isnan(column.values)
            if sample.weights is not None:
                counted &= sample.weights[column.rows] > 0
            if not counted.all():
                column = tk.Column(column.name, column.values[counted], column.rows[counted])
            wild = _wild(column.values, FALSE_ALARMS / len(measured))
            if wild.any():
                yield tk.Finding.of(
                    "wild cell",
                    f"Column {column.name!r} ",
                    tk.Private(_contrast(task, column, wild), "holds a value far beyond the others"),
                    ". One such cell can move the estimate. "
                    "If it is a typing error, correct it; if it stands for a missing value, make it a gap; "
                    "if it is real, compare with a fit in which it is capped.",
                )


class DominantWeights:
    """Warns of sampling weights that let a few rows decide the estimate."""

    def check(self, task: tk.CheckTask) -> Iterator[tk.Finding]:
        if task.sample.roles.weights is None:
            return
        rows = np.flatnonzero(task.weights)
        column = task.column(task.sample.roles.weights, rows)
        weights = task.weights[rows]
        if len(weights) <= SHORTEST_TAIL:
            return
        order = np.argsort(-weights)
        count = _count_beyond_leap(weights[order], column.values[order], FALSE_ALARMS)
        size = tk.effective_size(weights)
        if tk.effective_size(weights[order[count:]]) < DOMINANT_LOSS * size:
            largest = weights[order[0]]  # in a tiny table even an ordinary weight is a large share
            if largest < max(DOMINANT_SHARE * weights.sum(), SMALLEST_LEAP**2 * np.median(weights)):
                return
            count = 1
        heavy = weights >= weights[order[count - 1]]
        yield tk.Finding.of(
            "heavy rows",
            f"The weight {column.name!r} ",
            tk.Private(_contrast(task, column, heavy), "holds a value far beyond the others"),
            f". That is {weights[heavy].sum() / weights.sum():.0%} of all the weight, and leaves an effective size of "
            f"{size:,.1f} in {len(rows):,} rows, so the interval cannot be trusted. Correct the weight, or trim it.",
        )


def _contrast(task: tk.CheckTask, column: tk.Column, wild: tk.Mask) -> str:
    """The wild values and their rows, against the range of the others."""
    rows, others = column.rows[wild], column.rows[~wild]
    values = list(dict.fromkeys(task.cell(column.name, row) for row in rows[:100]))
    shown = ", ".join(values[:3]) + (", ..." if len(values) > 3 else "")
    rest = column.values[~wild]
    low, high = (task.cell(column.name, others[end], digits=4) for end in (rest.argmin(), rest.argmax()))
    span = f"is {low}" if low == high else f"lies between {low} and {high}"
    return f"is {shown} in {located(rows)}, while every other value {span}"


def _wild(values: tk.Floats, chance: float) -> tk.Mask:
    """The values that lie beyond a leap, above the median or below it."""
    wild = np.zeros(len(values), dtype=bool)
    if len(values) <= SHORTEST_TAIL:
        return wild
    ordered = np.sort(values)
    middle = len(ordered) // 2
    median = ordered[middle]
    for side, other_side in ((ordered[:middle:-1], ordered[middle::-1]), (ordered[:middle], ordered[middle:])):
        distances = np.abs(side - median)
        if np.count_nonzero(distances) < len(side) / 2:
            # A yes-or-no column has little or nothing on one side of its median, so the other side sets the scale.
            side = np.concatenate([side, other_side[np.abs(other_side - median) < distances[0]]])
            side = side[np.argsort(-np.abs(side - median))]
            distances = np.abs(side - median)
        if count := _count_beyond_leap(distances, side, chance):
            wild |= np.isin(values, side[:count])
    return wild


def _count_beyond_leap(distances: tk.Floats, values: tk.Floats, chance: float) -> int:
    """How many of the distances, which descend, lie beyond a leap that the tail below it does not explain.

    In a tail like Pareto's, which is heavier than a lognormal's, the log of the ratio of the two largest distances is
    exponential. Hill's estimate h of its mean is the mean log excess of the next m, and a log ratio of t or more
    then has the chance (1 + t / (m h)) ** -m.
    """
    distances = distances[distances > 0]
    leaps = np.flatnonzero(distances[:-1] >= SMALLEST_LEAP * distances[1:]) + 1
    for count in leaps[leaps + SHORTEST_TAIL < len(distances)][::-1].tolist():
        tail = np.log(distances[count : count + TAIL + 1])
        are_few = count <= max(FEW_ROWS, FEW_SHARE * len(values))
        allowed = CODE_CHANCE if _are_codes(values[:count]) else chance if are_few else 0
        leap, excess = np.log(distances[count - 1]) - tail[0], (tail - tail[-1]).sum()
        if (excess / (excess + leap)) ** (len(tail) - 1) < allowed:
            return int(count)
    return 0


def _are_codes(values: tk.Floats) -> bool:
    distinct = np.unique(values)
    return len(distinct) <= MOST_CODES and all(MISSING_CODE.fullmatch(f"{value:.15g}") for value in distinct)
