"""An estimand within each of several groups of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Mask, Name
from tmlekit._base.errors import DataError, OptionError, did_you_mean
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.planner import Planner
from tmlekit.estimands.requests import Family, Planned

MOST_SUBGROUPS = 50
MOST_NUMBERS = 20  # more values than this are a measurement, and few rows share each


@dataclass(frozen=True)
class Subgroups:
    """An estimand within groups of rows. ``result.heterogeneity`` tests whether they differ.

    Examples
    --------
    >>> import tmlekit as tk
    >>> data = {"age": [40, 40, 70, 70] * 25, "a": [0, 1] * 50, "y": [0, 1, 0, 3] * 15 + [1, 2, 1, 4] * 10}
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> wanted = {"ate": tk.Subgroups("age")}
    >>> result = estimator.fit(data, outcome="y", treatment="a", covariates=["age"], estimands=wanted)
    >>> result.to_frame()["estimate"].round(2).to_dict()
    {'ate[age=40]': 1.0, 'ate[age=70]': 3.0}
    """

    by: Name | Sequence[Name]
    """A baseline covariate, whose values are the groups; or a list, for each combination that occurs."""
    estimand: Any = "ate"
    """What to estimate in each subgroup."""
    _: KW_ONLY
    cuts: Sequence[float] | Mapping[Name, Sequence[float]] | None = None
    """Where to cut a number into ranges, each of which includes its lower end. For a list, a dict of them by column."""

    def plan(self, planner: Planner) -> Planned:
        is_list = isinstance(self.by, list | tuple) and self.by not in planner.sample.roles.covariates
        names: list[Any] = list(dict.fromkeys(self.by)) if is_list and isinstance(self.by, Sequence) else [self.by]
        cuts = self._cuts(names)
        groups = [_ranges(planner, name, cuts[name]) if name in cuts else _values(planner, name) for name in names]
        if not 2 <= (count := prod(map(len, groups))) <= MOST_SUBGROUPS:
            raise DataError(f"Subgroups of {names} would number {count:,}, but there must be 2 to {MOST_SUBGROUPS}.")
        # Which combinations occur is judged without imputed values, so that every imputation has the same ones.
        is_recorded = ~np.isnan([planner.table.recorded.column(name, verbatim=True).values for name in names]).any(0)
        by_subgroup = {}
        for combination in product(*(own.items() for own in groups)):
            labels, masks = zip(*combination, strict=True)
            label, members = ", ".join(labels), np.all(masks, axis=0)
            if len(names) == 1 or (members & is_recorded).any():
                by_subgroup[label] = planner.within(label, members).plan(self.estimand)
        if not by_subgroup:
            raise DataError(f"No row has a value for all of {names}.")
        return side_by_side(by_subgroup)

    def _cuts(self, names: list[Name]) -> Mapping[Name, Any]:
        if self.cuts is not None and not isinstance(self.cuts, Mapping):
            if len(names) != 1:
                raise OptionError("With several columns, say which is cut: cuts={'age': [50, 65]}.")
            return {names[0]: self.cuts}
        for name in (self.cuts or {}).keys() - set(names):
            raise OptionError(f"`cuts` has {name!r}, which is not in `by`. {did_you_mean(name, names)}")
        return self.cuts or {}


def _values(planner: Planner, name: Name) -> dict[str, Mask]:
    column = planner.baseline(name)
    values = column.dropna().drop_duplicates().sort_values().tolist()
    is_sparse_number = column.dtype.kind in "iuf" and len(values) > MOST_NUMBERS and column.value_counts().min() < 10
    if is_sparse_number or not 2 <= len(values) <= MOST_SUBGROUPS:
        raise DataError(
            f"{name!r} has {len(values)} values, but subgroups need 2 to {MOST_SUBGROUPS}, each with enough rows. "
            "Put its values into a few groups, as `cuts` does for a number."
        )
    return {f"{name}={value}": column.isin([value]).to_numpy(dtype=bool) for value in values}


def _ranges(planner: Planner, name: Name, given: Any) -> dict[str, Mask]:
    column = planner.covariate(name)
    if column.labels is not None or column.clock is not None:
        raise DataError(f"Only numbers can be cut, but {name!r} holds {column.clock or 'levels'}.")
    cuts = np.asarray(pd.to_numeric(np.ravel(given), errors="coerce"), dtype=float)
    if not (pd.api.types.is_list_like(given) and len(cuts) and np.isfinite(cuts).all() and (np.diff(cuts) > 0).all()):
        raise OptionError(f"The cuts of {name!r} must be increasing numbers, such as [50, 65], not {given!r}.")
    ends = [f"{cut:.12g}" for cut in cuts]
    labels = [f"under {ends[0]}", *(f"{low} to under {high}" for low, high in pairwise(ends)), f"{ends[-1]} and over"]
    ranges = zip(labels, pairwise([-np.inf, *cuts, np.inf]), strict=True)
    return {f"{name}={label}": (low <= column.values) & (column.values < high) for label, (low, high) in ranges}


def side_by_side(by_subgroup: Mapping[str, Any]) -> Planned:
    """Turn {subgroup: {label: formula}} inside out, so that each label has a family of subgroups.

    Parameters
    ----------
    by_subgroup
        What one estimand planned in each subgroup, or for each term.
    """
    first = next(iter(by_subgroup.values()))
    if isinstance(first, Formula):
        return Family(by_subgroup)
    each = {
        group: planned.formulas if isinstance(planned, Family) else planned for group, planned in by_subgroup.items()
    }
    labels = first.formulas if isinstance(first, Family) else first
    return {label: side_by_side({group: planned[label] for group, planned in each.items()}) for label in labels}
