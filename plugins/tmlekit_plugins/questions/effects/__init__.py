"""Who gains: an effect for each row, and the rules for treatment that are learned from those effects."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import tmlekit as tk

NAME = __name__.rpartition(".")[2]  # under which the predictions keep the held-out effects


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .calibration import Calibration
    from .effects import Effects, fit_effects
    from .learned import Learned

    return {own.__name__: own for own in (Calibration, Effects, Learned, fit_effects)}


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if not result.rules:
        return None
    from .report import rules_section

    return [rules_section(result)]


@tk.hookimpl
def tmlekit_forms() -> Iterable[tk.Flag | tk.ShortForm]:
    from .forms import FORMS

    return FORMS


@tk.hookimpl
def tmlekit_answer(prepared: tk.PreparedAnalysis) -> Iterable[tk.Answer]:
    from .forms import answers

    return answers(prepared)


@tk.hookimpl
def tmlekit_json(finished: tk.Finished) -> dict[str, Any]:
    from .report import shown_rules

    rules = shown_rules(finished.result, finished.include_rows) if finished.result.rules else {}
    return {"rules": {name: table.to_dict("records") for name, table in rules.items()}, "conditional_effects": None}
