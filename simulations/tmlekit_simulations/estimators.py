"""Binds each kind of estimator to a scenario, so that a replicate can run them all alike."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import tmlekit as tk
from tmlekit_simulations.baselines import BASELINES, OnSameFits, Unadjusted
from tmlekit_simulations.cell_means import CellMeans
from tmlekit_simulations.own_regressions import SeeingOnly
from tmlekit_simulations.scenario import Scenario, Specification

MODEL_ARGUMENTS = ("outcome_covariates", "propensity_covariates")
CELLS: tuple[tuple[Specification, Specification], ...] = (
    ("right", "right"),
    ("right", "wrong"),
    ("wrong", "right"),
    ("wrong", "wrong"),
)


@dataclass(frozen=True)
class WithModels:
    """An estimator whose learners see only the columns on which the scenario says a model is right, or wrong."""

    estimator: Any
    """Anything that a study takes as an estimator."""
    outcome: Specification = "right"
    """Whether the outcome model sees the scenario's right or wrong columns."""
    propensity: Specification = "right"
    """The same for the models of treatment and of staying observed."""

    def __post_init__(self) -> None:
        if not {self.outcome, self.propensity} <= {"right", "wrong"}:
            raise tk.OptionError(f'A model is "right" or "wrong", but got {self.outcome!r} and {self.propensity!r}.')


def model_grid(estimators: Mapping[str, Any]) -> dict[str, WithModels]:
    """Each estimator with right and wrong outcome and propensity models: four for one.

    Parameters
    ----------
    estimators
        Estimators by label, as a study takes them.

    Returns
    -------
    dict
        Four estimators for each, under labels that name their models.
    """
    return {
        label + cell_suffix(*cell): WithModels(estimator, *cell)
        for label, estimator in estimators.items()
        for cell in CELLS
    }


def cell_suffix(outcome: str, propensity: str) -> str:
    return f" (outcome {outcome}, propensity {propensity})"


@dataclass(frozen=True, eq=False)
class Fits:
    """Nuisance models, fitted once per replicate for all the estimators that hold this object."""

    estimator: tk.TMLE
    analysis: tk.Analysis


@dataclass(frozen=True, eq=False)
class Solved:
    """A TMLE or another method, on fits that it may share."""

    fits: Fits
    estimator: tk.TMLE
    intervals: bool

    @property
    def identity(self) -> tuple[Any, ...]:
        """What decides its rows, whichever estimators it shares fits with."""
        return self.estimator, self.fits.analysis.roles, self.intervals


@dataclass(frozen=True, eq=False)
class Called:
    """A user's function, with the keyword arguments that it asks for."""

    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    takes_rng: bool

    @property
    def identity(self) -> tuple[Any, ...]:
        return self.function, self.arguments


Bound = Solved | Called


def checked(label: str, estimator: Any) -> Any:
    """An estimator, or the baseline that a name stands for."""
    if isinstance(estimator, WithModels):
        return WithModels(checked(label, estimator.estimator), estimator.outcome, estimator.propensity)
    if isinstance(estimator, str):
        if estimator not in BASELINES:
            raise tk.OptionError(f"No baseline is named {estimator!r}. {tk.did_you_mean(estimator, BASELINES)}")
        return BASELINES[estimator]()
    if isinstance(estimator, type):
        raise tk.OptionError(f"The estimator {label!r} is a class. Pass an instance: {estimator.__name__}().")
    if not isinstance(estimator, OnSameFits) and not callable(getattr(estimator, "fit", estimator)):
        raise tk.OptionError(f"The estimator {label!r} must be a tk.TMLE, a function, or an object with fit().")
    return estimator


def unwrapped(estimator: Any) -> Any:
    """The TMLE inside a baseline, or a user's own estimator."""
    return unwrapped(estimator.estimator) if isinstance(estimator, WithModels | OnSameFits) else estimator


def description(given: Any) -> dict[str, Any]:
    """What a store and a report say of an estimator."""
    inner, described = unwrapped(given), {}
    if isinstance(given, WithModels):
        described = {"outcome_model": given.outcome, "propensity_model": given.propensity}
        given = given.estimator
    if not isinstance(inner, tk.TMLE):
        return described | {"method": getattr(given, "__name__", type(given).__name__)}
    hidden = ("n_jobs", "progress", *(() if inner.method == "tmle" else ("link", "fluctuation", "prediction_clip")))
    options = (
        f"{name}={value}" for name, value in tk.describe(inner).items() if name not in hidden and value is not None
    )
    return described | {
        "method": tk.name_of(inner.components.method) if type(given) in (tk.TMLE, OnSameFits) else type(given).__name__,
        "options": ", ".join(options),
        "confidence_level": inner.confidence_level,
    }


def bind(estimators: Mapping[str, Any], scenario: Scenario) -> dict[str, Bound]:
    shared: list[Fits] = []
    return {label: _bind(label, estimator, scenario, shared) for label, estimator in estimators.items()}


