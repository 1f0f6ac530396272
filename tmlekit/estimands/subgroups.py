"""An estimand within each of several groups of rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tmlekit._base.arrays import Name
from tmlekit._base.errors import DataError
from tmlekit.estimands.formulas import Formula
from tmlekit.estimands.planner import Family, Planned, Planner

MOST_SUBGROUPS = 50
MOST_NUMBERS = 20  # more values than this are a measurement, and few rows share each


@dataclass(frozen=True)
class Subgroups:
    """An estimand within each value of a baseline covariate. ``result.heterogeneity`` tests whether they differ."""

    by: Name
    """The covariate."""
    estimand: Any = "ate"
    """What to estimate in each subgroup."""

    def plan(self, planner: Planner) -> Planned:
        column = planner.baseline(self.by)
        values = column.dropna().drop_duplicates().sort_values().tolist()
        is_sparse_number = (
            column.dtype.kind in "iuf" and len(values) > MOST_NUMBERS and column.value_counts().min() < 10
        )
        if is_sparse_number or not 2 <= len(values) <= MOST_SUBGROUPS:
            raise DataError(
                f"{self.by!r} has {len(values)} values, but subgroups need 2 to {MOST_SUBGROUPS}, each with enough "
                "rows. Put its values into a few groups."
            )
        members = {f"{self.by}={value}": column.isin([value]).to_numpy(dtype=bool) for value in values}
        return _side_by_side(
            {label: planner.within(label, rows).plan(self.estimand) for label, rows in members.items()}
        )


def _side_by_side(by_subgroup: Mapping[str, Any]) -> Planned:
    """Turn {subgroup: {label: formula}} inside out, so that each label has a family of subgroups."""
    first = next(iter(by_subgroup.values()))
    if isinstance(first, Formula):
        return Family(by_subgroup)
    each = {
        group: planned.formulas if isinstance(planned, Family) else planned for group, planned in by_subgroup.items()
    }
    labels = first.formulas if isinstance(first, Family) else first
    return {label: _side_by_side({group: planned[label] for group, planned in each.items()}) for label in labels}
