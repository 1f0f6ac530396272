"""The treatment's levels, shared by all steps, or the fact that it is a dose."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats
from tmlekit._base.errors import DataError, did_you_mean, listing
from tmlekit.data.table import YES_NO, Column
from tmlekit.plugin.registry import get_registry

TreatmentKind = Literal["discrete", "continuous"]

MOST_NUMERIC_LEVELS = 10  # a numeric treatment with more values is a dose, unless the user says otherwise
MOST_LEVELS = 100


@dataclass(frozen=True)
class Treatment:
    """The treatment's levels, which all steps share, or the fact that it is a dose."""

    levels: tuple[Any, ...] | None
    """The reference comes first; None for a dose."""
    has_reference: bool = False
    """Whether the user, or the levels themselves, say which is the reference."""
    is_yes_no: bool = False
    """If so, 0 and 1 name the levels too."""

    def code(self, level: Any) -> float:
        """A level's position in ``levels``.

        Parameters
        ----------
        level
            As the table spells it.
        """
        assert self.levels is not None
        if level in self.levels:
            return float(self.levels.index(level))
        if self.is_yes_no:
            meanings = [_meaning(known) for known in self.levels]
            if _meaning(level) in meanings:
                return float(meanings.index(_meaning(level)))
        raise DataError(f"Nobody received the treatment {level!r}. {did_you_mean(level, self.levels)}")

    def codes(self, levels: Any) -> Floats:
        """The same for a vector.

        Parameters
        ----------
        levels
            As the table spells them.
        """
        positions, found = pd.factorize(pd.Series(levels), use_na_sentinel=False)
        return np.array([self.code(level) for level in found.tolist()])[positions]


def _meaning(level: Any) -> Any:
    return YES_NO.get(level.strip().casefold()) if isinstance(level, str) else level


def read_treatment(columns: list[Column], reference: Any, kind: TreatmentKind | None) -> tuple[Treatment, list[Floats]]:
    """The treatment, and each step's doses or positions in its levels.

    Parameters
    ----------
    columns
        The treatment at each step, without gaps.
    reference, kind
        As ``reference`` and ``treatment_kind`` in ``fit``.

    Returns
    -------
    tuple
        The ``Treatment``, and a list with an array for each step.
    """
    if (gaps := columns[0].gaps()) is not None:
        remedy = "fill these in, remove the rows, or have them imputed with `impute_treatment`"
        survey = "In a survey, keep rows outside the domain with a weight of 0: they need no values."
        columns[0].refuse(gaps, "a gap", f"Every row needs its treatment: {remedy}. {survey}")
    for column in columns[1:]:
        if (gaps := column.gaps()) is not None:
            remedy = "If such a row was lost before this visit, say so with `attended`."
            column.refuse(gaps, "a gap", f"Every row at risk needs its treatment. {remedy}")
    name = columns[0].name
    numbers = [column.values for column in columns if column.labels is None]
    is_numeric = len(numbers) == len(columns)
    if kind == "continuous" and not is_numeric:
        raise DataError(f"A continuous treatment must be numbers, but {name!r} holds text.")
    found = [column.labels or _distinct(column.values) for column in columns]
    if kind == "continuous" or (kind is None and is_numeric and len(set().union(*found)) > MOST_NUMERIC_LEVELS):
        return Treatment(None), [values.copy() for values in numbers]

    levels = list(dict.fromkeys(level for step in found for level in step))
    is_yes_no = all(_meaning(level) in (0, 1) for level in levels)
    if is_yes_no:
        levels = [level for _, level in sorted({_meaning(level): level for level in reversed(levels)}.items())]
    elif is_numeric:
        levels.sort()
    elif columns[0].is_ordered:
        ranks = {level: rank for rank, level in enumerate(columns[0].dtype.categories)}
        levels.sort(key=lambda level: ranks.get(level, len(ranks)))
    if len(levels) == 1:
        raise DataError(f"The treatment {name!r} has one level ({levels[0]!r}), so there is nothing to compare.")
    if len(levels) > MOST_LEVELS:
        raise DataError(f"The treatment {name!r} has {len(levels)} levels, past the limit of {MOST_LEVELS}.")
    if reference is not None:
        levels.insert(0, levels.pop(int(Treatment(tuple(levels), is_yes_no=is_yes_no).code(reference))))
    has_reference = reference is not None or is_yes_no or columns[0].is_ordered or levels[0] == 0
    treatment = Treatment(tuple(levels), has_reference, is_yes_no)
    return treatment, [_encode(column, own, treatment) for column, own in zip(columns, found, strict=True)]


def require_reference(treatment: Treatment) -> tuple[Any, ...]:
    if treatment.levels is None:
        raise DataError(
            f"The treatment has more than {MOST_NUMERIC_LEVELS} numeric values, so it counts as a dose, which has no "
            "arms to compare. Ask for a shift, such as tk.Mean(tk.Shift(add=1)), or pass treatment_kind='discrete'."
            f" {get_registry().advice().get('curve', '')}".rstrip()
        )
    if not treatment.has_reference:
        raise DataError(
            f"The treatment has the levels {listing(treatment.levels, most=20)}. "
            "Say which one the others are compared with, by `reference=`."
        )
    return treatment.levels


def _distinct(values: Floats) -> tuple[Any, ...]:
    found = [0.0, 1.0] if 0 < np.count_nonzero(values) == np.count_nonzero(values == 1) < len(values) else None
    found = found or pd.unique(values)[: MOST_LEVELS + 1].tolist()
    return tuple(int(value) if value.is_integer() else value for value in found)


def _encode(column: Column, found: tuple[Any, ...], treatment: Treatment) -> Floats:
    if column.labels is not None:
        return column.relabel(treatment.code(label) for label in found)
    codes = np.zeros(len(column.values))
    for level in found:
        if code := treatment.code(level):
            codes += code * (column.values == level)
    return codes
