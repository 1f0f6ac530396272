"""Lays out a ``Section`` in the report."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby

from tmlekit._base.disclosure import FEWEST_PEOPLE
from tmlekit._base.findings import Finding, shown
from tmlekit.results.figures import draw
from tmlekit.results.html.page import html_paragraph, html_section
from tmlekit.results.report.layout import figure_row, percent, worded_table
from tmlekit.results.report.wording import Wording
from tmlekit.results.sections import Section, SectionFigure, SectionTable


def laid_out(wording: Wording, section: Section) -> Iterator[str]:
    """The blocks that this report may show. Figures that follow each other stand side by side."""
    blocks = [
        block
        for block in section.blocks
        if isinstance(block, str | Finding) or wording.include_rows or not block.is_private
    ]
    for are_figures, run in groupby(blocks, lambda block: isinstance(block, SectionFigure)):
        figures = []
        for block in run:
            if isinstance(block, SectionFigure):
                figures.append((_in_unit(wording, block), block.caption))
            elif isinstance(block, SectionTable):
                yield _table(wording, block)
            else:
                is_warning = isinstance(block, Finding) and block.severity == "warning"
                yield html_paragraph(shown(block, wording.include_rows), "warning" if is_warning else "plain")
        if are_figures:
            yield figure_row(figures)


def _table(wording: Wording, table: SectionTable) -> str:
    frame, caption = table.to_frame(wording.include_rows), "" if table.is_folded else table.caption
    if len(frame) < len(table.rows):
        caption += f" Lines that would reveal fewer than {FEWEST_PEOPLE} people are left out."
    frame = frame.assign(**{name: percent(frame[name]) for name in table.shares})
    if table.unit_of is not None and len(frame):
        labels = frame[table.unit_of] if table.unit_of in table.columns else [table.unit_of] * len(frame)
        frame = wording.in_units(frame, labels, list(table.in_unit))
    block = worded_table(frame, caption.strip()) if len(frame) else html_paragraph(caption.strip(), "note")
    return html_section(table.caption, block, folded=True) if table.is_folded else block


def _in_unit(wording: Wording, figure: SectionFigure) -> Callable[..., object]:
    plot = partial(draw, figure)
    if figure.unit_of is None:
        return plot
    axes = "x" if figure.has_rows else "xy" if figure.reference == "diagonal" else "y"
    return wording.drawn(plot, figure.unit_of, axes)
