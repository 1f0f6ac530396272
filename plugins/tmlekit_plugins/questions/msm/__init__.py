"""Marginal structural models: a few coefficients that sum up the means of many policies."""

from __future__ import annotations

from collections.abc import Iterable

import tmlekit as tk

NAME = __name__.rpartition(".")[2]  # under which a family of coefficients keeps its formula and cells


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .estimand import MSM
    from .report import fitted

    return {"MSM": MSM, "working_model": fitted}


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if not result.inference.plan.details_of(NAME):
        return None
    from .report import section

    return [section(result)]


@tk.hookimpl
def tmlekit_forms() -> Iterable[tk.ShortForm]:
    yield tk.ShortForm("msm", f"{__name__}.estimand:MSM", ("formula",))
