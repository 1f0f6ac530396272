"""Learners that fit nothing: known propensities, and predictions made elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
import pydantic

import tmlekit as tk
from tmlekit_plugins.learners.base import EVERYTHING, target_columns

Chance = Annotated[float, pydantic.Field(ge=0, le=1)] | str  # a number, or the name of a column

ROUNDING = 0.011  # lets three arms be given as 0.33 each
SUSPICIOUS = 5.0  # standard errors between an arm's known and observed share
UNFITTED = dict.fromkeys(
    [
        "learns_a_signal",
        "honours_weights",
        "fits_fractional_targets",
        "keeps_folds_apart",
        "predicts_the_mean_without_splits",
    ],
    "it fits nothing",
)


@dataclass(frozen=True)
class ByReceivedArm:
    """A value that depends on the arm which a row is given."""

    values: Sequence[Chance]  # by arm

    @staticmethod
    def of(by_arm: Mapping[Any, Chance], features: tk.Features) -> "ByReceivedArm":
        levels = _treatment(features).levels
        if levels is None:
            raise tk.OptionError("Values for each arm need a treatment with arms, but this one is a dose.")
        values = _in_order(by_arm, tk.Treatment(levels, is_yes_no=True))
        if None in values:
            raise tk.OptionError(f"{dict(by_arm)} has nothing for the arm {levels[values.index(None)]!r}.")
        return ByReceivedArm(values)


@dataclass(frozen=True)
class GivenChances:
    chances: Sequence[Chance | ByReceivedArm | None]  # by class; None for whatever the others leave
    report: tk.LearnerReport | None = None

    def predict(self, features: tk.Features) -> tk.Floats:
        chances = self.by_class(features)
        return chances[:, 1] if len(self.chances) == 2 else chances

    def by_class(self, features: tk.Features) -> tk.Floats:
        chances = np.column_stack([_numbers(features, 0.0 if given is None else given) for given in self.chances])
        if None in self.chances:
            chances[:, self.chances.index(None)] = np.maximum(1 - chances.sum(axis=1), 0)
        totals = chances.sum(axis=1, keepdims=True)
        if (faulty := (chances.min(axis=1) < 0) | (np.abs(totals[:, 0] - 1) > ROUNDING)).any():
            raise tk.DataError(
                "Known chances must lie in [0, 1] and sum to 1 over all arms, but are "
                f"{chances[faulty][0].tolist()} {_where(features, faulty)}."
            )
        scaled: tk.Floats = chances / totals
        return scaled


class Known(tk.Options):
    """Propensities that are known, as in a trial, or were estimated elsewhere."""

    propensity: Chance | dict[Any, Chance] | None = None
    """The treated arm's chance, as a number or a column; or {arm: chance}, where one arm may be left out."""
    observed: Chance | dict[Any, Chance] | None = None
    """The chance of staying observed, if it is known: one for all arms, or {arm: the chance under that arm}."""
    otherwise: tk.AnyLearner = pydantic.Field(default="super_learner", validate_default=True)
    """Fits whichever of the two is not known."""

    excused: ClassVar[dict[str, str]] = UNFITTED

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"propensity": {0: "given 0", 1: "given 1"}, "otherwise": "glm"}

    @pydantic.model_validator(mode="after")
    def _check(self) -> "Known":
        if self.propensity is None and self.observed is None:
            raise ValueError('say what is known, as in {"name": "known", "propensity": 0.5}')
        return self

    @property
    def description(self) -> dict[str, str]:
        known = {"treatment": self.propensity, "observed": self.observed}
        fitted = tk.description_of(self.otherwise)
        return {role: fitted if given is None else "known values" for role, given in known.items()}

    @property
    def supports(self) -> tk.Supports:
        options = [given.values() if isinstance(given, dict) else [given] for given in (self.propensity, self.observed)]
        columns = [chance for chances in options for chance in chances if isinstance(chance, str)]
        inner = tk.Supports.of(self.otherwise)
        kinds = tk.ALL_KINDS - {"continuous"}
        return replace(inner, kinds=kinds, extra_columns=(*inner.extra_columns, *columns))

    def estimator_defaults(self, chosen: Mapping[str, Any], roles: tk.Roles) -> Mapping[str, Any]:
        """Chances that are the same for everybody are those of a trial, and so get its defaults.

        Parameters
        ----------
        chosen, roles
            As in ``tk.Layout.estimator_defaults``.
        """
        chances = self.propensity.values() if isinstance(self.propensity, dict) else [self.propensity]
        is_trial = all(isinstance(chance, float) for chance in chances) and len(roles.treatments) == 1
        if not is_trial or roles.post_treatment or not tk.get_registry().has("layout", "trial"):
            return {}
        others = {name: value for name, value in chosen.items() if name != "propensity_learner"}
        if not self.model_fields_set.isdisjoint({"observed", "otherwise"}):
            others.setdefault("observation_learner", self)
        defaults = tk.resolve("layout", "trial").estimator_defaults(others, roles)
        return {name: value for name, value in defaults.items() if name not in others}

    def fit(self, task: tk.Task) -> tk.Predictor:
        return self.fit_folds(task.as_one_fold())[0]

    def fit_folds(self, folded: tk.FoldedTask) -> Sequence[tk.Predictor]:
        task = folded.task
        if task.models == "observed" and self.observed is not None:
            stays = ByReceivedArm.of(self.observed, task.features) if isinstance(self.observed, dict) else self.observed
            return [_checked(GivenChances([None, stays]), task, ["lost", "observed"])] * folded.count
        if task.models == "observation rate" and self.observed is not None:
            raise tk.OptionError(
                "One known chance of being `observed` cannot describe a time to an event. Leave it out."
            )
        if task.models in ("observed", "observation rate") or (
            # The design fixes the chance of treatment given the covariates, but not given the mediators too.
            isinstance(task.models, tk.Treatment) and (self.propensity is None or _sees_mediators(task))
        ):
            return tk.cross_fit(self.otherwise, folded).predictors
        if not isinstance(task.models, tk.Treatment):
            raise tk.OptionError("`known` holds propensities. For an outcome, use `predictions`.")
        if task.models.levels is None:
            raise tk.OptionError("`known` needs a treatment with arms, but this one is a dose. Choose another learner.")
        return [_checked(GivenChances(self._by_arm(task.models)), task, task.models.levels)] * folded.count

    def _by_arm(self, treatment: tk.Treatment) -> list[Chance | None]:
        levels = treatment.levels or ()
        if isinstance(self.propensity, dict):
            chances = _in_order(self.propensity, treatment)
            if chances.count(None) > 1:
                raise tk.OptionError(f"Give the known chance of all the arms {list(levels)}, or of all but one.")
            return chances
        if isinstance(self.propensity, float) and abs(self.propensity * len(levels) - 1) < 1e-9:
            return [self.propensity] * len(levels)
        # With yes as the reference, "the treated arm" could mean either.
        if len(levels) == 2 and treatment.has_reference and (not treatment.is_yes_no or treatment.code(1) == 1):
            return [None, self.propensity]
        raise tk.OptionError(
            f"It is unclear which of the arms {list(levels)} has the known chance {self.propensity!r}. "
            f"Name the arms, as in {{{levels[-1]!r}: {self.propensity!r}}}."
        )


