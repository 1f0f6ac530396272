"""The effect among compliers: what an instrument does to the outcome, over what it does to taking the treatment."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import tmlekit as tk

TAKE_UP = "take-up of "  # starts the name of the outcome that the estimand adds


@tk.hookimpl
def tmlekit_estimands() -> tk.Factories:
    from .estimand import Compliers

    return {"compliers": Compliers}


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .estimand import Compliers

    return {"Compliers": Compliers}


@tk.hookimpl
def tmlekit_forms() -> Iterable[tk.Flag]:
    return [tk.Flag("took", "COLUMN", f"{__name__}.estimand:Compliers", role="estimands")]


@tk.hookimpl
def tmlekit_near_misses() -> Mapping[str, str]:
    words = ["late", "cace", "iv", "2sls", "tsls", "instrument", "instrumental variable", "complier effect"]
    return dict.fromkeys(
        words,
        'For the effect among compliers, use tk.Compliers("took"), or --took at the command line, with the instrument '
        "or the arm assigned as the treatment.",
    )


@tk.hookimpl
def tmlekit_findings(result: tk.Record) -> Iterable[tk.Finding] | None:
    if not _is_asked(result):
        return None
    from .report import findings

    return findings(result)


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if not _is_asked(result):
        return None
    from .report import section

    return [section(result)]


def _is_asked(result: tk.Record) -> bool:
    return any(TAKE_UP in endpoint.measure for endpoint in result.inference.plan.endpoints)
