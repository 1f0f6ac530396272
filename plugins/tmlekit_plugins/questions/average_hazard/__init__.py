"""The ratio of average hazards (Uno and Horiguchi): events per unit of time free of them, up to a horizon."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import tmlekit as tk


@tk.hookimpl
def tmlekit_estimands() -> tk.Factories:
    from .estimand import AverageHazardRatio

    return {"average_hazard_ratio": AverageHazardRatio}


@tk.hookimpl
def tmlekit_near_misses() -> Mapping[str, str]:
    advice = (
        "In place of Cox's hazard ratio, use 'average_hazard_ratio', which equals it if both hazards are constant and "
        "keeps its meaning if they are not proportional."
    )
    return dict.fromkeys(["hr", "ahr", "hazard", "hazard_ratio", "cox"], advice)


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if not result.nuisance.sample.roles.survival:
        return None
    from .estimand import sections

    return sections(result)
