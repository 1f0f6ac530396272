"""Policies: the rules for treatment whose mean outcome is estimated. Steps are numbered from 1."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.errors import OptionError

Rule = Callable[[pd.DataFrame, int], Any]


@dataclass(frozen=True)
class Static:
    """Give everybody one level at every step, or a sequence of levels, one for each treatment."""

    level: Any

    def __post_init__(self) -> None:
        if isinstance(self.level, list | np.ndarray):
            object.__setattr__(self, "level", tuple(np.asarray(self.level, dtype=object).tolist()))

    def __str__(self) -> str:
        return ", ".join(map(str, self.level)) if isinstance(self.level, tuple) else str(self.level)


@dataclass(frozen=True)
class Dynamic:
    """Give each row the level ``rule(history, step)``. The history ends just before the step's treatment."""

    rule: Rule

    def __str__(self) -> str:
        return _name(self.rule, "dynamic")


@dataclass(frozen=True, eq=False)
class Stochastic:
    """Draw the treatment with known probabilities.

    They are ``{level: probability}``, or one number for the level that is not the reference,
    or a function ``(history, step)`` that returns either, with a value per row.
    """

    probabilities: float | Mapping[Any, float] | Rule

    def __str__(self) -> str:
        given = self.probabilities
        return _name(given, "stochastic") if callable(given) else f"chance {given}"


@dataclass(frozen=True)
class Natural:
    """Leave treatment as it is: the natural course, had nobody been lost to follow-up."""

    def __str__(self) -> str:
        return "natural"


@dataclass(frozen=True)
class Modified:
    """Replace each row's natural treatment by ``rule(dose, history, step)``: a modified treatment policy."""

    rule: Callable[[Any, pd.DataFrame, int], Any]

    def __str__(self) -> str:
        return _name(self.rule, "modified")


@dataclass(frozen=True, kw_only=True)
class Shift:
    """Give ``dose * multiply + add``, except that a dose which would leave [lower, upper] stays as it is."""

    add: float = 0.0
    multiply: float = 1.0
    lower: float = -inf
    upper: float = inf

    def __post_init__(self) -> None:
        if not (isfinite(self.add) and 0 < self.multiply < inf and self.lower < self.upper):
            raise OptionError("A shift needs a finite `add`, a positive `multiply`, and `lower` below `upper`.")

    def apply(self, dose: Any) -> Any:
        # Stopping doses at the limit would pile them on one value, where no density ratio exists.
        shifted = dose * self.multiply + self.add
        return np.where((shifted >= self.lower) & (shifted <= self.upper), shifted, dose)

    def __str__(self) -> str:
        return (
            "dose" + (f" x {self.multiply:g}" if self.multiply != 1 else "") + (f" {self.add:+g}" if self.add else "")
        )


Policy = Static | Dynamic | Stochastic | Natural | Modified | Shift


def _name(rule: object, otherwise: str) -> str:
    name = getattr(rule, "__name__", otherwise)
    return otherwise if name == "<lambda>" else name
