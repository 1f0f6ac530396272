"""Turns a component back into a name, or into plain data for the record."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import pydantic

from tmlekit.plugin.options import Options
from tmlekit.plugin.registry import Entry, Kind, get_registry
from tmlekit.plugin.resolving import origin


def name_of(component: object) -> str:
    """A short name for messages and tables: the component's own ``label``, or its registered name, or its class."""
    if isinstance(label := getattr(component, "label", None), str):
        return label
    entry = origin(component)
    return entry.name if entry else type(component).__name__


def describe(value: Any) -> Any:
    """A spec or component as plain JSON data, for the record. Objects that have no options become their repr."""
    if isinstance(value, Options):
        options = {name: describe(getattr(value, name)) for name in type(value).model_fields}
        return {"name": entry.name, **options} if (entry := origin(value)) else options
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    return value if isinstance(value, str | int | float | None) else repr(value)


def default_options(entry: Entry) -> dict[str, Any] | None:
    """Each option of a factory with its default, or ``inspect.Parameter.empty``; None if it has no signature."""
    if isinstance(entry.factory, type) and issubclass(entry.factory, pydantic.BaseModel):
        return {
            name: inspect.Parameter.empty if field.is_required() else field.get_default(call_default_factory=True)
            for name, field in entry.factory.model_fields.items()
        }
    try:
        parameters = inspect.signature(entry.factory).parameters.values()
    except ValueError:  # compiled code need not have one
        return None
    return {p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def with_defaults(kind: Kind, spec: Any) -> Any:
    """A name or option dict with its defaults spelt out: those that are plain data, and so can be given again."""
    if not isinstance(spec, str | Mapping):
        return spec
    given = {"name": spec} if isinstance(spec, str) else dict(spec)
    defaults = default_options(get_registry().find(kind, given["name"])) or {}
    missing = {name: value for name, value in defaults.items() if name not in given and _is_plain(value)}
    return given | missing if missing else spec


def _is_plain(value: Any) -> bool:
    return (
        all(map(_is_plain, value)) if isinstance(value, list | tuple) else isinstance(value, str | int | float | None)
    )


def plugins_in(value: Any) -> dict[str, str]:
    """The qualified name and version of every registered component in a component, itself included."""
    if isinstance(value, list | tuple):
        return {name: version for item in value for name, version in plugins_in(item).items()}
    if isinstance(value, str | int | float | None):
        return {}
    entry = origin(value)
    inner = plugins_in([item for _, item in value]) if isinstance(value, pydantic.BaseModel) else {}
    return ({entry.qualified_name: entry.source.version} if entry else {}) | inner
