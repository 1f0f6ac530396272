"""Natural direct and indirect effects, as two steps: the treatment, and then the mediators with that treatment again.

For E[Y(a, M(b))], the second step regresses Y on (W, M, A) and predicts at a. The first regresses that prediction on
(W, A) and predicts at b. Their clever covariates are

    second: 1{A = a} P(b | M, W) / (g(b | W) P(a | M, W))        first: 1{A = b} / g(b | W)

so no density of the mediators is needed, whatever their number and type.
"""

from __future__ import annotations

from collections.abc import Iterable

import tmlekit as tk

NAME = __name__.rpartition(".")[2]  # under which a sample keeps its mediators


@tk.hookimpl
def tmlekit_layouts() -> tk.Factories:
    from .layout import Mediation

    return {"mediation": Mediation}


@tk.hookimpl
def tmlekit_estimands() -> tk.Factories:
    from .estimands import DirectEffect, IndirectEffect, ShareMediated

    return {"nde": DirectEffect, "nie": IndirectEffect, "share_mediated": ShareMediated}


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .estimands import CrossWorld

    return {"CrossWorld": CrossWorld}


@tk.hookimpl
def tmlekit_findings(result: tk.Record) -> Iterable[tk.Finding] | None:
    if NAME not in result.nuisance.sample.details:
        return None
    from .report import ignored_mediators

    return ignored_mediators(result.nuisance.fits[0])


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if NAME not in result.nuisance.sample.details:
        return None
    from .report import section

    return [section(result)]


@tk.hookimpl
def tmlekit_forms() -> Iterable[tk.Flag | tk.ShortForm]:
    yield tk.Flag("mediators", "COLUMNS", f"{__name__}.layout:Mediation")
    yield tk.ShortForm("cross_world", f"{__name__}.estimands:CrossWorld", ("level", "mediators_under"))
