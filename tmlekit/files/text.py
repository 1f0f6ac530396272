"""Decides whether a column of text holds numbers, dates or levels. Files and frames both come here."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from tmlekit._base.arrays import Floats, Mask
from tmlekit.files.cells import Doubt
from tmlekit.files.dates import are_dates, read_dates
from tmlekit.files.numbers import MINUS, NOTATIONS, NUMBER, fits, parse

FEW_LEVELS = 12
EXACT_WHOLE_NUMBERS = 2**53
AMOUNT = r"[(<>≤≥~+-]?\p{Sc}? ?[+-]?\d[\d.,: ]*(?:[%°\p{Sc}\pL][\pL/]*\d?)?[)-]?"
SYMBOL = r"[%\p{Sc}]"
BEYOND_LIMIT = r"(?:[<>]=?|[≤≥]) ?(?:[+-]?[\d.,].*|(?i:ll?o[dq]|ulo[dq]|dl))|(?i:bdl|blq|bql)"
LETTERED_CODE = r"\d+(?:[A-Za-z]\d?|st|nd|rd|th)"  # 3a, 12B or 2nd


def read_values(
    texts: Any, *, decimal: str | None = None, date_format: str | None = None, numeric: bool = False
) -> Any:
    """A number or a date for each distinct text, or None if they are levels. Anything else raises ``Doubt``.

    ``decimal`` is the mark that the file is seen to use, and ``numeric`` rules out dates and levels.
    """
    is_number = fits(texts, NUMBER.pattern)
    if is_number.all():
        return _numbers(texts, decimal)
    if (bare := _without_symbol(texts)) is not None:
        is_number = fits(bare, NUMBER.pattern)
        if is_number.all():
            # No price in dollars or pounds has a decimal comma before three digits.
            is_english = decimal != "," and fits(texts, r"[(-]?[$£][^.,]*(?:,\d{3})*(?:\.\d\d)?\)?").all()
            return _numbers(bare, "." if is_english else decimal)
    if numeric or is_number.sum() >= max(2, len(texts) / 2):
        _refuse_limits(texts)
        if (is_written_oddly := fits(texts, r".*\pN.*") & ~is_number).any():
            # They hold a value, which a gap would lose.
            raise Doubt(is_written_oddly, "is mostly numbers, except for", "Write each as a plain number")
        raise Doubt(~is_number, "is mostly numbers, except for", "Correct these", "name them under `missing`")
    are_many = len(texts) > FEW_LEVELS
    if are_dates(texts, are_many):
        return read_dates(texts, date_format)
    if are_many and (is_amount := fits(texts, AMOUNT) & ~_lettered_codes(texts)).mean() > 0.5:
        _refuse_limits(texts)
        raise Doubt(is_amount & ~is_number, "has signs or units in", "Leave only the numbers, all in one unit")
    return None


def _numbers(texts: Any, decimal: str | None) -> Floats | None:
    point, comma = (fits(texts, NOTATIONS[mark]) for mark in ".,")
    mend, option = "Write them as plain numbers", "say which is the decimal mark with `decimal`"
    if point.all() and comma.all():
        mark = decimal if decimal in NOTATIONS else "."
        doubtful = fits(texts, ".*[.,].*" if decimal == "?" else ".*,.*")
        if decimal not in NOTATIONS and doubtful.any():
            raise Doubt(doubtful, "could have decimals or thousands in", mend, option)
    elif point.all():
        mark = "."
    elif comma.all() and decimal != ".":
        mark = ","
    elif comma.all():
        raise Doubt(~point, "has decimal commas, where points were expected:", mend, option)
    else:
        odd = ~comma if comma.sum() > point.sum() else ~point
        raise Doubt(odd, "mixes decimal points and commas:", "Write them all alike")
    values = parse(texts, mark)
    are_long_ids = (np.abs(values) >= EXACT_WHOLE_NUMBERS).any() and fits(texts, "[0-9]+").all()
    return None if are_long_ids else values  # floats would merge such ids


def _without_symbol(texts: Any) -> Any:
    """If every amount has the same percent or currency sign, the texts without it. Otherwise None."""
    has_symbol = fits(texts, rf"[(+{MINUS}-]?{SYMBOL}.*\d.*|.*\d.*{SYMBOL}\)?")
    if not has_symbol.any() or fits(texts.filter(~has_symbol), NUMBER.pattern).any():
        return None
    if len(pc.replace_substring_regex(texts.filter(has_symbol), r"[^%\p{Sc}]", "").unique()) > 1:
        return None
    bare = pc.replace_substring_regex(texts, rf"\pZ*{SYMBOL}\pZ*", "")
    return pc.replace_substring_regex(bare, r"^\((.*)\)$", r"-\1")  # as accountants write a loss


def _lettered_codes(texts: Any) -> Mask:
    """A few dozen numbers with several letters after them are wards or stages. One letter throughout is a unit."""
    is_code = fits(texts, LETTERED_CODE) & (len(texts) <= 4 * FEW_LEVELS)
    return is_code & (len(pc.replace_substring_regex(texts.filter(is_code), r"\d", "").unique()) > 1)


def _refuse_limits(texts: Any) -> None:
    if (is_beyond := fits(texts, BEYOND_LIMIT)).any():
        raise Doubt(
            is_beyond,
            "has values beyond a limit of measurement:",
            "They are known to be low or high, so making them gaps would bias the estimate. Give a number for each, "
            "such as half of a lower limit, or an upper limit itself",
        )
