"""Draws the figure that a section describes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tmlekit._base.arrays import Floats
from tmlekit._base.axes import (
    GREY,
    axis,
    bar_style,
    color,
    interval_bars,
    legend,
    line_style,
    log_scale,
    marker,
    null_line,
    plot_label,
    reference_line,
    row_axis,
)
from tmlekit.results.sections import SectionFigure, Series

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ROW_HEIGHT = 0.62  # what the series of one row take up together


def draw(figure: SectionFigure, ax: Axes | None = None) -> Axes:
    """Draw a figure as the report would, but in the estimates' own units.

    Parameters
    ----------
    figure
        What to draw.
    ax
        Where; by default on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axis.
    """
    if figure.form == "stacked":
        return _draw_stacked(figure, ax)
    return _draw_rows(figure, ax) if figure.has_rows else _draw_along_axis(figure, ax)


def _draw_stacked(figure: SectionFigure, ax: Axes | None) -> Axes:
    """The series have an order, so their colours run from light to dark."""
    from matplotlib import colormaps

    names = list(dict.fromkeys(at for series in figure.series for at in series.at))
    ax, ends = row_axis(ax, figure.value_label, names), np.zeros(len(names))
    shades = colormaps["Blues"](np.linspace(0.2, 1, len(figure.series)))
    for series, shade in zip(figure.series, shades, strict=True):
        rows, widths = [names.index(at) for at in series.at], np.nan_to_num(_numbers(series.values))
        ax.barh(
            rows, widths, ROW_HEIGHT, left=ends[rows], color=shade, edgecolor="white", label=plot_label(series.name)
        )
        ends[rows] += widths
    return _finish(figure, ax, "x")


def _draw_rows(figure: SectionFigure, ax: Axes | None) -> Axes:
    names = list(dict.fromkeys(at for series in figure.series for at in series.at))
    ax = row_axis(ax, figure.value_label, names)
    ax.set_ylabel(plot_label(figure.at_label))
    height = ROW_HEIGHT / max(len(figure.series), 1)
    for index, series in enumerate(figure.series):
        rows = np.array([names.index(at) for at in series.at]) + height * (index - (len(figure.series) - 1) / 2)
        if figure.form == "bars":
            ax.barh(rows, _numbers(series.values), height, **_style(series, index), **bar_style(index))
        else:
            ax.plot(_numbers(series.values), rows, marker(index), **_style(series, index))
        if series.lower is not None:
            shade = GREY if figure.form == "bars" else color(index)
            interval_bars(ax, rows, _numbers(series.lower), _numbers(series.upper), color=shade, linewidth=1.6)
    if isinstance(figure.reference, int | float):
        reference_line(ax, figure.reference)
    return _finish(figure, ax, "x")


def _draw_along_axis(figure: SectionFigure, ax: Axes | None) -> Axes:
    ax = axis(ax, figure.at_label, figure.value_label)
    for index, series in enumerate(figure.series):
        at, mark = _numbers(series.at), line_style(index) if figure.form == "curves" else marker(index)
        ax.plot(at, _numbers(series.values), mark, **_style(series, index))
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
    return _finish(figure, ax, "y")


def _finish(figure: SectionFigure, ax: Axes, value_axis: str) -> Axes:
    if figure.log_scale:
        log_scale(ax, value_axis)
    if any(series.name for series in figure.series):
        legend(ax)
    return ax


def _style(series: Series, index: int) -> dict[str, Any]:
    return {"color": color(index), "label": plot_label(series.name)}


def _numbers(values: Any) -> Floats:
    return np.array(values, dtype=float)
