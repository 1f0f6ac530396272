"""Decides which spellings are one level."""

import re
import warnings
from collections.abc import Sequence

from tmlekit._base.disclosure import Private
from tmlekit._base.errors import DataError, listing
from tmlekit._base.findings import Finding
from tmlekit.files.names import folded

WORD = re.compile(r"\b[^\W\d_]{3,}\b")
YES_NO = {"no": 0.0, "yes": 1.0, "n": 0.0, "y": 1.0, "false": 0.0, "true": 1.0, "0": 0.0, "1": 1.0}
SHORT_WORDS = {"m", "f", "y", "n", "no"}


def level_key(label: str) -> str:
    return folded(label).removesuffix(".")


def merge_spellings(name: str, labels: Sequence[str], counts: Sequence[int]) -> list[str]:
    """Each label's commonest spelling, with a warning if that merges any."""
    keys = [level_key(label) for label in labels]
    is_yes_no = all(key in YES_NO for key in keys)
    groups: dict[object, dict[str, int]] = {}
    for label, key, count in zip(labels, keys, counts, strict=True):
        spellings = groups.setdefault(YES_NO[key] if is_yes_no else key, {})
        spellings[label] = spellings.get(label, 0) + count
    usual: dict[str, str] = {}
    for shared, spellings in groups.items():
        if len(spellings) == 1:
            continue
        # In a short code, such as the genotypes Aa and aa, case can be the meaning.
        if not (is_yes_no or shared in SHORT_WORDS or WORD.search(str(shared))):
            raise DataError(
                f"Column {name!r} has codes that differ only in case or a final point: {listing(spellings)}. "
                "If they are different levels, list the column under `verbatim`; otherwise spell them alike."
            )
        commonest = max(spellings, key=spellings.__getitem__)
        usual |= {label: commonest for label in spellings if label != commonest}
    if usual:
        merged = ", ".join(f"{label!r} as {spelling!r}" for label, spelling in list(usual.items())[:5])
        spelt = Private(merged + (", ..." if len(usual) > 5 else ""), "several spellings of a level as one")
        warnings.warn(Finding.of("file", f"In column {name!r}, read ", spelt, ".").warning(), stacklevel=2)
    return [usual.get(label, label) for label in labels]
