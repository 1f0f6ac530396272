"""The change in an outcome between two periods. Its effect among the treated is a difference in differences."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import tmlekit as tk

NAME = __name__.rpartition(".")[2]  # under which a sample keeps both periods


@tk.hookimpl
def tmlekit_layouts() -> tk.Factories:
    from .layout import Change

    return {"change": Change}


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .layout import Change

    return {"Change": Change}


@tk.hookimpl
def tmlekit_forms() -> Iterable[tk.Flag]:
    return [tk.Flag("before", "COLUMN", f"{__name__}.layout:Change", role="outcome")]


@tk.hookimpl
def tmlekit_near_misses() -> Mapping[str, str]:
    return dict.fromkeys(
        ["did", "drdid", "diff in diff", "difference in differences", "change score"],
        'For a difference in differences, use outcome=tk.Change("after", before="before"), or --before at the command '
        'line, with the estimand "att".',
    )


@tk.hookimpl
def tmlekit_findings(result: tk.Record) -> Iterable[tk.Finding] | None:
    if NAME not in result.nuisance.sample.details:
        return None
    from .report import findings

    return findings(result.nuisance.fits[0])


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if NAME not in result.nuisance.sample.details:
        return None
    from .report import section

    return [section(result)]
