"""Several analyses of the same rows, as plain text."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from tmlekit._base.findings import Finding
from tmlekit.inference.multiplicity import Adjustment
from tmlekit.results.joint import JointRecord, joined
from tmlekit.results.summary import heading, notes, section_lines, table_lines, wrapped

ADJUSTMENTS = {
    "holm": "Holm's method, which limits the chance of any false finding",
    "max_t": "the largest of their correlated statistics (max-t), which limits the chance of any false finding",
    "fdr": "Benjamini and Hochberg's method, which limits the expected share of false findings",
}


def joint_summary(
    joint: JointRecord, simultaneous: bool = False, adjust: Adjustment = "max_t", with_warnings: bool = True
) -> str:
    family, apart = tables(joint, simultaneous, adjust)
    # A section's findings are among the warnings and notes.
    sections = [
        replace(section, blocks=[block for block in section.blocks if not isinstance(block, Finding)])
        for section in joint.sections
    ]
    for name, record in joint.results.items():
        sections += [replace(section, title=joined(name, section.title)) for section in record.sections]
    parts = [
        [wrapped(joined(name, heading(record))) for name, record in joint.results.items()],
        [*table_lines(joint.first, family), wrapped(caption(family, simultaneous, adjust))],
        ["Outside that family, and not adjusted:", *table_lines(joint.first, apart)] if len(apart) else [],
        table_lines(joint.first, means) if len(means := joint.to_frame(means=True).drop(list(joint))) else [],
        *(list(section_lines(section)) for section in sections),
        [wrapped(f"WARNING: {text}") for text in joint.warnings] if with_warnings else [],
        [wrapped(note) for note in joint_notes(joint)],
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def tables(joint: JointRecord, simultaneous: bool, adjust: Adjustment) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The estimates of the family, and those that are apart from it."""
    frame = joint.to_frame(simultaneous=simultaneous, adjust=adjust)
    is_apart = pd.Series([joint.locate(label)[0] in joint.apart for label in frame.index], frame.index)
    return frame[~is_apart], frame[is_apart].drop(columns="p_adjusted")


def caption(family: pd.DataFrame, simultaneous: bool, adjust: Adjustment) -> str:
    intervals = "The intervals cover all these rows at once." if simultaneous else "Each interval holds on its own."
    if (tests := family["p_value"].count()) < 2:
        return intervals
    return f"{intervals} The {tests} p-values are adjusted by {ADJUSTMENTS[adjust]}."


def joint_notes(joint: JointRecord) -> Iterator[str]:
    """Each once, with the names of the analyses that have it unless all do."""
    owners: dict[str, list[str]] = {}
    for name, record in joint.results.items():
        for note in dict.fromkeys(notes(record)):
            owners.setdefault(note, []).append(name)
    for note, names in owners.items():
        yield note if len(names) == len(joint.results) else joined(", ".join(names), note)
