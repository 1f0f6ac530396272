"""Turns a component back into a name, or into plain data for the record."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import pydantic

from tmlekit._base.formats import in_words
from tmlekit.plugin.forms import Refers
from tmlekit.plugin.options import Options
from tmlekit.plugin.registry import Entry, Kind, get_registry
from tmlekit.plugin.resolving import origin, resolve


def name_of(component: object) -> str:
    """A short name for messages and tables: the component's own ``label``, or its registered name, or its class.

    Parameters
    ----------
    component
        Any object.

    Returns
    -------
    str
        Its name.
    """
    if isinstance(label := getattr(component, "label", None), str):
        return label
    entry = origin(component)
    return entry.name if entry else type(component).__name__


def description_of(component: object, role: str = "") -> str:
    """A component in words, for the methods paragraph.

    Parameters
    ----------
    component
        It may have a ``description``: a phrase, or a dict of phrases by role. Otherwise its name is used, with the
        learners that it holds and the covariates that it is kept to.
    role
        What a learner models: ``"outcome"``, ``"treatment"`` or ``"observed"``.

    Returns
    -------
    str
        A noun phrase, such as "a Super Learner of glm and lightgbm".
    """
    own = getattr(component, "description", None)
    if isinstance(own := own.get(role) if isinstance(own, Mapping) else own, str):
        return own
    details = []
    for option, value in component if isinstance(component, Options) else ():
        items = value if isinstance(value, list | tuple) else [value]
        if items and all(callable(getattr(item, "fit", None)) for item in items):
            details.append(f"{option.replace('_', ' ')}: {in_words([description_of(item, role) for item in items])}")
        elif option == "covariates" and value is not None:
            details.append(f"covariates: {in_words(items) or 'none'}")
    if not details:
        return name_of(component)
    entry = origin(component)  # a label may already sum up what the details spell out
    return f"{entry.name if entry else name_of(component)} ({'; '.join(details)})"


def describe(value: Any) -> Any:
    """A spec or component as plain JSON data, for the record. Objects that have no options become their repr.

    Parameters
    ----------
    value
        A name, an option dict or a component.

    Returns
    -------
    object
        Dicts, lists, text and numbers.
    """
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


def columns_read_by(estimand: Any) -> list[Any]:
    """The value of each option marked as a ``ColumnName``, in an estimand or in any that it is made of."""
    if isinstance(estimand, Mapping) and get_registry().has("estimand", str(estimand.get("name"))):
        estimand = resolve("estimand", estimand)
    if isinstance(estimand, list | tuple):
        return [name for each in estimand for name in columns_read_by(each)]
    if isinstance(estimand, pydantic.BaseModel):
        fields = type(estimand).model_fields
        own = [value for option, value in estimand if Refers("column") in fields[option].metadata]
        return [*own, *columns_read_by([value for _, value in estimand])]
    if dataclasses.is_dataclass(estimand) and not isinstance(estimand, type):
        return columns_read_by([getattr(estimand, field.name) for field in dataclasses.fields(estimand)])
    return []
