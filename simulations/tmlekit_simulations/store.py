"""Keeps rows on disk. No file is ever edited, and names cannot clash, so that folders can be copied together.

    s-SCENARIO-SIZE-ESTIMATOR-ID/rows-*.parquet   rows of one configuration, which the file's metadata describes
    columns-*.parquet                             no rows, but every column: pandas takes them from the first file
    _runs/*.json                                  what each run set out to do; pandas skips names that start with _

Each name ends with a checksum of the file's bytes. A run sets a damaged file aside, as _damaged-NAME.bad.

Format 2 has no checksums in the names of its Parquet files. Format 1 has the first kind of file alone,
without the truth, the seed or the parameters.
"""

from __future__ import annotations

import json
import os
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import tmlekit as tk
from tmlekit_simulations.columns import CONTEXT, SCHEMA, common_schema, joined
from tmlekit_simulations.configuration import Configuration

FORMAT_KEY = b"tmlekit_study_format"
FORMAT_VERSION = 3
CONFIGURATION_KEY = b"tmlekit_configuration"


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
                    with tk.StoredFile(path).setting_aside():
                        shelf.tables.append(_read(path)[1])
                        shelf.files.add(path.name)
        for path in self._plan_files():
            with tk.StoredFile(path).setting_aside():
                _read_plan(path)
        column_files = self._column_files()
        for path in column_files:
            with tk.StoredFile(path).setting_aside():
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
        tk.StoredFile.of_json(text, self.folder / "_runs")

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
    return tk.StoredFile.of_rows(rows, folder, stem, {FORMAT_KEY: str(FORMAT_VERSION), **described}).path.name


def _read_columns(path: Path) -> pa.Schema:
    with tk.StoredFile(path).parquet() as file:
        return file.schema_arrow


def _read_plan(path: Path) -> Plan:
    with tk.StoredFile(path).reading() as content:
        written = json.loads(content)
        _check_version(written.pop("version"), path)
        return Plan(**written)


def _read(path: Path) -> tuple[Configuration, pa.Table]:
    with tk.StoredFile(path).parquet() as file:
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
