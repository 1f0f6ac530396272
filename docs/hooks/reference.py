"""Writes the reference from the code. `::: tk.TMLE` gives a name's docstring, and `::: tmlekit estimate` its flags."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from typing import Any

import click
import griffe

import tmlekit as tk
import tmlekit_simulations as sim
from tmlekit import testing
from tmlekit.cli import main
from tmlekit.results.diagnostics import Diagnostics
from tmlekit.results.sensitivity import Sensitivity

DIRECTIVE = re.compile(r"^::: (.+)$", re.MULTILINE)
PACKAGES = {"tk": tk, "sim": sim, "testing": testing}
VIEWS = {"result.diagnostics": Diagnostics, "result.sensitivity": Sensitivity}


def on_page_markdown(markdown: str, **_: Any) -> str:
    return DIRECTIVE.sub(lambda found: "\n\n".join(_directive(found[1].split())), markdown)


def _directive(words: list[str]) -> Iterator[str]:
    if words[0] == "tmlekit":
        yield from _command(words[1])
        return
    for name in words:
        prefix, _, attribute = name.partition(".")
        value = VIEWS.get(name) or attrgetter(attribute)(PACKAGES[prefix])
        yield from _entry(name, value, "###")
        if inspect.isclass(value):
            yield from _members(name.removeprefix("tk.").removeprefix("sim."), value)


def _members(owner: str, cls: type) -> Iterator[str]:
    own = {
        name: getattr(member, "__func__", member)
        for base in reversed(cls.__mro__)
        if base.__module__.startswith("tmlekit")
        for name, member in vars(base).items()
        if not name.startswith(("_", "model_"))
    }
    properties = {
        name: member.__doc__ for name, member in own.items() if isinstance(member, property | cached_property)
    }
    if rows := [(f"`{name}`", inspect.cleandoc(text).split("\n\n")[0]) for name, text in properties.items() if text]:
        yield _table("Attribute", rows)
    for name, member in own.items():
        if inspect.isfunction(member) and member.__doc__:
            yield from _entry(f"{owner}.{name}", member, "####")


def _entry(name: str, value: Any, level: str) -> Iterator[str]:
    yield f"{level} `{name}` {{#{name}}}"
    if inspect.isfunction(value):
        yield f"```{{.python .signature .no-copy}}\n{name.split('.')[-1]}{_signature(value)}\n```"
    for section in griffe.Docstring(value.__doc__ or "").parse("numpy", warnings=False):
        if isinstance(section, griffe.DocstringSectionText):
            yield section.value.replace("::\n", ":\n")
        elif isinstance(section, griffe.DocstringSectionParameters):
            meanings: dict[str, list[str]] = {}
            for parameter in section.value:
                meanings.setdefault(parameter.description, []).append(f"`{parameter.name}`")
            yield _table("Parameter", [(", ".join(names), text) for text, names in meanings.items()])
        elif isinstance(section, griffe.DocstringSectionReturns):
            yield from (f"**Returns** `{one.annotation or one.name}`: {one.description}" for one in section.value)
        elif isinstance(section, griffe.DocstringSectionExamples):
            yield from (f"```pycon\n{text}\n```" if text.startswith(">>>") else text for _, text in section.value)


def _signature(function: Any) -> str:
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name not in ("self", "cls")]
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(bare)))


def _command(name: str) -> Iterator[str]:
    command = main.get_command(click.Context(main), name)
    context = click.Context(command, info_name=f"tmlekit {name}")
    yield f"## `tmlekit {name}`"
    yield inspect.cleandoc(command.help or "").split("\n\n")[0]
    yield f"```{{.text .no-copy}}\n{command.get_usage(context)}\n```"
    records = [record for parameter in command.params if (record := parameter.get_help_record(context))]
    if isinstance(command, tk.AnalysisCommand) and name != "estimate":
        shared = {parameter.name for parameter in main.get_command(context, "estimate").params}
        records = [parameter.get_help_record(context) for parameter in command.params if parameter.name not in shared]
        yield "It takes the flags of `tmlekit estimate`, and these."
    if records:
        yield _table("Flag", [(f"`{flag}`", text) for flag, text in records])


def _table(heading: str, rows: list[tuple[str, str]]) -> str:
    def cell(text: str) -> str:
        # A bar ends a cell, unless it is in code.
        return re.sub(r"(`+).*?\1|\|", lambda found: found[0] if found[1] else r"\|", " ".join(text.split()))

    return "\n".join([f"| {heading} | Meaning |", "|---|---|", *(f"| {cell(a)} | {cell(b)} |" for a, b in rows)])
