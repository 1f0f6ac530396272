"""Faults in a table that flexible models would smooth over. Each check reads the table, and no fitted model."""

from tmlekit._base.errors import PositivityWarning, TmlekitWarning
from tmlekit.data.sample import Sample
from tmlekit.data.table import Table
from tmlekit.estimands.plan import Plan
from tmlekit.inference.checks.columns import Columns
from tmlekit.inference.checks.outcomes import copies_of_outcome, time_and_status
from tmlekit.inference.checks.positivity import unsupported_regions
from tmlekit.inference.checks.repeats import repeated_rows
from tmlekit.inference.checks.wild import dominant_weights, wild_cells

MOST_OF_A_KIND = 5


def check_table(table: Table, sample: Sample, plan: Plan) -> tuple[TmlekitWarning, ...]:
    """A warning for each fault found, which names the column or the rows, and the way out."""
    columns = Columns(table, sample)
    found: list[TmlekitWarning] = []
    clusters = sample.clusters
    if repeats := repeated_rows(columns):
        found.append(TmlekitWarning(repeats.message))
        # Otherwise a few rows that are alike by chance would pass, with their copies, for a region.
        clusters = repeats.sets if clusters is None else clusters
    for check in (time_and_status, copies_of_outcome, wild_cells, dominant_weights):
        found += map(TmlekitWarning, _first_few(list(check(columns))))
    found += map(PositivityWarning, _first_few(list(unsupported_regions(columns, plan, clusters))))
    return tuple(found)


def _first_few(messages: list[str]) -> list[str]:
    shown = messages[:MOST_OF_A_KIND]
    if len(messages) > len(shown):
        shown[-1] += f" There are {len(messages) - len(shown)} more warnings of this kind."
    return shown
