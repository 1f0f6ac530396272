"""Finds the covariates with too many levels to learn an effect for each."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

import tmlekit as tk

MANY_LEVELS = 20
FEW_SITES = 10  # fewer cannot stand in for each other, nor be the units of the variance
LARGE_SITE = 100  # rows: enough to learn the site's own effect
NOTABLE_SHARE = 0.1  # of all rows
MOST_LEVELS = 2_000


@dataclass(frozen=True, eq=False)
class Site:
    """A covariate whose levels, or some of them, the models see only through summaries."""

    variable: tk.Variable
    codes: tk.Indices  # (rows,) positions in its levels
    is_summarised: tk.Mask  # (levels,)

    @property
    def units(self) -> tk.Indices:
        """Each summarised site is one independent unit, and so is each row of the others."""
        own = len(self.is_summarised) + np.arange(len(self.codes))
        units: tk.Indices = pd.factorize(np.where(self.is_summarised[self.codes], self.codes, own))[0]
        return units


def lies_in_one(codes: tk.Indices, groups: tk.Indices | None, levels: int = 0) -> tk.Mask:
    """For each level, whether all of its rows are in one group."""
    if groups is None:
        return np.zeros(codes.max() + 1, dtype=bool)
    span = groups.max() + 1
    confined: tk.Mask = np.bincount(np.unique(codes * span + groups) // span, minlength=levels) <= 1
    return confined


def find_sites(
    encoded: Sequence[tk.Encoded],
    declared: Collection[tk.Name] | None,
    by_level: Collection[tk.Name],
    clusters: tk.Indices | None,
    folds: tk.Indices | None,
) -> tuple[list[Site], list[Site]]:
    """The covariates to summarise, and those that keep their indicators though each level lies in one cluster.

    Parameters
    ----------
    encoded
        Every variable, with its values.
    declared
        The covariates that the user calls sites, or None to find them.
    by_level
        Covariates that must keep an indicator for each level.
    clusters, folds
        Each row's cluster and given fold, if there are any.

    Returns
    -------
    tuple of two lists
        The second kind can be learned only if the folds split the clusters.
    """
    summarised, nested = [], []
    for variable, values, step in encoded:
        if variable.levels is None or variable.width == 0 or variable.is_treatment or step != tk.BASELINE:
            continue
        name, codes = variable.name, values.astype(np.intp)
        counts = np.bincount(codes)
        in_fold, in_cluster = lies_in_one(codes, folds), lies_in_one(codes, clusters)
        site = Site(variable, codes, (counts < LARGE_SITE) | in_fold | in_cluster)
        is_many = len(counts) > MANY_LEVELS and site.is_summarised[codes].mean() >= NOTABLE_SHARE
        is_found = name not in by_level and (is_many or in_fold.all() or len(counts) > MOST_LEVELS)
        if in_fold.all() and len(counts) < FEW_SITES:
            raise tk.DataError(
                f"Each of the {len(counts)} levels of {name!r} lies in one fold of `fold_column`, so no model could "
                "learn its effect, and they are too few to learn from each other. Leave out `fold_column`."
            )
        if is_found if declared is None else name in declared:
            summarised.append(site)
        elif in_fold.all():
            raise tk.DataError(
                f"Each level of {name!r} lies in one fold of `fold_column`, so no model could learn its effect. List "
                "it in `sites`, or leave out `fold_column`."
            )
        elif len(counts) > MOST_LEVELS:
            raise tk.DataError(
                f"Column {name!r} has over {MOST_LEVELS:,} levels. List it in `sites`, or merge its levels."
            )
        elif in_cluster.all():
            nested.append(site)
    return summarised, nested


def refuse_later_sites(encoded: Sequence[tk.Encoded], steps: Sequence[tk.FollowUp], groups: tk.Indices | None) -> None:
    """Raise if a covariate measured after the baseline has many levels, each in one of the groups that share a fold."""
    for variable, values, step in encoded if groups is not None else ():
        is_many = step != tk.BASELINE and not variable.is_treatment and len(variable.levels or ()) >= FEW_SITES
        if is_many and lies_in_one(values.astype(np.intp), np.asarray(groups)[steps[step].rows]).all():
            raise tk.DataError(
                f"Each level of {variable.name!r} lies in one cluster or fold, so no held-out row could be adjusted "
                "for it. Only a baseline covariate can be a site: list it there, or leave it out."
            )


def refuse_treatment_by_site(site: Site, received: tk.Floats) -> None:
    """Raise if the site decides the first treatment, as in a trial that randomises clusters."""
    if lies_in_one(site.codes, pd.factorize(received)[0]).all():
        name = site.variable.name
        raise tk.DataError(
            f"All rows with the same {name!r} have the same treatment, so its effect cannot be told from theirs. "
            f"Leave {name!r} out of the covariates, and pass it as `cluster`."
        )
