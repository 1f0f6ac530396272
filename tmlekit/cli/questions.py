"""Estimands and policies that are written as data."""

import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pydantic

from tmlekit import questions
from tmlekit._base.errors import DataError, OptionError, did_you_mean
from tmlekit.cli.columns import names_in
from tmlekit.estimands.incremental import Incremental
from tmlekit.estimands.policies import Dynamic, Modified, Natural, Policy, Shift, Static, Stochastic
from tmlekit.estimands.restricted import RestrictedMean, TimeLost
from tmlekit.estimands.standard import Difference, Mean, OddsRatio, Ratio
from tmlekit.estimands.subgroups import Subgroups
from tmlekit.files.levels import level_key
from tmlekit.files.names import Header
from tmlekit.plugin.options import Options
from tmlekit.plugin.registry import get_registry
from tmlekit.plugin.resolving import resolve

QUESTION_KEYS = ("estimands", "policies", "subgroups", "shift")
CONTRASTS = {"difference": Difference, "ratio": Ratio, "odds_ratio": OddsRatio}
AREAS = {"restricted_mean": RestrictedMean, "time_lost": TimeLost}
# Each form of table, and the keys that it may have beside its own.
POLICY_FORMS: dict[str, tuple[str, ...]] = dict.fromkeys(
    ("static", "stochastic", "dynamic", "shift", "recode", "cross_world", "incremental", "learned"), ()
)
ESTIMAND_FORMS = {
    **POLICY_FORMS,
    **dict.fromkeys(CONTRASTS, ()),
    "mean": ("treated_with", "subgroup"),
    **dict.fromkeys(AREAS, ("times", "treated_with", "subgroup")),
    "msm": ("policies", "summaries", "link", "horizons", "weights"),
    "subgroups": ("estimand", "cuts"),
    "projection": ("estimand",),
}
COMPARISONS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}


def level_in(columns: Sequence["pd.Series[Any]"], given: Any) -> Any:
    """The value in these columns that a user means, who may have typed a number as text, or a label in another case."""
    levels = [level for column in columns if column.dtype.kind not in "iuf" for level in column.dropna().unique()]
    for spelling in (str, level_key):
        for level in levels:
            if spelling(str(level)) == spelling(str(given)):
                return level.item() if isinstance(level, np.generic) else level
    with suppress(ValueError):
        number = float(str(given).strip("%$£€ "))
        return int(number) if number.is_integer() else number
    return given


class DynamicRule(Options):
    """Give ``then`` where a column meets every condition, and ``otherwise`` elsewhere."""

    column: str | tuple[str, ...]
    """One column, in which {step} stands for the step's number; or a column for each step."""
    then: Any
    otherwise: Any
    above: float | None = None
    at_least: float | None = None
    below: float | None = None
    at_most: float | None = None
    one_of: tuple[Any, ...] | None = None
    if_missing: bool | None = None
    """Whether a gap meets the conditions; by default its imputed value decides, and a gap without one is an error."""
    stay: bool = False
    """Once the conditions are met, keep giving ``then``."""

    @pydantic.model_validator(mode="after")
    def _has_a_condition(self) -> "DynamicRule":
        if all(getattr(self, key) is None for key in (*COMPARISONS, "one_of")):
            raise ValueError("Give a condition: above, at_least, below, at_most or one_of")
        return self

    def __call__(self, history: pd.DataFrame, step: int) -> Any:
        met = np.zeros(len(history), dtype=bool)
        for earlier in range(1 if self.stay else step, step + 1):
            column = self._column(history, earlier)
            gaps = column.isna().to_numpy()
            if self.if_missing is None and (gaps & ~met).any():
                raise DataError(f"A policy needs {column.name!r}, which has gaps. Set its if_missing to true or false.")
            met |= np.where(gaps, bool(self.if_missing), self._meets(column))
        return np.array([self.otherwise, self.then], dtype=object)[met.astype(int)]

    def _column(self, history: pd.DataFrame, step: int) -> "pd.Series[Any]":
        if not isinstance(self.column, str) and len(self.column) < step:
            raise OptionError(f"A dynamic policy lists {len(self.column)} columns, but needs one for step {step}.")
        name = self.column.replace("{step}", str(step)) if isinstance(self.column, str) else self.column[step - 1]
        known = list(history.columns)
        return history[known[Header(known, f"what is known before treatment at step {step}").find(name)]]

    def _meets(self, column: "pd.Series[Any]") -> Any:
        limits = {key: limit for key in COMPARISONS if (limit := getattr(self, key)) is not None}
        if limits and column.dtype.kind not in "iuf":
            raise DataError(f"A policy compares {column.name!r} with a number, but it holds levels. Use one_of.")
        tests = [COMPARISONS[key](column, limit) for key, limit in limits.items()]
        return np.logical_and.reduce(tests + ([] if self.one_of is None else [column.isin(self.one_of)]))


