"""The pieces from which a stored format is declared. Each both writes a value as plain data and reads it back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Layout:
    """How one kind of value is stored. None is always stored as it is."""

    to_plain: Callable[[Any], Any] = _same
    from_plain: Callable[[Any], Any] = _same

    def write(self, value: Any) -> Any:
        return None if value is None else self.to_plain(value)

    def read(self, stored: Any) -> Any:
        return None if stored is None else self.from_plain(stored)


PLAIN = Layout()  # a number, text, an array, or lists and dicts of those
# A tuple would come back as a list, which can name nothing.
NAME = Layout(lambda name: str(name) if isinstance(name, tuple) else name)


def many(item: Layout = PLAIN) -> Layout:
    """A tuple."""
    return Layout(lambda values: [item.write(v) for v in values], lambda stored: tuple(item.read(v) for v in stored))


def keyed(key: Layout = PLAIN, item: Layout = PLAIN) -> Layout:
    """A dict with any keys, as a list of pairs."""
    return Layout(
        lambda values: [(key.write(name), item.write(value)) for name, value in values.items()],
        lambda stored: {key.read(name): item.read(value) for name, value in stored},
    )


def one_of(**kinds: tuple[type, Layout]) -> Layout:
    """A value of any of these classes, as a pair of its kind's key and its content."""

    def write(value: Any) -> Any:
        return next((key, layout.write(value)) for key, (cls, layout) in kinds.items() if isinstance(value, cls))

    return Layout(write, lambda stored: kinds[stored[0]][1].read(stored[1]))


def entry(build: Callable[..., Any], /, **fields: Layout | tuple[str, Layout]) -> Layout:
    """An object, by stored key. Where the attribute has another name than the key, give ``(attribute, layout)``.

    A key that a file lacks takes the default of ``build``, and one that is not declared is refused.
    """
    declared = {key: field if isinstance(field, tuple) else (key, field) for key, field in fields.items()}

    def write(value: Any) -> dict[str, Any]:
        return {key: layout.write(attrgetter(name)(value)) for key, (name, layout) in declared.items()}

    def read(stored: Mapping[str, Any]) -> Any:
        return build(**{declared[key][0]: declared[key][1].read(value) for key, value in stored.items()})

    return Layout(write, read)
