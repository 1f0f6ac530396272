"""What a result assumed about gaps, in words, and whether the other assumption gives another answer."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tmlekit._base.disclosure import Count, Private
from tmlekit._base.findings import Finding
from tmlekit._base.formats import in_words, number
from tmlekit.results.record import Record
from tmlekit.results.sections import omitted

MOST_GAPS = 20
MOST_ESTIMATES = 4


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
                    moved.append(f"{label} is {number(both[1])} in place of {number(both[0])}")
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
    found = result[label]
    interval = "" if np.isnan(found.std_error) else f" ({number(found.ci[0])} to {number(found.ci[1])})"
    return f"{label} is {number(found.estimate)}{interval}"


def _people(count: Count, include_rows: bool) -> str:
    return Private.count(count).shown(include_rows)


def _counts(gaps: Sequence[tuple[Any, int]], include_rows: bool) -> str:
    counts = ", ".join(f"{name} ({_people(count, include_rows)})" for name, count in gaps[:MOST_GAPS])
    return counts if len(gaps) <= MOST_GAPS else f"{counts} and {len(gaps) - MOST_GAPS:,} more"
