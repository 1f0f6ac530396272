"""Finds plugins, by entry point or from a call, and looks up their factories by name."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from importlib import import_module, metadata
from inspect import isroutine
from typing import Any, Literal

import pluggy

from tmlekit._base.errors import OptionError, PluginError, TmlekitError, blaming, did_you_mean
from tmlekit.plugin import hooks

Kind = Literal[
    "outcome_learner",
    "propensity_learner",
    "imputer",
    "method",
    "estimand",
    "layout",
    "link",
    "variance",
    "check",
    "scenario",
    "matrix_part",
    "command",
]

HOOKS: dict[Kind, str] = {
    "outcome_learner": "tmlekit_outcome_learners",
    "propensity_learner": "tmlekit_propensity_learners",
    "imputer": "tmlekit_imputers",
    "method": "tmlekit_methods",
    "estimand": "tmlekit_estimands",
    "layout": "tmlekit_layouts",
    "link": "tmlekit_fluctuation_links",
    "variance": "tmlekit_variance_estimators",
    "check": "tmlekit_checks",
    "scenario": "tmlekit_scenarios",
    "matrix_part": "tmlekit_matrix_parts",
    "command": "tmlekit_commands",
}
BUILT_IN = "tmlekit"
NEAR = 0.75  # how alike two spellings must be for the advice on one to serve the other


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

    @property
    def is_built_in(self) -> bool:
        return self.source.distribution == BUILT_IN


@dataclass(frozen=True)
class Failure:
    source: Source
    cause: str

    def __str__(self) -> str:
        return f"{self.source.distribution} {self.source.version} failed to load ({self.cause})"


class Registry:
    """The plugins of this process. Each is loaded and asked apart, so that a broken one stops no other."""

    def __init__(self) -> None:
        self.manager = _new_manager()
        self._sources: dict[str, Source] = {}
        self._entries: dict[Kind, list[Entry]] = {}
        self._by_class: dict[Callable[..., Any], Entry] = {}
        self._failures: dict[tuple[str, str], Failure] = {}  # by plugin, and hook if it did load

    @property
    def failures(self) -> list[Failure]:
        """The plugins that could not be loaded, and the hooks that have failed so far."""
        return list(self._failures.values())

    def load_entry_points(self) -> None:
        for entry_point in metadata.entry_points(group="tmlekit"):
            assert entry_point.dist is not None
            source = Source(entry_point.dist.name, entry_point.dist.version)
            with self._noting_failure(_key(source.distribution, entry_point.name), source):
                self.add(entry_point.load(), source, entry_point.name)

    def add(self, plugin: object, source: Source, name: str) -> None:
        plugin = plugin() if isinstance(plugin, type) else plugin
        _check_hooks(plugin, name)
        key = _key(source.distribution, name)
        if (other := self.manager.get_name(plugin)) not in (None, key):
            raise PluginError(f"This plugin is already registered, as {self._sources[str(other)].distribution!r}.")
        # Running a notebook cell again replaces its plugin.
        self.remove(key)
        self.manager.register(plugin, key)
        self._sources[key] = source
        for module in getattr(plugin, "tmlekit_parts", tuple)() or ():
            with self._noting_failure(_key(source.distribution, f"{name}/{module}"), source):
                self.add(import_module(module), source, f"{name}/{module}")

    def remove(self, key: str) -> None:
        for part in [known for known in self._sources if known.startswith(f"{key}/")]:
            self.remove(part)
        if self._sources.pop(key, None):
            self.manager.unregister(name=key)
        self._failures = {where: failure for where, failure in self._failures.items() if where[0] != key}
        self._entries.clear()
        self._by_class.clear()

    def entries(self, kind: Kind) -> list[Entry]:
        """Every factory of this kind, the built-in ones first."""
        if kind not in self._entries:
            found: list[Entry] = []
            for implementation in getattr(self.manager.hook, HOOKS[kind]).get_hookimpls():
                source = self._sources[implementation.plugin_name]
                with self._noting_failure(implementation.plugin_name, source, HOOKS[kind]):
                    factories = _checked_factories(implementation.function())
                    found += [Entry(kind, name, factory, source) for name, factory in factories.items()]
            self._entries[kind] = sorted(found, key=lambda entry: not entry.is_built_in)
        return self._entries[kind]

    def gather(self, hook: str, *arguments: Any) -> list[Any]:
        """All that the plugins give for a hook, in the order in which they were loaded. One that fails is named."""
        found: list[Any] = []
        for implementation in getattr(self.manager.hook, hook).get_hookimpls():
            with blaming(f"The plugin {implementation.plugin_name}", f"run {hook}"):
                found += implementation.function(*arguments) or ()
        return found

    def exported(self, name: str) -> Any:
        """What a question's plugin exports under this name, the built-in one first."""
        implementations = self.manager.hook.tmlekit_exports.get_hookimpls()
        for own in sorted(implementations, key=lambda own: self._sources[own.plugin_name].distribution != BUILT_IN):
            with self._noting_failure(own.plugin_name, self._sources[own.plugin_name], "tmlekit_exports"):
                exports: Any = own.function() or {}
                if name in exports:
                    return exports[name]
        raise PluginError(f"No installed plugin provides {name}.{''.join(f' {fault}.' for fault in self.failures)}")

    def has(self, kind: Kind, name: str) -> bool:
        """Whether some plugin has a component of this name."""
        return any(entry.name == name for entry in self.entries(kind))

    def search(self, name: str | None = None) -> tuple[list[Entry], list[Failure]]:
        """The entries and failures of a component's name or a distribution; by default, all."""
        entries = [entry for kind in HOOKS for entry in self.entries(kind)]
        if name is None:
            return entries, self.failures
        found = [entry for entry in entries if name in (entry.name, entry.qualified_name, entry.source.distribution)]
        failures = [failure for failure in self.failures if failure.source.distribution == name.partition(":")[0]]
        if not found and not failures:
            known = {known for entry in entries for known in (entry.name, entry.source.distribution)}
            raise OptionError(f"No plugin is named {name!r}. {self._hint(name, sorted(known))}")
        return found, failures

    def advice(self) -> dict[str, str]:
        """What the plugins would have someone write, by the word for what they want, in bare letters."""
        advice: dict[str, str] = {}
        for implementation in self.manager.hook.tmlekit_near_misses.get_hookimpls():
            key = implementation.plugin_name
            with self._noting_failure(key, self._sources[key], "tmlekit_near_misses"):
                words: Any = implementation.function() or {}
                advice |= {_bare(word): sentence for word, sentence in words.items()}
        return advice

    def suggestion(self, name: str, known: list[str]) -> str:
        """What to write in place of an unknown estimand or layout. "late" is near to "ate", but means another thing."""
        advice = self.advice()
        closest = get_close_matches(_bare(name), [*map(_bare, known), *advice], n=1, cutoff=NEAR)
        return advice[closest[0]] if closest and closest[0] in advice else did_you_mean(name, known)

    def _hint(self, name: str, known: list[str], suggest: Callable[[str, list[str]], str] = did_you_mean) -> str:
        return suggest(name, known) + "".join(f" {failure}." for failure in self.failures)

    def adapt(self, candidate: object) -> object:
        """Another library's model as a learner, through the first plugin that knows it; otherwise as it is."""
        for implementation in reversed(self.manager.hook.tmlekit_adapt_learner.get_hookimpls()):
            key = implementation.plugin_name
            # A plugin that knows the model may refuse it with a TmlekitError.
            with self._noting_failure(key, self._sources[key], "tmlekit_adapt_learner", unless=TmlekitError):
                if (adapted := implementation.function(candidate)) is not None:
                    return adapted
        return candidate

    @contextmanager
    def _noting_failure(
        self, key: str, source: Source, hook: str = "", unless: type[Exception] | tuple[()] = ()
    ) -> Iterator[None]:
        try:
            yield
        except unless:
            raise
        except (Exception, SystemExit) as error:
            self._failures[key, hook] = Failure(source, f"{hook}: {type(error).__name__}: {error}".removeprefix(": "))

    def entry_of_class(self, factory: type, kinds: Iterable[Kind]) -> Entry | None:
        """The first entry of these kinds whose factory is this class."""
        if not self._by_class:
            entries = [entry for kind in kinds for entry in self.entries(kind) if isinstance(entry.factory, type)]
            self._by_class = {entry.factory: entry for entry in reversed(entries)}
        return self._by_class.get(factory)

    def find(self, kind: Kind, name: str) -> Entry:
        """The entry with this bare or qualified name. Built-ins keep their bare names."""
        entries = self.entries(kind)
        matches = [entry for entry in entries if name == (entry.qualified_name if ":" in name else entry.name)]
        matches = [entry for entry in matches if entry.is_built_in] or matches
        role = kind.replace("_", " ")
        if len(matches) > 1:
            choices = " or ".join(sorted(repr(entry.qualified_name) for entry in matches))
            raise OptionError(f"More than one plugin has a {role} named {name!r}. Choose {choices}.")
        if not matches:
            known = [entry.qualified_name if ":" in name else entry.name for entry in entries]
            suggest = self.suggestion if kind in ("estimand", "layout") else did_you_mean
            raise OptionError(f"No {role} is named {name!r}. {self._hint(name, known, suggest)}")
        return matches[0]


