"""A contrast of two arms, with each arm's missing outcomes shifted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import tmlekit as tk

from .shifting import ShiftedMean


@dataclass(frozen=True, eq=False)
class ShiftedContrast:
    """An estimand that compares two policies' means."""

    result: tk.Record
    label: str

    def __post_init__(self) -> None:
        plan, sample = self.result.inference.plan, self.result.nuisance.sample
        keys = [plan.means[position] for position in self.positions]
        if sample.times is not None:
            raise tk.OptionError(
                "A tipping point needs outcomes that are missing, and a time to an event has censored times. "
                "Give the outcome in steps, as a list of columns."
            )
        if not sample.lost:
            raise tk.OptionError("No outcome is missing, so there is no tipping point.")
        is_plain = all(
            plan.populations[key.population].basis is None
            and plan.endpoints[key.endpoint].follow_up is None
            and not plan.assignments[key.policy][-1].admits_everybody
            for key in keys
        )
        if not (is_plain and len(keys) == len({key.policy for key in keys}) == 2 and self.formula.is_contrast):
            raise tk.OptionError(
                f"A tipping point is for a difference or ratio of the outcome's means under two policies, such as "
                f'"ate" or "rr", which {self.label!r} is not.'
            )
        if np.isnan(self.result[self.label].std_error) or not self.result.inference.repeats[0].means[0].predictions:
            raise tk.OptionError(f"A tipping point needs an interval for {self.label!r}, and an outcome model.")

    @cached_property
    def formula(self) -> tk.Formula:
        return self.result.quantity(self.label).formula

    @cached_property
    def positions(self) -> list[int]:
        """Of the two means, in the plan."""
        return list(dict.fromkeys(self.formula.means()))

    @property
    def arms(self) -> list[str]:
        plan, roles = self.result.inference.plan, self.result.nuisance.sample.roles
        policies = [plan.means[position].policy for position in self.positions]
        are_levels = len(roles.treatments) == 1 and all(
            plan.assignments[p][0].fixed_level is not None for p in policies
        )
        return [f"{roles.treatments[0]} = {plan.policies[p]}" if are_levels else plan.policies[p] for p in policies]

    def at(self, shifts: Sequence[float]) -> tk.Floats:
        """The estimate and the ends of its interval, with a shift for each arm.

        The reported interval moves with the estimate, and its margins grow as the influence values do.
        """
        (value, spread), (unshifted, unshifted_spread) = self._value_and_spread(shifts), self._unshifted
        found = self.result[self.label]
        reported = np.array([found.estimate, *found.ci])
        with np.errstate(all="ignore"):
            reported = np.log(reported) if found.log_scale else reported
            moved = reported[0] + value - unshifted + (reported - reported[0]) * spread / unshifted_spread
        return np.asarray(np.exp(moved) if found.log_scale else moved)

    @cached_property
    def _unshifted(self) -> tuple[float, float]:
        return self._value_and_spread((0.0, 0.0))

    def _value_and_spread(self, shifts: Sequence[float]) -> tuple[float, float]:
        """Averaged over the splits and imputations."""
        values, variances = [], []
        for fit, repeat in zip(self.result.nuisance.fits, self.result.inference.repeats, strict=True):
            means, influences = np.array([mean.value for mean in repeat.means]), []
            for position, shift in zip(self.positions, shifts, strict=True):
                mean = repeat.means[position]
                shifted = ShiftedMean(repeat.tracks[position], mean, fit.predictions)
                change, influence = shifted.change(shift) if shift else (0.0, 0.0)
                means[position] += change
                influences.append(mean.influence + influence)
            with np.errstate(all="ignore"):
                value, gradient = self.formula.evaluate(means)
            units = tk.Units(fit.sample.size, fit.sample.clusters, fit.sample.strata)
            values.append(value)
            variances.append(units.covariance_of_mean((gradient[self.positions] @ np.array(influences))[:, None]))
        return float(np.mean(values)), float(np.sqrt(np.mean(variances)))