def _bind(label: str, given: Any, scenario: Scenario, shared: list[Fits]) -> Bound:
    analysis, columns = scenario.analysis, None
    if "outcomes" in scenario.roles:
        return _with_several_outcomes(label, given, scenario)
    if isinstance(given, WithModels):
        if scenario.models is None:
            raise tk.OptionError(f"The scenario {scenario.name!r} has no `models`: the right and wrong columns.")
        columns = list(scenario.models["outcome"][given.outcome]), list(scenario.models["propensity"][given.propensity])
        analysis, given = _with_columns(scenario, [*columns[0], *columns[1]]), given.estimator
    if isinstance(given, tk.TMLE):
        given = OnSameFits(given)
    if not isinstance(given, OnSameFits):
        return _called(label, given, analysis, columns)
    estimator = given.estimator.replace(n_jobs=1, progress=False)
    if columns is not None and not isinstance(given, Unadjusted):
        if scenario.saturated and estimator.outcome_learner == "glm":
            estimator = estimator.replace(outcome_learner=CellMeans())
        estimator = _restricted(estimator, *columns)
    if type(estimator).fit is not tk.TMLE.fit:
        return _called(label, estimator, analysis, None)
    return Solved(_share(estimator, analysis, shared), estimator, given.intervals)


def _with_several_outcomes(label: str, given: Any, scenario: Scenario) -> Called:
    if isinstance(given, WithModels | OnSameFits):
        raise tk.OptionError(f"{scenario.name!r} has several outcomes, so {label!r} must be a tk.TMLE or a function.")
    if isinstance(given, tk.TMLE):
        return Called(given.replace(n_jobs=1, progress=False).fit, {"checks": False, **scenario.roles}, False)
    return _called(label, given, scenario.analysis, None, scenario.roles)


def _share(estimator: tk.TMLE, analysis: tk.Analysis, shared: list[Fits]) -> Fits:
    if "checks" not in analysis.model_fields_set:
        analysis = analysis.replace(checks=False)  # a drawn table has no slips of data entry to look for
    if type(estimator) is not tk.TMLE:
        return Fits(estimator, analysis)  # any option of a subclass may change its fits
    for fits in shared:
        if fits.analysis.roles == analysis.roles and fits.estimator.shares_nuisance_with(estimator):
            return fits
    # A form or a method may refuse a design before fitting, which must not fail the others that share these fits.
    shared.append(Fits(estimator.replace(fluctuation="weighted", method="tmle"), analysis))
    return shared[-1]


def _with_columns(scenario: Scenario, columns: list[Any]) -> tk.Analysis:
    """The analysis, with the model's columns among its covariates."""
    roles = scenario.analysis.roles
    extra = [column for column in dict.fromkeys(columns) if column not in (*roles.all_covariates, *roles.treatments)]
    if extra and len(roles.treatments) > 1:
        raise tk.OptionError(
            f"The models of {scenario.name!r} use {extra[0]!r}, but its roles do not say when that is measured. "
            "List it under `covariates` or `time_varying`."
        )
    return scenario.analysis.replace(covariates=[*roles.covariates, *extra])


def _restricted(estimator: tk.TMLE, outcome: list[Any], propensity: list[Any]) -> tk.TMLE:
    def on(learner: Any, columns: list[Any]) -> dict[str, Any] | None:
        return None if learner is None else {"name": "subset", "learner": learner, "covariates": columns}

    is_default = estimator.method == "tmle"  # which reads only the learners' predictions
    return estimator.replace(
        method="tmle" if is_default else SeeingOnly(estimator.components.method, outcome, propensity),
        outcome_learner=on(estimator.outcome_learner, outcome),
        propensity_learner=on(estimator.propensity_learner, propensity),
        observation_learner=on(estimator.observation_learner, propensity),
    )


def _called(
    label: str,
    estimator: Any,
    analysis: tk.Analysis,
    columns: tuple[list[Any], list[Any]] | None,
    roles: Mapping[str, Any] | None = None,
) -> Called:
    function = getattr(estimator, "fit", estimator)
    signature = inspect.signature(function)
    named = list(signature.parameters)[1:]
    if columns is not None and not set(MODEL_ARGUMENTS) & set(named):
        raise tk.OptionError(
            f"To be given right and wrong models, the estimator {label!r} must take the arguments "
            "`outcome_covariates` and `propensity_covariates`."
        )
    roles = roles or {name: value for name, value in analysis if name in analysis.model_fields_set}
    by_model = zip(MODEL_ARGUMENTS, columns or [analysis.roles.all_covariates] * 2, strict=True)
    offered = {**roles, "roles": roles, **dict(by_model), "rng": None}
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    arguments = {name: value for name, value in offered.items() if name in named or (takes_any and name in roles)}
    try:
        signature.bind("data", **arguments)
    except TypeError as error:
        raise tk.OptionError(
            f"The estimator {label!r} cannot be called: {error}. It takes the table, then any of {list(offered)}."
        ) from None
    return Called(function, arguments, "rng" in arguments)
