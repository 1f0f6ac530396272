"""Rates from counts and person-time. Under a policy, the rate is the mean count over the mean time at risk."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import tmlekit as tk

NAME = __name__.rpartition(".")[2]  # under which a sample keeps the words for its rates


@tk.hookimpl
def tmlekit_layouts() -> tk.Factories:
    from .layout import Rate

    return {"rate": Rate}


@tk.hookimpl
def tmlekit_exports() -> tk.Factories:
    from .layout import Rate

    return {"Rate": Rate}


@tk.hookimpl
def tmlekit_forms() -> Iterable[tk.Flag]:
    rate = f"{__name__}.layout:Rate"
    return [
        tk.Flag("person_time", "COLUMN", rate, role="outcome", option="time"),
        tk.Flag("per", "NUMBER", rate, role="outcome"),
    ]


@tk.hookimpl
def tmlekit_near_misses() -> Mapping[str, str]:
    return dict.fromkeys(
        ["irr", "ird", "rate", "rate ratio", "rate difference", "incidence rate", "incidence rate ratio", "poisson"],
        'For rates, use outcome=tk.Rate("count", time="years"), or --person-time at the command line. The estimands '
        '"ate" and "rr" are then the difference and the ratio of rates.',
    )


@tk.hookimpl
def tmlekit_sections(result: tk.Record) -> Iterable[tk.Section] | None:
    if NAME not in result.nuisance.sample.details:
        return None
    from .report import section

    return [section(result)]
