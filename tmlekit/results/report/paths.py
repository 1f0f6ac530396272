"""The report's sections on mediation and on marginal structural models."""

from collections.abc import Iterator
from functools import partial

from tmlekit._base.findings import shown
from tmlekit.results import working_models
from tmlekit.results.diagnostics import estimates
from tmlekit.results.html.page import html_paragraph, html_section
from tmlekit.results.mediation import mediation_notes
from tmlekit.results.record import Record
from tmlekit.results.report.layout import MOST_ROWS, figure_row, worded_table


def sections(result: Record, include_rows: bool) -> dict[str, Iterator[str]]:
    """Those that the result has."""
    found = {}
    if any(steps[-1].crosses_worlds for steps in result.inference.plan.assignments):
        found["Mediation"] = _mediation(result, include_rows)
    if result.inference.plan.working_models:
        found["Marginal structural models"] = _working_models(result)
    return found


def _mediation(result: Record, include_rows: bool) -> Iterator[str]:
    yield from (html_paragraph(shown(note, include_rows)) for note in mediation_notes(result))
    plan = result.inference.plan
    means = [
        quantity.label
        for quantity in plan.quantities
        if quantity.formula.operation == "mean"
        and plan.populations[plan.means[quantity.formula.mean].population].basis is None
    ]
    if means:
        caption = (
            "The means that the effects compare. A direct effect changes the treatment and keeps the mediators; an "
            "indirect effect keeps the treatment and changes the mediators."
        )
        yield figure_row([(partial(estimates.forest, result, labels=means[:MOST_ROWS]), caption)])
    yield html_paragraph(
        "In the diagnostics below, step 1 is before the mediators and step 2 after them. The balance at step 2 shows "
        "whether weighting gave one arm the other's distribution of the mediators.",
        "note",
    )


def _working_models(result: Record) -> Iterator[str]:
    when = ", at the last horizon" if result.nuisance.sample.roles.survival else ""
    for label in result.inference.plan.working_models:
        yield html_paragraph(working_models.note(result, label))
        caption = (
            f"The fit of {label}{when}. Where a policy's own estimate is far from it, the model is a poor summary."
        )
        yield figure_row([(partial(working_models.plot, result, label=label), caption)])
        table = working_models.fitted(result, label).reset_index()
        yield html_section(f"The fit of {label} as a table", worded_table(table), folded=True)
