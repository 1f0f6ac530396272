"""A result as plain text."""

import re
import textwrap
from collections.abc import Iterator
from math import isnan
from typing import Any

import numpy as np

from tmlekit._base.disclosure import Private, is_few
from tmlekit._base.findings import Finding, shown, texts
from tmlekit._base.formats import number
from tmlekit.engine.tracks import effective_size
from tmlekit.results.gaps import gap_notes
from tmlekit.results.record import Record
from tmlekit.results.sections import Section, SectionTable

WIDTH = 100
MOST_SIZES = 4
NOTABLE_FREEDOM = 30


def summary(result: Record) -> str:
    warnings = [wrapped(f"WARNING: {text}") for text in result.warnings]
    sections = [
        [wrapped(heading(result))],
        table_lines(result),
        *(list(section_lines(section)) for section in result.sections),
        warnings,
        [wrapped(note) for note in notes(result)],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def heading(result: Record) -> str:
    sample = result.nuisance.sample
    roles = sample.roles
    treatments = ", ".join(map(str, roles.treatments))
    levels = sample.treatment.levels
    reference = f" (reference: {levels[0]})" if levels and sample.treatment.has_reference else ""
    size = f"{sample.size:,} rows" + ("" if sample.clusters is None else f" in {sample.clusters.max() + 1:,} clusters")
    kind: str = "survival" if roles.survival else sample.outcome.kind_in_words
    if sample.times is not None:
        kind = f"time to an event, at {sample.times.named(sample.endpoints[-1].horizon)}"
    if sample.strata is not None:
        size += f" and {sample.strata.max() + 1:,} strata"
    if sample.target_weights is not None:
        size += f", of which {sample.study_size:,} are the study's"
    return f"{result.descriptions['title']} of {roles.steps[-1].outcome} ({kind}) by {treatments}{reference}: {size}"


def cells(result: Record, frame: Any = None) -> list[list[str]]:
    """The table of estimates, or another with its columns, as text under its header."""
    frame = result.to_frame(means=True) if frame is None else frame
    rows = [["", "estimate", "std. error", f"{100 * result.confidence_level:g}% interval", "p"]]
    for label, row in frame.iterrows():
        rows.append(
            [
                str(label),
                "none" if isnan(row.estimate) else number(row.estimate),
                "" if isnan(row.std_error) else number(row.std_error) + ("*" if row.log_scale else ""),
                "none" if isnan(row.ci_lower) else f"{number(row.ci_lower)} to {number(row.ci_upper)}",
                p_text(row.p_value),
            ]
        )
    extras = []
    if "p_adjusted" in frame:
        extras.append(["adjusted p", *map(p_text, frame["p_adjusted"])])
    if "split_sd" in frame:
        extras.append(["split SD", *map(number, frame["split_sd"])])
    if "missing_information" in frame:
        extras.append(["missing information", *("" if isnan(v) else f"{v:.0%}" for v in frame["missing_information"])])
    return [[*row, *cells] for row, *cells in zip(rows, *extras, strict=True)]


def p_text(p_value: float) -> str:
    return "" if isnan(p_value) else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def table_lines(result: Record, frame: Any = None) -> list[str]:
    frame = result.to_frame(means=True) if frame is None else frame
    rows = cells(result, frame)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows]
    return [*lines, "* of the logarithm"] if frame["log_scale"].any() else lines


def section_lines(section: Section) -> Iterator[str]:
    if section.blocks or section.headline:
        yield f"{section.title}:"
    for block in (*section.headline, *section.blocks):
        if isinstance(block, str | Finding):
            yield wrapped(shown(block, include_rows=True))
        elif isinstance(block, SectionTable) and not block.is_folded:
            shares: Any = dict.fromkeys(block.shares, "{:.1%}".format)
            yield from filter(None, [wrapped(block.caption)])
            yield block.to_frame().to_string(index=False, na_rep="", float_format=number, formatters=shares)


def notes(result: Record) -> Iterator[str]:
    """For the analyst: what was run, and what was assumed about gaps."""
    return (shown(note, include_rows=True) for note in _notes(result))


def _notes(result: Record) -> Iterator[str | Finding]:
    settings = result.settings
    yield from subgroup_notes(result)
    folds, repeats = result.nuisance.fits[0].predictions.folds.max() + 1, result.nuisance.splits
    splitting = f"cross-fitted in {folds} folds" if folds > 1 else "not cross-fitted"
    if repeats > 1:
        splitting += f", repeated {repeats} times"
    targeting = ""
    if result.inference.repeats[0].means[0].roots:
        targeting = f"Targeting: {component_name(settings['link'])} link, {settings['fluctuation']} form. "
    variance = f"Variance: {component_name(settings['variance'])}."
    if np.isnan(result.inference.covariance).all() and np.isfinite(result.inference.repeats[0].gradient).all():
        variance = "This method has intervals only from a variance that refits the models, such as the bootstrap."
    yield size_note(result)
    yield (
        f"Models: outcome {component_name(settings['outcome_learner'])}, "
        f"propensity {component_name(settings['propensity_learner'])}, "
        f"{splitting}. {targeting}{variance}"
    )
    yield from gap_notes(result)
    yield from texts(result.findings, "note", include_rows=True)


def effective_rows(size: float, rows: int) -> Private:
    words = f"{size:,.0f} of {rows:,} rows"
    return Private(words, f"{Private.count(rows).instead} rows" if is_few(rows) else words)


def size_note(result: Record) -> Finding:
    """How many equally weighted rows each mean is worth, and the degrees of freedom if they are few."""
    weights = {label: track.follower_weights(-1) for label, track in result.tracks.items()}
    sizes = sorted((effective_size(own), int(np.count_nonzero(own)), label) for label, own in weights.items())
    parts: list[str | Private] = []
    for size, rows, label in sizes[:MOST_SIZES]:
        parts += ["; " if parts else ": ", effective_rows(size, rows), f" for {label}"]
    parts = [f"Effective size{', at its smallest' if len(sizes) > MOST_SIZES else ''}", *parts, "."]
    if (fewest := result.inference.degrees_of_freedom.min()) < NOTABLE_FREEDOM:
        parts.append(f" The intervals have as few as {fewest:.3g} degrees of freedom.")
    return Finding.of("effective size", *parts, severity="note")


def subgroup_notes(result: Record) -> Iterator[str]:
    for family in result.inference.plan.families:
        test = result.heterogeneity(family)
        if test.degrees_of_freedom == 0:
            yield f"Too few subgroups have enough rows and events to test that {family} is the same in all."
        else:
            yield f"Test that {family} is the same in all subgroups: p = {test.p_value:.3g}."
        if test.left_out:
            yield f"Left out of that test, for too few rows or events: {', '.join(test.left_out)}."


def component_name(spec: Any) -> str:
    """The name in a described component, or the class in an object's repr."""
    if isinstance(spec, dict):
        return str(spec.get("name", "custom"))
    found = re.match(r"<(?:\S*\.)?(\w+) object at |(\w+)\(", str(spec))
    return found[1] or found[2] if found else textwrap.shorten(str(spec), 40, placeholder="...")


def wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent="  ")
