"""``rehearse``: from the analyst's table to a study of it."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from math import isfinite
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl
from sklearn.exceptions import ConvergenceWarning

import tmlekit as tk
from tmlekit_simulations.estimators import checked, description, unwrapped
from tmlekit_simulations.rehearsal.fitting import Modeller
from tmlekit_simulations.rehearsal.generators import FAMILIES, unrelated_families
from tmlekit_simulations.rehearsal.real import RealTable, read_real
from tmlekit_simulations.rehearsal.verdict import Rehearsal
from tmlekit_simulations.scenario import Scenario
from tmlekit_simulations.study import Study


def rehearse(
    estimator: Any,
    data: Any,
    *,
    outcome: Any,
    treatment: Any,
    covariates: Any,
    effect: float | None = None,
    blind: bool = False,
    generators: Sequence[str] | None = None,
    replicates: int = 100,
    seed: int = 0,
    n_jobs: int = -1,
    store: str | Path | None = None,
    progress: bool = True,
    **roles: Any,
) -> Rehearsal:
    """Try an analysis on tables like your own, whose true effect is known.

    Each table keeps your covariates and clusters, draws treatment and outcome again from flexible fits to your rows,
    and has as many gaps as yours. It covers one treatment with two levels, and a binary or continuous outcome.

    Parameters
    ----------
    estimator
        A ``tk.TMLE`` or anything else that a study takes, or a dict of several by label.
    data, outcome, treatment, covariates
        As in ``TMLE.fit``.
    effect
        The true value of the first estimand, in place of the one fitted to your table. This implies ``blind``.
    blind
        Leave the real effect out of the worlds, and so out of all that is shown or stored. The true effect is then
        ``effect``, or else none.
    generators
        The families that make the worlds, among "kernel", "network" and "forest". By default, two that the estimators
        do not use.
    replicates
        Tables to draw from each world.
    seed
        Another seed fits and draws again.
    n_jobs, store, progress
        As in ``Study.run``.
    **roles
        Other arguments of ``TMLE.fit``, such as ``cluster``, ``estimands``, or a trial's ``design``.

    Returns
    -------
    Rehearsal
        Runs, with a scenario for each world. Printing them says in plain words how each estimator did.
    """
    given = estimator if isinstance(estimator, Mapping) else {_label(estimator): estimator}
    estimators = {label: checked(label, each) for label, each in given.items()}
    # A stand-in scenario lets the study refuse its own options before any world is fitted.
    study = Study(scenarios="binary", estimators={"": "aipw"}, sizes=[1], replicates=replicates, seed=seed)
    if not estimators:
        raise tk.OptionError("There is no estimator to rehearse.")
    if effect is not None:
        check_effect(effect)
    names = _families(generators, estimators)
    analysis = tk.Analysis(outcome=outcome, treatment=treatment, covariates=covariates, **roles)
    inner = [each for each in map(unwrapped, estimators.values()) if isinstance(each, tk.TMLE)]
    real = read_real(data, analysis, [name for each in inner for name in each.supports.extra_columns])
    is_blind = blind or effect is not None

    modeller, scenarios = Modeller(real, seed), []
    with tk.Progress(len(names), "worlds", show=progress) as bar:
        for name in names:
            scenarios.append(world_scenario(modeller, name, is_blind, effect))
            bar.advance()
    study = study.replace(scenarios=scenarios, estimators=estimators)
    runs = study.run(n_jobs=n_jobs, store=store, progress=progress)
    return Rehearsal(runs, _worlds(real, names, is_blind), f"the effect of {treatment} on {outcome}")


def check_effect(effect: Any) -> None:
    if not isinstance(effect, Real) or not isfinite(effect):
        raise tk.OptionError(f"effect={effect!r} must be a number.")


def _label(estimator: Any) -> str:
    inner = unwrapped(estimator)
    if isinstance(inner, str):
        return inner
    return str(description(estimator)["method"])


def _families(given: Sequence[str] | None, estimators: Mapping[str, Any]) -> list[str]:
    if given is None:
        return unrelated_families(description(each).get("options", "") for each in estimators.values())
    names = [given] if isinstance(given, str) else list(dict.fromkeys(given))
    for name in names or [""]:
        if name not in FAMILIES:
            raise tk.OptionError(f"There is no generator {name!r}. {tk.did_you_mean(name, FAMILIES)}")
    return names


def world_scenario(modeller: Modeller, name: str, is_blind: bool, effect: float | None) -> Scenario:
    real = modeller.real
    # One thread gives the same world in every run, which a store needs in order to resume.
    with threadpoolctl.threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        world = modeller.world(FAMILIES[name])
    estimands = real.analysis.labelled_estimands
    if is_blind:
        first = next(iter(estimands.values()))
        none = 1.0 if first in ("rr", "or") else 0.0
        mean = float(np.average(real.outcome[real.observed], weights=real.weights[real.observed]))
        world = world.with_effect(first, none if effect is None else float(effect), mean)
    truth = world.truth()
    for estimand in set(estimands.values()) - truth.keys():
        raise tk.OptionError(f"{estimand!r} needs a positive mean in each arm, and for odds a mean below 1.")
    # The world leaves an unobserved outcome blank, so it needs no column that says so.
    roles = {role: getattr(real.analysis, role) for role in sorted(real.analysis.model_fields_set - {"observed"})}
    return Scenario(
        name=name,
        sample=world,
        truth={label: truth[estimand] for label, estimand in estimands.items()},
        roles=roles | {"estimands": estimands},
        sizes=[len(real.frame)],
    )


def _worlds(real: RealTable, names: Sequence[str], is_blind: bool) -> str:
    """How the tables were made, in words."""
    kept = f"the covariates of your {len(real.frame):,} rows"
    if real.clusters is not None:
        kept += f" and their {real.clusters.max() + 1:,} clusters"
    drawn = "Treatment and outcome are" if real.randomiser is None else "The arms are randomised again. The outcome is"
    analysis = real.analysis
    adjusted = tk.in_words([str(name) for name in analysis.covariates]) or "no covariates"
    text = f"The analysis is of {analysis.outcome} by {analysis.treatment}, adjusted for {adjusted}. "
    text += f"Each table keeps {kept}. {drawn} drawn again from fits to your table by "
    text += " and by ".join(f"{FAMILIES[name].words} (the {name} world)" for name in names) + "."
    if not real.observed.all() or any(covariate.gaps.any() for covariate in real.covariates):
        text += " Values go missing as often as in your table."
    if is_blind:
        return text + " The rehearsal is blind: the true effect was set, and says nothing of the one in your table."
    return text + " The true effect is that of these fits, and so is close to the one in your table."
