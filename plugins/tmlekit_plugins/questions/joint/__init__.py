"""Several exposures at once, as one treatment whose levels are their combinations."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import tmlekit as tk

NAME = __name__.rpartition(".")[2]  # under which a sample keeps its exposures' levels


@tk.hookimpl
def tmlekit_layouts() -> tk.Factories:
    from .layout import Joint

    return {"joint": Joint}


@tk.hookimpl
def tmlekit_estimands() -> tk.Factories:
    from .estimands import Interaction, OwnEffect

    return {"interaction": Interaction, "own_effect": OwnEffect}


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .layout import Joint

    return {"Joint": Joint}


@tk.hookimpl
def tmlekit_near_misses() -> Mapping[str, str]:
    sentence = 'For two exposures together, pass treatment=tk.Joint([...]) and ask for "interaction".'
    return dict.fromkeys(["reri", "synergy", "factorial", "main effect"], sentence)


@tk.hookimpl
def tmlekit_findings(result: tk.Record) -> Iterable[tk.Finding] | None:
    if NAME not in result.nuisance.sample.details:
        return None
    from .report import absent_combinations

    return absent_combinations(result.nuisance.sample)


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if NAME not in result.nuisance.sample.details:
        return None
    from .report import section

    return [section(result)]
