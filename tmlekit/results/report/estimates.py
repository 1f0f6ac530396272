"""The report's table and figures of the estimates."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import pandas as pd

from tmlekit._base.formats import in_words
from tmlekit.results.diagnostics import estimates, plots
from tmlekit.results.html.page import (
    html_paragraph,
    html_section,
    html_table,
)
from tmlekit.results.record import Record
from tmlekit.results.report import prose
from tmlekit.results.report.layout import (
    MOST_FIGURES,
    figure_row,
    worded,
)
from tmlekit.results.report.wording import IN_UNITS, Wording
from tmlekit.results.summary import cells, size_note

MOST_FOREST_ROWS = 50


def table(result: Record, frame: pd.DataFrame | None = None, interval: str | None = None) -> str:
    """The estimates, with each one's unit and horizon if the frame has them."""
    header, *rows = cells(result, frame)
    headings = [interval if interval and "interval" in name else worded(name) for name in header[1:]]
    shown = pd.DataFrame(rows, columns=["Estimand", *headings])
    for column in ("horizon", "unit"):
        if frame is not None and column in frame:
            shown.insert(2, worded(column), frame[column].to_numpy())
    if any(found.log_scale for found in (*result.estimates.values(), *result.means.values())):
        return html_table(shown) + html_paragraph("* The standard error of the logarithm.", "note")
    return html_table(shown)


def leading_curves(wording: Wording) -> Iterator[str]:
    """Each estimand that is a curve along something other than time. No list of its points could stand for it."""
    result = wording.shown
    plan, figures = result.inference.plan, []
    for label, along in plan.curves.items():
        curve = partial(estimates.curves, result, labels=label, simultaneous=True)
        point = plan.quantities[result.family(label)[0]].label
        caption = f"{label} by {along}. The band covers the whole curve at once."
        figures.append((wording.drawn(curve, point, "y"), caption))
    if figures:
        yield figure_row(figures)


def section(wording: Wording) -> Iterator[str]:
    """The table of estimates, with forest plots or, for survival, with curves."""
    result = wording.shown
    on_curves = {
        quantity.label
        for quantity in result.inference.plan.quantities
        if quantity.family in result.inference.plan.curves
    }
    groups = estimates.by_scale(result, [label for label in (*result, *result.means) if label not in on_curves])
    if result.nuisance.sample.roles.survival:
        yield from _over_time(wording, groups)
        return
    yield from _table_with_notes(wording)
    yield figure_row(_forest(wording, group[:MOST_FOREST_ROWS]) for group in groups[:MOST_FIGURES])


def _table_with_notes(wording: Wording) -> Iterator[str]:
    result = wording.shown
    frame, is_survival = result.to_frame(means=True), result.nuisance.sample.roles.survival
    if is_survival:
        frame = frame.assign(horizon=[wording.horizon(result.quantity(label).horizon) for label in frame.index])
    yield table(result, wording.in_units(frame, frame.index, IN_UNITS), wording.interval)
    if wording.competing:
        notes = dict.fromkeys(prose.competing_note(wording, label) for label in frame.index)
        yield html_paragraph(" ".join(notes), "note")
    if wording.simultaneous:
        covered = "each estimand at all horizons" if is_survival else "all the rows"
        yield html_paragraph(f"The intervals cover {covered} at once. The p-values are not adjusted.", "note")
    yield html_paragraph(size_note(result).shown(wording.include_rows), "note")


def _forest(wording: Wording, labels: list[str]) -> tuple[Callable[..., None], str]:
    caption = f"Forest plot of {_listed(labels)}.{_null_line(wording, labels[0])}"
    return wording.drawn(partial(estimates.forest, wording.shown, labels=labels), labels[0], "x"), caption


def _over_time(wording: Wording, groups: list[list[str]]) -> Iterator[str]:
    """The arms' own curves come first, at full size, with the numbers at risk."""
    result = wording.shown
    groups = sorted(groups, key=lambda group: result.quantity(group[0]).formula.operation != "mean")
    figures = [_curves(wording, group[: plots.MOST_MEANS], group is groups[0]) for group in groups[:MOST_FIGURES]]
    yield figure_row(figures[:1])
    yield from _table_with_notes(wording)
    yield figure_row(figures[1:])
    curves = pd.concat({label: result.curve(label) for label in [*result, *result.means]}, names=["estimand"])
    lines = curves[["estimate", "ci_lower", "ci_upper"]].reset_index()
    lines = wording.in_units(lines, lines["estimand"], IN_UNITS)
    yield html_section("Every horizon as a table", wording.table(lines), folded=True)


def _curves(wording: Wording, labels: list[str], with_at_risk: bool) -> tuple[Callable[..., None], str]:
    result = wording.shown
    subject = _listed(labels)
    if result.quantity(labels[0]).formula.operation == "mean":
        subject = "The cumulative risk of the event under each policy"
    shading = "a band that covers each whole curve" if wording.simultaneous else "pointwise intervals"
    caption = f"{subject}, at each horizon. The shading gives {shading}.{_null_line(wording, labels[0])}"
    if wording.competing:
        caption += f" {prose.competing_note(wording, labels[0])}"
    draw = partial(
        estimates.curves,
        result,
        labels=labels,
        simultaneous=False,  # the shown record already has the intervals that were asked for
        names=wording.names,
        include_rows=wording.include_rows,
        with_at_risk=with_at_risk,
    )
    return wording.drawn(draw, labels[0], "y"), caption


def _listed(labels: list[str]) -> str:
    return in_words(labels) if len(labels) <= 3 else f"{labels[0]} and {len(labels) - 1} more"


def _null_line(wording: Wording, label: str) -> str:
    return "" if wording.shown.quantity(label).formula.null_value is None else " The dashed line marks no effect."
