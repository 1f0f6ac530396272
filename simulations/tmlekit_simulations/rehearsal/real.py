"""The analyst's table as the core reads it, or the reason why it cannot be rehearsed."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import tmlekit as tk
from tmlekit_simulations.randomising import Randomiser
from tmlekit_simulations.scenario import as_frame

ESTIMANDS = ("ate", "att", "atc", "rr", "or")
# Any other argument of `fit` asks a question whose truth these worlds do not have.
ARGUMENTS = (
    *("outcome", "treatment", "covariates", "estimands", "observed", "weights", "cluster", "strata", "sites"),
    *("fold_column", "reference", "event", "outcome_kind", "outcome_bounds", "treatment_kind", "checks"),
    "design",
)
FEWEST_ROWS = 10  # in each arm, and with each value of a binary outcome
MOST_COLUMNS = 1_000
SCOPE = "A rehearsal covers one treatment with two levels, given once, and one binary or continuous outcome."


@dataclass(frozen=True, eq=False)
class Covariate:
    name: tk.Name
    matrix: tk.Floats  # (rows, encoded columns)
    gaps: tk.Mask  # (rows,)


@dataclass(frozen=True, eq=False)
class RealTable:
    """Arrays have shape (rows,)."""

    frame: pd.DataFrame  # the columns that the analysis uses, as they were given
    analysis: tk.Analysis
    covariates: list[Covariate]
    treated: tk.Floats  # 0 for the reference, else 1
    outcome: tk.Floats  # NaN where missing; 0 or 1 if binary
    observed: tk.Mask
    scale: tk.Outcome
    weights: tk.Floats
    clusters: tk.Indices | None  # numbered from 0
    randomiser: Randomiser | None = None  # for a trial

    @property
    def is_binary(self) -> bool:
        return self.scale.kind == "binary"


def read_real(
    data: Any, analysis: tk.Analysis, extra_columns: Collection[tk.Name], usual_chance: float | None = None
) -> RealTable:
    """A trial that states no chance of treatment gets ``usual_chance``, or else the share treated in the table."""
    _check_question(analysis)
    trial = next(iter(analysis.design), None)
    # Models of the mean cost nothing, and leave the table checked and encoded just as an estimator has it.
    reader = tk.TMLE(outcome_learner="mean", propensity_learner="mean", folds=1, imputer="indicator", progress=False)
    to_read = analysis.replace(estimands={"mean": tk.Natural()})
    if trial is not None:
        to_read = to_read.replace(design=trial.replace(chances=None))
    nuisance = reader.fit_nuisance(data, to_read)
    sample, design = nuisance.sample, nuisance.fits[0].design
    if (levels := sample.treatment.levels) is None or len(levels) != 2:
        found = "is a dose" if levels is None else f"has {len(levels)} levels"
        raise tk.OptionError(f"The treatment {found}. {SCOPE}")
    if not sample.treatment.has_reference:
        raise tk.OptionError(f"Say which of {list(levels)} is the reference treatment, with `reference`.")
    for warning in nuisance.warnings:
        warnings.warn(warning, stacklevel=3)

    assert design is not None and sample.received[0] is not None
    step, frame = sample.steps[0], _columns(data, [*analysis.roles.columns, *extra_columns])
    real = RealTable(
        frame,
        analysis,
        _covariates(design.features(0, with_treatment=False), dict(sample.gaps)),
        sample.received[0],
        np.where(step.observed, _coded(step.outcome, sample.outcome), np.nan),
        step.observed,
        sample.outcome,
        np.ones(sample.size) if sample.weights is None else sample.weights,
        pd.factorize(pd.Series(frame[sample.summarised[0]]).to_numpy(), use_na_sentinel=False)[0]
        if sample.summarised
        else sample.clusters,
    )
    _check_size(real)
    if trial is None:
        return real
    is_whole = real.clusters is not None and pd.Series(real.treated).groupby(real.clusters).nunique().max() == 1
    chance = trial.chances or usual_chance or float(real.treated.mean())
    return replace(real, randomiser=Randomiser.of(trial, frame, chance, real.clusters if is_whole else None))


def _check_question(analysis: tk.Analysis) -> None:
    for name, field in tk.Analysis.model_fields.items():
        if name not in ARGUMENTS and getattr(analysis, name) != field.default:
            raise tk.OptionError(f"A rehearsal cannot take `{name}`. {SCOPE}")
    if (
        not isinstance(analysis.outcome, str | int | list | tuple)
        or len(analysis.roles.steps) > 1
        or analysis.roles.survival
    ):
        raise tk.OptionError(f"This analysis follows people over time. {SCOPE}")
    if len(analysis.design) > 1 or not all(isinstance(design, tk.Trial) for design in analysis.design):
        raise tk.OptionError(f"A rehearsal cannot take a `design` other than tk.Trial. {SCOPE}")
    if any(not isinstance(design.chances, float | None) for design in analysis.design):
        raise tk.OptionError("To rehearse a trial, give its `chances` as one number: that of the treated arm.")
    for label, estimand in analysis.labelled_estimands.items():
        if not isinstance(estimand, str) or estimand not in ESTIMANDS:
            raise tk.OptionError(f"A rehearsal has no truth for {label!r}. Choose among {', '.join(ESTIMANDS)}.")


def _check_size(real: RealTable) -> None:
    counts = {"rows with an outcome in each arm": real.treated[real.observed]}
    if real.is_binary:
        counts["rows with each value of the outcome"] = real.outcome[real.observed]
    for what, values in counts.items():
        if (fewest := int(min(values.sum(), (1 - values).sum()))) < FEWEST_ROWS:
            raise tk.DataError(f"To fit its worlds, a rehearsal needs {FEWEST_ROWS} {what}, but one has {fewest}.")
    if (width := sum(covariate.matrix.shape[1] for covariate in real.covariates)) > MOST_COLUMNS:
        raise tk.DataError(f"The covariates make {width:,} columns, but a rehearsal takes {MOST_COLUMNS:,} at most.")


def _coded(values: tk.Floats, scale: tk.Outcome) -> tk.Floats:
    return scale.to_learner(values) if scale.kind == "binary" else values


def _columns(data: Any, names: list[tk.Name]) -> pd.DataFrame:
    """Rows are known by position, whatever their index."""
    if isinstance(data, Mapping):
        data = {name: pd.Series(data[name]).array for name in names if name in data}
    frame = as_frame(data).reset_index(drop=True)
    return frame[[name for name in dict.fromkeys(names) if name in frame]]


def _covariates(features: tk.Features, with_gaps: Collection[tk.Name]) -> list[Covariate]:
    """Without the markers of gaps, and without the summaries of sites, which depend on the real treatment."""
    markers = {variable.gaps_of: features.values_of(variable) == 1 for variable in features.variables}
    covariates = []
    for variable in features.variables:
        if variable.gaps_of is None and variable.summary_of is None:
            matrix, gaps = features.matrix[:, features.columns_of(variable.name)], np.zeros(len(features), dtype=bool)
            if variable.name in with_gaps and variable.levels is None:
                gaps = markers[variable.name]
            elif variable.name in with_gaps:  # gaps are its last level
                matrix, gaps = matrix[:, :-1], features.values_of(variable) == variable.width
            covariates.append(Covariate(variable.name, matrix, gaps))
    return covariates
