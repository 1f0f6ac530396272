"""An outcome at the last of several visits, which the earlier visits inform for those who dropped out.

Each earlier visit is a step without treatment, whose outcome is a covariate of the later steps.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import tmlekit as tk

NAME = __name__.rpartition(".")[2]  # under which a sample keeps the names of its visits


@tk.hookimpl
def tmlekit_layouts() -> tk.Factories:
    from .layout import LastVisit

    return {"last_visit": LastVisit}


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .layout import LastVisit

    return {"LastVisit": LastVisit}


@tk.hookimpl
def tmlekit_forms() -> Iterable[tk.Flag]:
    return [tk.Flag("earlier", "COLUMNS", f"{__name__}.layout:LastVisit", role="outcome")]


@tk.hookimpl
def tmlekit_near_misses() -> Mapping[str, str]:
    advice = 'For dropout, use outcome=tk.LastVisit("week12", earlier=["week4", "week8"]), or --earlier.'
    return dict.fromkeys(["mmrm", "locf", "dropout"], advice)


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if NAME not in result.nuisance.sample.details:
        return None
    from .report import section

    return [section(result.nuisance.sample)]
