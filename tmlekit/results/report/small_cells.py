"""The rule for what may be shared, applied to the tables that compare covariates between two groups."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Mask, Name
from tmlekit._base.disclosure import is_few, withheld_lines

SIDES = ("first", "second")


def column_of(term: str, columns: Sequence[Name]) -> str:
    """The covariate that a line such as "sex: F" belongs to."""
    names = [str(name) for name in columns]
    return term if term in names else max((n for n in names if term.startswith(f"{n}: ")), key=len, default=term)


def withheld(table: pd.DataFrame, group: str, columns: Sequence[Name]) -> Mask:
    """The lines that would show a few people, directly or by subtraction. ``group`` names each comparison."""
    own = {term: column_of(term, columns) for term in table["covariate"].unique()}
    table = table.reset_index(drop=True).assign(column=lambda lines: lines["covariate"].map(own))
    measured, counts = _people(table, "measured"), _people(table, "count")
    # A whole group of a few is left out, and does not take the other groups' lines with it.
    is_small = is_few(measured[:, :2]).any(axis=1) | np.isnan(counts).any(axis=1)
    is_rare = is_few(counts).any(axis=1) | is_few(measured - counts).any(axis=1)
    hidden: Mask = is_small | is_rare
    is_level = (table["covariate"] != table["column"]).to_numpy()
    suspect = table["column"].isin(table["column"][is_rare & ~is_small]).to_numpy()
    for _, lines in table[suspect & is_level & ~is_small].groupby("column"):
        # A level that one table hides, no other table of that step or a later one may show.
        so_far: set[str] = set()
        for _, part in lines.groupby(lines.get("step", np.zeros(len(lines)))):
            by_level = pd.DataFrame(counts[part.index], [part["covariate"], part[group]])
            wide = by_level.groupby(level=[0, 1]).first().unstack(fill_value=0)
            already = wide.index.isin([*so_far, *part["covariate"][is_rare[part.index]]])
            so_far |= set(wide.index[withheld_lines(wide, already)])
            hidden[part.index] |= part["covariate"].isin(so_far).to_numpy()
    return hidden


def _people(table: pd.DataFrame, what: str) -> Floats:
    """Shape (lines, 3): in each group, and in the second but not the first, where the first is a part of it."""
    if f"first_{what}" in table:
        people = table[[f"{side}_{what}" for side in SIDES]].to_numpy(dtype=float)
    else:  # a result of an earlier format has only shares, and the sizes of some groups
        people = table.reindex(columns=[f"{side}_rows" for side in SIDES]).to_numpy(dtype=float)
        people = np.where(table[["binary"]], people, table[["rows"]])
        if what == "count":
            people = np.round(people * np.where(table[["binary"]], table.reindex(columns=list(SIDES)), 1))
    is_nested = table["second_group"] == "all" if "second_group" in table else False
    return np.column_stack([people, np.where(is_nested, people[:, 1] - people[:, 0], 0)])
