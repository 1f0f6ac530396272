"""Estimands and policies that are written as data."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from tmlekit._base.errors import DataError, OptionError, did_you_mean
from tmlekit.cli.building import Builder, level_in
from tmlekit.cli.columns import names_in
from tmlekit.cli.components import Option, in_full
from tmlekit.cli.flags import forms
from tmlekit.cli.rules import DynamicRule, Named
from tmlekit.data.layout import TableLayout
from tmlekit.estimands.incremental import Incremental
from tmlekit.estimands.policies import Dynamic, Modified, Natural, Policy, Shift, Static, Stochastic
from tmlekit.estimands.restricted import RestrictedMean, TimeLost
from tmlekit.estimands.standard import Difference, Mean, OddsRatio, Ratio
from tmlekit.estimands.subgroups import Subgroups
from tmlekit.files.names import Header
from tmlekit.plugin.forms import ShortForm
from tmlekit.plugin.registry import get_registry

ESTIMAND_KEYS = ("estimands", "policies", "subgroups", "shift")
CONTRASTS = {"difference": Difference, "ratio": Ratio, "odds_ratio": OddsRatio}
AREAS = {"restricted_mean": RestrictedMean, "time_lost": TimeLost}
# Each form of table, and the keys that it may have beside its own.
POLICY_FORMS: dict[str, tuple[str, ...]] = dict.fromkeys(
    ("static", "stochastic", "dynamic", "shift", "recode", "incremental"), ()
)
ESTIMAND_FORMS = {
    **POLICY_FORMS,
    **dict.fromkeys(CONTRASTS, ()),
    "mean": ("treated_with", "subgroup"),
    **dict.fromkeys(AREAS, ("times", "treated_with", "subgroup")),
    "subgroups": ("estimand", "cuts"),
}


class Estimands:
    """Reads the core's own policies, means and contrasts. Those of plugins are made from their options."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.policies: dict[str, Policy] = {"natural": Natural()}

    def read(
        self, analysis: Mapping[str, Any], added: Mapping[str, Any], layouts: Sequence[TableLayout]
    ) -> dict[str, Any] | None:
        """The estimands by label, with those that flags ``added``; None leaves the choice to ``fit``."""
        if not added and not analysis.keys() & ESTIMAND_KEYS:
            return None
        self.policies = {"natural": Natural()}  # each of several outcomes reads them afresh
        for name, written in _table(analysis.get("policies", {}), "`policies`").items():
            if name in _named_estimands() or name in self.policies:
                raise OptionError(f"{name!r} already has a meaning. Give the policy another name.")
            self.policies[name] = self._policy(written, name)
        given = analysis.get("estimands", [] if "shift" in analysis else self._named_policies)
        if not isinstance(given, Mapping):
            given = {name: name for name in names_in(given, Header([], "")) if name}
        if "shift" in analysis:
            given = {"shift": {"difference": [{"shift": analysis["shift"]}, "natural"]}, **given}
        for label in (label for label in added if given.get(label, label) != label):
            raise OptionError(f"A flag adds the estimand {label!r}, so give the one under `estimands` another label.")
        estimands = {label: self._estimand(written, label) for label, written in {**given, **added}.items()}
        if "estimands" not in analysis:
            defaults = next(filter(None, (layout.default_estimands for layout in layouts)), {})
            estimands = {**defaults, **estimands} or {"ate": "ate"}
        within: dict[str, Subgroups] = {}
        for by in self.builder.covariates_in(analysis.get("subgroups", ())):
            within |= {f"{label} by {by}": Subgroups(by, estimand) for label, estimand in estimands.items()}
        return estimands | within

    @property
    def _named_policies(self) -> list[str]:
        return list(self.policies)[1:]

    def _of_plugin(self, written: Any, label: str) -> Any:
        """None if it is one of the core's forms."""
        if "name" not in (in_full_form := in_full(dict(_table(written, repr(label))))):
            return None
        return self.builder.build("estimand", in_full_form, partial(self._inner, label))

    def _inner(self, label: str, given: Any, option: Option) -> Any:
        """The estimands or policies that are an option of another."""
        if option.refers_to("estimand"):
            if option.is_list and isinstance(given, list):
                return [self._estimand(part, label) for part in given]
            return self._estimand(given, label)
        given = self._named_policies if given is None else given
        if not isinstance(given, list) or not given:
            raise OptionError(f"{label!r} needs a list of `policies`: their names, or a table for each.")
        policies = [self._estimand(policy, label) for policy in given]
        are_named = all(isinstance(policy, str) for policy in given) and len(set(given)) == len(given)
        return dict(zip(given, policies, strict=True)) if are_named else policies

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
        if (estimand := self._of_plugin(written, label)) is not None:
            return estimand
        form, value = _form(written, ESTIMAND_FORMS, label)
        if form in CONTRASTS:
            parts = [self._estimand(part, label) for part in value] if isinstance(value, list) else []
            if len(parts) != 2 or any(isinstance(part, Subgroups) for part in parts):
                raise OptionError(f"The {form} in {label!r} takes a list of two policies, means or contrasts.")
            return CONTRASTS[form](*parts)
        if form == "subgroups":
            by = [*map(self.builder.covariate, value)] if isinstance(value, list) else self.builder.covariate(value)
            if isinstance(cuts := written.get("cuts"), Mapping):
                cuts = {self.builder.covariate(name): own for name, own in cuts.items()}
            return Subgroups(by, self._estimand(written.get("estimand", "ate"), label), cuts=cuts)
        if form != "mean" and form not in AREAS:
            return self._policy(written, label)
        members = _table(written.get("subgroup", {}), f"The subgroup of {label!r}")
        members = {self.builder.covariate(name): level for name, level in members.items()}
        among = {
            "treated_with": self.builder.treatment_level(written["treated_with"])
            if "treated_with" in written
            else None,
            "subgroup": {name: self._occurring([name], level) for name, level in members.items()} or None,
        }
        if form == "mean":
            return Mean(self._policy(value, label), **among)
        times = _numbers(written["times"], f"The times of {label!r}") if "times" in written else None
        return AREAS[form](self._policy(value, label), times=times, **among)

    def _policy(self, written: Any, label: str) -> Policy:
        if isinstance(written, str):
            if written not in self.policies:
                raise OptionError(f"No policy is named {written!r}. {did_you_mean(written, self.policies)}")
            return self.policies[written]
        policy: Policy | None = self._of_plugin(written, label)
        if policy is not None:
            return policy
        form, value = _form(written, POLICY_FORMS, label)
        level, what = self.builder.treatment_level, f"The {form} policy in {label!r}"
        if form == "static":
            return Static([*map(level, value)] if isinstance(value, list) else level(value))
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
            known = list(self.builder.data.columns)
            header = Header(known, "the columns of the analysis")
            names = [known[at] for pattern in patterns for at in header.match(pattern)]
            rule = rule.replace(one_of=[self._occurring(names, given) for given in rule.one_of])
        return Dynamic(Named(label, rule), sees_gaps=rule.if_missing is not None)

    def _received(self, given: Any) -> Any:
        return self._occurring(self.builder.treatments, given)

    def _occurring(self, names: Sequence[str], given: Any) -> Any:
        """A level that must occur, since a misspelt one would match nobody without a word."""
        columns = [self.builder.data[name] for name in names]
        level = level_in(columns, given)
        if isinstance(level, list | dict) or not any(column.isin([level]).any() for column in columns):
            raise DataError(
                f"{names[0]!r} is never {given!r}. {did_you_mean(given, columns[0].dropna().unique().tolist())}"
            )
        return level


def _named_estimands() -> list[str]:
    return [name for entry in get_registry().entries("estimand") for name in (entry.name, entry.qualified_name)]


def _form(written: Any, known: Mapping[str, tuple[str, ...]], label: str) -> tuple[str, Any]:
    found = [key for key in _table(written, repr(label)) if key in known]
    if len(found) != 1:
        keys = ", ".join([*known, *(form.key for form in forms(ShortForm)), "name"])
        raise OptionError(f"{label!r} needs exactly one of the keys {keys}; it has {list(written)}.")
    for key in written.keys() - {*found, *known[found[0]]}:
        raise OptionError(f"{label!r} cannot have {key!r} beside {found[0]!r}. {did_you_mean(key, known[found[0]])}")
    return found[0], written[found[0]]


def _table(written: Any, what: str) -> Mapping[str, Any]:
    if not isinstance(written, Mapping):
        raise OptionError(f"{what} must be a table, {{key = value}}, not {written!r}.")
    return written


def _numbers(written: Any, what: str) -> list[float]:
    if not isinstance(written, list) or not all(isinstance(item, int | float) for item in written):
        raise OptionError(f"{what} must be given as numbers, not {written!r}.")
    return written
