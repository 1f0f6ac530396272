"""A result as plain text."""

import re
import textwrap
from collections.abc import Iterator
from math import isnan
from typing import Any

from tmlekit._base.formats import number
from tmlekit.result import Result

WIDTH = 100
MOST_GAPS = 20


def summary(result: Result) -> str:
    warnings = [_wrapped(f"WARNING: {text}") for text in result.warnings]
    sections = [[_wrapped(heading(result))], _table(result), warnings, [_wrapped(note) for note in notes(result)]]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def heading(result: Result) -> str:
    sample = result.nuisance.sample
    roles = sample.roles
    treatments = ", ".join(map(str, roles.treatments))
    levels = sample.treatment.levels
    reference = f" (reference: {levels[0]})" if levels and sample.treatment.has_reference else ""
    size = f"{sample.size:,} rows" + ("" if sample.clusters is None else f" in {sample.clusters.max() + 1:,} clusters")
    kind = "survival" if roles.survival else sample.outcome.kind
    return f"TMLE of {roles.steps[-1].outcome} ({kind}) by {treatments}{reference}: {size}"


def cells(result: Result, frame: Any = None) -> list[list[str]]:
    """The table of estimates, or another with its columns, as text under its header."""
    frame = result.to_frame(means=True) if frame is None else frame
    rows = [["", "estimate", "std. error", f"{100 * result.confidence_level:g}% interval", "p"]]
    for label, row in frame.iterrows():
        has_interval = not isnan(row.std_error)
        rows.append(
            [
                str(label),
                number(row.estimate),
                number(row.std_error) + "*" * row.log_scale if has_interval else "",
                f"{number(row.ci_lower)} to {number(row.ci_upper)}" if has_interval else "none",
                "" if isnan(row.p_value) else "<0.001" if row.p_value < 0.001 else f"{row.p_value:.3f}",
            ]
        )
    if "split_sd" in frame:
        rows = [[*row, cell] for row, cell in zip(rows, ["split SD", *map(number, frame["split_sd"])], strict=True)]
    return rows


def _table(result: Result) -> list[str]:
    rows = cells(result)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows]
    return lines + ["* of the logarithm"] * any(found.log_scale for found in result.estimates.values())


def notes(result: Result) -> Iterator[str]:
    """What was run, and what was assumed about gaps."""
    settings = result.settings
    yield from subgroup_notes(result)
    folds, repeats = result.nuisance.repeats[0].folds.max() + 1, len(result.nuisance.repeats)
    splitting = f"cross-fitted in {folds} folds" if folds > 1 else "not cross-fitted"
    yield (
        f"Models: outcome {component_name(settings['outcome_learner'])}, "
        f"propensity {component_name(settings['propensity_learner'])}, "
        f"{splitting}{f', repeated {repeats} times' * (repeats > 1)}. "
        f"Targeting: {component_name(settings['link'])} link, "
        f"{settings['fluctuation']} form. Variance: {component_name(settings['variance'])}."
    )
    yield from gap_notes(result)


def subgroup_notes(result: Result) -> Iterator[str]:
    for family in result.inference.plan.families:
        yield f"Test that {family} is the same in all subgroups: p = {result.heterogeneity(family).p_value:.3g}."


def gap_notes(result: Result) -> Iterator[str]:
    sample = result.nuisance.sample
    if sample.lost:
        yield (
            f"{sample.lost:,} rows have a missing outcome or were lost to follow-up. They are kept, on the "
            "assumption that being observed depends only on the treatment and covariates so far."
        )
    if sample.gaps:
        counts = ", ".join(f"{name} ({count:,})" for name, count in sample.gaps[:MOST_GAPS])
        counts += f" and {len(sample.gaps) - MOST_GAPS:,} more" * (len(sample.gaps) > MOST_GAPS)
        yield (
            f"Gaps in covariates were filled (by the median, or a level of their own) and marked by an indicator: "
            f"{counts}. This assumes that a missing value confounds only through the fact that it is missing."
        )


def component_name(spec: Any) -> str:
    """The name in a described component, or the class in an object's repr."""
    if isinstance(spec, dict):
        return str(spec.get("name", "custom"))
    found = re.match(r"<(?:\S*\.)?(\w+) object at |(\w+)\(", str(spec))
    return found[1] or found[2] if found else textwrap.shorten(str(spec), 40, placeholder="...")


def _wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent="  ")
