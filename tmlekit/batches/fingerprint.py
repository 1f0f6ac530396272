"""A digest of everything that decides a row, which is the same in every process.

The user's own code counts by its bytecode and whatever it refers to, tmlekit by its release, and any other installed
package by its version and source. No module's name counts, beyond its package. Where in doubt, the digest changes.
"""

from __future__ import annotations

import copyreg
import dis
import hashlib
import site
import sys
from collections import defaultdict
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

from tmlekit.estimator import TMLE
from tmlekit.plugin.registry import get_registry
from tmlekit.plugin.resolving import resolve

NUMERICAL_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "lightgbm")
OWN_PACKAGES = ("tmlekit", "tmlekit_plugins", "tmlekit_simulations")
# Their versions count in every digest, so their source is not read.
KNOWN_PACKAGES = (*OWN_PACKAGES, "numpy", "scipy", "pandas", "sklearn", "lightgbm", *sys.stdlib_module_names)
MOST_BYTES = 1_000_000  # of each file; the rest of a large binary counts by its length
# From Python 3.14 these compute a class's or module's annotations, which decide no row.
ANNOTATORS = ("__annotate__", "__annotate_func__")
CachedFunction: Any = type(cache(int))
GLOBAL_RANDOM_STATE = getattr(np.random.get_state, "__self__", None)  # SciPy's distributions hold it, unused


@cache
def library_versions() -> tuple[str, ...]:
    """The name and version of each library that decides tmlekit's numbers."""
    return tuple(f"{name} {metadata.version(name)}" for name in NUMERICAL_LIBRARIES)


class Fingerprinter:
    """Walks values. Afterwards it knows the user's modules among them, and what it could not look into."""

    def __init__(self) -> None:
        self.user_modules: set[ModuleType] = set()
        self.opaque: list[str] = []
        self._open: list[int] = []
        self._known: dict[int, tuple[Any, str]] = {}  # holds each value, so that its id is not used again
        entries, _ = get_registry().search()
        components = [entry for entry in entries if entry.kind not in ("scenario", "command")]
        self._kinds = {entry.kind for entry in components}
        self._plugins: dict[str, list[Any]] = defaultdict(list)  # third parties' factories, by the names they go by
        for entry in sorted(components, key=lambda entry: (entry.qualified_name, entry.kind)):
            for name in () if entry.is_built_in else (entry.name, entry.qualified_name):
                self._plugins[name].append((entry.source.version, entry.factory))

    def of(self, *values: Any) -> str:
        """A digest of some values, with the code that they refer to and the versions of the software.

        Parameters
        ----------
        *values
            Data, options, functions or any other objects.
        """
        self._known.clear()
        try:
            return self._digest((sys.modules["tmlekit"].__version__, sys.version_info[:2], library_versions(), values))
        except RecursionError:
            self._open.clear()
            self.opaque.append("deeply nested")
            return ""

    def of_estimator(self, *values: Any) -> str:
        """Code that is not ours may ask for any plugin by name while it runs, so then they all count.

        Parameters
        ----------
        *values
            An estimator, and whatever else decides its numbers.
        """
        digest = self.of(*values)
        code = [value for value, _ in self._known.values() if isinstance(value, type | FunctionType)]
        packages = {_package(value.__module__ or "") for value in code}
        if not self._plugins or (packages <= {*OWN_PACKAGES, *sys.stdlib_module_names}):
            return digest
        # A plugin that may never be used is no reason to refuse a store, so another walker looks at them.
        return self.of(digest, Fingerprinter().of(sorted(self._plugins)))

    def _digest(self, value: Any) -> str:
        if type(value) is str and value in self._plugins:
            return repr(value) + self._digest(self._plugins[value])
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
            return type(value), fields, value.model_extra, value.__pydantic_private__, self._components(value)
        return self._code_parts(value)

    def _components(self, options: pydantic.BaseModel) -> list[Any]:
        """What the names in an estimator stand for, defaults included. Such an option is named after its kind."""
        if not isinstance(options, TMLE):
            return []
        specs = {kind: getattr(options, kind, None) for kind in sorted(self._kinds)}
        return [resolve(kind, spec) for kind, spec in specs.items() if isinstance(spec, str | dict)]

    def _code_parts(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            arguments = value.co_varnames, value.co_argcount, value.co_kwonlyargcount
            return value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, arguments
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, ModuleType):
            return (
                _members(value)
                if self._is_users(value.__name__)
                else (value.__name__, _release(_package(value.__name__)))
            )
        if isinstance(value, type):
            if self._is_users(value.__module__):
                return value.__qualname__, value.__bases__, _members(value)
            return _home(value.__module__), value.__qualname__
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
            return _home(home), function.__name__
        closure = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a variable that has no value yet
                closure.append(cell.cell_contents)
        given = function.__defaults__, function.__kwdefaults__, closure
        if not is_followed:
            return _home(module), function.__qualname__, function.__code__, given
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
            return reduced, _home(getattr(value, "__module__", None) or ""), getattr(value, "__wrapped__", None)
        return type(value), [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def _is_users(self, name: str) -> bool:
        package = _package(name)
        if package in OWN_PACKAGES:
            return False
        module = sys.modules.get(name)
        file = getattr(module, "__file__", None)
        if name != "__main__" and (_is_installed(file) if file else package in sys.stdlib_module_names):
            return False
        if module is not None:
            self.user_modules.add(module)
        return True


def _members(holder: type | ModuleType) -> list[tuple[str, Any]]:
    """What a class or module defines, without the bookkeeping of Python and its libraries."""
    members = sorted((name, member) for name, member in vars(holder).items() if name not in ANNOTATORS)
    return [(name, member) for name, member in members if callable(member) or not name.startswith(("__", "_abc_", "@"))]


def _references(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The globals that a function reads, and the modules that it imports."""
    names, imported = function.__globals__, None
    for instruction in _instructions(function.__code__):
        name = instruction.argval
        if instruction.opcode not in dis.hasname or instruction.opname.endswith(("_ATTR", "_METHOD")):
            continue
        if instruction.opname == "IMPORT_NAME":
            yield f"import {name}", (imported := _imported(name, names.get("__package__")))
        elif instruction.opname == "IMPORT_FROM" and imported and hasattr(imported, "__path__"):
            yield f"import {imported.__name__}.{name}", _imported(f"{imported.__name__}.{name}", None)
        elif name in names:  # whatever a later Python calls the instruction
            yield name, names[name]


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


def _package(module: str) -> str:
    return module.partition(".")[0]


def _home(module: str) -> str:
    """Where a library's function or class comes from. Ours may move within their package."""
    return _package(module) if _package(module) in OWN_PACKAGES else f"{module} {_release(_package(module))}"


_distributions = cache(metadata.packages_distributions)


@cache
def _release(package: str) -> str:
    """A package's version and source, since it can be installed again at the same version with other code."""
    if package in KNOWN_PACKAGES or (module := sys.modules.get(package)) is None:
        return ""
    digest = hashlib.sha256()
    for name in sorted(_distributions().get(package, ())):
        digest.update(metadata.version(name).encode())
    if hasattr(module, "__path__"):
        files = sorted(file for folder in module.__path__ for file in Path(folder).rglob("*") if file.is_file())
    else:
        files = [Path(only)] if (only := getattr(module, "__file__", None)) else []
    for file in files:
        if "__pycache__" not in file.parts:
            with file.open("rb") as opened:
                digest.update(opened.read(MOST_BYTES) + f"{file.name} {file.stat().st_size}".encode())
    return digest.hexdigest()
