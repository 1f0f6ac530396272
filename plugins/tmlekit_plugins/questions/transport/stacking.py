"""Puts the target's rows under the study's, with each covariate in the study's own coding."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

import tmlekit as tk


class Stacked(tk.Table):
    """The study's rows, then the target's. In any column but a covariate, the latter copy rows of the study."""

    def __init__(self, study: tk.Table, target: tk.Table, roles: tk.Roles) -> None:
        usable = ~np.isnan(study.column(roles.treatments[0], verbatim=True).values)
        if roles.weights is not None:
            usable &= study.column(roles.weights).values > 0
        stand_ins = np.resize(study.rows[usable], len(target.rows))
        self._study, self._sources = study, np.concatenate([study.rows, stand_ins])
        self._covariates = tk.Table({name: _joined(study, target, name) for name in roles.covariates})
        self.names, self.rows = study.names, self._covariates.rows

    def raw(self, name: tk.Name, rows: tk.Indices | None = None) -> Any:
        if name in self._covariates.names:
            return self._covariates.raw(name, rows)
        taken = self._study.raw(name).take(self._sources if rows is None else self._sources[rows])
        return taken.reset_index(drop=True) if isinstance(taken, pd.Series) else taken


def _joined(study: tk.Table, target: tk.Table, name: tk.Name) -> Any:
    ours, theirs = study.column(name), target.column(name)
    for table, column in (("study", ours), ("target", theirs)):
        if np.isnan(column.values).all():
            raise tk.DataError(f"The covariate {name!r} is blank in every row of the {table}. Leave it out.")
    if ours.labels is not None:
        codes = _codes_in_study(ours, target.column(name, verbatim=True))
        known = np.flatnonzero(~np.isnan(ours.values))
        row_with_level = np.append(known[np.unique(ours.values[known], return_index=True)[1]], -1)
        return study.raw(name).reindex(np.concatenate([study.rows, row_with_level[codes]])).reset_index(drop=True)
    numbers = theirs.as_numbers()
    if numbers is None or ours.clock != theirs.clock:
        raise tk.DataError(
            f"The covariate {name!r} holds {ours.clock or 'numbers'} in the study, but "
            f"{theirs.clock or ('text' if numbers is None else 'numbers')} in the target. Code it alike in both."
        )
    joined, raw = np.concatenate([ours.values, numbers]), study.raw(name)
    if isinstance(raw, np.ndarray) and raw.dtype.kind in "biu" and np.isfinite(joined).all():
        whole = joined.astype(raw.dtype)  # so that subgroups and rules see the values that the study has
        return whole if np.array_equal(whole, joined) else joined
    return joined


def _codes_in_study(ours: tk.Column, theirs: tk.Column) -> tk.Indices:
    """Each target row's position among the study's levels, or -1 for a gap."""
    levels = ours.labels or ()
    codes, found = pd.factorize(theirs.values)
    labels = found.tolist() if theirs.labels is None else [theirs.labels[int(code)] for code in found]
    positions = []
    for code, label in enumerate(labels):
        matches = [at for at, level in enumerate(levels) if level == label]
        matches = matches or [at for at, level in enumerate(levels) if _spelling(level) == _spelling(label)]
        if len(matches) != 1:
            remedy = (
                f"The study, which has {tk.listing(levels, most=20)}, says nothing of such people. Code the column "
                "alike in both tables, merge that level with another, or leave these rows out of the target."
            )
            theirs.refuse(codes == code, f"the level {label!r}, which only the target has,", remedy)
        positions.append(matches[0])
    return np.array([*positions, -1])[codes]


def _spelling(label: Any) -> Hashable:
    """What is left of a label without its type, its case and its padding."""
    return str(label).strip().casefold().removesuffix(".0")
