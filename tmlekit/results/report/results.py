"""The report of a result, and its display in a notebook."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from itertools import chain

import pandas as pd

from tmlekit._base.errors import TmlekitError
from tmlekit._base.findings import shown, texts
from tmlekit.results.gaps import gaps_section
from tmlekit.results.html.page import (
    html_contents,
    html_fragment,
    html_page,
    html_paragraph,
    html_section,
    html_table,
)
from tmlekit.results.provenance import versions
from tmlekit.results.record import Record
from tmlekit.results.report import diagnostics, estimates, headline, prose
from tmlekit.results.report.balance import Balance
from tmlekit.results.report.balance import section as balance_section
from tmlekit.results.report.methods import methods
from tmlekit.results.report.sections import laid_out
from tmlekit.results.report.wording import Wording
from tmlekit.results.sections import omitted
from tmlekit.results.summary import component_name, heading, notes
from tmlekit.results.tables.baseline import baseline_table

MOST_OPEN_LINES = 40  # of the baseline table; a longer one is folded
PARTS_BY_CONCERN = {
    "overlap": "Overlap and weights",
    "balance": "Covariate balance",
    "confounding": "Unmeasured confounding",
}


def report(wording: Wording, title: str | None) -> str:
    """The whole page."""
    opening, sections = parts(wording)
    return html_page(
        title or prose.title(wording.record),
        *opening,
        html_contents(sections),
        *(html_section(name, *blocks) for name, blocks in sections.items()),
    )


def parts(wording: Wording) -> tuple[list[str], dict[str, Iterable[str]]]:
    """The blocks that open the report, and those of each section, by its title."""
    record, result, balance = wording.record, wording.shown, Balance(wording)
    added = [section for section in (*record.sections, gaps_section(record, wording.include_rows)) if section.blocks]
    sections: dict[str, Iterable[str]] = {
        "Estimates": estimates.section(wording),
        **{section.title: () for section in added if section.title != "Estimates"},
        "Baseline characteristics": _baseline(wording),
        "Overlap and weights": diagnostics.overlap(wording),
        "Covariate balance": balance_section(balance),
        "Models": diagnostics.models(wording),
        "Targeting": diagnostics.targeting(wording),
        "Stability": diagnostics.stability(wording),
        "Influence of single rows": diagnostics.influence(result, wording.include_rows),
        "Unmeasured confounding": diagnostics.confounding(wording),
        "Methods": [html_paragraph(methods(record, wording.include_rows))],
        "Record": _record(record, wording.include_rows),
    }
    for concern in omitted(record.sections):
        del sections[PARTS_BY_CONCERN[concern]]
    for section in added:  # one with the title of another part joins it
        sections[section.title] = chain(sections[section.title], laid_out(wording, section))
    opening: list[str] = [
        html_paragraph(heading(record), "note"),
        *headline.findings(wording),
        *estimates.leading_curves(wording),
        headline.verdicts(wording, balance),
        *_warnings(result),
        *(html_paragraph(text, "note") for text in texts(result.findings, "note", wording.include_rows)),
        html_paragraph(prose.assumptions(record), "note"),
    ]
    return opening, {name: _until_refused(blocks) for name, blocks in sections.items()}


def notebook(result: Record) -> str:
    remarks = (html_paragraph(note, "note") for note in notes(result))
    wording, added = Wording(result, include_rows=True), []
    for section in result.sections:
        added += [html_paragraph(shown(text, include_rows=True)) for text in section.headline]
        if section.blocks:
            added.append(html_section(section.title, *laid_out(wording, section), folded=True))
    return html_fragment(html_paragraph(heading(result)), estimates.table(result), *added, *_warnings(result), *remarks)


def _warnings(result: Record) -> list[str]:
    return [html_paragraph(f"Warning: {text}", "warning") for text in result.warnings]


def _until_refused(blocks: Iterable[str]) -> Iterator[str]:
    """A part that does not apply to this result gives way to the reason."""
    try:
        yield from blocks
    except TmlekitError as error:
        yield html_paragraph(f"Not shown: {error}", "note")


def _baseline(wording: Wording) -> Iterator[str]:
    table = baseline_table(wording.record, wording.include_rows)
    if table.empty:
        yield html_paragraph("There are no baseline covariates.")
        return
    block = html_table(table, table.attrs["note"])
    yield block if len(table) <= MOST_OPEN_LINES else html_section(f"All {len(table):,} lines", block, folded=True)


def _record(result: Record, include_rows: bool) -> Iterator[str]:
    facts = {
        "Data fingerprint (SHA-256)": " ".join(result.fingerprint[start : start + 16] for start in range(0, 64, 16)),
        "Seed": str(result.settings["seed"]),
        "Software": ", ".join(f"{name} {version}" for name, version in versions(result.nuisance).items()),
        "Plugins": ", ".join(f"{name} {version}" for name, version in result.plugins.items()),
        "Row-level data": "Included" if include_rows else "None in this report",
    }
    if (repeats := len(result.nuisance.fits)) > 1:
        facts["Diagnostics"] = (
            f"From the first of {repeats} {'imputations' if result.nuisance.imputations > 1 else 'splits'}"
        )
    yield html_table(pd.DataFrame(facts.items(), columns=["Item", "Value"]))
    settings = {
        name: json.dumps(_without_contents(value), ensure_ascii=False) for name, value in result.settings.items()
    }
    yield html_section(
        "All settings", html_table(pd.DataFrame(settings.items(), columns=["Option", "Value"])), folded=True
    )
    names = ", ".join(map(str, result.nuisance.sample.roles.all_covariates))
    yield html_section("All covariates", html_paragraph(names or "None"), folded=True)


def _without_contents(setting: object) -> object:
    """An object's repr may spell out data that it holds, such as known propensities."""
    if isinstance(setting, dict):
        return {name: _without_contents(value) for name, value in setting.items()}
    if isinstance(setting, list):
        return [_without_contents(value) for value in setting] if len(setting) <= 30 else f"{len(setting):,} values"
    is_long_repr = isinstance(setting, str) and "(" in setting and ("[" in setting or "\n" in setting)
    return component_name(setting) if is_long_repr else setting
