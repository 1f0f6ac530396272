"""The outcome's kind and bounds."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tmlekit._base.arrays import Bounds, Floats
from tmlekit._base.errors import DataError, OptionError, did_you_mean, listing
from tmlekit.data.table import Column

OutcomeKind = Literal["binary", "fractional", "continuous"]


@dataclass(frozen=True)
class Outcome:
    """The outcome's kind and limits."""

    kind: OutcomeKind
    """One of binary, fractional and continuous."""
    bounds: Bounds
    """Its least and greatest possible, or observed, values."""
    bounds_are_known: bool
    """As opposed to the range that happened to be observed."""
    called: str | None = None
    """What the summary calls its kind, if a layout knows better."""

    @property
    def kind_in_words(self) -> str:
        """Its kind, as the summary gives it."""
        return self.called or self.kind

    def to_learner(self, values: Floats) -> Floats:
        """Learners see a binary or fractional outcome on [0, 1], and a continuous one in its own units.

        Parameters
        ----------
        values
            In the outcome's units.
        """
        low, high = self.bounds
        return values if self._is_unscaled else (values - low) / (high - low)

    def from_learner(self, values: Floats) -> Floats:
        """The inverse of ``to_learner``.

        Parameters
        ----------
        values
            On the learners' scale.
        """
        low, high = self.bounds
        return values if self._is_unscaled else low + (high - low) * values

    @property
    def _is_unscaled(self) -> bool:
        return self.kind == "continuous" or self.bounds == (0, 1)


def outcome_numbers(column: Column, event: Any) -> Floats:
    """The outcome as numbers, with NaN where it is missing."""
    column.gaps()
    if event is not None:
        found = column.labels or tuple(np.unique(column.values[~np.isnan(column.values)]).tolist())
        if len(found) > 2:
            raise DataError(f"`event` needs an outcome with two values, but {column.name!r} has {listing(found)}.")
        if event not in found:
            raise DataError(f"The outcome {column.name!r} is never {event!r}. {did_you_mean(event, found)}")
        code = event if column.labels is None else found.index(event)
        return np.where(np.isnan(column.values), np.nan, column.values == code)
    if (numbers := column.as_numbers()) is None:
        labels = column.labels or ()
        words = [label for label in labels if not str(label).lstrip("+-").replace(".", "", 1).isdigit()]
        in_order = "Recode it as numbers; or give its order, as an ordered categorical or with --levels."
        remedy = "Say which is the event with `event=`." if len(labels) == 2 else in_order
        raise DataError(f"The outcome {column.name!r} holds text: {listing(words or labels)}. {remedy}")
    return numbers


def describe_outcome(column: Column, kind: OutcomeKind | None, bounds: Bounds | None) -> Outcome:
    """Settle the kind and the bounds from the observed values."""
    if len(column.values) == 0:
        raise DataError(f"The outcome {column.name!r} is missing in every row.")
    low, high = float(column.values.min()), float(column.values.max())
    if low == high:
        raise DataError(f"The outcome {column.name!r} is constant ({low:g}), so there is no effect to estimate.")
    two_values = bool(((column.values == low) | (column.values == high)).all())
    if kind == "binary" and not two_values:
        raise DataError(f"The outcome {column.name!r} has more than two values, so it cannot be binary.")
    if bounds is None and kind == "fractional":
        bounds = (0.0, 1.0)
    if bounds is not None:
        bounds = checked_bounds(bounds, "outcome_bounds")
        outside = (column.values < bounds[0]) | (column.values > bounds[1])
        column.refuse(outside, f"a value outside outcome_bounds {bounds}", "Correct these, or widen the bounds.")
    if kind == "binary" or (kind is None and two_values):
        return Outcome("binary", (low, high), True)
    return Outcome(kind or "continuous", bounds or (low, high), bounds is not None)


def checked_bounds(bounds: Any, option: str) -> Bounds:
    try:
        low, high = map(float, bounds)
    except (TypeError, ValueError):
        low = high = np.nan
    if not -np.inf < low < high < np.inf:
        raise OptionError(f"{option} must be two finite numbers, the lower first, not {bounds!r}.")
    return low, high
