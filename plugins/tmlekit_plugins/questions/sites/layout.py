"""Puts each site's summaries in place of its name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import tmlekit as tk

from . import NAME
from .finding import FEW_SITES, Site, find_sites, lies_in_one, refuse_later_sites, refuse_treatment_by_site
from .shares import without_share_noise
from .summaries import summaries

SUMMARISED_LEVEL = "(other sites)"


class Sites(tk.Layout):
    """Adjusts for covariates with many small levels through summaries of each. ``fit`` always applies it."""

    columns: tuple[tk.CovariateName, ...] | None = None
    """The covariates to adjust for as sites, through each one's share treated. By default, those that need it."""

    def arrange(self, roles: tk.Roles, arguments: Mapping[str, Any]) -> tk.Roles:
        for name in self.columns or ():
            if name not in roles.covariates:
                raise tk.OptionError(f"`sites` lists {name!r}, which must also be among the covariates.")
        return replace(roles, labelled=(*roles.labelled, *self.columns)) if self.columns else roles

    def complete(self, reading: tk.Reading) -> tk.Reading:
        sample, variables = reading.sample, reading.variables
        sites, nested = find_sites(variables, self.columns, reading.by_level, sample.clusters, sample.given_folds)
        if not nested:
            groups = sample.clusters if sample.given_folds is None else sample.given_folds
            refuse_later_sites(variables, sample.steps, groups)
        for site in (*sites, *nested):
            refuse_treatment_by_site(site, np.asarray(sample.received[0]))
        if nested:
            sample = replace(sample, splits_clusters=True)
        if not sites:
            return replace(reading, sample=sample) if nested else reading
        if sample.roles.post_treatment:
            raise tk.OptionError(
                f"{sites[0].variable.name!r} would be adjusted for as a site, through its share treated, which does "
                "not remove a site's confounding of mediator and outcome. Pass sites=[] for an effect of each level."
            )
        names = tuple(site.variable.name for site in sites)
        sample = replace(sample, clusters=_clusters(sites, sample), summarised=names)
        details = {"factors": _comparing_factors(sites, sample), "codes": max((own.codes for own in sites), key=np.max)}
        return replace(reading, sample=sample, variables=_summarised(variables, sites, sample)).keeping(NAME, details)

    def review(self, sample: tk.Sample, plan: tk.Plan) -> tk.Plan:
        """Have the sites that compare arms carry the rest, and correct any function of their share treated."""
        if (details := sample.details.get(NAME)) is None:
            return plan
        plan = without_share_noise(plan, sample, details["codes"])
        assignments = tuple(
            (first if first.kind == "natural" else replace(first, factor=details["factors"]), *later)
            for first, *later in plan.assignments
        )
        return replace(plan, assignments=assignments)

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(clinic=range(30), w=[0, 1], a=[0, 1], y=[0, 1])
        return table, {"outcome": "y", "treatment": "a", "covariates": ["w", "clinic"], "sites": ["clinic"]}


def _clusters(sites: list[Site], sample: tk.Sample) -> tk.Indices | None:
    """The user's own design comes first, so sites are the units only where it has no clusters and never splits one."""
    units = min((site.units for site in sites), key=np.max)
    designs = [design for design in (sample.strata, sample.given_folds) if design is not None]
    are_units = units.max() >= FEW_SITES and all(lies_in_one(units, design).all() for design in designs)
    return units if sample.clusters is None and are_units else sample.clusters


def _comparing_factors(sites: list[Site], sample: tk.Sample) -> tk.Floats:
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
        names = tk.listing(site.variable.name for site in sites)
        raise tk.DataError(
            f"No row shares its {names} with one that had another treatment. Leave out the finest of them."
        )
    factors: tk.Floats = compares / share
    return factors


def _summarised(encoded: Sequence[tk.Encoded], sites: list[Site], sample: tk.Sample) -> list[tk.Encoded]:
    """The variables, with each site's indicators replaced by its summaries, still in order of time."""
    names = [site.variable.name for site in sites]
    kept = [item for item in encoded if item.variable.name not in names]
    baseline = [item for item in kept if item.step == tk.BASELINE]
    covariates = tk.features_of(
        [item.variable for item in baseline], [item.values for item in baseline], sample.size
    ).matrix
    added = []
    for site in sites:
        added += _own_effects(site)
        for step in range(len(sample.steps)):
            for label, values in summaries(sample, step, site.variable.name, site.codes, covariates, kept):
                name = f"{site.variable.name}: {label}" + (f", step {step + 1}" if step else "")
                if np.ptp(values) > 1e-9 * np.abs(values).max():
                    added.append(
                        tk.Encoded(tk.Variable(name, summary_of=site.variable.name), values, step or tk.BASELINE)
                    )
    return sorted([*kept, *added], key=lambda item: (item.step, item.variable.is_treatment))


def _own_effects(site: Site) -> list[tk.Encoded]:
    """The sites that are large enough to keep an indicator."""
    large = (~site.is_summarised).nonzero()[0]
    if not len(large):
        return []
    levels = (SUMMARISED_LEVEL, *(np.array(site.variable.levels, dtype=object)[large]))
    positions = np.zeros(len(site.is_summarised))
    positions[large] = np.arange(1, len(large) + 1)
    name = site.variable.name
    variable = replace(site.variable, name=f"{name}: large sites", levels=levels, dtype=None, summary_of=name)
    return [tk.Encoded(variable, positions[site.codes], tk.BASELINE)]
