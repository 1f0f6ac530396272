"""Reads numbers that are written with either decimal mark, and with or without thousands separators."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tmlekit._base.arrays import Floats, Mask

MINUS = "\N{MINUS SIGN}"
SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
GROUPING = {".": "," + SPACERS, ",": "." + SPACERS}


def _notation(mark: str) -> str:
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:[{GROUPING[mark]}][0-9]{{3}})+"
    return f"[+{MINUS}-]?(?:(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"


NOTATIONS = {mark: _notation(mark) for mark in GROUPING}
NUMBER = re.compile("|".join(NOTATIONS.values()))


def fits(texts: Any, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$"), dtype=bool)


def marks_in(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell proves, by making sense with that mark alone."""
    texts = pa.array([cell.strip() for cell in cells], pa.string())
    point, comma = (fits(texts, NOTATIONS[mark]) for mark in ".,")
    return {mark for mark, proof in ((".", point & ~comma), (",", comma & ~point)) if proof.any()}


def parse(texts: Any, mark: str) -> Floats:
    plain = pc.replace_substring_regex(texts, f"[{GROUPING[mark]}]", "")
    plain = pc.replace_substring(pc.replace_substring(plain, mark, "."), MINUS, "-")
    return np.asarray(plain.cast(pa.float64()))
