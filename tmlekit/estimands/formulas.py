"""An estimand as arithmetic on means, with its gradient for the delta method."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import OptionError
from tmlekit.estimands.crossings import Crossing, JoinedWoodruff, Woodruff
from tmlekit.estimands.equations import ScoreEquation
from tmlekit.estimands.inversions import Fieller, Inversion, OnLogits

Operation = Literal[
    "mean", "sum", "product", "quotient", "power", "log", "exp", "ratio", "odds_ratio", "function", "root"
]


@dataclass(frozen=True)
class Formula:
    """A smooth function of means.

    Start from ``planner.mean(...)``, and combine formulas and numbers with ``+``, ``-``, ``*``, ``/``, ``**`` and the
    methods below. A formula is plain data, so a saved result can evaluate it without the code that made it.
    """

    operation: Operation
    """What is done to the parts."""
    parts: tuple[Formula, ...] = ()
    """The formulas that it is made of."""
    mean: int = -1
    """For a bare mean, its position among the plan's means."""
    coefficients: tuple[float, ...] = ()
    """For a sum, the multiple of each part; for a power, the exponent."""
    constant: float = 0.0
    """For a sum, what is added to it."""
    function: Callable[..., float] | None = None
    """For the operation "function", the code to call."""
    is_contrast: bool = False
    """Whether 0, or 1 for a ratio, means no effect, so that it gets a p-value. Subtracting two formulas sets it."""
    equation: ScoreEquation | Crossing | None = None
    """For the operation "root", the equation in the parts that it solves."""
    term: int = 0
    """Which of the equation's unknowns this is."""
    inversion: Inversion | None = None
    """The test that its interval inverts, if the delta method is not to give it."""
    unit: str | None = field(default=None, compare=False)
    """What ``in_unit`` stated. Without it, the unit follows from the parts."""

    @staticmethod
    def solving(
        equation: ScoreEquation | Crossing, parts: Iterable[Formula], term: int = 0, *, is_contrast: bool = False
    ) -> Formula:
        """The root of an equation in other formulas. Its gradient comes from the implicit function theorem.

        Parameters
        ----------
        equation
            What is solved.
        parts
            The formulas that the equation is in.
        term
            Which unknown, if it has several.
        is_contrast
            Whether a root of 0 means no effect.
        """
        inversion = Woodruff() if isinstance(equation, Crossing) else None
        return Formula("root", tuple(parts), equation=equation, term=term, is_contrast=is_contrast, inversion=inversion)

    def __add__(self, other: Formula | float) -> Formula:
        if not isinstance(other, Formula):
            return Formula("sum", (self,), coefficients=(1,), constant=float(other))
        return Formula("sum", (self, other), coefficients=(1, 1), is_contrast=self.is_contrast and other.is_contrast)

    def __radd__(self, other: float) -> Formula:
        return self + other if other else self  # sum() starts from 0

    def __sub__(self, other: Formula | float) -> Formula:
        if not isinstance(other, Formula):
            return self + -other
        inversion = JoinedWoodruff() if self.is_crossing and other.is_crossing else None
        return Formula("sum", (self, other), coefficients=(1, -1), is_contrast=True, inversion=inversion)

    def __rsub__(self, other: float) -> Formula:
        return Formula("sum", (self,), coefficients=(-1,), constant=float(other))

    def __mul__(self, other: Formula | float) -> Formula:
        if not isinstance(other, Formula):
            return Formula("sum", (self,), coefficients=(float(other),), is_contrast=self.is_contrast)
        return Formula("product", (self, other), is_contrast=self.is_contrast or other.is_contrast)

    __rmul__ = __mul__

    def __neg__(self) -> Formula:
        return self * -1

    def __truediv__(self, other: Formula | float) -> Formula:
        if not isinstance(other, Formula):
            return self * (1 / other)
        return Formula("quotient", (self, other), is_contrast=self.is_contrast and not self.log_scale)

    def __rtruediv__(self, other: float) -> Formula:
        return other * self**-1

    def __pow__(self, exponent: float) -> Formula:
        if isinstance(exponent, Formula):
            return (exponent * self.log()).exp()
        return Formula("power", (self,), coefficients=(float(exponent),))

    def __rpow__(self, base: float) -> Formula:
        return (self * float(np.log(base))).exp()

    def log(self) -> Formula:
        """The natural logarithm."""
        return Formula("log", (self,), is_contrast=self.log_scale)

    def exp(self) -> Formula:
        """The exponential."""
        return Formula("exp", (self,))

    def ratio_to(self, other: Formula) -> Formula:
        """A ratio whose interval is found on the log scale. ``/`` finds it on the plain scale.

        Parameters
        ----------
        other
            The denominator.
        """
        return Formula("ratio", (self, other), is_contrast=True)

    def over(self, other: Formula) -> Formula:
        """A quotient with Fieller's interval, which stays valid if the denominator may be 0, and is then unbounded.

        Parameters
        ----------
        other
            The denominator.
        """
        if self.log_scale or other.log_scale:
            raise OptionError("Fieller's interval is for a quotient of two formulas on the plain scale, not of ratios.")
        return Formula("quotient", (self, other), is_contrast=self.is_contrast, inversion=Fieller())

    def as_chance(self, no_effect: float | None = None) -> Formula:
        """The same value, with an interval that is found on the logit scale and so stays between 0 and 1.

        Parameters
        ----------
        no_effect
            The chance that means no effect, if it is to have a p-value.
        """
        return replace(self, is_contrast=no_effect is not None, inversion=OnLogits(no_effect))

    def in_unit(self, unit: str) -> Formula:
        """The same value, with the unit that reports give it. Sums and differences of it inherit that unit.

        Parameters
        ----------
        unit
            "%" for a share, which is shown times 100; "outcome" for the unit of the outcome's own means; "time" for
            that of follow-up; or any other words, such as "visits per year".
        """
        if not isinstance(unit, str):
            raise OptionError(f"A unit is text, such as '%' or 'days', and not {unit!r}.")
        return replace(self, unit=unit)

    def odds_ratio_to(self, other: Formula) -> Formula:
        """The odds p / (1 - p) of this formula over those of another, with its interval on the log scale.

        Parameters
        ----------
        other
            The formula whose odds are the denominator.
        """
        return Formula("odds_ratio", (self, other), is_contrast=True)

    @property
    def log_scale(self) -> bool:
        """Whether its standard error and interval are found for its logarithm."""
        return self.operation in ("ratio", "odds_ratio")

    @property
    def null_value(self) -> float | None:
        """The value that means no effect, if there is one."""
        if isinstance(self.inversion, OnLogits):
            return self.inversion.no_effect
        return float(self.log_scale) if self.is_contrast else None

    @property
    def is_crossing(self) -> bool:
        """Whether it is where a curve reaches a level, as a quantile is."""
        return isinstance(self.equation, Crossing)

    @property
    def is_difference_of_crossings(self) -> bool:
        """Whether it is one such point less another."""
        return isinstance(self.inversion, JoinedWoodruff)

    @property
    def is_difference_of_means(self) -> bool:
        """Whether it is one bare mean less another."""
        return self.coefficients == (1, -1) and all(part.operation == "mean" for part in self.parts)

    def means(self) -> Iterator[int]:
        """The position of each mean that it uses."""
        if self.operation == "mean":
            yield self.mean
        for part in self.parts:
            yield from part.means()

    def evaluate(self, means: Floats) -> tuple[float, Floats]:
        """The value and its gradient, by the chain rule. Both are of the logarithm, if ``log_scale``.

        Parameters
        ----------
        means
            The value of each mean in the plan.
        """
        if self.operation == "mean":
            gradient = np.zeros(len(means))
            gradient[self.mean] = 1
            return means[self.mean], gradient
        values, gradients = np.empty(len(self.parts)), np.empty((len(self.parts), len(means)))
        for index, part in enumerate(self.parts):
            values[index], gradients[index] = part.evaluate(means)
            if part.log_scale:
                values[index] = np.exp(values[index])
                gradients[index] *= values[index]
        if self.operation == "function":
            value, slopes = self._differentiate(values, np.abs(gradients) @ np.abs(means))
        else:
            value, slopes = self._apply(values)
        return value, slopes @ gradients

    def _apply(self, values: Floats) -> tuple[float, Floats]:
        """The value, and its derivative in each part."""
        if self.equation is not None:
            roots, derivatives = self.equation.solve(values)
            return roots[self.term], derivatives[self.term]
        match self.operation:
            case "sum":
                slopes = np.array(self.coefficients, dtype=float)
                return self.constant + float(slopes @ values), slopes
            case "product":
                return values[0] * values[1], values[::-1]
            case "quotient":
                return values[0] / values[1], np.array([1 / values[1], -values[0] / values[1] ** 2])
            case "power":
                (exponent,) = self.coefficients
                return values[0] ** exponent, exponent * values ** (exponent - 1)
            case "log":
                return np.log(values[0]), 1 / values
            case "exp":
                return np.exp(values[0]), np.exp(values)
            case "ratio":
                return np.log(values[0] / values[1]), np.array([1, -1]) / values
        logits = np.log(values) - np.log1p(-values)
        return logits[0] - logits[1], np.array([1, -1]) / (values * (1 - values))

    def _differentiate(self, values: Floats, scales: Floats) -> tuple[float, Floats]:
        # A difference that happens to be near 0 needs a step that its rounding error does not swallow.
        sizes = np.maximum(np.abs(values), 1e-4 * scales)
        steps = np.diag(1e-6 * np.where(sizes == 0, 1.0, sizes))
        differences = [self._call(values + step) - self._call(values - step) for step in steps]
        return self._call(values), np.array(differences) / (2 * np.diag(steps))

    def _call(self, values: Floats) -> float:
        if self.function is None:
            raise OptionError("A saved result does not hold the code of a tk.Function. Fit again to retarget it.")
        try:
            return float(self.function(*values))
        except Exception as error:
            raise OptionError(f"A tk.Function must return one number, but raised {error!r} at {values}.") from error
