"""Who gains: an effect for each row, and the rules for treatment that are learned from those effects."""

from __future__ import annotations

from collections.abc import Iterable

import tmlekit as tk


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .calibration import Calibration
    from .effects import Effects, fit_effects
    from .learned import Learned
    from .report import effects_summary, shown_rules

    return {own.__name__: own for own in (Calibration, Effects, Learned, fit_effects, effects_summary, shown_rules)}


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if not result.rules:
        return None
    from .report import rules_section

    return [rules_section(result)]
