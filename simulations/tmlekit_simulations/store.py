"""Keeps rows on disk. No file is ever edited, and names cannot clash, so that folders can be copied together.

    s-SCENARIO-SIZE-ESTIMATOR-ID/rows-*.parquet   rows of one configuration, which the file's metadata describes
    columns-*.parquet                             no rows, but every column: pandas takes them from the first file
    _runs/*.json                                  what each run set out to do; pandas skips names that start with _

Each name ends with a checksum of the file's bytes. A run sets a damaged file aside, as _damaged-NAME.bad.

Format 2 has no checksums in the names of its Parquet files. Format 1 has the first kind of file alone,
without the truth, the seed or the parameters.
"""

from __future__ import annotations

import hashlib
import json
import os
import uuid
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import tmlekit as tk
from tmlekit_simulations.columns import CONTEXT, SCHEMA, common_schema, joined
from tmlekit_simulations.configuration import Configuration

FORMAT_KEY = b"tmlekit_study_format"
FORMAT_VERSION = 3
CONFIGURATION_KEY = b"tmlekit_configuration"
CHECKSUM = "-sha256-"


class DamagedFileError(tk.DataError):
    """A file of a store does not hold what was written to it."""


@dataclass(eq=False)
class Shelf:
    """The rows that one configuration has so far."""

    configuration: Configuration
    tables: list[pa.Table] = field(default_factory=list)
    files: set[str] = field(default_factory=set)  # the names of those already among the tables

    def rows(self) -> pa.Table:
        return joined(self.tables or [SCHEMA.empty_table()])

    def attempts(self, replicates: int) -> tk.Indices:
        """How often each replicate has been run."""
        rows = self.rows()
        rows = rows.filter(pc.field("replicate") < replicates)
        attempts = np.zeros(replicates, dtype=np.intp)
        np.maximum.at(attempts, rows["replicate"].to_numpy(), rows["attempt"].to_numpy())
        return attempts

    def unsettled(self, replicates: int, retry_failures: bool) -> tk.Mask:
        """The replicates that have not been run, or whose failure may not last."""
        rows = self.rows()
        lasting = pc.field("error").is_null() if retry_failures else ~pc.field("machine_error")
        settled = rows.filter(lasting & (pc.field("replicate") < replicates))
        settled = settled.group_by(["replicate", "estimand"], use_threads=False).aggregate([])
        return np.bincount(settled["replicate"].to_numpy(), minlength=replicates) < len(self.configuration.truth)


@dataclass(frozen=True)
class Plan:
    """What a run set out to do."""

    replicates: dict[str, int]  # by configuration, in the study's order
    shards: int = 1


@dataclass(frozen=True)
class Store:
    folder: Path

    def shelves(self, prefixes: tuple[str, ...] = ("",)) -> list[Shelf]:
        """Every configuration whose folder starts with one of the prefixes."""
        shelves: dict[tuple[str, str, str], Shelf] = {}
        for name, paths in self._files().items():
            for path in paths if name.startswith(prefixes) else ():
                found, rows = _read(path)
                shelf = shelves.setdefault((found.id, found.folder, found.tmlekit_version), Shelf(found))
                shelf.tables.append(rows)
        return list(shelves.values())

    def refresh(self, shelves: Sequence[Shelf]) -> None:
        """Read the files that these shelves have not seen, and set damaged ones aside to be made again."""
        files = self._files()
        for shelf in shelves:
            for path in files.get(shelf.configuration.folder, ()):
                if path.name not in shelf.files:
                    with _setting_aside(path):
                        shelf.tables.append(_read(path)[1])
                        shelf.files.add(path.name)
        for path in self._plan_files():
            with _setting_aside(path):
                _read_plan(path)
        column_files = self._column_files()
        for path in column_files:
            with _setting_aside(path):
                _read_columns(path)
        if not all(path.exists() for path in column_files):
            self.note_columns(shelves)

    def add(self, shelf: Shelf, rows: pa.Table) -> None:
        configuration = shelf.configuration
        described = {CONFIGURATION_KEY: json.dumps(asdict(configuration))}
        stem = f"rows-{rows['replicate'][0].as_py():07}-{uuid.uuid4().hex[:12]}"
        shelf.files.add(_write(_explained(rows, configuration), self.folder / configuration.folder, stem, described))

    def note_columns(self, shelves: Sequence[Shelf]) -> None:
        """Let pandas see every column, though each file has only its own parameters and extra outputs."""
        schemas = [_read_columns(path) for path in self._column_files()]
        own = [_explained(shelf.rows().slice(0, 0), shelf.configuration).schema for shelf in shelves]
        schema = common_schema([*schemas, *own])
        if not schemas or schema != schemas[0]:
            # The widest sorts first: it has the most columns, and of those the most that became floats or text.
            breadth = sum({pa.null(): 1, pa.float64(): 3, pa.string(): 4}.get(kind, 2) for kind in schema.types)
            _write(schema.empty_table(), self.folder, f"columns-{999_999 - breadth}", {})

    def note_plan(self, plan: Plan) -> None:
        text = json.dumps({"version": FORMAT_VERSION, **asdict(plan)}).encode()
        if not (path := self.folder / "_runs" / f"{_digest(text)}.json").exists():
            with tk.replacing(path) as file:
                file.write(text)

    def plans(self) -> list[Plan]:
        return [_read_plan(path) for path in self._plan_files()]

    def _plan_files(self) -> list[Path]:
        return sorted(self.folder.rglob("_runs/[!.]*.json"))

    def _column_files(self) -> list[Path]:
        return sorted(self.folder.glob("columns-*.parquet"))

    def _files(self) -> dict[str, list[Path]]:
        """By the name of their folder, at any depth: a store may hold copies of others."""
        files = defaultdict(list)
        for folder, _, names in sorted(os.walk(self.folder)):
            for name in sorted(names):
                if name.startswith("rows-") and name.endswith(".parquet"):
                    files[Path(folder).name].append(Path(folder, name))
        return files


