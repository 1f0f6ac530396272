"""A design whose estimands are for the rows of a second table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pydantic

import tmlekit as tk

from . import NAME
from .balancing import balanced
from .report import comparison
from .stacking import Stacked

METHODS = ("tmle", "aipw", "g_computation")  # those that average the outcome model over the target
MOST_PER_STUDY_ROW = 4.0  # of the target's weight in the model of membership, so that neither class is rare

TargetColumn = Annotated[Any, tk.Refers("column", of="target")]


@dataclass(frozen=True, eq=False, repr=False)
class Target:
    """A table that prints as its size, so that no message, setting or log holds its cells."""

    table: tk.Table

    def __repr__(self) -> str:
        return f"<a table of {len(self.table.rows):,} rows>"


class Transport(tk.Layout):
    """Estimands are for the rows of a second table, which has only the covariates. Pass it to ``fit`` as ``design``.

    Examples
    --------
    >>> import tmlekit as tk
    >>> study = {"old": [0, 0, 1, 1] * 25, "a": [0, 1] * 50}
    >>> study["y"] = [a + row % 5 for row, a in enumerate(study["a"])]
    >>> design = tk.Transport({"old": [0, 1, 1, 1] * 25})
    >>> estimator = tk.TMLE(outcome_learner="glm", propensity_learner="glm", folds=1)
    >>> result = estimator.fit(study, outcome="y", treatment="a", covariates=["old"], design=design)
    >>> round(result["ate"].estimate, 2)
    1.0
    """

    target: tk.SecondTable
    """The population that the effects are for: a table with the covariates and none of the study's people, or its
    file."""
    weights: TargetColumn = None
    """The target's column of sampling weights."""
    cluster: TargetColumn = None
    """The target's column that names its independent groups of rows."""
    strata: TargetColumn = None
    """The target's column that names the strata of its survey."""

    def __init__(self, target: Any, **options: Any) -> None:
        super().__init__(**options | {"target": target})

    @pydantic.field_validator("target")
    @classmethod
    def _held(cls, given: Any) -> Target:
        if isinstance(given, Target):
            return given
        try:
            return Target(tk.Table(tk.read_table(given) if isinstance(given, str | PathLike) else given))
        except (tk.DataError, tk.FileError) as error:
            raise tk.OptionError(f"The target of tk.Transport cannot be read. {error}") from error

    def arrange(self, roles: tk.Roles, arguments: Mapping[str, Any]) -> tk.Roles:
        if sum(isinstance(layout, Transport) for layout in arguments["design"]) > 1:
            raise tk.OptionError("An analysis has one target. Fit once for each tk.Transport.")
        if len(roles.steps) > 1 or roles.steps[0].time_varying or arguments.get("mediators"):
            raise tk.OptionError(
                "tk.Transport covers one treatment with baseline covariates, and no mediators or later steps. For "
                "survival, give the outcome as tk.TimeToEvent."
            )
        if not roles.covariates:
            raise tk.OptionError("tk.Transport needs `covariates`: they are all that it knows of the target.")
        return roles

    def prepare(self, table: tk.Table, roles: tk.Roles) -> tk.Table:
        table.require(roles.columns)
        target = self.target.table
        try:
            target.require([*roles.covariates, *(name for name in self._design_columns if name is not None)])
            counted = tk.Table(target.frame(roles.covariates, self._rows))
        except tk.DataError as error:
            raise tk.DataError(f"In the target of tk.Transport: {error}") from None
        return Stacked(table, counted, roles)

    def complete(self, reading: tk.Reading) -> tk.Reading:
        """Give the target's rows no sampling weight, and clusters and strata of their own."""
        sample, added = reading.sample, len(self._rows)
        size = sample.size - added
        ours = np.ones(size) if sample.weights is None else sample.weights[:size]
        theirs = self._weights[self._rows]
        clusters, strata, folds = sample.clusters, sample.strata, sample.given_folds
        their_strata = self._groups(self.strata, "stratum", np.zeros(added, dtype=np.intp))
        their_units = self._groups(self.cluster, "cluster", np.arange(added))
        their_units = pd.factorize(their_units * (their_strata.max() + 1) + their_strata)[0]
        if their_units.max() == their_strata.max():
            raise tk.DataError(
                "The target has only one row or cluster, or only one in each stratum, so its sampling error cannot be "
                "estimated. Merge similar strata, or give more rows."
            )
        if clusters is not None or self.cluster is not None:
            clusters = _followed_by(np.arange(size) if clusters is None else clusters[:size], their_units)
        if strata is not None or self.strata is not None:
            strata = _followed_by(np.zeros(size, dtype=np.intp) if strata is None else strata[:size], their_strata)
        if folds is not None:
            folds = np.concatenate([folds[:size], their_units % (folds.max() + 1)])
        sample = replace(
            sample,
            weights=np.concatenate([ours / ours.mean(), np.zeros(added)]),
            target_weights=np.concatenate([np.zeros(size), theirs / theirs.mean()]),
            clusters=clusters,
            strata=strata,
            given_folds=folds,
        )
        if (times := sample.times) is not None:  # the target's rows are never at risk, and have no events to count
            ending = np.where(sample.is_studied, times.ending, tk.Ending.LOST)
            sample = replace(sample, times=replace(times, exit=times.exit * sample.is_studied, ending=ending))
        marked = [
            item.variable.gaps_of or item.variable.name
            for item in reading.variables
            if _marks_only(item, ~sample.is_studied)
        ]
        return replace(reading, sample=sample).keeping(NAME, {"gaps_only_in_target": marked})

    def review(self, sample: tk.Sample, plan: tk.Plan) -> tk.Plan:
        """Refuse whatever needs more of the target than its covariates. None of its rows follows any policy."""
        _refuse_sample(sample)
        for name, (assignment,) in zip(plan.policies, plan.assignments, strict=True):
            if assignment.kind != "set" or assignment.pending is not None:
                raise tk.OptionError(
                    f"The policy {name!r} depends on how treatment is given in practice or on a fitted model, which "
                    "the target does not show. With tk.Transport, ask for `estimands` that set the treatment's level, "
                    'such as "ate", "mean" or a tk.Dynamic rule.'
                )
        for population in plan.populations:
            if population.treated_with is not None or population.pending is not None:
                raise tk.OptionError(
                    "The target has no treatment, so it has no effect among the treated, the controls or the "
                    'overlap. With tk.Transport, ask for "ate".'
                )
            if population.mask is not None and not population.mask[~sample.is_studied].any():
                raise tk.DataError(f"No row of the target has {population.label}. Leave that subgroup out.")
        assignments = tuple(
            (replace(own, received=own.received & sample.is_studied, follows=own.follows & sample.is_studied),)
            for (own,) in plan.assignments
        )
        return replace(plan, assignments=assignments, methods={**plan.methods, "under tk.Transport": METHODS})

    def fit(self, models: tk.Models, plan: tk.Plan) -> tk.Models:
        """The odds that a row with some covariates is the target's are proportional to the ratio of densities."""
        sample, ours, theirs = models.sample, models.weights, models.sample.target_weights
        assert ours is not None and theirs is not None
        features = models.design.features(0, with_treatment=False)
        for variable in features.variables:
            if (name := variable.gaps_of or variable.name) not in sample.roles.covariates:
                raise tk.OptionError(
                    f"The design has the models adjust for {name!r}, which is unknown in the target. List it among the "
                    "covariates if the target has it. Otherwise leave it out of the design."
                )
        weights = ours + theirs * min(1.0, MOST_PER_STUDY_ROW * ours.sum() / theirs.sum())
        models.workers.expect(2)
        model = replace(models, weights=weights).fit(
            "being in the target", 0, "observed", features, (theirs > 0).astype(float)[None], "binary"
        )
        chances = model.predict_by_fold(features, models.predictions.folds)[0].clip(1e-9, 1 - 1e-9)
        terms = np.column_stack([features.matrix, _prognosis(models)])
        ratios = balanced(np.log(chances / (1 - chances)), terms, ours, theirs)
        cap = 1 / tk.auto_bound(sample.study_size)
        capped = np.minimum(ratios, cap)
        models.predictions.details[NAME] = comparison(features, ours, theirs, capped, ratios > cap)
        scaled = capped * theirs.sum() / (ours @ capped)
        return replace(models, predictions=replace(models.predictions, population_ratio=scaled))

    @property
    def _design_columns(self) -> tuple[tk.Name, ...]:
        return self.weights, self.cluster, self.strata

    @cached_property
    def _weights(self) -> tk.Floats:
        if self.weights is None:
            return np.ones(len(self.target.table.rows))
        column: tk.Column = self.target.table.column(self.weights)
        column.refuse_gaps("weight")
        if column.labels is not None or column.values.min() < 0 or not column.values.any():
            raise tk.DataError(f"The weights {self.weights!r} must be numbers, zero or more, and not all zero.")
        return column.values

    @cached_property
    def _rows(self) -> tk.Indices:
        return np.flatnonzero(self._weights)

    def _groups(self, name: tk.Name, role: str, otherwise: tk.Indices) -> tk.Indices:
        if name is None:
            return otherwise
        self.target.table.column(name, self._rows, verbatim=True).refuse_gaps(f"{role} in the target")
        codes: tk.Indices = pd.factorize(self.target.table.raw(name, self._rows))[0]
        return codes

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"target": {"w": [0, 1, 1, 1] * 25}}

    def example_analysis(self) -> tuple[Any, dict[str, Any]]:
        table = tk.testing.discrete_table(w=[0, 1], a=[0, 1], y=[0, 1])
        return table, {"outcome": "y", "treatment": "a", "covariates": ["w"], "design": self}