@dataclass(frozen=True)
class GivenMeans:
    columns: ByReceivedArm
    outcome: tk.Outcome

    def predict(self, features: tk.Features) -> tk.Floats:
        means = self.outcome.to_learner(_numbers(features, self.columns))
        if self.outcome.kind != "continuous" and (faulty := (means < 0) | (means > 1)).any():
            raise tk.DataError(
                f"The predictions {self.columns.values} must lie within the outcome's bounds {self.outcome.bounds}, "
                f"but do not {_where(features, faulty)}."
            )
        return means


class Predictions(tk.Options):
    """Outcome predictions made elsewhere. They should come from other rows, or from cross-fitting."""

    columns: dict[Any, str]
    """For each arm, the column with every row's predicted outcome under that arm."""

    excused: ClassVar[dict[str, str]] = UNFITTED

    @staticmethod
    def example_options() -> dict[str, Any]:
        return {"columns": {0: "given 0", 1: "given 1"}}

    @property
    def supports(self) -> tk.Supports:
        return replace(EVERYTHING, kinds=tk.ALL_KINDS - {"categorical"}, extra_columns=tuple(self.columns.values()))

    def fit(self, task: tk.Task) -> tk.Predictor:
        if task.models == "event rate":
            raise tk.OptionError("`predictions` holds one mean for each arm, but a time to an event needs its hazards.")
        if not isinstance(task.models, tk.Outcome):
            raise tk.OptionError("`predictions` holds outcomes. For propensities, use `known`.")
        if _sees_mediators(task):
            raise tk.OptionError("Given `predictions` cannot serve as the two outcome models of a mediation analysis.")
        return GivenMeans(ByReceivedArm.of(self.columns, task.features), task.models)


