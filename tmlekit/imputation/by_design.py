"""Finds the groups of rows in which a covariate is never recorded, as cigarettes a day is not for non-smokers.

Nothing shows what such a group's values would be, and usually it has none. So its gaps are marked, and never imputed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tmlekit._base.arrays import Floats, Mask, Name
from tmlekit._base.errors import DataError
from tmlekit.data.sample import GapsByDesign
from tmlekit.imputation.contract import ImputationColumn

FEWEST_ROWS = 5
FEW_VALUES = 20  # each value of a number with no more is a group, as each level of text is
CHANCE = 1e-6  # that a group is all blank by accident, below which it is taken to be so by design


@dataclass(frozen=True, eq=False)
class NeverRecorded:
    """The rows whose value of ``by`` lies from ``low`` to ``high``. None of them has a value of the ``column``."""

    column: ImputationColumn
    by: ImputationColumn
    low: float
    high: float
    log_chance: float

    @property
    def name(self) -> Name:
        return self.column.name

    @property
    def rows(self) -> Mask:
        """Its gaps, in the table as it was recorded."""
        return self.members({})

    def members(self, draw: Mapping[Name, Floats]) -> Mask:
        """Its gaps in one imputation, which may have drawn ``by`` for some rows."""
        values = np.where(self.by.wanted, draw.get(self.by.name, np.nan), self.by.values)
        return self.column.wanted & (values >= self.low) & (values <= self.high)


def never_recorded(column: ImputationColumn, past: Sequence[ImputationColumn], counted: Mask) -> list[NeverRecorded]:
    """The groups, by the other columns of its ``past``, in which a column is blank too regularly for chance."""
    found: list[NeverRecorded] = []
    gaps, known = column.wanted & counted, ~column.gaps & counted
    while np.count_nonzero(gaps) >= FEWEST_ROWS and known.any():
        groups = [group for by in past if by.name != column.name for group in _blank_groups(column, by, gaps, known)]
        if not groups:
            break
        # The column that explains the gaps best goes first, since any other that is related to it explains some.
        best = min(groups, key=lambda group: group.log_chance).by
        for group in (group for group in groups if group.by is best):
            found.append(group)
            gaps = gaps & ~group.rows
    return found


def _blank_groups(column: ImputationColumn, by: ImputationColumn, gaps: Mask, known: Mask) -> Iterator[NeverRecorded]:
    """The levels of ``by`` that have only gaps; or for a number, its tails that do."""
    with_gap, with_value = (by.values[rows & ~by.gaps] for rows in (gaps, known))
    if not len(with_value):
        return
    if by.levels is not None or len(np.unique(with_value)) <= FEW_VALUES >= len(np.unique(with_gap)):
        values, counts = np.unique(with_gap[~np.isin(with_gap, with_value)], return_counts=True)
        for value, count in zip(values, counts, strict=True):
            others = len(with_gap) - count
            log_chance = count * np.log((others + 1) / (others + len(with_value) + 2))
            if count >= FEWEST_ROWS and log_chance < np.log(CHANCE):
                yield NeverRecorded(column, by, value, value, log_chance)
        return
    for sign in (1, -1):
        blank, seen = sign * with_gap, sign * with_value
        is_beyond = blank < seen.min()
        if (count := np.count_nonzero(is_beyond)) < FEWEST_ROWS:
            continue
        # Gaps may grow likelier towards a tail, so it is compared with as many of the nearest rows.
        limit = np.sort(np.append(seen, blank[~is_beyond]))[:count][-1]
        near_gaps, near_values = np.count_nonzero(blank[~is_beyond] <= limit), np.count_nonzero(seen <= limit)
        log_chance = count * np.log((near_gaps + 1) / (near_gaps + near_values + 2))
        if log_chance < np.log(CHANCE):
            low, high = sorted([-sign * np.inf, sign * blank[is_beyond].max()])
            yield NeverRecorded(column, by, low, high, log_chance)


def refuse_gaps_by_arm(
    columns: Sequence[ImputationColumn], treatment: ImputationColumn, groups: Sequence[NeverRecorded], counted: Mask
) -> None:
    """Raise if a covariate is never recorded in an arm of the treatment that follows it, and for no other reason."""
    for column in columns if treatment.levels is not None else ():
        explained = np.any([group.rows for group in groups if group.name == column.name], axis=0)
        for group in never_recorded(column, [treatment], counted & ~explained):
            raise DataError(
                f"The covariate {column.name!r} is blank in every row whose {treatment.name!r} is "
                f"{(treatment.levels or ())[int(group.low)]!r}, so the arms cannot be compared at any value of it. "
                "Leave it out, or fill in the value that a blank stands for."
            )


def by_design(groups: Sequence[NeverRecorded], draw: Mapping[Name, Floats]) -> tuple[GapsByDesign, ...]:
    """What a result keeps of the groups: for each column, how many gaps they hold and which columns define them."""
    summaries = []
    for name in dict.fromkeys(group.name for group in groups):
        own = [group for group in groups if group.name == name]
        count = int(np.any([group.members(draw) for group in own], axis=0).sum())
        summaries.append(GapsByDesign(name, count, tuple(dict.fromkeys(group.by.name for group in own))))
    return tuple(summaries)
