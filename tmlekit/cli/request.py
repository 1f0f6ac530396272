"""Joins an analysis file and the flags into one request."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tmlekit._base.errors import OptionError, did_you_mean
from tmlekit.cli.components import components_in, option_behind
from tmlekit.cli.flags import plugin_flags, sections

VERSION = 1


@dataclass(frozen=True)
class Request:
    """What a user asked of a command: a table's file, and the analysis file with the flags laid over it."""

    path: Path
    """The file that holds the table."""
    analysis_path: Path | None
    """The analysis file, if one was given."""
    analysis: dict[str, Any]
    """The columns' roles and the estimands, as the user wrote them."""
    estimator: dict[str, Any]
    """The options of ``TMLE``."""
    file: dict[str, Any]
    """The options of ``FileOptions``."""
    outputs: dict[str, Path] = field(default_factory=dict)
    """The files that plugins are asked to write, by their flags' keys."""

    @property
    def inputs(self) -> list[Path]:
        """Every file that is read, for ``check_outputs``."""
        paths = [self.path, self.analysis_path, self.file.get("catalog")]
        paths += [holder[key] for holder, key in _second_tables(self.analysis)]
        return [Path(path) for path in paths if isinstance(path, str | Path)]


def read_request(table_path: Path, path: Path | None, flags: Mapping[str, Any]) -> Request:
    written = {} if path is None else _read_file(path)
    given = {key: value for key, value in flags.items() if value is not None and value != ()}
    for flag in plugin_flags():
        if isinstance(repeats := given.get(flag.key), tuple) and len(repeats) == 1:
            given[flag.key] = repeats[0]
    if "missing" in given:
        by_column: dict[str, list[str]] = {}
        for column, _, code in (entry.rpartition("=") for entry in given["missing"]):
            by_column.setdefault(column or "*", []).append(code)
        given["missing"] = by_column
    return Request(
        table_path,
        path,
        **{
            name: written.get(name, {}) | {key: given[key] for key in keys if key in given}
            for name, keys in sections().items()
        },
        outputs={flag.key: given[flag.key] for flag in plugin_flags() if flag.role == "output" and flag.key in given},
    )


def _read_file(path: Path) -> dict[str, dict[str, Any]]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise OptionError(f"{path.name} is not a TOML file in UTF-8: {error}.") from None
    version = document.pop("version", None)
    if not isinstance(version, int) or version < 1:
        raise OptionError(f"{path.name} must begin with the line: version = {VERSION}")
    if version != VERSION:
        raise OptionError(f"{path.name} has version {version!r}, but this tmlekit reads version {VERSION}. Upgrade it.")
    keys = sections()
    for section, entries in document.items():
        if section not in keys or not isinstance(entries, dict):
            raise OptionError(f"{path.name} has no use for {section!r} at its top level. {_hint(section, list(keys))}")
        for key in entries.keys() - keys[section].keys():
            raise OptionError(f"[{section}] in {path.name} has no key {key!r}. {_hint(key, list(keys[section]))}")
    if isinstance(catalog := document.get("file", {}).get("catalog"), str):
        document["file"]["catalog"] = path.parent / catalog
    for holder, key in _second_tables(document.get("analysis", {})):
        holder[key] = str(path.parent / holder[key])
    return document


def _second_tables(analysis: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """Where the name of each further table's file stands."""
    flags = {flag.key: option_behind(flag) for flag in plugin_flags() if flag.key in analysis}
    for written, options in [(analysis, flags), *components_in(analysis)]:
        for key in (key for key, option in options.items() if option.refers_to("table")):
            holder, at = (written[key], "path") if isinstance(written.get(key), dict) else (written, key)
            if isinstance(holder.get(at), str):
                yield holder, at


def _hint(key: str, known: list[str]) -> str:
    homes = [section for section, keys in sections().items() if key in keys]
    return f"It belongs under [{homes[0]}]." if homes else did_you_mean(key, known)