def _prognosis(models: tk.Models) -> tk.Floats:
    """A held-out prediction of the outcome. It shows the curves along which an imbalance would do most harm."""
    sample, folds = models.sample, models.predictions.folds
    if modelled := models.predictions.outcomes:  # by the outcome's own layout
        return np.asarray(modelled[max(modelled)][0])
    features, follow_up = models.design.features(0, with_treatment=True), sample.steps[0]
    targets = sample.outcome.to_learner(follow_up.outcome)[None]
    model = models.fit("prognosis", 0, sample.outcome, features, targets, sample.outcome.kind, follow_up.observed)
    return model.predict_by_fold(features, folds, np.zeros((1, sample.size)))[0]


def _followed_by(ours: tk.Indices, theirs: tk.Indices) -> tk.Indices:
    return np.concatenate([ours, ours.max() + 1 + theirs])


def _marks_only(item: tk.Encoded, rows: tk.Mask) -> bool:
    """Whether a variable marks gaps, and all of them lie in these rows."""
    variable = item.variable
    if variable.gaps_of is not None:
        return not item.values[~rows].any()
    levels = variable.levels or ()
    return tk.MISSING_LEVEL in levels and levels.index(tk.MISSING_LEVEL) not in item.values[~rows]


def _refuse_sample(sample: tk.Sample) -> None:
    if sample.summarised:
        raise tk.OptionError(
            f"{sample.summarised[0]!r} would be adjusted for as a site, through its share treated, which the target "
            "lacks. Leave it out of the covariates, or pass sites=[] for an effect of each level."
        )
    if sample.times is not None and sample.times.entry is not None and sample.times.entry.any():
        raise tk.OptionError(
            "tk.Transport does not cover delayed entry, which selects the study's rows a second time. Start follow-up "
            "at entry."
        )
    if marked := sample.details[NAME]["gaps_only_in_target"]:
        raise tk.DataError(
            f"Only the target has gaps in {tk.listing(marked)}, so the study cannot show what a gap stands for. They "
            'can only be imputed, as imputer="chained" does.'
        )
