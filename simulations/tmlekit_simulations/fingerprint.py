"""A digest of everything that decides a row, which is the same in every process.

The user's own code counts by its bytecode and whatever it refers to; installed libraries count by their versions.
"""

from __future__ import annotations

import copyreg
import dis
import hashlib
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module, metadata
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import pydantic

import tmlekit as tk

# The oldest release whose rows this one reproduces, given built-in components with the same options.
ROWS_SINCE = "0.1.0"
OWN_PACKAGES = ("tmlekit", "tmlekit_plugins", "tmlekit_simulations")
NUMERICAL_LIBRARIES = ("numpy", "scipy", "scikit-learn", "lightgbm")
CachedFunction: Any = type(cache(int))
GLOBAL_RANDOM_STATE = getattr(np.random.get_state, "__self__", None)  # SciPy's distributions hold it, unused


class Fingerprinter:
    """Walks values. Afterwards it knows the user's modules among them, and what it could not look into."""

    def __init__(self) -> None:
        self.user_modules: set[ModuleType] = set()
        self.opaque: list[str] = []
        self._open: list[int] = []
        self._known: dict[int, tuple[Any, str]] = {}  # holds each value, so that its id is not used again

    def of(self, *values: Any, release: str = ROWS_SINCE) -> str:
        self._known.clear()
        try:
            return self._digest((_environment(release), values))
        except RecursionError:
            self._open.clear()
            self.opaque.append("deeply nested")
            return ""

    def of_estimator(self, *values: Any) -> str:
        """Others' code ties rows to one release: it may call on built-ins by name, and their defaults change."""
        digest = self.of(*values)
        code = [value for value, _ in self._known.values() if isinstance(value, type | FunctionType)]
        modules, trusted = {value.__module__ or "" for value in code}, {*OWN_PACKAGES, *sys.stdlib_module_names}
        is_built_in = all(name.partition(".")[0] in trusted and not self._is_users(name) for name in modules)
        return digest if is_built_in else self.of(*values, release=tk.__version__)

    def _digest(self, value: Any) -> str:
        if value is None or value is Ellipsis or type(value) in (bool, int, float, complex, str):
            return repr(value)
        if type(value) is bytes:
            return hashlib.sha256(value).hexdigest()
        if id(value) in self._open:
            return f"cycle {self._open[::-1].index(id(value))}"
        if id(value) not in self._known:
            self._open.append(id(value))
            parts = [type(value).__name__, *map(self._digest, self._parts(value))]
            self._open.pop()
            self._known[id(value)] = value, hashlib.sha256("\n".join(parts).encode()).hexdigest()
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return value
        if type(value) in (dict, MappingProxyType):
            return list(value.items())
        if isinstance(value, set | frozenset):
            return sorted(map(self._digest, value))
        if type(value) in (np.ndarray, np.memmap):
            return str(value.dtype), value.shape, value.tolist() if value.dtype.hasobject else value.tobytes()
        if isinstance(value, pd.DataFrame):
            return value.columns.tolist(), [column for _, column in value.items()]
        if isinstance(value, pd.Series):
            levels = value.cat.categories.tolist() if value.dtype == "category" else None
            return value.name, repr(value.dtype), levels, value.index.to_numpy(), value.to_numpy()
        if isinstance(value, pydantic.BaseModel):
            fields = {name: getattr(value, name) for name in type(value).model_fields}
            return type(value), fields, value.model_extra, value.__pydantic_private__, _components(value)
        return self._code_parts(value)

    def _code_parts(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            arguments = value.co_varnames, value.co_argcount, value.co_kwonlyargcount
            return value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, arguments
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, ModuleType):
            return _members(value) if self._is_users(value.__name__) else (value.__name__, _version(value.__name__))
        if isinstance(value, type):
            if self._is_users(value.__module__):
                return value.__qualname__, value.__bases__, _members(value)
            return value.__module__, value.__qualname__, _version(value.__module__)
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, property):
            return (value.fget,)
        if isinstance(value, cached_property):
            return (value.func,)
        if isinstance(value, staticmethod | classmethod | CachedFunction):
            return type(value), value.__wrapped__
        return () if value is GLOBAL_RANDOM_STATE else self._state(value)

    def _function(self, function: FunctionType) -> Any:
        module = function.__globals__.get("__name__") or ""
        is_followed = self._is_users(module) or module.startswith("tmlekit_simulations.scenarios.")
        home = function.__module__ or ""  # not `module`, if a decorator made the function
        is_exported = getattr(sys.modules.get(home), function.__name__, None) is function
        if is_exported and not (self._is_users(home) or is_followed):
            return home, function.__name__, _version(home)
        closure = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a variable that has no value yet
                closure.append(cell.cell_contents)
        given = function.__defaults__, function.__kwdefaults__, closure
        if not is_followed:
            return module, function.__qualname__, function.__code__, _version(module), given
        return function.__code__, given, dict(_references(function)), vars(function)

    def _state(self, value: Any) -> Any:
        """What pickle would save of any other object."""
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            self.opaque.append(type(value).__name__)
            return ()
        if isinstance(reduced, str):  # pickled by name, as compiled functions are
            return reduced, _version(getattr(value, "__module__", None) or ""), getattr(value, "__wrapped__", None)
        return type(value), [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def _is_users(self, name: str) -> bool:
        package = name.partition(".")[0]
        if package in OWN_PACKAGES:
            return False
        module = sys.modules.get(name)
        file = getattr(module, "__file__", None)
        if name != "__main__" and (_is_installed(file) if file else package in sys.stdlib_module_names):
            return False
        if module is not None:
            self.user_modules.add(module)
        return True


def _components(value: pydantic.BaseModel) -> list[Any]:
    """The plugins that the names in an estimator, or in a grid of learners, stand for."""
    if not isinstance(value, tk.TMLE):
        return list(getattr(value, "candidates", ()))
    learners = value.propensity_learner, value.observation_learner
    return [
        tk.resolve("link", value.link),
        tk.resolve("variance", value.variance),
        tk.resolve("outcome_learner", value.outcome_learner),
        *(tk.resolve("propensity_learner", learner) for learner in learners if learner is not None),
    ]


def _members(holder: type | ModuleType) -> list[tuple[str, Any]]:
    """What a class or module defines, without the bookkeeping of Python and its libraries."""
    members = sorted(vars(holder).items())
    return [(name, member) for name, member in members if callable(member) or not name.startswith(("__", "_abc_", "@"))]


def _references(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The globals that a function reads, and the modules that it imports."""
    names, imported = function.__globals__, None
    for instruction in _instructions(function.__code__):
        name = instruction.argval
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in names:
            yield name, names[name]
        elif instruction.opname == "IMPORT_NAME":
            yield f"import {name}", (imported := _imported(name, names.get("__package__")))
        elif instruction.opname == "IMPORT_FROM" and imported and hasattr(imported, "__path__"):
            yield f"import {imported.__name__}.{name}", _imported(f"{imported.__name__}.{name}", None)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _imported(name: str, package: str | None) -> ModuleType | None:
    """The module that an import inside a function names, whether it is absolute or relative."""
    for candidate in (name, f"{package}.{name}".rstrip(".")) if package else (name,):
        with suppress(ImportError, ValueError):
            return import_module(candidate)
    return None


@cache
def _is_installed(file: str) -> bool:
    folders = [*site.getsitepackages(), site.getusersitepackages(), str(Path(dis.__file__).parent)]
    return any(Path(file).is_relative_to(folder) for folder in folders)


def _version(module: str) -> str:
    package = module.partition(".")[0]
    if package in OWN_PACKAGES or package in NUMERICAL_LIBRARIES or package in sys.stdlib_module_names:
        return ""
    return " ".join(metadata.version(name) for name in sorted(_distributions().get(package, ())))


@cache
def _distributions() -> Any:
    return metadata.packages_distributions()


def _environment(release: str) -> tuple[Any, ...]:
    return release, sys.version_info[:2], _library_versions()


@cache
def _library_versions() -> tuple[str, ...]:
    return tuple(map(metadata.version, NUMERICAL_LIBRARIES))
