"""Effects in a target population, of which a second table holds only the covariates W.

With Q the study's outcome model, H its usual clever covariate, and r the target's density of W over the study's,

    mean = E_target[Q(W)]        influence = r H (Y - Q) in the study,  Q(W) - mean in the target.

The target's rows join the table with no sampling weight, so every model predicts for them and none learns from them.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import tmlekit as tk

NAME = __name__.rpartition(".")[2]  # under which the predictions keep the comparison of the two tables


@tk.hookimpl
def tmlekit_layouts() -> tk.Factories:
    from .layout import Transport

    return {"transport": Transport}


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .layout import Transport

    return {"Transport": Transport}


@tk.hookimpl
def tmlekit_forms() -> Iterable[tk.Flag]:
    return [tk.Flag("target", "FILE", f"{__name__}.layout:Transport")]


@tk.hookimpl
def tmlekit_near_misses() -> Mapping[str, str]:
    words = ["tate", "pate", "transportability", "generalisability", "generalizability"]
    return dict.fromkeys(words, "For effects in another population, pass design=tk.Transport(target).")


@tk.hookimpl
def tmlekit_findings(result: tk.Record) -> Iterable[tk.Finding] | None:
    if NAME not in result.nuisance.fits[0].predictions.details:
        return None
    from .report import unlike_the_study

    return unlike_the_study(result)


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if NAME not in result.nuisance.fits[0].predictions.details:
        return None
    from .report import section

    return [section(result)]
