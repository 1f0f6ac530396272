"""How an effect varies with baseline covariates: its best fit on a formula of them."""

from __future__ import annotations

from collections.abc import Iterable

import tmlekit as tk

NAME = __name__.rpartition(".")[2]  # under which a family of coefficients keeps its profiles


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .estimand import Projection
    from .report import fitted, plot

    return {"Projection": Projection, "projection": fitted, "plot_projection": plot}


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if not result.inference.plan.details_of(NAME):
        return None
    from .report import section

    return [section(result)]


@tk.hookimpl
def tmlekit_forms() -> Iterable[tk.ShortForm]:
    yield tk.ShortForm("projection", f"{__name__}.estimand:Projection", ("formula",))