def _explained(rows: pa.Table, configuration: Configuration) -> pa.Table:
    """The rows with all that is needed to judge them."""
    labels = list(configuration.truth)
    estimand = pc.index_in(rows["estimand"], pa.array(labels))
    by_estimand = {
        "truth": [configuration.truth[label] for label in labels],
        "truth_mcse": [configuration.truth_mcse.get(label, 0.0) for label in labels],
        "log_scale": [label in configuration.ratios for label in labels],
    }
    constants = vars(configuration) | {"configuration": configuration.id} | configuration.parameters
    columns = {
        name: pa.array(by_estimand[name]).take(estimand)
        if name in by_estimand
        else _repeated(constants[name], len(rows))
        for name in (*CONTEXT, *configuration.parameters)
    }
    columns["software"] = columns["software"].dictionary_encode()  # long, and so kept once in memory
    return pa.table(columns | dict(zip(rows.column_names, rows.columns, strict=True)))


def _repeated(value: Any, count: int) -> pa.Array:
    return pa.repeat(str(value) if isinstance(value, int) and value.bit_length() > 63 else value, count)


def _write(rows: pa.Table, folder: Path, stem: str, described: dict[bytes, str]) -> str:
    """Write a file, and give its name. Parquet's own checksums would leave out the metadata, which holds the truth."""
    buffer = pa.BufferOutputStream()
    pq.write_table(rows.replace_schema_metadata({FORMAT_KEY: str(FORMAT_VERSION), **described}), buffer)
    content = buffer.getvalue().to_pybytes()
    name = f"{stem}{CHECKSUM}{_digest(content)}.parquet"
    with tk.replacing(folder / name) as file:
        file.write(content)
    return name


def _checked_bytes(path: Path, checksum: str) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:  # which says nothing against the file's content
        raise tk.FileError(f"Cannot read {path}: {error.strerror or error}.") from error
    if checksum and not checksum.startswith(_digest(content)):
        raise ValueError("its bytes do not match the checksum in its name")
    return content


def _open_parquet(path: Path) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(_checked_bytes(path, path.stem.partition(CHECKSUM)[2])))


def _read_columns(path: Path) -> pa.Schema:
    with _reading(path), _open_parquet(path) as file:
        return file.schema_arrow


def _read_plan(path: Path) -> Plan:
    with _reading(path):
        written = json.loads(_checked_bytes(path, path.stem))
        _check_version(written.pop("version"), path)
        return Plan(**written)


def _read(path: Path) -> tuple[Configuration, pa.Table]:
    with _reading(path), _open_parquet(path) as file:
        schema = file.schema_arrow
        version = int(schema.metadata[FORMAT_KEY])
        _check_version(version, path)
        if version == 1:
            return _from_format_1(file.read(use_threads=False), path)
        configuration = Configuration(**json.loads(schema.metadata[CONFIGURATION_KEY]))
        extras = [name for name in schema.names if name not in (*SCHEMA.names, *CONTEXT, *configuration.parameters)]
        return configuration, file.read([*SCHEMA.names, *extras], use_threads=False).select([*SCHEMA.names, *extras])


def _from_format_1(rows: pa.Table, path: Path) -> tuple[Configuration, pa.Table]:
    configuration = Configuration(
        id=path.parent.name.rpartition("-")[2],
        **{name: rows[name][0].as_py() for name in ("scenario", "size", "estimator")},
        truth=dict.fromkeys(rows["estimand"].unique().to_pylist(), nan),
        tmlekit_version=rows.schema.metadata[b"tmlekit"].decode(),
    )
    for name, value in {"machine_error": False, "attempt": 1}.items():
        rows = rows.append_column(name, pa.repeat(value, len(rows)))
    return configuration, rows.select(SCHEMA.names).cast(SCHEMA)


def _check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise tk.DataError(f"{path} has format {version}, but this tmlekit reads up to {FORMAT_VERSION}. Upgrade it.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (tk.TmlekitError, MemoryError):
        raise
    except (pa.ArrowException, OSError, LookupError, TypeError, ValueError) as error:
        raise DamagedFileError(
            f"{path} is damaged, or is not a study's file ({error}). Run the study again, or delete the file."
        ) from error


@contextmanager
def _setting_aside(path: Path) -> Iterator[None]:
    """If the file turns out to be damaged, give it a name that neither tmlekit nor pandas reads."""
    try:
        yield
    except DamagedFileError as damage:
        aside = path.with_name(f"_damaged-{path.name}.bad")
        try:
            with suppress(FileNotFoundError):  # another shard has just done so
                path.replace(aside)
        except OSError:
            raise damage from None
        message = f"{path} is damaged. It was renamed {aside.name}, and what the study needs of it is computed again."
        warnings.warn(message, tk.TmlekitWarning, stacklevel=2)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