class Named:
    """A rule that shows under its policy's name."""

    def __init__(self, name: str, rule: Any) -> None:
        self.__name__, self.rule = name, rule

    def __call__(self, *arguments: Any) -> Any:
        return self.rule(*arguments)


@dataclass
class Questions:
    """Builds the estimands, with each level and column spelt as the table spells it."""

    data: pd.DataFrame
    treatments: Sequence[str]
    covariates: Sequence[str]

    def estimands(self, analysis: Mapping[str, Any]) -> dict[str, Any]:
        self.policies: dict[str, Policy] = {"natural": Natural()}
        for name, written in _table(analysis.get("policies", {}), "`policies`").items():
            if name in _named_estimands() or name in self.policies:
                raise OptionError(f"{name!r} already has a meaning. Give the policy another name.")
            self.policies[name] = self._policy(written, name)
        given = analysis.get("estimands", [] if "shift" in analysis else list(self.policies)[1:] or ["ate"])
        if analysis.get("mediators") and "estimands" not in analysis:
            given = ["ate", "nde", "nie", *list(self.policies)[1:]]
        if not isinstance(given, Mapping):
            given = {name: name for name in names_in(given, Header([], "")) if name}
        if "shift" in analysis:
            given = {"shift": {"difference": [{"shift": analysis["shift"]}, "natural"]}, **given}
        estimands = {label: self._estimand(written, label) for label, written in given.items()}
        within: dict[str, Subgroups] = {}
        for by in map(self._covariate, filter(None, names_in(analysis.get("subgroups", ()), self._baseline))):
            within |= {f"{label} by {by}": Subgroups(by, estimand) for label, estimand in estimands.items()}
        return estimands | within

    def treatment_level(self, given: Any) -> Any:
        return level_in([self.data[name] for name in self.treatments], given)

    @property
    def _baseline(self) -> Header:
        return Header(self.covariates, "the baseline covariates, which alone can define subgroups")

    def _covariate(self, name: Any) -> str:
        return self.covariates[self._baseline.find(str(name))]

    def _estimand(self, written: Any, label: str) -> Any:
        if isinstance(written, str):
            if written in self.policies:
                return self.policies[written]
            for name in (written, written.lower()):
                if name in _named_estimands():
                    return name
            known = [*(name for name in _named_estimands() if ":" not in name), *self.policies]
            hint = get_registry().suggestion(written, known)
            raise OptionError(f"No estimand or policy is named {written!r}. {hint}")
        if isinstance(written, Mapping) and "name" in written:
            return written  # a plugin's, with its options
        form, value = _form(written, ESTIMAND_FORMS, label)
        if form in CONTRASTS:
            parts = [self._estimand(part, label) for part in value] if isinstance(value, list) else []
            if len(parts) != 2 or any(isinstance(part, Subgroups) for part in parts):
                raise OptionError(f"The {form} in {label!r} takes a list of two policies, means or contrasts.")
            return CONTRASTS[form](*parts)
        if form == "msm":
            return self._working_model(written, label)
        if form == "subgroups":
            by = [*map(self._covariate, value)] if isinstance(value, list) else self._covariate(value)
            if isinstance(cuts := written.get("cuts"), Mapping):
                cuts = {self._covariate(name): own for name, own in cuts.items()}
            return Subgroups(by, self._estimand(written.get("estimand", "ate"), label), cuts=cuts)
        if form == "projection":
            return questions.Projection(value, self._estimand(written.get("estimand", "ate"), label))
        if form != "mean" and form not in AREAS:
            return self._policy(written, label)
        members = _table(written.get("subgroup", {}), f"The subgroup of {label!r}")
        members = {self._covariate(name): level for name, level in members.items()}
        among = {
            "treated_with": self.treatment_level(written["treated_with"]) if "treated_with" in written else None,
            "subgroup": {name: self._occurring([name], level) for name, level in members.items()} or None,
        }
        if form == "mean":
            return Mean(self._policy(value, label), **among)
        times = _numbers(written["times"], f"The times of {label!r}") if "times" in written else None
        return AREAS[form](self._policy(value, label), times=times, **among)

    def _working_model(self, written: Mapping[str, Any], label: str) -> Any:
        """Its policies are names or tables; by default every named policy, in the order of their definitions."""
        given = written.get("policies", list(self.policies)[1:])
        if not isinstance(given, list) or not given:
            raise OptionError(f"The model {label!r} needs a list of `policies`: their names, or a table for each.")
        policies = [self._estimand(policy, label) for policy in given]
        are_named = all(isinstance(policy, str) for policy in given) and len(set(given)) == len(given)
        options = {key: written[key] for key in ("summaries", "link", "horizons", "weights") if key in written}
        return questions.MSM(
            written["msm"], dict(zip(given, policies, strict=True)) if are_named else policies, **options
        )

    def _policy(self, written: Any, label: str) -> Policy:
        if isinstance(written, str):
            if written not in self.policies:
                raise OptionError(f"No policy is named {written!r}. {did_you_mean(written, self.policies)}")
            return self.policies[written]
        if isinstance(written, Mapping) and "name" in written:
            policy: Policy = resolve("estimand", written)
            return policy
        form, value = _form(written, POLICY_FORMS, label)
        level, what = self.treatment_level, f"The {form} policy in {label!r}"
        if form == "static":
            return Static([*map(level, value)] if isinstance(value, list) else level(value))
        if form == "learned":
            options = dict(_table(value, what))
            if isinstance(names := options.get("covariates"), list):
                options["covariates"] = [*map(self._covariate, names)]
            return questions.Learned(**options)
        if form == "cross_world":
            if not isinstance(value, list) or len(value) != 2:
                raise OptionError(
                    f"{what} takes two levels: the one that is given, and the one that sets the mediators."
                )
            return questions.CrossWorld(level(value[0]), mediators_under=level(value[1]))
        if form == "incremental":
            return Incremental(value)
        if form == "stochastic":
            if not isinstance(value, Mapping):
                return Stochastic(*_numbers([value], what))
            return Stochastic(dict(zip(map(level, value), _numbers([*value.values()], what), strict=True)))
        if form == "shift":
            amounts = value if isinstance(value, Mapping) else {"add": value}
            for key in amounts.keys() - Shift.__dataclass_fields__.keys():
                raise OptionError(f"{what} has no key {key!r}. {did_you_mean(key, Shift.__dataclass_fields__)}")
            return Shift(**dict(zip(amounts, _numbers([*amounts.values()], what), strict=True)))
        if form == "recode":
            changes = {self._received(old): self._received(new) for old, new in _table(value, what).items()}
            return Modified(Named(label, lambda given, *_: pd.Series(given, dtype=object).replace(changes).tolist()))
        rule = DynamicRule(**_table(value, what))
        rule = rule.replace(then=level(rule.then), otherwise=level(rule.otherwise))
        if rule.one_of is not None:
            patterns = [rule.column.replace("{step}", "[0-9]*")] if isinstance(rule.column, str) else rule.column
            header = Header(list(self.data.columns), "the columns of the analysis")
            names = [self.data.columns[at] for pattern in patterns for at in header.match(pattern)]
            rule = rule.replace(one_of=[self._occurring(names, given) for given in rule.one_of])
        return Dynamic(Named(label, rule), sees_gaps=rule.if_missing is not None)

    def _received(self, given: Any) -> Any:
        return self._occurring(self.treatments, given)

    def _occurring(self, names: Sequence[str], given: Any) -> Any:
        """A level that must occur, since a misspelt one would match nobody without a word."""
        columns = [self.data[name] for name in names]
        level = level_in(columns, given)
        if isinstance(level, list | dict) or not any(column.isin([level]).any() for column in columns):
            raise DataError(
                f"{names[0]!r} is never {given!r}. {did_you_mean(given, columns[0].dropna().unique().tolist())}"
            )
        return level


def _named_estimands() -> list[str]:
    return [name for entry in get_registry().entries("estimand") for name in (entry.name, entry.qualified_name)]


def _form(written: Any, forms: Mapping[str, tuple[str, ...]], label: str) -> tuple[str, Any]:
    found = [key for key in _table(written, repr(label)) if key in forms]
    if len(found) != 1:
        raise OptionError(f"{label!r} needs exactly one of the keys {', '.join(forms)}; it has {list(written)}.")
    for key in written.keys() - {*found, *forms[found[0]]}:
        raise OptionError(f"{label!r} cannot have {key!r} beside {found[0]!r}. {did_you_mean(key, forms[found[0]])}")
    return found[0], written[found[0]]


def _table(written: Any, what: str) -> Mapping[str, Any]:
    if not isinstance(written, Mapping):
        raise OptionError(f"{what} must be a table, {{key = value}}, not {written!r}.")
    return written


def _numbers(written: Any, what: str) -> list[float]:
    if not isinstance(written, list) or not all(isinstance(item, int | float) for item in written):
        raise OptionError(f"{what} must be given as numbers, not {written!r}.")
    return written
