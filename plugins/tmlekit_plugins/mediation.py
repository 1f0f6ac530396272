"""The natural direct and indirect effects, which split the average effect at E[Y(1, M(0))]."""

from typing import Any, ClassVar

import tmlekit as tk
from tmlekit_plugins.estimands import AgainstReference


class ThroughMediators(AgainstReference):
    """An effect that needs the ``mediators`` of ``fit``."""

    excused: ClassVar[dict[str, str]] = dict.fromkeys(
        ["influence_is_the_derivative", "survives_saving"], "it needs mediators"
    )


class DirectEffect(ThroughMediators):
    """The natural direct effect, E[Y(1, M(0))] - E[Y(0)]: that of treating, with the mediators kept as if untreated."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        return planner.mean(tk.CrossWorld(level, mediators_under=reference)) - planner.mean(tk.Static(reference))


class IndirectEffect(ThroughMediators):
    """The natural indirect effect, E[Y(1)] - E[Y(1, M(0))]: that of the change in the mediators alone."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        return planner.mean(tk.Static(level)) - planner.mean(tk.CrossWorld(level, mediators_under=reference))


class ShareMediated(ThroughMediators):
    """The natural indirect effect over the average effect. It means little unless the latter is clearly not 0."""

    def compare(self, planner: tk.Planner, level: Any, reference: Any) -> tk.Formula:
        total = planner.mean(tk.Static(level)) - planner.mean(tk.Static(reference))
        return IndirectEffect().compare(planner, level, reference) / total


ESTIMANDS: tk.Factories = {"nde": DirectEffect, "nie": IndirectEffect, "share_mediated": ShareMediated}
