"""Reads why follow-up ended: an event, a competing event or a loss."""

import unicodedata
from collections.abc import Mapping
from enum import IntEnum
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import pydantic

from tmlekit._base.arrays import Indices
from tmlekit._base.errors import DataError, OptionError, listing
from tmlekit.data.table import YES_NO, Column
from tmlekit.plugin.options import Options

MOST_STATUSES = 20


class Ending(IntEnum):
    """Why a row's follow-up ended: it was LOST, or had the EVENT or a COMPETING one.

    Parameters
    ----------
    value
        0, 1 or 2, in that order.
    """

    LOST = 0
    EVENT = 1
    COMPETING = 2


LOST, EVENT, COMPETING = Ending.LOST, Ending.EVENT, Ending.COMPETING


def as_tuple(given: Any) -> tuple[Any, ...]:
    """Nothing, one value or several, as plain Python values."""
    if given is None:
        return ()
    values = [given] if isinstance(given, str) or not np.iterable(given) else given
    return tuple(value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value for value in values)


Several = Annotated[tuple[Any, ...], pydantic.BeforeValidator(as_tuple)]


class Statuses(Options):
    """Which of a column's values are the event, which are losses, and which compete."""

    event: Annotated[Several, pydantic.Field(min_length=1)] = (1,)
    censored: Several = (0,)
    competing: Several = ()

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        roles: dict[Any, str] = {}
        for role in ("event", "censored", "competing"):
            for status in getattr(self, role):
                if status is pd.NA:
                    raise OptionError("A status cannot be a gap. Fill the gaps in the status column with a code.")
                if (first := roles.setdefault(_key(status, is_yes_no=False), role)) != role:
                    raise OptionError(
                        f"The status {status!r} is given as both `{first}` and `{role}`. Give each its own."
                    )
        return self

    def read(self, column: Column) -> tuple[Indices, tuple[Any, ...]]:
        """Each row's ending, and the statuses that compete."""
        column.refuse_gaps("status")
        values, codes = np.unique(column.values, return_inverse=True)
        found = list(column.labels or (int(value) if value.is_integer() else value for value in values.tolist()))
        if len(found) > MOST_STATUSES:
            raise DataError(
                f"The status {column.name!r} has {len(found)} values, past the limit of {MOST_STATUSES}. "
                "The time comes first and the status second; if that is so, merge the competing statuses."
            )
        is_yes_no = all(_plain(status) in YES_NO for status in found)
        keys = [_key(status, is_yes_no) for status in found]
        for status in self.event:
            if _key(status, is_yes_no) not in keys:
                raise DataError(
                    f"The status {column.name!r} is never {status!r}, so there is no such event. It holds "
                    f"{listing(found, most=MOST_STATUSES)}: say which is the `event`, and which is `censored`."
                )
        # A rare status may be absent from a table, but a word among codes is more likely a column's name.
        are_codes = not any(isinstance(key, str) for key in keys)
        for status in self.competing:
            if are_codes and isinstance(_key(status, is_yes_no), str):
                raise DataError(
                    f"`competing` lists statuses, but {column.name!r} is never {status!r}. It holds {listing(found)}."
                )
        by_ending = {LOST: self.censored, COMPETING: self.competing, EVENT: self.event}
        named = {_key(status, is_yes_no): ending for ending, given in by_ending.items() for status in given}
        unnamed = [status for status, key in zip(found, keys, strict=True) if key not in named]
        if unnamed and not self._are_usual_codes(keys, named):
            raise self._refusal(column, unnamed, [s for s in self.censored if _key(s, is_yes_no) not in keys])
        endings = [named.get(key, COMPETING) for key in keys]
        competing = tuple(status for status, ending in zip(found, endings, strict=True) if ending == COMPETING)
        return np.array(endings, dtype=np.intp)[codes], competing

    def _are_usual_codes(self, keys: list[Any], named: Mapping[Any, int]) -> bool:
        """Whether 0 is a loss, 1 the event, and the rest count on from 2. Without a 0, 1 may well mean a loss."""
        codes = set(keys) | ({0} if "censored" in self.model_fields_set else set())
        return named == {0: LOST, 1: EVENT} and codes == set(range(len(codes)))

    def _refusal(self, column: Column, unnamed: list[Any], absent: list[Any]) -> DataError:
        message = (
            f"The status {column.name!r} also holds {listing(unnamed, most=MOST_STATUSES)}. List each under "
            "`censored` if the event could still have come, as for those lost to follow-up, or under `competing` if "
            "it rules the event out, as death does."
        )
        if absent:
            message += f" It is never {absent[0]!r}, the value of `censored`: pass censored=None if nobody is."
        return DataError(message)


def _plain(status: Any) -> str:
    return unicodedata.normalize("NFC", str(status)).strip().casefold()


def _key(status: Any, is_yes_no: bool) -> Any:
    """What a status is known by: 1, 1.0 and "1" are the same, and so are "Dead" and "dead "."""
    if is_yes_no and _plain(status) in YES_NO:
        return YES_NO[_plain(status)]
    try:
        return float(status)
    except (TypeError, ValueError):
        return _plain(status)
