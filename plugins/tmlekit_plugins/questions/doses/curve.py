"""The mean outcome if everybody were given one dose, as a curve over the doses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import floor, isfinite, log10
from numbers import Real
from typing import Any

import numpy as np

import tmlekit as tk

from . import NAME
from .model import window_ratio
from .window import window_around

QUANTILES = (0.1, 0.175, 0.25, 0.375, 0.5, 0.625, 0.75, 0.825, 0.9)
MOST_DOSES = 200


@dataclass(frozen=True)
class Dose:
    """Give everybody the same dose. As an estimand, it is one point of a ``tk.DoseResponse``."""

    dose: float
    """In the treatment's own units."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "dose", _number(self.dose, "tk.Dose"))

    @staticmethod
    def example_options() -> dict[str, float]:
        return {"dose": 1.0}

    def assign(self, decision: tk.Decision) -> tk.Assignment:
        actual = decision.received
        if decision.treatment.levels is not None:
            return decision.give(self.dose)
        if decision.count > 1:
            raise tk.OptionError(
                f"The policy {decision.name!r} needs one treatment. For doses over time, use tk.Shift."
            )
        if (window := window_around(self.dose, actual)) is None:
            low, high = np.quantile(actual, [0.1, 0.9])
            raise tk.DataError(
                f"Too few rows have doses close to {self.dose:g} on both sides, so its mean would be an extrapolation. "
                f"Four in five doses lie between {low:g} and {high:g}; tk.DoseResponse() chooses supported ones."
            )
        # The first branch is the dose received, at which a row in the window is compared with its outcome.
        return tk.Assignment(
            "dose",
            values=np.array([actual, np.full(len(actual), self.dose)]),
            probabilities=np.array([[0.0], [1.0]]),
            received=np.array([window, np.zeros_like(window)]),
            follows=window,
            find_ratio=partial(window_ratio, window),
        )

    def __str__(self) -> str:
        return f"dose {_text(self.dose)}"


@dataclass(frozen=True)
class DoseResponse:
    """The dose-response curve: for each dose d, the mean outcome E[Y(d)] if everybody were given it.

    The outcome model's mean prediction at d is corrected by the errors of the rows whose dose was near d, each
    weighted by 1 over its chance of such a dose (after Colangelo and Lee, 2020). ``result.curve`` gives the curve.
    """

    doses: Sequence[float] | None = None
    """By default the quartiles and six more quantiles, from 10% to 90%; or each level, if the treatment has levels."""
    reference: float | None = None
    """Give each mean less the mean at this dose."""

    def __post_init__(self) -> None:
        if self.reference is not None:
            object.__setattr__(self, "reference", _number(self.reference, "`reference`"))
        if self.doses is not None:
            if np.ndim(self.doses) != 1 or not 0 < len(self.doses) <= MOST_DOSES:
                raise tk.OptionError(f"`doses` must be a list of 1 to {MOST_DOSES} numbers. For one dose, use tk.Dose.")
            object.__setattr__(self, "doses", tuple(sorted({_number(dose, "`doses`") for dose in self.doses})))

    def plan(self, planner: tk.Planner) -> tk.Family:
        sample = planner.sample
        levels, (name, *later) = sample.treatment.levels, sample.roles.treatments
        if later:
            raise tk.OptionError("A dose-response curve needs one treatment. For doses over time, use tk.Shift.")
        if any(isinstance(level, str) for level in levels or ()):
            raise tk.DataError(f"A dose-response curve needs numbers, but {name!r} holds text. Ask for 'mean' instead.")

        def mean_at(dose: float) -> tk.Formula:
            return planner.mean(Dose(dose) if levels is None else tk.Static(levels[int(sample.treatment.code(dose))]))

        doses = self.doses or sorted(map(float, levels or _supported_quantiles(np.asarray(sample.received[0]))))
        means = {_text(dose): mean_at(dose) for dose in doses}
        if self.reference is not None:
            means = {text: mean - mean_at(self.reference) for text, mean in means.items()}
        return tk.Family(means, str(name), doses, details={NAME: {"reference": self.reference}})


def _supported_quantiles(received: tk.Floats) -> set[float]:
    """Doses that somebody received, rounded unless others share them, and not at the edge of a gap."""
    low, high = np.quantile(received, [QUANTILES[0], QUANTILES[-1]])
    decimals = 2 - floor(log10(high - low or 1))
    quantiles = np.quantile(received, QUANTILES, method="inverted_cdf").tolist()
    doses = {dose if np.count_nonzero(received == dose) > 1 else round(dose, decimals) + 0.0 for dose in quantiles}
    if supported := {dose for dose in doses if window_around(dose, received) is not None}:
        return supported
    raise tk.DataError(
        "Too few rows have similar doses for a curve. Ask for a tk.Shift, or group the doses into levels."
    )


def _number(value: Any, option: str) -> float:
    if not isinstance(value, Real) or not isfinite(value):
        raise tk.OptionError(f"{option} takes finite numbers, not {value!r}.")
    return float(value)


def _text(dose: float) -> str:
    return repr(dose).removesuffix(".0")
