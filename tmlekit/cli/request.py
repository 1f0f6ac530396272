"""Joins an analysis file and the flags into one request."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tmlekit._base.errors import OptionError, did_you_mean
from tmlekit.cli.flags import KEYS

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

    @property
    def inputs(self) -> list[Path]:
        """Every file that is read, for ``check_outputs``."""
        paths = [self.path, self.analysis_path, self.file.get("catalog")]
        return [Path(path) for path in paths if isinstance(path, str | Path)]


def read_request(table_path: Path, path: Path | None, flags: Mapping[str, Any]) -> Request:
    written = {} if path is None else _read_file(path)
    given = {key: value for key, value in flags.items() if value is not None and value != ()}
    if "missing" in given:
        by_column: dict[str, list[str]] = {}
        for column, _, code in (entry.rpartition("=") for entry in given["missing"]):
            by_column.setdefault(column or "*", []).append(code)
        given["missing"] = by_column
    request = Request(
        table_path,
        path,
        **{
            name: written.get(name, {}) | {key: given[key] for key in keys if key in given}
            for name, keys in KEYS.items()
        },
    )
    if "status" in request.analysis and "time" in request.analysis and "outcome" not in request.analysis:
        request.analysis["outcome"] = request.analysis.pop("time")  # as tk.TimeToEvent calls it
    for key in ("outcome", "treatment", "covariates"):
        if key not in request.analysis:
            extra = " Give '' to adjust for nothing, or '*' for every other column." * (key == "covariates")
            raise OptionError(f"Name the {key} with `{key}`, or in an analysis file.{extra}")
    return request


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
    for section, entries in document.items():
        if section not in KEYS or not isinstance(entries, dict):
            raise OptionError(f"{path.name} has no use for {section!r} at its top level. {_hint(section, list(KEYS))}")
        for key in entries.keys() - KEYS[section]:
            raise OptionError(f"[{section}] in {path.name} has no key {key!r}. {_hint(key, KEYS[section])}")
    if isinstance(catalog := document.get("file", {}).get("catalog"), str):
        document["file"]["catalog"] = path.parent / catalog
    return document


def _hint(key: str, known: list[str]) -> str:
    homes = [section for section, keys in KEYS.items() if key in keys]
    return f"It belongs under [{homes[0]}]." if homes else did_you_mean(key, known)
