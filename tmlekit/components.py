"""Turns a name, an option dict or an object into a component, and back into a description."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Annotated, Any, Self

import pydantic

from tmlekit.errors import OptionError, PluginError, TmlekitError, did_you_mean
from tmlekit.registry import HOOKS, Entry, Kind, get_registry

REQUIRED_METHODS: dict[Kind, tuple[str, ...]] = {
    "outcome_learner": ("fit",),
    "propensity_learner": ("fit",),
    "link": ("forward", "inverse"),
    "variance": ("estimate",),
}

# A stack's candidates are looked up under the hook of the model that the stack is for.
_learner_role: ContextVar[Kind | None] = ContextVar("learner_role", default=None)
_origins: dict[int, Entry] = {}  # by the id of each living component that a function made


class Options(pydantic.BaseModel):
    """A frozen set of options, checked when it is made. The base of built-in components, and open to plugins."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True, allow_inf_nan=False)

    def __init__(self, /, **options: Any) -> None:
        with _plain_errors(type(self)):
            super().__init__(**options)

    @classmethod
    def model_validate(cls, obj: Any, **settings: Any) -> Self:
        with _plain_errors(cls):
            return super().model_validate(obj, **settings)

    @classmethod
    def model_validate_json(cls, json_data: str | bytes | bytearray, **settings: Any) -> Self:
        with _plain_errors(cls):
            return super().model_validate_json(json_data, **settings)

    def replace(self, **changes: Any) -> Self:
        """A copy with some options changed, checked like a new one."""
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        # pydantic's own copy skips validation, which would leave the old components in place.
        return self.replace(**update or {})


@contextmanager
def _plain_errors(model: type[pydantic.BaseModel]) -> Iterator[None]:
    try:
        yield
    except pydantic.ValidationError as error:
        problems: dict[str, list[str]] = {}
        for problem in error.errors():
            if isinstance(cause := problem.get("ctx", {}).get("error"), OptionError):
                raise cause from None
            option = str(problem["loc"][0]) if problem["loc"] else ""
            if problem["type"] == "extra_forbidden":
                hint = did_you_mean(option, model.model_fields)
                raise OptionError(f"{model.__name__} has no option {option!r}. {hint}") from None
            given = "" if problem["type"] == "missing" or not option else f"={problem['input']!r}"
            problems.setdefault(option + given, []).append(problem["msg"].removeprefix("Value error, "))
        details = "; ".join(f"{option}: {', or '.join(messages)}".lstrip(": ") for option, messages in problems.items())
        raise OptionError(f"Bad option for {model.__name__}. {details}.") from None


def resolve(kind: Kind, spec: Any) -> Any:
    """The component that a name, a ``{"name": ..., **options}`` dict or an object stands for."""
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
    for method in REQUIRED_METHODS.get(kind, ()):
        if not callable(getattr(component, method, None)):
            raise OptionError(f"{component!r} cannot serve as the {role}: it has no {method}() method.")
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
    for kind in HOOKS.keys() & REQUIRED_METHODS.keys():
        for entry in get_registry().entries(kind):
            if entry.factory is type(component):
                return entry
    return None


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
