"""The flags of ``tmlekit estimate``: one for each option of the library's classes, and those that plugins add.

Each stands for the key of the same name in a section of the analysis file. The classes are read and not imported, so
that ``--help`` answers at once.
"""

import ast
import re
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import click

from tmlekit._base.docstrings import meanings_by_class
from tmlekit.plugin.forms import Flag
from tmlekit.plugin.registry import BUILT_IN, get_registry

Form = TypeVar("Form")

WRITABLE = click.Path(dir_okay=False, path_type=Path)
CLASSES = {
    "analysis": ["tmlekit.data.analysis:BaseAnalysis"],
    "estimator": ["tmlekit.estimator:TMLE", "tmlekit.inference.options:TargetingOptions"],
    "file": ["tmlekit.files.contract:FileOptions"],
}
ONLY_IN_PYTHON = {"keep_models"}


class NameOrTable(click.ParamType):  # type: ignore[type-arg]  # not generic in the older releases of click
    name = "name|{table}"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not re.match(r"\s*(\{|\[\s*[{\"'])", value):  # [0-9]* is a pattern of columns
            return value
        try:
            return tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            example = '{name = "lasso"}'
            self.fail(f"{value} is not a TOML table. Text needs quotes, and = follows a key: {example}", param, ctx)


def _typed(metavar: str | None, help: str = "", **settings: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, **settings}


def _choice(choices: str, help: str = "") -> dict[str, Any]:
    return _typed("|".join(choices.split()), help, type=click.Choice(choices.split()))


# How an option is typed, by the first of these patterns that its annotation fits. A switch has no metavar.
BY_ANNOTATION = {
    "^bool": _typed(None),
    "NamesOrLayout": _typed("COLUMNS", "A kind is a table: '{name = \"...\", ...}'.", type=NameOrTable()),
    "Texts": _typed("COLUMNS", multiple=True),
    "Names": _typed("COLUMNS"),
    "OneName": _typed("COLUMN"),
    "OneValue": _typed("LEVEL"),
    "Auto": _typed("NUMBER"),
    r"Int\b": _typed("NUMBER", type=int),
    "float": _typed("NUMBER", type=float),
    "^str": _typed("TEXT"),
    "": _typed("NAME", type=NameOrTable()),
}
# Options that are typed in a way of their own, and the keys that only the command line has.
OWN_WAYS = {
    "analysis": {
        "covariates": _typed("COLUMNS", "Patterns work too: 'age,lab_*'.", multiple=True),
        "estimands": _typed("NAMES", "A TOML table gives labels, and may name --policies.", type=NameOrTable()),
        "time_varying": _typed("COLUMNS", "Repeat it for each step; '' for none.", multiple=True),
        "competing": _typed("COLUMNS", "Where a column holds statuses: those that compete."),
        "horizons": _typed("NUMBERS", "Where a column holds statuses, they are times. Write 1,2,5 or 1:5:0.5."),
        "grid": _typed("TIMES", "Write 0,90,180 or FROM:TO:BY. With --id it sorts irregular visits into steps."),
        "event": _typed("LEVEL", "Where a column holds statuses: those that are the event."),
        "outcome_kind": _choice("binary fractional continuous"),
        "outcome_bounds": _typed("LOW HIGH", type=float, nargs=2),
        "treatment_kind": _choice("discrete continuous"),
        "outcomes": _typed("COLUMNS", "Several outcomes, in place of --outcome; or a table.", type=NameOrTable()),
        "negative_controls": _typed(
            "COLUMNS", "Those of --outcomes, or further columns, that treatment cannot affect.", multiple=True
        ),
        "exclude": _typed("COLUMNS", "Columns or patterns to leave out of the covariates.", multiple=True),
        "subgroups": _typed("COLUMNS", "Also estimate within each level of these covariates.", multiple=True),
        "shift": _typed("AMOUNT", "The effect of adding this much to everybody's dose.", type=float),
        "policies": _typed("TABLE", "Named policies, for --estimands to refer to.", type=NameOrTable()),
        "id": _typed("COLUMN", "With a row per visit: names the person."),
        "time": _typed("COLUMN", "With a row per visit: orders the visits."),
        "survival": _typed(None, "With a row per visit: read the outcome at every visit, or only at the last."),
        "skipped": _choice("error censor", "With a row per visit: what a skipped visit means."),
        "carry": _typed("TIME", "With a grid: how long a value holds; or a table by column.", type=NameOrTable()),
        "end": _typed("COLUMN", "With a grid: when each person's follow-up ended. Without: when the last step ends."),
        "stop": _typed("COLUMN", "With a grid, in place of --end: until when each row holds."),
        "origin": _typed("COLUMN", "Each person's time zero. With a row per person, it may be one date for all."),
        "unit": _typed("NAME", "What the times of follow-up count. Dates give days, weeks, months or years."),
        "censored": _typed("LEVEL", "The status of those whose follow-up ended without any event; 0 by default."),
    },
    "estimator": {
        "outcome_learner": _typed("NAME", "A table gives options: '{name = \"glm\", ...}'.", type=NameOrTable()),
        "propensity_learner": _typed("NAME", "`tmlekit plugins` lists the names.", type=NameOrTable()),
        "fluctuation": _choice("weighted covariate single"),
    },
    "file": {
        "skip_rows": _typed("ROWS", "Write 2,3."),
        "decimal": _choice(". ,"),
        "missing": _typed("[COLUMN=]CODE", "Repeat it for more.", multiple=True),
        "catalog": _typed("PATH"),
    },
}


