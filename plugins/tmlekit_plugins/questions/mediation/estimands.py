"""The natural direct and indirect effects, which split the average effect at E[Y(1, M(0))]."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import tmlekit as tk


@dataclass(frozen=True)
class CrossWorld:
    """Give everybody one level a, while the mediators take the values that another level b would give them.

    Its mean is E[Y(a, M(b))], of which natural direct and indirect effects are made. ``fit`` needs ``mediators``.
    """

    level: tk.TreatmentLevel
    """The level a, which acts on the outcome directly."""
    _: KW_ONLY
    mediators_under: tk.TreatmentLevel
    """The level b, which acts on the mediators."""

    def __post_init__(self) -> None:
        if callable(self.level) or callable(self.mediators_under):
            raise tk.OptionError("tk.CrossWorld takes two levels of the treatment, and no rule.")

    def assign(self, decision: tk.Decision) -> tk.Assignment:
        if not decision.is_repeated:
            raise tk.OptionError(
                "Direct and indirect effects need `mediators`: the columns through which the treatment acts."
            )
        before_mediators = decision.give(self.mediators_under)
        if decision.treatment.code(self.level) == decision.treatment.code(self.mediators_under):
            return before_mediators
        return replace(before_mediators, again=self._after_mediators)

    def _after_mediators(self, decision: tk.Decision) -> tk.Assignment:
        """Every row's mediators are needed, in proportion to how likely they make the level b."""
        other_level = int(decision.treatment.code(self.mediators_under))
        return replace(decision.give(self.level), find_entering=partial(_chance_given_mediators, other_level))

    def __str__(self) -> str:
        return f"{self.level}, mediators under {self.mediators_under}"


def _chance_given_mediators(level: int, models: tk.Models, step: int) -> tk.Floats:
    """P(level | M, W)."""
    chances: tk.Floats = models.predictions.propensities[step][level]
    return chances


class ThroughMediators(tk.AgainstReference):
    """An effect that needs the ``mediators`` of ``fit``."""

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], m=[0, 1, 2], y=[0, 1])
        return table, {
            "outcome": "y",
            "treatment": "a",
            "covariates": ["w"],
            "design": {"name": "mediation", "mediators": ["m"]},
        }


class DirectEffect(ThroughMediators):
    """The natural direct effect, E[Y(1, M(0))] - E[Y(0)]: that of treating, with the mediators kept as if untreated."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        return planner.mean(CrossWorld(level, mediators_under=reference)) - planner.mean(tk.Static(reference))


class IndirectEffect(ThroughMediators):
    """The natural indirect effect, E[Y(1)] - E[Y(1, M(0))]: that of the change in the mediators alone."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        return planner.mean(tk.Static(level)) - planner.mean(CrossWorld(level, mediators_under=reference))


class ShareMediated(ThroughMediators):
    """The natural indirect effect over the average effect. It means little unless the latter is clearly not 0."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        total = planner.mean(tk.Static(level)) - planner.mean(tk.Static(reference))
        return (IndirectEffect().compare(planner, level, reference) / total).in_unit("%")