def _treatment(features: tk.Features) -> tk.Variable:
    """The latest treatment, which stays in force at a step that has none of its own."""
    return [variable for variable in features.variables if variable.is_treatment][-1]


def _in_order(by_arm: Mapping[Any, Any], treatment: tk.Treatment) -> list[Any]:
    """A value, or None, for each level. The keys of TOML and JSON are text, even where the arms are numbers."""
    by_text = {str(level): level for level in treatment.levels or ()}
    by_code = {treatment.code(by_text.get(arm, arm)): value for arm, value in by_arm.items()}
    if len(by_code) < len(by_arm):
        raise tk.OptionError(f"{list(by_arm)} names one arm twice.")
    return [by_code.get(code) for code in range(len(treatment.levels or ()))]


def _numbers(features: tk.Features, given: Chance | ByReceivedArm) -> tk.Floats:
    if isinstance(given, ByReceivedArm):
        arms = features.values_of(_treatment(features)).astype(np.intp)
        return np.array([_numbers(features, value) for value in given.values])[arms, np.arange(len(features))]
    if not isinstance(given, str):
        return np.full(len(features), given)
    values = pd.to_numeric(pd.Series(features.extra(given)), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if (faulty := ~np.isfinite(values)).any():
        raise tk.DataError(f"Column {given!r} must hold a number, but does not {_where(features, faulty)}.")
    return values


def _where(features: tk.Features, faulty: tk.Mask) -> str:
    return f"in the row at position {features.rows[faulty][0]} (counting from 0)"


def _checked(given: GivenChances, task: tk.Task, labels: Sequence[Any]) -> GivenChances:
    """The chances, once they have been compared with what happened. The usual slip is to give the other arm's."""
    chances = given.by_class(task.features)
    happened = target_columns(replace(task, kind="categorical", classes=len(labels)))
    if (faulty := (chances * happened).sum(axis=1) == 0).any():
        raise tk.DataError(f"What happened has a known chance of 0 {_where(task.features, faulty)}. Correct it.")
    residuals = (happened - chances) * (1 if task.weights is None else task.weights[:, None])
    if task.groups is not None:
        residuals = np.column_stack([np.bincount(task.groups, column) for column in residuals.T])
    distances = np.abs(residuals.sum(axis=0)) / (np.linalg.norm(residuals, axis=0) + 1e-12)
    if distances.max() < SUSPICIOUS:
        return given
    worst = len(labels) - 1 - int(distances[::-1].round(6).argmax())
    known, seen = (np.average(shares[:, worst], weights=task.weights) for shares in (chances, happened))
    warning = f"The known chance of {labels[worst]!r} averages {known:.0%}, but its share of the rows is {seen:.0%}."
    return replace(given, report=tk.LearnerReport(warnings=[f"{warning} Check which arm it belongs to."]))


def _sees_mediators(task: tk.Task) -> bool:
    return any(variable.is_post_treatment for variable in task.features.variables)
