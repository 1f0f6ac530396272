"""Adjusts for sites, and other covariates with too many levels to learn an effect for each.

No model can learn a site's effect from a few rows, and a held-out site has none. But given the share of a site that
was treated, which of its rows were treated no longer depends on the site's own tendency to treat. So the models see
that share in place of the site (Mundlak's device), and the site is the unit of the folds and of the variance.
Likewise, given how many of each arm were observed, which rows those were does not depend on the site.
"""

from __future__ import annotations

from collections.abc import Iterable

import tmlekit as tk

NAME = __name__.rpartition(".")[2]  # under which a sample keeps its sites


@tk.hookimpl
def tmlekit_layouts() -> tk.Factories:
    from .layout import Sites

    return {"sites": Sites}


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if NAME not in result.nuisance.sample.details:
        return None
    from .report import section

    return [section(result.nuisance.sample)]


@tk.hookimpl
def tmlekit_forms() -> Iterable[tk.Flag]:
    yield tk.Flag("sites", "COLUMNS", f"{__name__}.layout:Sites", role="argument", option="columns")
