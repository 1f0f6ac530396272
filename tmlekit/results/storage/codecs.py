"""The pieces from which a stored format is declared. Each both writes a value as plain data and reads it back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Codec:
    """How one kind of value is stored. None is always stored as it is."""

    to_plain: Callable[[Any], Any] = _same
    from_plain: Callable[[Any], Any] = _same

    def write(self, value: Any) -> Any:
        return None if value is None else self.to_plain(value)

    def read(self, stored: Any) -> Any:
        return None if stored is None else self.from_plain(stored)


PLAIN = Codec()  # a number, text, an array, or lists and dicts of those
# A tuple would come back as a list, which can name nothing.
NAME = Codec(lambda name: str(name) if isinstance(name, tuple) else name)


def many(item: Codec = PLAIN) -> Codec:
    """A tuple."""
    return Codec(lambda values: [item.write(v) for v in values], lambda stored: tuple(item.read(v) for v in stored))


def keyed(key: Codec = PLAIN, item: Codec = PLAIN) -> Codec:
    """A dict with any keys, as a list of pairs."""
    return Codec(
        lambda values: [(key.write(name), item.write(value)) for name, value in values.items()],
        lambda stored: {key.read(name): item.read(value) for name, value in stored},
    )


def one_of(**kinds: tuple[type, Codec]) -> Codec:
    """A value of any of these classes, as a pair of its kind's key and its content."""

    def write(value: Any) -> Any:
        return next((key, codec.write(value)) for key, (cls, codec) in kinds.items() if isinstance(value, cls))

    return Codec(write, lambda stored: kinds[stored[0]][1].read(stored[1]))


def entry(build: Callable[..., Any], /, **fields: Codec | tuple[str, Codec]) -> Codec:
    """An object, by stored key. Where the attribute has another name than the key, give ``(attribute, codec)``.

    A key that a file lacks takes the default of ``build``, and one that is not declared is refused.
    """
    declared = {key: field if isinstance(field, tuple) else (key, field) for key, field in fields.items()}

    def write(value: Any) -> dict[str, Any]:
        return {key: codec.write(attrgetter(name)(value)) for key, (name, codec) in declared.items()}

    def read(stored: Mapping[str, Any]) -> Any:
        return build(**{declared[key][0]: declared[key][1].read(value) for key, value in stored.items()})

    return Codec(write, read)
