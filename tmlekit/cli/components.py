"""Finds the components that an analysis names, and what their options refer to.

A component is written as ``{"name": ..., **options}``. Where a plugin's flag or short form made that table, the name
is the class itself.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any, get_args, get_origin, get_type_hints

from tmlekit._base.errors import OptionError, did_you_mean
from tmlekit.cli.flags import forms, meaning_of, plugin_flags
from tmlekit.plugin.forms import Flag, Refers, ShortForm
from tmlekit.plugin.registry import Kind, get_registry

Written = dict[str, Any]
COLUMN_KINDS = ("column", "group", "time")
ROLES = {"outcome": "outcomes", "treatment": "treatments"}  # and the key for several of them


@dataclass(frozen=True)
class Option:
    """One option of a component."""

    refers: Refers | None
    is_list: bool
    is_required: bool = False

    def refers_to(self, *kinds: str) -> bool:
        return self.refers is not None and self.refers.to in kinds

    @property
    def names_columns(self) -> bool:
        """Whether it names columns of the analysis's own table."""
        return self.refers is not None and self.refers.to in COLUMN_KINDS and self.refers.of is None


@cache
def options_of(factory: Callable[..., Any]) -> dict[str, Option]:
    if (fields := getattr(factory, "model_fields", None)) is not None:
        return {name: _option(field.rebuild_annotation(), field.is_required()) for name, field in fields.items()}
    hints: dict[str, Any] = {}
    with suppress(NameError, TypeError):  # a type that only the checker imports; a factory with no annotations
        hints = get_type_hints(factory, include_extras=True)
    return {
        name: _option(hints.get(name, parameter.annotation), parameter.default is parameter.empty)
        for name, parameter in inspect.signature(factory).parameters.items()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }


def _option(annotation: Any, is_required: bool) -> Option:
    parts = [annotation]
    for part in parts:
        parts += get_args(part)
    refers = next((part for part in parts if isinstance(part, Refers)), None)
    return Option(refers, any(get_origin(part) in (tuple, list, Sequence) for part in parts), is_required)


def option_behind(flag: Flag) -> Option:
    if flag.component is None:
        return Option(flag.refers, flag.metavar == "COLUMNS")
    return options_of(resolve_name(flag.component))[flag.option or flag.key]


def factory_of(kind: Kind, written: Mapping[str, Any]) -> Callable[..., Any]:
    name: Any = written.get("name")
    if not (isinstance(name, str) or callable(name)):
        raise OptionError(f"{dict(written)} needs a `name` that says which {kind} it is. `tmlekit plugins` lists them.")
    return get_registry().find(kind, name).factory if isinstance(name, str) else name


def layouts_in(given: Any) -> list[Written]:
    """The tables under ``design``, which may also hold names."""
    if isinstance(given, list | tuple):
        return [written for item in given for written in layouts_in(item)]
    if isinstance(given, dict):
        return [given]
    return [{"name": name.strip()} for name in str(given).split(",") if name.strip()]


def components_in(analysis: Mapping[str, Any]) -> Iterator[tuple[Written, dict[str, Option]]]:
    """Each layout, estimand and policy that is written as a table, with its options."""
    layouts = [analysis.get(role) for role in ROLES] + layouts_in(analysis.get("design", ()))
    for several in ROLES.values():
        layouts += analysis[several].values() if isinstance(analysis.get(several), dict) else []
    for written in layouts:
        if isinstance(written, dict):
            yield written, options_of(factory_of("layout", written))
    for key in ("policies", "estimands"):
        if isinstance(analysis.get(key), dict):
            yield from _estimands_in(list(analysis[key].values()))


def _estimands_in(given: Any) -> Iterator[tuple[Written, dict[str, Option]]]:
    if isinstance(given, list):
        for item in given:
            yield from _estimands_in(item)
    elif isinstance(given, dict):
        if "name" not in (written := in_full(given)):
            # A subgroup's keys, or a policy's levels, could be anything. Only these hold further estimands.
            inner = ["difference", "ratio", "odds_ratio", "mean", "restricted_mean", "time_lost", "estimand"]
        else:
            options = options_of(factory_of("estimand", written))
            inner = [key for key, option in options.items() if option.refers_to("estimand", "policies")]
            yield written, options
        yield from _estimands_in([written.get(key) for key in inner])


def in_full(written: Written) -> Written:
    """A plugin's short form as a table with a name. Anything else is left as it is."""
    form = next((form for form in forms(ShortForm) if form.key in written), None)
    if form is None or "name" in written:
        return written
    others = dict(written)
    value, factory = others.pop(form.key), resolve_name(form.component)
    if not form.options:
        if not isinstance(value, dict):
            raise OptionError(f"{form.key!r} takes a table, {{key = value}}, not {value!r}.")
        given = value
    else:
        values = [value] if len(form.options) == 1 else value
        if not isinstance(values, list) or len(values) != len(form.options):
            raise OptionError(f"{form.key!r} takes a list of {len(form.options)}: {', '.join(form.options)}.")
        given = dict(zip(form.options, values, strict=True))
    known = [key for key in options_of(factory) if key not in given]
    for key in others.keys() - known:
        raise OptionError(f"An estimand cannot have {key!r} beside {form.key!r}. {did_you_mean(key, known)}")
    return {"name": factory, **given, **others}


def with_flags_gathered(asked: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Written]]:
    """The analysis with each plugin's flags gathered into its component; and the estimands that flags add, by label."""
    analysis, estimands = dict(asked), {}
    by_component: dict[str, list[Flag]] = {}
    for flag in plugin_flags():
        if flag.component is not None and flag.role in (*ROLES, "design", "estimands"):
            by_component.setdefault(flag.component, []).append(flag)
    for component, flags in by_component.items():
        for flag in flags:
            if flag.metavar == "COLUMNS" and analysis.get(flag.key) in ([], "", [""]):
                del analysis[flag.key]  # no columns, as if the flag were not given
        if not (given := [flag for flag in flags if flag.key in analysis]):
            continue
        factory, role = resolve_name(component), given[0].role
        keys = {flag.option or flag.key: flag.key for flag in flags} | {key: key for own in flags for key in own.takes}
        if role in ROLES:
            first = next(iter(options_of(factory)))
            keys[first] = first if first in analysis and role not in analysis else role
            if isinstance(analysis.get(role), dict):
                raise OptionError(f"`{given[0].key}` makes a kind of {role}, but a table or another flag already does.")
        for name, option in options_of(factory).items():
            if option.is_required and (key := keys.get(name, name)) not in analysis:
                raise OptionError(f"`{given[0].key}` needs `{key}`. {meaning_of(component, name)}".strip())
        written = {"name": factory} | {name: analysis.pop(key) for name, key in keys.items() if key in analysis}
        if role == "design":
            analysis[role] = [*layouts_in(analysis.get(role, ())), written]
        elif role == "estimands":
            names = (entry.name for entry in get_registry().entries("estimand") if entry.factory is factory)
            estimands[next(names, given[0].key)] = written
        else:
            analysis[role] = written
    return analysis, estimands
