"""A table with some of its columns replaced: by imputations, or by stand-ins for values that nothing depends on."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Indices, Mask, Name
from tmlekit.data.roles import Roles
from tmlekit.data.table import Replaced, Table


class Completed(Replaced):
    """A table whose replaced columns were imputed."""

    @property
    def recorded(self) -> Table:
        """The table with its gaps."""
        return self._table


def without_weightless_gaps(table: Table, roles: Roles, extra_columns: Collection[Name] = ()) -> Table:
    """The table with stand-ins for what rows of no weight lack, so that those rows can stay in a survey's design.

    Such a row takes a covariate from a neighbour that has weight. If it lacks anything else, it takes a neighbour's
    whole follow-up, whose parts then agree with each other.
    """
    table.require([*roles.columns, *extra_columns])
    if roles.weights is None or (weights := table.column(roles.weights)).labels is not None:
        return table
    is_weightless, has_weight = weights.values == 0, weights.values > 0
    if not is_weightless.any() or not has_weight.any():
        return table
    design = (roles.weights, roles.cluster, roles.strata, roles.fold)
    further = [name for name in table.names if name in roles.also_read]
    follow_up = [name for name in (*roles.columns, *further) if name not in (*design, *roles.covariates)]
    singles = [[name] for name in (*roles.covariates, *extra_columns) if name not in (*design, *follow_up)]
    replacements: dict[Name, Any] = {}
    for names in (follow_up, *singles):
        blanks = np.isnan([table.column(name, verbatim=True).values for name in names])
        lacking = is_weightless & blanks.any(axis=0)
        donors = has_weight & (blanks.sum(axis=0) == blanks[:, has_weight].sum(axis=0).min())
        if lacking.any():
            sources = np.where(lacking, _neighbours(table, donors, roles.cluster), table.rows)
            replacements |= {name: table.raw(name).take(sources) for name in names}
    return Replaced(table, replacements) if replacements else table


def _neighbours(table: Table, donors: Mask, cluster: Name | None) -> Indices:
    """For each row a nearby donor, of its own cluster if there is one, so that what a cluster shares stays shared."""
    nearby = pd.Series(table.rows).where(donors)
    if cluster is not None:
        codes = pd.factorize(table.raw(cluster))[0]
        nearby = nearby.groupby(codes).ffill().groupby(codes).bfill()
    return nearby.ffill().bfill().to_numpy(np.intp)
