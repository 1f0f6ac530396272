"""The one rule for what may leave the machine.

What is made to be shared (a report, JSON, an exported table, a study's store) holds no cell of the table and no count
of a few people, unless ``include_rows`` asks for them. The analyst, at the console, sees everything.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from tmlekit._base.arrays import Mask

FEWEST_PEOPLE = 5

Count = int | np.integer


def is_few(counts: Any) -> Any:
    """Whether a count, or each of an array, comes close to showing single people. Nobody is not a few."""
    return (counts > 0) & (counts < FEWEST_PEOPLE)


def withheld_lines(counts: Any, already: Mask | None = None) -> Mask:
    """Which lines of a table to leave out, given its counts of people, shape (lines, groups).

    These are the lines with a few people in any group, and then as many of the smallest others as it takes for no
    group's total to give away a few people by subtraction.

    Parameters
    ----------
    counts
        The people in each line and group.
    already
        The lines that are left out for other reasons.
    """
    counts = np.asarray(counts, dtype=float)
    withheld: Mask = is_few(counts).any(axis=1) if already is None else is_few(counts).any(axis=1) | already
    for line in np.argsort(counts.sum(axis=1), kind="stable"):
        exposed = is_few(counts[withheld].sum(axis=0))
        withheld[line] |= bool(counts[line, exposed].any())
    return withheld


@dataclass(frozen=True)
class Private:
    """Words that only the analyst may see, such as a cell of the table, and what others see in their place."""

    words: str
    """For the analyst."""
    instead: str = ""
    """For what is shared."""

    @classmethod
    def count(cls, count: Count, of: Count | None = None) -> Private:
        """A count of people, which is "fewer than 5" to others if it is.

        Parameters
        ----------
        count
            How many.
        of
            The size of the group that they belong to, if that is shown. The rest of it must then not be few either.
        """
        instead = f"{count:,}"
        if is_few(count):
            instead = f"fewer than {FEWEST_PEOPLE}"
        elif of is not None and is_few(of - count):
            instead = f"all but fewer than {FEWEST_PEOPLE}"
        return cls(f"{count:,}", instead)

    @classmethod
    def share(cls, share: float, count: Count, of: Count | None = None) -> Private:
        """Such as "0.5% of rows", which is "fewer than 5 rows" to others if it is.

        Parameters
        ----------
        share
            From 0 to 1. It may be weighted.
        count, of
            As in ``count``: the people in it, and in the whole.
        """
        counted, words = cls.count(count, of), f"{share:.1%} of rows"
        if 0 < share < 0.0005:  # which would round to none
            words = "under 0.1% of rows"
        return cls(words, words if counted.instead == counted.words else f"{counted.instead} rows")

    @classmethod
    def part(cls, share: float, rows: Count) -> Private:
        """The same for a share of so many rows, where a row may count in part.

        Parameters
        ----------
        share, rows
            From 0 to 1, and what it is a share of.
        """
        return cls.share(share, ceil(round(share * rows, 6)))

    def shown(self, include_rows: bool) -> str:
        """The words for one reader.

        Parameters
        ----------
        include_rows
            Whether the reader may see cells and small counts.
        """
        return self.words if include_rows else self.instead
