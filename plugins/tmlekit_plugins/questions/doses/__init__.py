"""The mean outcome if everybody were given one dose, and the curve of those means."""

from __future__ import annotations

from collections.abc import Iterable

import tmlekit as tk

NAME = __name__.rpartition(".")[2]  # under which a curve keeps its details


@tk.hookimpl
def tmlekit_estimands() -> tk.Factories:
    from .curve import Dose, DoseResponse

    return {"dose": Dose, "dose_response": DoseResponse}


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .curve import Dose, DoseResponse

    return {"Dose": Dose, "DoseResponse": DoseResponse}


@tk.hookimpl
def tmlekit_near_misses() -> dict[str, str]:
    return dict.fromkeys(["curve", "adrf"], "For the mean at each dose, ask for the estimand 'dose_response'.")


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    plan = result.inference.plan
    if not plan.details_of(NAME) and not any(by_step[0].kind == "dose" for by_step in plan.assignments):
        return None
    from .report import section

    return [section(result)]
