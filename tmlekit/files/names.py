"""Finds columns by name or pattern, whatever their case and spacing."""

import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase

from tmlekit._base.errors import DataError, did_you_mean, listing


def trimmed(text: str) -> str:
    """The text as it looks: without padding, repeated spaces or invisible differences in its accents."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").replace("\ufeff", "").split())


def folded(text: str) -> str:
    """What spellings of one word have in common."""
    return trimmed(unicodedata.normalize("NFKC", text)).casefold()


def _key(name: str) -> str:
    return folded(name).replace(" ", "_")


class Header:
    """The column names of a file. Columns are known by position, since names can repeat or be blank."""

    def __init__(self, names: Sequence[str], place: str) -> None:
        self.names = [trimmed(name) for name in names]
        self.place = place
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            if name:
                self._positions.setdefault(_key(name), []).append(position)

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._positions

    def find(self, name: str) -> int:
        alike = self._positions.get(_key(name), [])
        found = [position for position in alike if self.names[position] == trimmed(name)] or alike
        if not found:
            raise DataError(f"There is no column {name!r} in {self.place}. {self._suggestion(name)}")
        if len(found) > 1:
            columns = listing(position + 1 for position in found)
            raise DataError(f"More than one column is named {name!r} in {self.place} ({columns}). Rename all but one.")
        return found[0]

    def is_pattern(self, name: str) -> bool:
        return name not in self and any(sign in name for sign in "*?[")

    def match(self, pattern: str) -> list[int]:
        """The column of that name, or else those that fit it as a shell pattern, in the file's order."""
        if not self.is_pattern(pattern):
            return [self.find(pattern)]
        wanted = _key(pattern)
        found = sorted(at for key, alike in self._positions.items() if fnmatchcase(key, wanted) for at in alike)
        if not found:
            raise DataError(f"No column in {self.place} fits the pattern {pattern!r}. {self._suggestion(pattern)}")
        return found

    def expand(self, pattern: str) -> list[str]:
        """The same as names: the file's for a pattern, and otherwise the caller's own spelling."""
        return [self.names[at] if self.is_pattern(pattern) else pattern for at in self.match(pattern)]

    def _suggestion(self, name: str) -> str:
        return did_you_mean(name, filter(None, self.names))
