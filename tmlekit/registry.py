"""Finds plugins, by entry point or from a call, and looks up their factories by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any, Literal

import pluggy

from tmlekit import hooks
from tmlekit.errors import OptionError, PluginError, did_you_mean

Kind = Literal["outcome_learner", "propensity_learner", "link", "variance", "scenario", "command"]

HOOKS: dict[Kind, str] = {
    "outcome_learner": "tmlekit_outcome_learners",
    "propensity_learner": "tmlekit_propensity_learners",
    "link": "tmlekit_fluctuation_links",
    "variance": "tmlekit_variance_estimators",
    "scenario": "tmlekit_scenarios",
    "command": "tmlekit_commands",
}
BUILT_IN = "tmlekit"


@dataclass(frozen=True)
class Source:
    """Where a plugin came from."""

    distribution: str
    version: str


@dataclass(frozen=True)
class Entry:
    """One named factory."""

    kind: Kind
    name: str
    factory: Callable[..., Any]
    source: Source

    @property
    def qualified_name(self) -> str:
        return f"{self.source.distribution}:{self.name}"


class Registry:
    """The plugins of this process. Each is loaded and asked apart, so that a broken one stops no other."""

    def __init__(self) -> None:
        self.manager = _new_manager()
        self.failures: dict[Source, str] = {}
        self._sources: dict[str, Source] = {}
        self._entries: dict[Kind, list[Entry]] = {}

    def load_entry_points(self) -> None:
        for entry_point in metadata.entry_points(group="tmlekit"):
            assert entry_point.dist is not None
            source = Source(entry_point.dist.name, entry_point.dist.version)
            try:
                self.add(entry_point.load(), source, entry_point.name)
            except (Exception, SystemExit) as error:
                self.failures[source] = f"{type(error).__name__}: {error}"

    def add(self, plugin: object, source: Source, name: str) -> None:
        trial = _new_manager()
        try:
            trial.register(plugin, name)
            trial.check_pending()
        except pluggy.PluginValidationError as error:
            raise PluginError(f"{error}. The hooks are {', '.join(HOOKS.values())}.") from error
        if not trial.get_hookcallers(plugin):
            raise PluginError(f"{name!r} implements no hook. Mark each with @tk.hookimpl.")
        key = f"{source.distribution}:{name}"
        # Running a notebook cell again replaces its plugin.
        self.remove(key)
        self.manager.register(plugin, key)
        self._sources[key] = source

    def remove(self, key: str) -> None:
        if self._sources.pop(key, None):
            self.manager.unregister(name=key)
        self._entries.clear()

    def entries(self, kind: Kind) -> list[Entry]:
        if kind not in self._entries:
            found: list[Entry] = []
            for implementation in getattr(self.manager.hook, HOOKS[kind]).get_hookimpls():
                source = self._sources[implementation.plugin_name]
                try:
                    factories = implementation.function() or {}
                    if not isinstance(factories, Mapping) or not all(map(callable, factories.values())):
                        raise TypeError("it must return a dict of {name: factory}")
                    found += [Entry(kind, name, factory, source) for name, factory in factories.items()]
                except Exception as error:
                    self.failures[source] = f"{HOOKS[kind]}: {type(error).__name__}: {error}"
            self._entries[kind] = found
        return self._entries[kind]

    def find(self, kind: Kind, name: str) -> Entry:
        """The entry with this bare or qualified name. Built-ins keep their bare names."""
        entries = self.entries(kind)
        matches = [entry for entry in entries if name in (entry.name, entry.qualified_name)]
        matches = [entry for entry in matches if entry.source.distribution == BUILT_IN] or matches
        role = kind.replace("_", " ")
        if len(matches) > 1:
            choices = " or ".join(sorted(repr(entry.qualified_name) for entry in matches))
            raise OptionError(f"More than one plugin has a {role} named {name!r}. Choose {choices}.")
        if not matches:
            known = [entry.qualified_name if ":" in name else entry.name for entry in entries]
            broken = "".join(f" {source.distribution} failed to load ({why})." for source, why in self.failures.items())
            raise OptionError(f"No {role} is named {name!r}. {did_you_mean(name, known)}{broken}")
        return matches[0]


def _new_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("tmlekit")
    manager.add_hookspecs(hooks)
    return manager


@cache
def get_registry() -> Registry:
    """The registry of this process, with every installed plugin loaded."""
    registry = Registry()
    registry.load_entry_points()
    return registry


def register(plugin: object, name: str | None = None) -> None:
    """Add a module, class or object with hook implementations. Its components are also named ``name:component``."""
    name = name or getattr(plugin, "__name__", type(plugin).__name__)
    if name == BUILT_IN:
        raise OptionError(f"The name {BUILT_IN!r} belongs to the built-in plugins. Choose another.")
    get_registry().add(plugin() if isinstance(plugin, type) else plugin, Source(name, "not installed"), name)


def unregister(name: str) -> None:
    """Remove a plugin that ``register`` added."""
    get_registry().remove(f"{name}:{name}")