def flag_for(key: str) -> str:
    return "--" + key.replace("_", "-")


def sections() -> dict[str, dict[str, click.Option]]:
    """The flags of each section of an analysis file, by key."""
    added = {flag.key: option_of(flag) for flag in plugin_flags() if flag.role != "output"}
    return {section: _core(section) | (added if section == "analysis" else {}) for section in CLASSES}


def plugin_flags() -> list[Flag]:
    """Of two with one key, tmlekit's own stands, as with the names of components."""
    flags: dict[str, Flag] = {}
    for flag in forms(Flag):
        if not any(flag.key in _core(section) for section in CLASSES):
            flags.setdefault(flag.key, flag)
    return list(flags.values())


def forms(kind: type[Form]) -> Iterator[Form]:
    """Those of one kind that the plugins declare, the built-in ones first."""
    plugins = get_registry().manager.hook.tmlekit_forms.get_hookimpls()
    for plugin in sorted(plugins, key=lambda plugin: not plugin.plugin_name.startswith(f"{BUILT_IN}:")):
        yield from (form for form in _declared(plugin) if isinstance(form, kind))


@cache
def _declared(plugin: Any) -> list[Any]:
    try:
        return list(plugin.function() or ())
    except Exception as error:  # a broken plugin leaves the other flags working
        click.echo(f"Warning: The flags of {plugin.plugin_name} failed to load ({error!r}).", err=True)
        return []


@cache
def option_of(flag: Flag) -> click.Option:
    meaning = flag.help or (meaning_of(flag.component, flag.option or flag.key) if flag.component else "")
    if flag.role == "output":
        return _option(flag.key, meaning, **_typed(flag.metavar, type=WRITABLE))
    return _option(flag.key, meaning, **_typed(flag.metavar, type=NameOrTable(), multiple=flag.metavar == "COLUMNS"))


@cache
def _core(section: str) -> dict[str, click.Option]:
    meanings, ways = {}, {}
    for reference in CLASSES[section]:
        for key, annotation in _annotations(reference).items():
            meanings[key] = meaning_of(reference, key)
            ways[key] = next(way for pattern, way in BY_ANNOTATION.items() if re.search(pattern, annotation))
    ways |= OWN_WAYS[section]
    return {key: _option(key, meanings.get(key, ""), **way) for key, way in ways.items() if key not in ONLY_IN_PYTHON}


def _option(key: str, meaning: str, metavar: str | None, help: str, **settings: Any) -> click.Option:
    help = f"{meaning} {help}".strip()
    if metavar is None:
        return click.Option([f"{flag_for(key)}/{flag_for('no_' + key)}"], default=None, help=help)
    return click.Option([flag_for(key)], metavar=metavar, help=help, **settings)


def meaning_of(reference: str, option: str) -> str:
    module, _, name = reference.partition(":")
    return meanings_by_class(module).get(name, {}).get(option, "").replace("``", "")


def _annotations(reference: str) -> dict[str, str]:
    module, _, name = reference.partition(":")
    spec = find_spec(module)
    source = ast.parse(Path(str(spec and spec.origin)).read_bytes())
    (body,) = (node.body for node in source.body if isinstance(node, ast.ClassDef) and node.name == name)
    return {ast.unparse(line.target): ast.unparse(line.annotation) for line in body if isinstance(line, ast.AnnAssign)}
