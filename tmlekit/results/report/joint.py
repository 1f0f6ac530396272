"""The report of several analyses of the same rows, and their display in a notebook."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from tmlekit._base.errors import OptionError, did_you_mean
from tmlekit._base.findings import shown, texts
from tmlekit._base.formats import in_words
from tmlekit.inference.multiplicity import Adjustment
from tmlekit.results.figures import draw
from tmlekit.results.html.page import html_contents, html_fragment, html_page, html_paragraph, html_section, html_table
from tmlekit.results.joint import JointRecord, joined
from tmlekit.results.joint_summary import caption, joint_notes, tables
from tmlekit.results.report.layout import worded
from tmlekit.results.report.results import parts
from tmlekit.results.report.sections import laid_out
from tmlekit.results.report.wording import IN_UNITS, Wording, in_units
from tmlekit.results.sections import SectionFigure, Series
from tmlekit.results.summary import cells

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def wordings(
    joint: JointRecord, include_rows: bool, unit: str | Mapping[str, str] | None, names: Mapping[Any, str]
) -> dict[str, Wording]:
    units = unit if isinstance(unit, Mapping) else dict.fromkeys(joint.results, unit)
    for name in units.keys() - joint.results.keys():
        raise OptionError(f"`unit` has {name!r}, which labels no outcome. {did_you_mean(name, joint.results)}")
    return {
        name: Wording(record, include_rows, unit=units.get(name), names=names) for name, record in joint.results.items()
    }


def report(
    joint: JointRecord, wording: Mapping[str, Wording], title: str | None, simultaneous: bool, adjust: Adjustment
) -> str:
    """The whole page."""
    first = next(iter(wording.values()))
    headlines = [shown(text, first.include_rows) for section in joint.sections for text in section.headline]
    methods = [shown(text, first.include_rows) for section in joint.sections for text in section.methods]
    sections = [(section.title, list(laid_out(first, section))) for section in joint.sections if section.blocks]
    for name, own in wording.items():
        opening, folded = parts(own)
        alone = html_paragraph("Here it is taken alone: no interval or p-value allows for the others.", "note")
        blocks = [html_section(heading, *blocks, folded=True) for heading, blocks in folded.items()]
        sections.append((joined(str(len(sections) + 1), name), [alone, *opening, *blocks]))
    treatments = in_words([str(name) for name in joint.first.nuisance.sample.roles.treatments])
    family = in_words([name for name in joint.results if name not in joint.apart])
    return html_page(
        title or f"The effect of {treatments} on {family}",
        *(html_paragraph(text, "lead") for text in headlines),
        *_tables(joint, wording, simultaneous, adjust),
        *_warnings(joint, first.include_rows),
        *(html_paragraph(text, "note") for text in [*methods, *texts(joint.own_findings, "note", first.include_rows)]),
        html_contents(heading for heading, _ in sections),
        *(html_section(heading, *blocks) for heading, blocks in sections),
    )


def notebook(joint: JointRecord) -> str:
    headlines = [shown(text, include_rows=True) for section in joint.sections for text in section.headline]
    return html_fragment(
        *map(html_paragraph, headlines),
        *_tables(joint, wordings(joint, True, None, {}), simultaneous=False, adjust="max_t"),
        *_warnings(joint, include_rows=True),
        *(html_paragraph(note, "note") for note in joint_notes(joint)),
    )


def _warnings(joint: JointRecord, include_rows: bool) -> list[str]:
    return [html_paragraph(f"Warning: {text}", "warning") for text in texts(joint.findings, "warning", include_rows)]


def _tables(
    joint: JointRecord, wording: Mapping[str, Wording], simultaneous: bool, adjust: Adjustment
) -> Iterator[str]:
    family, apart = tables(joint, simultaneous, adjust)
    yield _table(joint, wording, family, caption(family, simultaneous, adjust))
    if len(apart):
        yield _table(joint, wording, apart, "Outside that family, and not adjusted.")


def _table(joint: JointRecord, wording: Mapping[str, Wording], frame: pd.DataFrame, text: str) -> str:
    """Each row is in the unit of its own analysis."""
    owners = map(joint.locate, frame.index)
    scaled = in_units(frame, [wording[name].unit_of(label) for name, label in owners], IN_UNITS)
    header, *rows = cells(joint.first, scaled)
    table = pd.DataFrame(rows, columns=["Estimand", *map(worded, header[1:])])
    if "unit" in scaled:
        table.insert(1, "Unit", scaled["unit"].to_numpy())
    return html_table(table, f"{text} * The standard error of the logarithm." if frame["log_scale"].any() else text)


def forest(joint: JointRecord, labels: str | Sequence[str] | None, ax: Axes | None) -> Axes:
    frame = joint.to_frame(means=True)
    if labels is None:
        shown = frame.dropna(subset="p_value") if frame["p_value"].count() else frame
        shown = shown[shown["log_scale"] == shown["log_scale"].iloc[0]]
    else:
        shown = frame.loc[[joined(*joint.locate(label)) for label in ([labels] if isinstance(labels, str) else labels)]]
    if shown["log_scale"].nunique() != 1:
        raise OptionError("One plot shows one or more estimands that are all ratios, or of which none is.")
    is_ratio = bool(shown["log_scale"].iloc[0])
    no_effect = float(is_ratio) if shown["p_value"].count() else None
    return draw(SectionFigure("intervals", [Series.of(shown)], "", reference=no_effect, log_scale=is_ratio), ax)
