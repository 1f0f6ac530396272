"""One-sided tests against margins. Each p-value inverts the estimand's own interval, so the two always agree."""

from dataclasses import dataclass, field
from math import isnan

from scipy.optimize import brentq
from scipy.special import ndtr

import tmlekit as tk

from . import NAME
from .design import Margins, tested_label

FARTHEST = 8.0  # standard errors; a confidence level beyond it rounds to 1
LOWER, UPPER = 0, 1


@dataclass(frozen=True)
class MarginTest:
    """The test that an effect lies above a lower margin, below an upper one, or both."""

    label: str
    """The estimand."""
    lower: float | None
    """The lower margin."""
    upper: float | None
    """The upper margin."""
    p_lower: float | None
    """The one-sided p-value against an effect at or below the lower margin."""
    p_upper: float | None
    """The one-sided p-value against an effect at or above the upper margin."""
    alpha: float
    """The one-sided level: 0.025 where intervals are of 95%."""
    unit: tk.Unit = field(default_factory=tk.Unit)
    """The unit in which its sentence gives the margins."""

    @property
    def p_value(self) -> float:
        """The larger of the one-sided p-values."""
        return max(p for p in (self.p_lower, self.p_upper) if p is not None)

    @property
    def is_shown(self) -> bool:
        """Whether the effect is clear of every margin."""
        return self.p_value < self.alpha

    def section(self) -> tk.Section:
        """What the summary and the report show."""
        sides = [("lower", self.lower, self.p_lower), ("upper", self.upper, self.p_upper)]
        lines = [side for side in sides if side[1] is not None]
        table = tk.SectionTable(["side", "margin", "one-sided p"], lines, unit_of=self.label, in_unit=["margin"])
        methods = f"Each margin of {self.label} was tested one-sided, at the level {self.alpha:g}."
        return tk.Section("Margins", [table], [str(self)], methods=[methods])

    def __str__(self) -> str:
        claim = "Equivalence" if self.lower is not None and self.upper is not None else "Non-inferiority"
        sides = [("above", self.lower), ("below", self.upper)]
        where = " and ".join(f"{side} {self.unit.exactly(margin)}" for side, margin in sides if margin is not None)
        verdict = "is shown" if self.is_shown else "is not shown"
        test = f"the one-sided p is {self.p_value:.2g}, against {self.alpha:g}"
        return f"{claim} {verdict}: for {self.label} {where}, {test}."


def margin_test(
    result: tk.Record, label: str | None = None, lower: float | None = None, upper: float | None = None
) -> MarginTest:
    """See ``result.margins``."""
    sample = result.nuisance.sample
    given = {"lower": lower, "upper": upper, "estimand": label}
    if lower is None and upper is None and NAME in sample.details:
        given = {**sample.details[NAME], "estimand": label or sample.details[NAME]["estimand"]}
    margins = Margins(**given)
    label = tested_label(margins, sample, result.inference.plan)
    if any(map(isnan, result[label].ci)):
        raise tk.DataError(f"{label!r} has no interval, so it cannot be tested against a margin.")
    p_lower = None if margins.lower is None else _beyond(result, label, margins.lower)
    p_upper = None if margins.upper is None else 1 - _beyond(result, label, margins.upper)
    alpha = round((1 - result.confidence_level) / 2, 12)
    return MarginTest(label, margins.lower, margins.upper, p_lower, p_upper, alpha, tk.unit_of(result, label))


def _beyond(result: tk.Record, label: str, margin: float) -> float:
    """The one-sided p-value against an effect at or below the margin: the tail whose interval just reaches it."""

    def reach(z: float) -> float:
        """The lower end of the interval with the tail Phi(-z), less the margin; for a negative z, the upper end."""
        low, high = result.interval(label, max(1 - 2 * float(ndtr(-abs(z))), 1e-12))
        return min(max((low if z > 0 else high) - margin, -1e300), 1e300)

    if reach(FARTHEST) >= 0 or reach(-FARTHEST) <= 0:
        return float(ndtr(-FARTHEST if reach(FARTHEST) >= 0 else FARTHEST))
    return float(ndtr(-brentq(reach, -FARTHEST, FARTHEST, xtol=1e-9)))
