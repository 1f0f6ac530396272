"""Adjusts for sites, and other covariates with too many levels to learn an effect for each.

No model can learn a site's effect from a few rows, and a held-out site has none. But given the share of a site that
was treated, which of its rows were treated no longer depends on the site's own tendency to treat. So the models see
that share in place of the site (Mundlak's device), and the site is the unit of the folds and of the variance.
Likewise, given how many of each arm were observed, which rows those were does not depend on the site.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from tmlekit._base.arrays import Floats, Indices, Mask, Name
from tmlekit._base.errors import DataError, OptionError, listing
from tmlekit.data.analysis import Analysis
from tmlekit.data.design import BASELINE, Encoded, encode_matrix
from tmlekit.data.features import Variable
from tmlekit.data.followup import FollowUp
from tmlekit.data.roles import as_list
from tmlekit.data.site_summaries import Rows, summaries

MANY_LEVELS = 20
FEW_SITES = 10  # fewer cannot stand in for each other, nor be the units of the variance
LARGE_SITE = 100  # rows: enough to learn the site's own effect
NOTABLE_SHARE = 0.1  # of all rows
MOST_LEVELS = 2_000
SUMMARISED_LEVEL = "(other sites)"

SampleType = TypeVar("SampleType", bound=Rows)


@dataclass(frozen=True, eq=False)
class Site:
    """A covariate whose levels, or some of them, the models see only through summaries."""

    variable: Variable
    codes: Indices  # (rows,) positions in its levels
    is_summarised: Mask  # (levels,)

    @property
    def units(self) -> Indices:
        """Each summarised site is one independent unit, and so is each row of the others."""
        own = len(self.is_summarised) + np.arange(len(self.codes))
        units: Indices = pd.factorize(np.where(self.is_summarised[self.codes], self.codes, own))[0]
        return units


def with_sites(
    sample: SampleType, encoded: list[Encoded], analysis: Analysis, by_level: Collection[Name]
) -> tuple[SampleType, list[Encoded]]:
    """The sample and its variables, with summaries in place of the sites that need them."""
    declared = None if analysis.sites is None else as_list(analysis.sites)
    sites, nested = find_sites(encoded, declared, by_level, sample.clusters, sample.given_folds)
    if not nested:
        refuse_later_sites(encoded, sample.steps, sample.clusters if sample.given_folds is None else sample.given_folds)
    for site in (*sites, *nested):
        refuse_treatment_by_site(site, np.asarray(sample.received[0]))
    if not sites:
        return replace(sample, splits_clusters=True) if nested else sample, encoded
    if sample.roles.mediators:
        raise OptionError(
            f"{sites[0].variable.name!r} would be adjusted for as a site, through its share treated, which does not "
            "remove a site's confounding of mediator and outcome. Pass sites=[] for an effect of each level."
        )
    clusters = sample.clusters
    units = min((site.units for site in sites), key=np.max)
    # The user's own design comes first, so sites are the units only where it has no clusters and never splits one.
    designs = [design for design in (sample.strata, sample.given_folds) if design is not None]
    if clusters is None and units.max() >= FEW_SITES and all(lies_in_one(units, design).all() for design in designs):
        clusters = units
    names = tuple(site.variable.name for site in sites)
    summarised = summarise(encoded, sites, sample)
    carrying = carrying_weights(sites, sample)
    finest = max((site.codes for site in sites), key=np.max)
    sample = replace(sample, clusters=clusters, sites=names, site_codes=finest, carrying=carrying)
    return replace(sample, splits_clusters=bool(nested)), summarised


def lies_in_one(codes: Indices, groups: Indices | None, levels: int = 0) -> Mask:
    """For each level, whether all of its rows are in one group."""
    if groups is None:
        return np.zeros(codes.max() + 1, dtype=bool)
    span = groups.max() + 1
    confined: Mask = np.bincount(np.unique(codes * span + groups) // span, minlength=levels) <= 1
    return confined


def find_sites(
    encoded: list[Encoded],
    declared: Collection[Name] | None,
    by_level: Collection[Name],
    clusters: Indices | None,
    folds: Indices | None,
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
        if variable.levels is None or variable.width == 0 or variable.is_treatment or step != BASELINE:
            continue
        name, codes = variable.name, values.astype(np.intp)
        counts = np.bincount(codes)
        in_fold, in_cluster = lies_in_one(codes, folds), lies_in_one(codes, clusters)
        site = Site(variable, codes, (counts < LARGE_SITE) | in_fold | in_cluster)
        is_many = len(counts) > MANY_LEVELS and site.is_summarised[codes].mean() >= NOTABLE_SHARE
        is_found = name not in by_level and (is_many or in_fold.all() or len(counts) > MOST_LEVELS)
        if in_fold.all() and len(counts) < FEW_SITES:
            raise DataError(
                f"Each of the {len(counts)} levels of {name!r} lies in one fold of `fold_column`, so no model could "
                "learn its effect, and they are too few to learn from each other. Leave out `fold_column`."
            )
        if is_found if declared is None else name in declared:
            summarised.append(site)
        elif in_fold.all():
            raise DataError(
                f"Each level of {name!r} lies in one fold of `fold_column`, so no model could learn its effect. List "
                "it in `sites`, or leave out `fold_column`."
            )
        elif len(counts) > MOST_LEVELS:
            raise DataError(
                f"Column {name!r} has over {MOST_LEVELS:,} levels. List it in `sites`, or merge its levels."
            )
        elif in_cluster.all():
            nested.append(site)
    return summarised, nested


def refuse_later_sites(encoded: list[Encoded], steps: Sequence[FollowUp], groups: Indices | None) -> None:
    """Raise if a covariate measured after the baseline has many levels, each in one of the groups that share a fold."""
    for variable, values, step in encoded if groups is not None else ():
        is_many = step != BASELINE and not variable.is_treatment and len(variable.levels or ()) >= FEW_SITES
        if is_many and lies_in_one(values.astype(np.intp), np.asarray(groups)[steps[step].rows]).all():
            raise DataError(
                f"Each level of {variable.name!r} lies in one cluster or fold, so no held-out row could be adjusted "
                "for it. Only a baseline covariate can be a site: list it there, or leave it out."
            )


def refuse_treatment_by_site(site: Site, received: Floats) -> None:
    """Raise if the site decides the first treatment, as in a trial that randomises clusters."""
    if lies_in_one(site.codes, pd.factorize(received)[0]).all():
        name = site.variable.name
        raise DataError(
            f"All rows with the same {name!r} have the same treatment, so its effect cannot be told from theirs. "
            f"Leave {name!r} out of the covariates, and pass it as `cluster`."
        )


def carrying_weights(sites: list[Site], sample: Rows) -> Floats:
    """A factor for each row's clever covariate: 0 in a summarised site with one treatment, and a mean of 1.

    Such a site says nothing of the effect, so the others must carry its share of the correction, and of the variance.
    Only the rows that stay observed count.
    """
    observed = sample.steps[0].observed
    arms = pd.factorize(np.asarray(sample.received[0]))[0][observed]
    compares = np.ones(len(observed), dtype=bool)
    for site in sites:
        is_alone = lies_in_one(site.codes[observed], arms, len(site.is_summarised))
        compares &= ~(is_alone & site.is_summarised)[site.codes]
    if (share := np.average(compares, weights=sample.weights)) == 0:
        names = listing(site.variable.name for site in sites)
        raise DataError(f"No row shares its {names} with one that had another treatment. Leave out the finest of them.")
    factors: Floats = compares / share
    return factors


def summarise(encoded: list[Encoded], sites: list[Site], sample: Rows) -> list[Encoded]:
    """The variables, with each site's indicators replaced by its summaries, still in order of time."""
    names = [site.variable.name for site in sites]
    kept = [item for item in encoded if item.variable.name not in names]
    covariates = encode_matrix([item for item in kept if item.step == BASELINE], [sample.steps[0].rows])
    added = []
    for site in sites:
        added += _own_effects(site)
        for step in range(len(sample.steps)):
            for label, values in summaries(sample, step, site.variable.name, site.codes, covariates, kept):
                name = f"{site.variable.name}: {label}" + (f", step {step + 1}" if step else "")
                if np.ptp(values) > 1e-9 * np.abs(values).max():
                    added.append(Encoded(Variable(name, summary_of=site.variable.name), values, step or BASELINE))
    return sorted([*kept, *added], key=lambda item: (item.step, item.variable.is_treatment))


def _own_effects(site: Site) -> list[Encoded]:
    """The sites that are large enough to keep an indicator."""
    large = (~site.is_summarised).nonzero()[0]
    if not len(large):
        return []
    levels = (SUMMARISED_LEVEL, *(np.array(site.variable.levels, dtype=object)[large]))
    positions = np.zeros(len(site.is_summarised))
    positions[large] = np.arange(1, len(large) + 1)
    name = site.variable.name
    variable = replace(site.variable, name=f"{name}: large sites", levels=levels, dtype=None, summary_of=name)
    return [Encoded(variable, positions[site.codes], BASELINE)]
