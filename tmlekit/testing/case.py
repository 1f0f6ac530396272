"""One promise of one component, and the promises that all kinds share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from inspect import cleandoc
from typing import Any
from unittest import SkipTest

import cloudpickle
import pandas as pd

from tmlekit._base.errors import PluginError
from tmlekit.plugin.describing import name_of
from tmlekit.plugin.registry import Kind, get_registry
from tmlekit.plugin.resolving import resolve


class ConformanceError(PluginError, AssertionError):
    """A plugin broke a promise of its contract."""


class Broken(Exception):
    """What a check saw."""


@dataclass(frozen=True, eq=False)
class Subject:
    """A component under test. It is made when its first case runs, so that collecting tests costs nothing."""

    kind: Kind
    spec: Any
    fits: dict[str, Any] = field(default_factory=dict)  # that several checks share
    skipped: dict[str, str] = field(default_factory=dict)  # by check, why it turned out not to apply

    @cached_property
    def component(self) -> Any:
        spec = self.spec
        if isinstance(spec, str):
            factory = get_registry().find(self.kind, spec).factory
            spec = {"name": spec, **getattr(factory, "example_options", dict)()}
        return resolve(self.kind, spec)

    def example(self) -> tuple[pd.DataFrame, dict[str, Any]] | None:
        """The table and the arguments of ``fit`` that the component brings, if it does."""
        if not hasattr(self.component, "example_analysis"):
            return None
        data, arguments = self.component.example_analysis()
        return pd.DataFrame(data).reset_index(drop=True), dict(arguments)

    def __str__(self) -> str:
        name = self.spec.get("name") if isinstance(self.spec, dict) else self.spec
        return f"{self.kind} {name if isinstance(name, str) else name_of(name)}"


# A check raises if its promise is broken, and raises SkipTest if it does not apply. Its docstring holds the promise
# and then, after a blank line, the remedy.
Check = Callable[[Subject], None]


@dataclass(frozen=True)
class Case:
    """Call it to run one check.

    It raises ``ConformanceError`` if the promise is broken, and ``unittest.SkipTest``, which pytest shows as a skip, if
    the check does not apply.
    """

    subject: Subject
    """The component under test."""
    check: Check
    """The promise."""

    @property
    def name(self) -> str:
        """The check's name."""
        return self.check.__name__

    @property
    def excuse(self) -> str | None:
        """Why this check does not apply: the component's own reason, or what the check found when it was called."""
        reason: str | None = getattr(self.subject.component, "excused", {}).get(self.name)
        return reason or self.subject.skipped.get(self.name)

    def __str__(self) -> str:
        return f"{self.subject} {self.name}"

    def __call__(self) -> None:
        try:
            excuse = self.excuse
        except Exception as error:
            raise ConformanceError(
                f"The {self.subject} cannot be made: {error}\n  To mend it: give each option a default, or give the "
                "factory an example_options() that returns the options to test it with."
            ) from error
        if excuse:
            raise SkipTest(excuse)
        try:
            self.check(self.subject)
        except SkipTest as skip:
            self.subject.skipped[self.name] = str(skip)
            raise
        except Exception as error:
            seen = str(error) if isinstance(error, Broken | PluginError) else f"{type(error).__name__}: {error}"
            promise, _, remedy = cleandoc(self.check.__doc__ or "").replace("\n", " ").partition("  ")
            raise ConformanceError(
                f"The {self.subject} fails {self.name}.\n  Promise: {promise}\n  Seen: {seen}\n  To mend it: {remedy}"
            ) from error

    def problem(self) -> str | None:
        """The message of the failure, if there is one."""
        try:
            self()
        except ConformanceError as error:
            return str(error)
        except SkipTest:
            return None
        return None


def require(holds: Any, seen: str) -> None:
    if not holds:
        raise Broken(seen)


def as_in_a_worker(component: Any) -> Any:
    return cloudpickle.loads(cloudpickle.dumps(component))


def can_be_sent_to_a_worker(subject: Subject) -> None:
    """It can be pickled, as a study does to send it to other processes.

    Keep only options on it. Open files, connections and locks inside the method that needs them.
    """
    as_in_a_worker(subject.component)
