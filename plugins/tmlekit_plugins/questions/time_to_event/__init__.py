"""A time to an event, reduced to the engine's one-step problem.

``layout`` reads the outcome. ``risk_sets`` counts who is at risk, ``model`` fits one hazard, ``cells`` cuts time for
the integrals, ``curves`` gives each row's predicted risks and unbiased outcomes, and ``cohort`` runs them in turn.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import tmlekit as tk

NAME = __name__.rpartition(".")[2]  # under which a sample and its predictions keep their details


@tk.hookimpl
def tmlekit_layouts() -> tk.Factories:
    from .layout import TimeToEvent

    return {"time_to_event": TimeToEvent}


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .layout import TimeToEvent

    return {"TimeToEvent": TimeToEvent}


@tk.hookimpl
def tmlekit_findings(result: tk.Record) -> Iterable[tk.Finding] | None:
    if NAME not in result.nuisance.sample.details:
        return None
    from .findings import follow_up_problems

    return follow_up_problems(result.nuisance.fits[0], result.tracks)


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if NAME not in result.nuisance.sample.details:
        return None
    from .report import section

    return [section(result)]


@tk.hookimpl
def tmlekit_forms() -> Iterable[tk.Flag | tk.Rewording]:
    from .forms import FORMS

    return FORMS


@tk.hookimpl
def tmlekit_json(finished: tk.Finished) -> dict[str, Any] | None:
    from .forms import coding_of

    sample = finished.result.nuisance.sample
    return {"data": coding_of(sample)} if NAME in sample.details else None
