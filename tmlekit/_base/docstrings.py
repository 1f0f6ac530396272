"""Each option's meaning is written once, under its field. ``help``, ``--help`` and the manual all read it there."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, cast

Documented = TypeVar("Documented")

LATER_SECTIONS = ("Returns\n-------", "Examples\n--------")


def field_meanings(cls: type) -> dict[str, str]:
    """The text under each field of a class and of its bases, the class's own first."""
    meanings: dict[str, str] = {}
    for base in cls.__mro__:
        if base.__module__.startswith("tmlekit"):
            meanings = meanings | meanings_by_class(base.__module__).get(base.__name__, {}) | meanings
    return meanings


@cache
def meanings_by_class(module: str) -> dict[str, dict[str, str]]:
    """The text under each field of each class in a module, which is read but not imported."""
    found: dict[str, dict[str, str]] = {}
    spec = find_spec(module)
    with suppress(OSError):  # a frozen program has no source
        for node in ast.parse(Path(str(spec and spec.origin)).read_bytes()).body:
            for field, below in pairwise(node.body) if isinstance(node, ast.ClassDef) else ():
                match field, below:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                        found.setdefault(getattr(node, "name", ""), {})[name] = " ".join(text.split())
    return found


def with_parameters(docstring: str | None, meanings: Mapping[str, str]) -> str:
    """A NumPy-style docstring, with these added to its parameters."""
    text = inspect.cleandoc(docstring or "")
    if not meanings:
        return text
    end = min((text.index(section) for section in LATER_SECTIONS if section in text), default=len(text))
    start = text[:end].rstrip() + ("" if "Parameters\n----------" in text else "\n\nParameters\n----------")
    entries = [f"{name}\n{textwrap.indent(textwrap.fill(meaning, 100), '    ')}" for name, meaning in meanings.items()]
    return "\n".join([start, *entries, "", text[end:]]).rstrip()


def taking_fields_of(cls: type) -> Callable[[Documented], Documented]:
    """Describe, in a function's docstring, the arguments that it hands on to this class."""

    def describe(function: Documented) -> Documented:
        function.__doc__ = with_parameters(function.__doc__, field_meanings(cls))
        vars(function)["takes_fields_of"] = cls  # where the manual finds their types and defaults
        return function

    return describe


class _DocstringWithFields:
    """Reads the source only when somebody asks for help."""

    def __init__(self, own: str | None) -> None:
        self.own = own

    def __get__(self, instance: object, owner: type) -> str:
        return with_parameters(self.own, field_meanings(owner))


def documented(value: Documented) -> Documented:
    """Have ``help`` list a class's fields with their meanings. Anything else is left as it is.

    Parameters
    ----------
    value
        A public name of one of tmlekit's packages.

    Returns
    -------
    object
        The same value.
    """
    if isinstance(value, type) and value.__module__.startswith("tmlekit") and vars(value).get("__doc__"):
        _document(value)
    return value


@cache
def _document(cls: Any) -> None:
    own = vars(cls)["__doc__"]
    if "__signature__" not in vars(cls):
        if type(cls) is type:  # a protocol has no fields
            cls.__doc__ = cast(str, _DocstringWithFields(own))
        return
    # On a pydantic model, help() passes over a lazy docstring, and would print the validator of every option.
    cls.__doc__ = with_parameters(own, field_meanings(cls))
    bare = [parameter.replace(annotation=parameter.empty) for parameter in inspect.signature(cls).parameters.values()]
    cls.__signature__ = inspect.Signature(bare)
