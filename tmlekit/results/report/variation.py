"""The report's sections on who gains: projections, learned rules and conditional effects."""

from collections.abc import Iterator
from functools import partial

from tmlekit.results import projections, variation
from tmlekit.results.html.page import html_paragraph, html_section
from tmlekit.results.record import Record
from tmlekit.results.report.layout import MOST_FIGURES, figure_row, percent, worded_table
from tmlekit.results.summary import projection_note, rule_note


def sections(result: Record, include_rows: bool) -> dict[str, Iterator[str]]:
    """Those that the result has."""
    found = {}
    if result.inference.plan.projections:
        found["Effect modification"] = _projections(result)
    if result.rules:
        found["Learned rules"] = _rules(result, include_rows)
    return found


def _projections(result: Record) -> Iterator[str]:
    when = ", at the last horizon" if result.nuisance.sample.roles.survival else ""
    for label, profiles in result.inference.plan.projections.items():
        yield html_paragraph(projection_note(result, label))
        yield figure_row(
            (
                partial(projections.plot, result, label=label, along=profile.along, simultaneous=True),
                f"The fit of {label} along {profile.along}{when}. The band covers all of the fit at once.",
            )
            for profile in profiles[:MOST_FIGURES]
        )


def _rules(result: Record, include_rows: bool) -> Iterator[str]:
    for name, table in variation.shown_rules(result, include_rows).items():
        yield html_paragraph(rule_note(name))
        shares = {str(column): percent(table[column]) for column in table.select_dtypes("float")}
        yield worded_table(table.assign(**shares), f"Who is given what by the {name}.")


def conditional_effects(effects: variation.ConditionalEffects) -> Iterator[str]:
    yield html_paragraph(variation.spread_note(effects))
    yield html_paragraph(variation.calibration_note(effects))
    table = effects.by_quantile()
    caption = "Calibration. Fifths of the rows, by their held-out effects; right predictions lie on the dashed line."
    yield figure_row([(partial(variation.plot_quantiles, table), caption)])
    yield worded_table(table.reset_index(), "The effect in each fifth, from the lowest predictions to the highest.")
    if len(effects.learners):
        yield html_section("Candidates of the last stage", worded_table(effects.learners), folded=True)
