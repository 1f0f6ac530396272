"""Keeps rows on disk: a folder for each configuration, and in it a Parquet file for each batch. It only ever adds."""

import re
import uuid
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from packaging.version import Version

import tmlekit as tk
from tmlekit_simulations.replicates import SCHEMA

FORMAT_KEY = b"tmlekit_study_format"
FORMAT_VERSION = 1
STORED = pa.schema([*SCHEMA, ("scenario", pa.string()), ("estimator", pa.string())])


@dataclass(frozen=True)
class Shelf:
    """The stored rows of one scenario, size and estimator."""

    store: Path
    scenario: str
    size: int
    estimator: str
    fingerprint: str

    @property
    def folder(self) -> Path:
        scenario, estimator = (re.sub(r"[^A-Za-z0-9]+", "_", name)[:40] for name in (self.scenario, self.estimator))
        return self.store / f"s-{scenario}-{self.size}-{estimator}-{self.fingerprint[:24]}"

    def read(self) -> list[pa.Table]:
        return [_read(path).select(SCHEMA.names) for path in self._files()]

    def latest(self, release: Version) -> "Shelf":
        """The shelf with the same names, whatever its fingerprint, that the latest release up to this one wrote to."""
        by_release: dict[Version, set[Shelf]] = defaultdict(set)
        for folder in self.store.glob(replace(self, fingerprint="*").folder.name):
            shelf = replace(self, fingerprint=folder.name.rpartition("-")[2])
            for scenario, estimator, writer in map(_origin, shelf._files()):
                if (scenario, estimator) == (self.scenario, self.estimator) and writer <= release:
                    by_release[writer].add(shelf)
        what = f"{self.estimator!r} on {self.scenario!r} at size {self.size}"
        if not by_release:
            raise tk.DataError(f"The store {self.store} has no rows of {what} from tmlekit {release} or earlier.")
        if len(found := by_release[max(by_release)]) > 1:
            names = ", ".join(sorted(shelf.folder.name for shelf in found))
            raise tk.DataError(f"The store has {len(found)} configurations of {what}: {names}. Move all but one away.")
        return found.pop()

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob("rows-*.parquet"))

    def add(self, rows: pa.Table) -> None:
        for name, value in {"scenario": self.scenario, "size": self.size, "estimator": self.estimator}.items():
            rows = rows.append_column(name, pa.repeat(value, len(rows)))
        rows = rows.replace_schema_metadata({FORMAT_KEY: str(FORMAT_VERSION), "tmlekit": tk.__version__})
        name = f"rows-{rows['replicate'][0].as_py():07}-{uuid.uuid4().hex[:12]}.parquet"
        with tk.replacing(self.folder / name) as file:
            pq.write_table(rows, file)


def _origin(path: Path) -> tuple[str, str, Version]:
    rows, release = _read(path), (pq.read_schema(path).metadata or {}).get(b"tmlekit", b"0")
    return rows["scenario"][0].as_py(), rows["estimator"][0].as_py(), Version(release.decode())


def _read(path: Path) -> pa.Table:
    try:
        with pq.ParquetFile(path) as file:
            version = int((file.schema_arrow.metadata or {})[FORMAT_KEY])
            rows = None if version > FORMAT_VERSION else file.read(use_threads=False).select(STORED.names).cast(STORED)
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise tk.DataError(
            f"{path} is damaged, or is not a study's file ({error}). Delete it, and its replicates will be run again."
        ) from error
    if rows is None:
        raise tk.DataError(f"{path} has format {version}, but this tmlekit reads up to {FORMAT_VERSION}. Upgrade it.")
    return rows
