"""Words the type and the default of each argument, which autodoc does not find for options or `**options`."""

import ast
import dataclasses
import enum
import inspect
import re
import sys
import textwrap
import typing
from functools import cache
from typing import Any

import pydantic
from sphinx.util.typing import stringify_annotation

REQUIRED = inspect.Parameter.empty
# Evaluated, these aliases would read `Any`, or a long type of NumPy's.
WORDS = {
    "Name": "column name",
    "Spec": "str | dict | object",
    "AnyLearner": "str | dict | Learner",
    "Floats": "array of float",
    "Indices": "array of int",
    "Mask": "array of bool",
}
STAND_INS = {alias: type(words, (), {"__module__": "builtins"}) for alias, words in WORDS.items()}


def types_and_defaults(value: Any) -> dict[str, str]:
    """A line of reStructuredText for each argument of a class or function, and for those that it hands on."""
    lines = types_and_defaults(value.takes_fields_of) if hasattr(value, "takes_fields_of") else {}
    types = {}
    for owner in reversed(value.__mro__) if inspect.isclass(value) else [value]:
        if owner.__module__.startswith("tmlekit"):
            types |= _types(owner)
    if inspect.isclass(value) and issubclass(value, enum.IntEnum):
        return {"value": "``int``, required"}
    return lines | {
        name: f"``{types[name]}``, {default}" for name, default in _defaults(value).items() if name in types
    }


@cache
def _types(owner: Any) -> dict[str, str]:
    """The types that a function, or a class's own fields and `__init__`, declare."""
    definition = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0]
    written = {}
    for node in definition.body if isinstance(definition, ast.ClassDef) else [definition]:
        if isinstance(node, ast.AnnAssign):
            written[ast.unparse(node.target)] = node.annotation
        elif isinstance(node, ast.FunctionDef) and (node is definition or node.name == "__init__"):
            written |= {arg.arg: arg.annotation for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
    return {name: _in_words(ast.unparse(kind), owner.__module__) for name, kind in written.items() if kind}


def _in_words(annotation: str, module: str) -> str:
    holder = type("Holder", (), {"__annotations__": {"it": annotation}})
    try:
        text = stringify_annotation(typing.get_type_hints(holder, vars(sys.modules[module]), STAND_INS)["it"])
    except NameError:  # a type that is imported only for the type checker
        text = re.sub(r"\w+", lambda word: WORDS.get(word[0], word[0]), annotation)
    text = re.sub(r"ndarray\[.*?dtype\[.*?\]\]", "array", text)
    text = re.sub(r"\b(?:[a-z_]\w*\.)+(?=[A-Za-z_])", "", text)
    return re.sub(r"Literal\[(.*?)\]", lambda choices: choices[1].replace(", ", " | "), text)


def _defaults(value: Any) -> dict[str, str]:
    if inspect.isclass(value) and issubclass(value, pydantic.BaseModel):
        return {
            name: _default(REQUIRED if field.is_required() else field.get_default(call_default_factory=True))
            for name, field in value.model_fields.items()
        }
    defaults = {}
    is_error = inspect.isclass(value) and issubclass(value, BaseException)
    for name, argument in inspect.signature(value.__init__ if is_error else value).parameters.items():
        takes_any_number = argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
        defaults[name] = "optional" if takes_any_number else _default(argument.default)
    for field in dataclasses.fields(value) if dataclasses.is_dataclass(value) else ():
        if field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = _default(field.default_factory())
    return defaults


def _default(value: Any) -> str:
    if value is REQUIRED:
        return "required"
    if isinstance(value, frozenset) and value:
        text = "{" + ", ".join(sorted(map(repr, value))) + "}"  # in the same order in every build
    elif type(value).__repr__ is object.__repr__:
        text = f"{type(value).__name__}(...)"
    else:
        text = getattr(value, "__name__", repr(value))
    return f"default ``{text}``"
