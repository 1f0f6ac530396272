"""The files of a store. None is ever edited, and each name ends with a checksum of the file's bytes."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tmlekit._base.atomic import replacing
from tmlekit._base.errors import DataError, FileError, TmlekitError, TmlekitWarning

CHECKSUM = "-sha256-"


class DamagedFileError(DataError):
    """A file of a store does not hold what was written to it."""


@dataclass(frozen=True)
class StoredFile:
    """One file of a store, which is checked whenever it is read."""

    path: Path
    """Where it lies."""

    @staticmethod
    def of_rows(rows: pa.Table, folder: Path, stem: str, metadata: Mapping[bytes, str]) -> StoredFile:
        """Write a Parquet file. Parquet's own checksums would leave out the metadata.

        Parameters
        ----------
        rows
            An Arrow table.
        folder, stem
            Where to write, and the start of the name.
        metadata
            What describes the rows, with the version of their format.
        """
        buffer = pa.BufferOutputStream()
        pq.write_table(rows.replace_schema_metadata(metadata), buffer)
        content = buffer.getvalue().to_pybytes()
        with replacing(path := folder / f"{stem}{CHECKSUM}{_digest(content)}.parquet") as file:
            file.write(content)
        return StoredFile(path)

    @staticmethod
    def of_json(content: bytes, folder: Path) -> StoredFile:
        """Write a JSON file, named by its checksum alone, unless it is there.

        Parameters
        ----------
        content, folder
            What to write, and where.
        """
        if not (path := folder / f"{_digest(content)}.json").exists():
            with replacing(path) as file:
                file.write(content)
        return StoredFile(path)

    @contextmanager
    def reading(self) -> Iterator[bytes]:
        """The checked bytes. A failure to make sense of them counts as damage."""
        path = self.path
        checksum = path.stem if path.suffix == ".json" else path.stem.partition(CHECKSUM)[2]
        try:
            content = path.read_bytes()
        except OSError as error:  # which says nothing against the file's content
            raise FileError(f"Cannot read {path}: {error.strerror or error}.") from error
        try:
            if checksum and not checksum.startswith(_digest(content)):
                raise ValueError("its bytes do not match the checksum in its name")
            yield content
        except (TmlekitError, MemoryError):
            raise
        except (pa.ArrowException, OSError, LookupError, TypeError, ValueError) as error:
            raise DamagedFileError(
                f"{path} is damaged, or is not a store's file ({error}). Run the job again, or delete the file."
            ) from error

    @contextmanager
    def parquet(self) -> Iterator[pq.ParquetFile]:
        """The same, opened as Parquet."""
        with self.reading() as content, pq.ParquetFile(pa.BufferReader(content)) as file:
            yield file

    @contextmanager
    def setting_aside(self) -> Iterator[None]:
        """If the file turns out to be damaged, give it a name that neither tmlekit nor pandas reads."""
        try:
            yield
        except DamagedFileError as damage:
            aside = self.path.with_name(f"_damaged-{self.path.name}.bad")
            try:
                with suppress(FileNotFoundError):  # another shard has just done so
                    self.path.replace(aside)
            except OSError:
                raise damage from None
            message = f"{self.path} is damaged. It was renamed {aside.name}, and what it held is computed again."
            warnings.warn(message, TmlekitWarning, stacklevel=2)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
