"""The mean outcome if everybody were given one dose, and the curve of those means."""

from __future__ import annotations

from collections.abc import Iterator

import tmlekit as tk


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
def tmlekit_sections(result: tk.Record) -> Iterator[tk.Section]:
    if any(by_step[0].kind == "dose" for by_step in result.inference.plan.assignments):
        weights = (
            "For each fixed dose, the rows with the nearest doses were weighted by the inverse of their chance of such "
            f"a dose, from models of its mean and spread by {result.descriptions['treatment']}."
        )
        yield tk.Section("Doses", methods=[weights])
