"""Finds the shifts at which a conclusion changes, and words them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import isfinite, isnan, nan
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.optimize import brentq

import tmlekit as tk

from .contrast import ShiftedContrast

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TRIED = 4.0 ** np.arange(-2, 5)  # shifts, in standard deviations of the outcome
TRIED_LOG_ODDS = np.array([0.25, 1.0, 3.0, 9.0])  # the last makes nearly all the missing have the event, or none
LOWER, UPPER = 1, 2  # in what a contrast gives
POINTS = 7
MOST_POINTS = 101


@dataclass(frozen=True, eq=False)
class TippingPoint:
    """How an estimate and its interval change if the missing outcomes differ from their predictions.

    A shift is in the outcome's units. For an event it is a factor on the odds, so that 1 is no shift.
    """

    label: str
    """The estimand."""
    in_odds: bool
    """Whether the shifts are factors on the odds."""
    null: float
    """The value that the interval does or does not exclude."""
    points: Mapping[str, float]
    """By arm, the least shift in that arm alone that changes the conclusion; NaN if none does."""
    table: pd.DataFrame
    """The estimate and its interval for each pair of shifts, and whether it ``excludes_null``."""
    sentence: str
    """The same in words."""

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the estimate and its interval as one arm's missing outcomes are shifted.

        Parameters
        ----------
        ax
            Where to draw; by default a new figure.
        """
        return tk.draw(self._figure(), ax)

    def section(self) -> tk.Section:
        """What the report shows."""
        table = tk.SectionTable.of(self.table, "Each pair of shifts", unit_of=self.label, is_folded=True)
        return tk.Section("Tipping point for missing outcomes", [self.sentence, self._figure(), table])

    def _figure(self) -> tk.SectionFigure:
        series = []
        for position, arm in enumerate(self.points):
            alone = self.table.xs(1.0 if self.in_odds else 0.0, level=1 - position)
            at = np.log2(alone.index) if self.in_odds else alone.index
            series.append(tk.Series.of(pd.DataFrame(alone).set_axis(at), f"only where {arm}"))
        return tk.SectionFigure(
            "curves",
            series,
            f"{self.label} and its interval, if the missing outcomes of one arm differ from their predictions.",
            at_label="Doublings of the odds among the missing" if self.in_odds else "Shift in the missing outcomes",
            value_label=self.label,
            unit_of=self.label,
            reference=self.null,
        )

    def __repr__(self) -> str:
        return self.sentence


def tipping_point(
    result: tk.Record, label: str | None = None, shifts: Sequence[float] | None = None, null: float | None = None
) -> TippingPoint:
    """See ``result.sensitivity.tipping_point``."""
    if label is None:
        label = next((own for own in result if result.quantity(own).formula.is_contrast), next(iter(result)))
    contrast, sample = ShiftedContrast(result, label), result.nuisance.sample
    in_odds, limit = sample.outcome.kind == "binary", contrast.formula.null_value if null is None else null
    assert limit is not None
    last = sample.steps[-1]
    tried = TRIED_LOG_ODDS if in_odds else TRIED * last.outcome[last.observed].std()
    nearest = [_nearest_change(contrast, limit, arm, tried) for arm in (0, 1)]
    grid = _default_grid(nearest, tried) if shifts is None else _checked(shifts, in_odds)

    def shown(shift: float) -> float:
        return float(np.exp(shift) if in_odds else shift)

    labels = [shown(shift) for shift in grid] if shifts is None else sorted({*map(float, np.ravel(shifts)), shown(0.0)})
    names = [f"{'odds' if in_odds else 'shift'} where {arm}" for arm in contrast.arms]
    index = pd.MultiIndex.from_product([labels, labels], names=names)
    table = pd.DataFrame(
        [contrast.at(pair) for pair in product(grid, grid)], index, ["estimate", "ci_lower", "ci_upper"]
    )
    table["excludes_null"] = (table["ci_lower"] > limit) | (table["ci_upper"] < limit)
    points = dict(zip(contrast.arms, map(shown, nearest), strict=True))
    is_clear = not result[label].ci[0] <= limit <= result[label].ci[1]
    null_in_words = tk.unit_of(result, label).exactly(limit) if limit else "0"
    sentence = _sentence(label, null_in_words, is_clear, points, in_odds)
    return TippingPoint(label, in_odds, limit, points, table, sentence)


def _nearest_change(contrast: ShiftedContrast, null: float, arm: int, tried: tk.Floats) -> float:
    """The least shift of one arm at which an end of the interval reaches the null."""

    def past_null(end: int, shift: float) -> float:
        return float(contrast.at((shift, 0.0) if arm == 0 else (0.0, shift))[end] - null)

    found = []
    for end, sign in product((LOWER, UPPER), (-1, 1)):
        near, is_above = 0.0, past_null(end, 0.0) > 0
        for far in sign * tried:
            if not isfinite(distance := past_null(end, far)):
                break
            if (distance > 0) != is_above:
                found.append(brentq(partial(past_null, end), near, far, xtol=1e-5 * tried[0]))
                break
            near = far
    return float(min(found, key=abs, default=nan))


def _default_grid(nearest: Sequence[float], tried: tk.Floats) -> tk.Floats:
    """Far enough to show the nearer tipping point."""
    reach = min((1.5 * abs(shift) for shift in nearest if not isnan(shift)), default=tried[2])
    return np.asarray(max(reach, tried[0]) * np.linspace(-1, 1, POINTS).round(12))


def _checked(shifts: Sequence[float], in_odds: bool) -> tk.Floats:
    given = np.asarray(pd.to_numeric(np.ravel(shifts), errors="coerce"), dtype=float)
    if not np.isfinite(given).all() or not 0 < len(given) <= MOST_POINTS:
        raise tk.OptionError(f"`shifts` is a list of up to {MOST_POINTS} numbers.")
    if in_odds and given.min() <= 0:
        raise tk.OptionError("For an event, each shift is a factor on the odds, so it must be above 0; 1 is no shift.")
    return np.unique(np.append(np.log(given) if in_odds else given, 0.0))


def _sentence(label: str, null: str, is_clear: bool, points: Mapping[str, float], in_odds: bool) -> str:
    ways = []
    for arm, shift in points.items():
        if isnan(shift):
            continue
        if in_odds:
            ways.append(f"where {arm} had {tk.number(shift, 3)} times the predicted odds of the event")
        else:
            ways.append(
                f"where {arm} were {tk.number(abs(shift), 3)} {'higher' if shift > 0 else 'lower'} than predicted"
            )
    change = f"{'reach' if is_clear else 'exclude'} {null}"
    if not ways:
        return f"No difference in one arm's missing outcomes would make the interval of {label} {change}."
    return f"The interval of {label} would {change} if the missing outcomes {', or if those '.join(ways)}."
