"""What a result assumed about gaps, in words, and whether the other assumption gives another answer."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tmlekit._base.disclosure import Count, Private
from tmlekit._base.findings import Finding
from tmlekit._base.formats import in_words
from tmlekit.results.record import Record
from tmlekit.results.sections import Section, SectionTable, omitted
from tmlekit.results.units import unit_of

MOST_GAPS = 20
MOST_ESTIMATES = 4


class ColumnGaps(NamedTuple):
    """How many values one column lacks, of how many, and what was done about them."""

    name: Any
    rows: int
    of: int
    handling: str


def unexplained_gaps(result: Record) -> list[ColumnGaps]:
    """The columns whose gaps need an assumption about why they arose, those with the most first."""
    sample = result.nuisance.sample
    columns = [ColumnGaps(name, count, sample.size, "imputed") for name, count in sample.imputed]
    columns += [ColumnGaps(name, count, sample.size, "filled and marked") for name, count in sample.unexplained_gaps]
    return sorted(columns, key=lambda column: -column.rows)


def gaps_section(result: Record, include_rows: bool) -> Section:
    """Each column with gaps, their share, and what was assumed of them. It is empty if there are none."""
    sample, columns = result.nuisance.sample, unexplained_gaps(result)
    columns += [
        ColumnGaps(gaps.name, gaps.count, sample.size, "marked, as blank by design") for gaps in sample.by_design
    ]
    if sample.lost and not sample.roles.survival:
        columns.insert(
            0,
            ColumnGaps(sample.roles.steps[-1].outcome, sample.lost, sample.study_size, "the rest reweighted"),
        )
    if not columns:
        return Section("Gaps")
    lines = []
    for name, count, of, handling in columns:
        people = Private.count(count, of=of)
        share = count / of if people.shown(include_rows) == people.words else None
        lines.append([str(name), people.shown(include_rows), share, handling])
    headings = ["column", "rows with a gap", "share of rows", "what was done"]
    table = SectionTable(headings, lines, "The columns with gaps.", shares=["share of rows"])
    return Section("Gaps", [table, *gap_notes(result, include_rows)])


def gap_notes(result: Record, include_rows: bool = True) -> Iterator[str]:
    """A few sentences for each kind of gap that the table had."""
    sample, count = result.nuisance.sample, result.nuisance.imputations
    if sample.weights is not None and (weightless := int(np.sum(sample.weights[sample.is_studied] == 0))):
        yield (
            f"{_people(weightless, include_rows).capitalize()} rows have a weight of 0, and count only in the design. "
            "Any that lack values hold those of other rows, which enter counts of rows but no estimate."
        )
    if sample.lost and sample.times is None:
        yield (
            f"{_people(sample.lost, include_rows).capitalize()} rows have a missing outcome or were lost to follow-up. "
            "They are kept, on the assumption that being observed depends only on the treatment and covariates so far."
        )
    if sample.imputed:
        yield (
            f"Gaps were imputed {count} times by {result.descriptions['imputer']}, and the estimates pooled by Rubin's "
            f"rules: {_counts(sample.imputed, include_rows)}. This assumes that they are missing at random: whether a "
            "value is missing may depend on what was recorded, but not on the value itself."
        )
    elif count > 1:
        yield f"The estimates from {count} imputed tables were pooled by Rubin's rules."
    if (missing := result.inference.missing_information) is not None and np.isfinite(missing).any():
        most = "at most " if len(missing) > 1 else ""
        yield f"The fraction of missing information is {most}{np.nanmax(missing):.0%}."
    for gaps in sample.by_design[:MOST_GAPS]:
        yield (
            f"Nothing was imputed for {_people(gaps.count, include_rows)} gaps in {gaps.name}, since it is never "
            f"recorded at some values of {in_words(gaps.by)}. They are marked, on the assumption that it does not "
            "apply there, or played no part in the choice of treatment."
        )
    if sample.unexplained_gaps:
        yield (
            "Gaps in covariates were filled (by the median, or a level of their own) and marked by an indicator: "
            f"{_counts(sample.unexplained_gaps, include_rows)}. {_what_marking_assumes(result)}"
        )
    if result.alternative is not None:
        labels = [label for label in result if label in result.alternative.estimates]
        shown = "; ".join(_estimate(result.alternative, label) for label in labels[:MOST_ESTIMATES])
        more = "; the rest are in `result.alternative`" if len(labels) > MOST_ESTIMATES else ""
        yield f"{_other_assumption(result)}, {shown}{more}."


def disagreements(result: Record) -> Iterator[Finding]:
    """A warning if the other assumption about gaps moves an estimate by more than its standard error."""
    if (other := result.alternative) is None:
        return
    moved = []
    for label, own in result.estimates.items():
        if label in other.estimates and own.std_error > 0:
            both = np.array([own.estimate, other[label].estimate])
            with np.errstate(all="ignore"):
                if np.ptp(np.log(both) if own.log_scale else both) > own.std_error:
                    unit = unit_of(result, label)
                    moved.append(f"{label} is {unit.amount(both[1], 4)} in place of {unit.number(both[0], 4)}")
    if moved:
        imputed = result.nuisance.sample.imputed or other.nuisance.sample.imputed
        names = [name for name, _ in imputed if name in result.nuisance.sample.roles.all_covariates]
        yield Finding(
            "gaps",
            f"The answer depends on why values of {in_words(names)} are missing, which the data cannot tell. "
            f"{_other_assumption(result)}, {in_words(moved[:MOST_ESTIMATES])}: more than a standard error apart. "
            "Choose `imputer` by how the data were recorded.",
        )


def _what_marking_assumes(result: Record) -> str:
    if "confounding" in omitted(result.sections):
        return "This uses neither the treatment nor the outcome."
    return (
        "This assumes that a missing value confounds only through the fact that it is missing, as when what was not "
        "measured was not acted on. If gaps are random, it is biased."
    )


def _other_assumption(result: Record) -> str:
    if result.nuisance.sample.imputed:
        return "If instead a missing value played no part in the choice of treatment (the indicator method)"
    return "If instead values are missing at random (multiple imputation)"


def _estimate(result: Record, label: str) -> str:
    found, unit = result[label], unit_of(result, label)
    low, high = (unit.number(end, 4) for end in found.ci)
    interval = "" if np.isnan(found.std_error) else f" ({low} to {high})"
    return f"{label} is {unit.amount(found.estimate, 4)}{interval}"


def _people(count: Count, include_rows: bool) -> str:
    return Private.count(count).shown(include_rows)


def _counts(gaps: Sequence[tuple[Any, int]], include_rows: bool) -> str:
    counts = ", ".join(f"{name} ({_people(count, include_rows)})" for name, count in gaps[:MOST_GAPS])
    return counts if len(gaps) <= MOST_GAPS else f"{counts} and {len(gaps) - MOST_GAPS:,} more"
