"""Lays out a ``Section`` in the report."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit._base.axes import GREY, axis, color, legend, log_scale, null_line, plot_label, reference_line, row_axis
from tmlekit._base.disclosure import FEWEST_PEOPLE
from tmlekit._base.findings import Finding, shown
from tmlekit.results.html.page import html_paragraph, html_section
from tmlekit.results.report.layout import figure_row, percent, worded_table
from tmlekit.results.report.wording import Wording
from tmlekit.results.sections import Section, SectionFigure, SectionTable, Series

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Series differ by these as well as by colour, for print in grey.
MARKERS = "so^Dv"
LINES = ("-", "--", "-.", ":")
ROW_HEIGHT = 0.62  # what the series of one row take up together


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
        frame = wording.in_units(frame, [table.unit_of] * len(frame), list(table.in_unit))
    block = worded_table(frame, caption.strip()) if len(frame) else html_paragraph(caption.strip(), "note")
    return html_section(table.caption, block, folded=True) if table.is_folded else block


def _in_unit(wording: Wording, figure: SectionFigure) -> Callable[..., object]:
    plot = partial(_draw_rows if figure.has_rows else _draw_along_axis, figure)
    if figure.unit_of is None:
        return plot
    axes = "x" if figure.has_rows else "xy" if figure.reference == "diagonal" else "y"
    return wording.drawn(plot, figure.unit_of, axes)


def _draw_rows(figure: SectionFigure, ax: Axes) -> None:
    names = list(dict.fromkeys(at for series in figure.series for at in series.at))
    row_axis(ax, figure.value_label, names).set_ylabel(plot_label(figure.at_label))
    height = ROW_HEIGHT / max(len(figure.series), 1)
    for index, series in enumerate(figure.series):
        rows = np.array([names.index(at) for at in series.at]) + height * (index - (len(figure.series) - 1) / 2)
        if figure.form == "bars":
            ax.barh(rows, _numbers(series.values), height, **_style(series, index))
        else:
            ax.plot(_numbers(series.values), rows, MARKERS[index % len(MARKERS)], **_style(series, index))
        if series.lower is not None:
            shade = GREY if figure.form == "bars" else color(index)
            ax.hlines(rows, _numbers(series.lower), _numbers(series.upper), color=shade, linewidth=1.6)
    if isinstance(figure.reference, int | float):
        reference_line(ax, figure.reference)
    _finish(figure, ax, "x")


def _draw_along_axis(figure: SectionFigure, ax: Axes) -> None:
    axis(ax, figure.at_label, figure.value_label)
    for index, series in enumerate(figure.series):
        at, mark = _numbers(series.at), LINES if figure.form == "curves" else MARKERS
        ax.plot(at, _numbers(series.values), mark[index % len(mark)], **_style(series, index))
        if series.lower is None:
            continue
        lower, upper = _numbers(series.lower), _numbers(series.upper)
        if figure.form == "curves":
            ax.fill_between(at, lower, upper, color=color(index), alpha=0.16, linewidth=0)
        else:
            ax.vlines(at, lower, upper, color=color(index), linewidth=1.6)
    if figure.reference == "diagonal":
        ax.plot(ax.get_xlim(), ax.get_xlim(), color=GREY, linewidth=1, linestyle="--", scalex=False)
    else:
        null_line(ax, figure.reference)
    _finish(figure, ax, "y")


def _finish(figure: SectionFigure, ax: Axes, value_axis: str) -> None:
    if figure.log_scale:
        log_scale(ax, value_axis)
    if any(series.name for series in figure.series):
        legend(ax)


def _style(series: Series, index: int) -> dict[str, Any]:
    return {"color": color(index), "label": plot_label(series.name)}


def _numbers(values: Any) -> Floats:
    return np.array(values, dtype=float)
