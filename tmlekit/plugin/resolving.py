"""Turns a name, an option dict or an object into a component."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import Annotated, Any

import pydantic

from tmlekit._base.errors import OptionError, PluginError, TmlekitError
from tmlekit.plugin.members import REQUIRED, refuse_misspelt
from tmlekit.plugin.options import Options
from tmlekit.plugin.registry import Entry, Kind, get_registry

# A stack's candidates are looked up under the hook of the model that the stack is for.
_learner_role: ContextVar[Kind | None] = ContextVar("learner_role", default=None)
_origins: dict[int, Entry] = {}  # by the id of each living component that a function made


def resolve(kind: Kind, spec: Any) -> Any:
    """The component that a name, a ``{"name": ..., **options}`` dict or an object stands for.

    Parameters
    ----------
    kind
        Such as outcome_learner, method or link.
    spec
        The name, dict or object.

    Returns
    -------
    object
        The component.
    """
    role = kind.replace("_", " ")
    is_learner = kind.endswith("learner")
    token = _learner_role.set(kind if is_learner else None)
    try:
        component = _build(kind, spec) if isinstance(spec, str | Mapping) else spec
    finally:
        _learner_role.reset(token)
    if isinstance(component, type):
        raise OptionError(f"The {role} {component.__name__} is a class. Pass an instance: {component.__name__}().")
    if is_learner:
        if isinstance(component, list | tuple):
            raise OptionError(f'The {role} is a list. For a stack, pass {{"name": "super_learner", "library": [...]}}.')
        # No adapter is offered what already keeps the contract, so none can replace a built-in.
        component = component if isinstance(component, Options) else get_registry().adapt(component)
    for method in REQUIRED.get(kind, ()):
        if not callable(getattr(component, method, None)):
            raise OptionError(f"{component!r} cannot serve as the {role}: it has no {method}() method.")
    refuse_misspelt(kind, type(component))  # type: ignore[arg-type]  # a class is hashable
    return component


def _build(kind: Kind, spec: str | Mapping[str, Any]) -> Any:
    options = {"name": spec} if isinstance(spec, str) else dict(spec)
    if not isinstance(name := options.pop("name", None), str):
        raise OptionError(f'{spec!r} needs a "name" that says which {kind.replace("_", " ")} it configures.')
    entry = get_registry().find(kind, name)
    try:
        component = entry.factory(**options)
    except TmlekitError:
        raise
    except (TypeError, ValueError) as error:
        raise OptionError(f"Bad options for {name!r}: {error}") from error
    except Exception as error:
        raise PluginError(f"{entry.qualified_name} could not be made: {error!r}") from error
    if entry.factory is not type(component):
        with suppress(TypeError):  # not every object can be weakly referenced
            weakref.finalize(component, _origins.pop, id(component), None)
            _origins[id(component)] = entry
    return component


def resolve_learner(spec: Any) -> Any:
    """A learner inside another, for the same model as the one that holds it."""
    role = _learner_role.get()
    if role is None:
        name = spec.get("name") if isinstance(spec, Mapping) else spec
        entries = get_registry().entries("propensity_learner") if isinstance(name, str) else []
        is_propensity = any(name in (entry.name, entry.qualified_name) for entry in entries)
        role = "propensity_learner" if is_propensity else "outcome_learner"
    return resolve(role, spec)


# The type of an option that takes any learner: a name, a dict, an object or a scikit-learn estimator.
AnyLearner = Annotated[Any, pydantic.BeforeValidator(resolve_learner)]


def origin(component: object) -> Entry | None:
    """The registry entry whose factory made this component, or is its class."""
    if id(component) in _origins:
        return _origins[id(component)]
    return get_registry().entry_of_class(type(component), REQUIRED)
