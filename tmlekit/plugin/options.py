"""Checked, frozen options."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import pydantic

from tmlekit._base.errors import OptionError, did_you_mean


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
        """A copy with some options changed, checked like a new one.

        Parameters
        ----------
        **changes
            The options to change.

        Returns
        -------
        Options
            A new object; this one is unchanged.
        """
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        # The call that made it, without the many options that were left at their defaults.
        return [(name, value) for name, value in super().__repr_args__() if name in self.model_fields_set]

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
            given = "" if problem["type"] == "missing" or not option else f"={problem['input']!r:.200}"
            problems.setdefault(option + given, []).append(problem["msg"].removeprefix("Value error, "))
        details = "; ".join(f"{option}: {', or '.join(messages)}".lstrip(": ") for option, messages in problems.items())
        raise OptionError(f"Bad option for {model.__name__}. {details}.") from None