def _bare(word: str) -> str:
    return "".join(filter(str.isalnum, word.casefold()))


def _key(distribution: str, name: str) -> str:
    return f"{distribution}:{name}"


def _check_hooks(plugin: object, name: str) -> None:
    """Refuse what pluggy would pass over in silence: a hook that is misspelt or not marked."""
    trial = _new_manager()
    known = list(vars(trial.hook))
    try:
        trial.register(plugin, name)
    except pluggy.PluginValidationError as error:
        raise PluginError(str(error)) from error
    callers = trial.get_hookcallers(plugin) or []
    marked = [implementation.function for caller in callers for implementation in caller.get_hookimpls()]
    for caller in callers:
        if not caller.has_spec() and not all(each.optionalhook for each in caller.get_hookimpls()):
            raise PluginError(f"{caller.name!r} is not a hook. {did_you_mean(caller.name, known)}")
    for attribute in dir(plugin):
        if attribute.startswith("tmlekit_") and isroutine(hook := getattr(plugin, attribute)) and hook not in marked:
            raise PluginError(f"{attribute!r} is not marked as a hook. Put @tk.hookimpl above it.")
    if not callers:
        raise PluginError(f"{name!r} implements no hook. Mark each with @tk.hookimpl.")


def _checked_factories(factories: object) -> hooks.Factories:
    if factories is None:
        return {}
    if not isinstance(factories, Mapping) or not all(map(callable, factories.values())):
        raise TypeError("it must return a dict of {name: factory}, where a factory is a class or a function")
    for name in factories:
        if not isinstance(name, str) or ":" in name:
            raise TypeError(f"a name must be text without a colon, not {name!r}")
    return factories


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
    """Add a module, class or object with hook implementations. Its components are also named ``name:component``.

    Parameters
    ----------
    plugin
        What holds the functions marked with ``@tk.hookimpl``.
    name
        By default its own. Registering a name again replaces the earlier plugin.
    """
    name = name or getattr(plugin, "__name__", type(plugin).__name__)
    if name == BUILT_IN:
        raise OptionError(f"The name {BUILT_IN!r} belongs to the built-in plugins. Choose another.")
    get_registry().add(plugin, Source(name, "not installed"), name)


def unregister(name: str) -> None:
    """Remove a plugin that ``register`` added.

    Parameters
    ----------
    name
        As it was registered.
    """
    get_registry().remove(_key(name, name))
