"""The container: ``result.json``, and the ``.npy`` files to which it refers. Nothing in it is pickled or run."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from functools import cache, partial
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

import tmlekit
from tmlekit._base.atomic import FilePath, replacing
from tmlekit._base.errors import FileError
from tmlekit.results.joint import JointRecord
from tmlekit.results.record import Record
from tmlekit.results.storage import format as current
from tmlekit.results.storage import joint
from tmlekit.results.storage.migration import MIGRATIONS

FORMAT = "tmlekit-result"
VERSION = 3
INDEX = "result.json"
# Real results pack to no less than a tenth or so, so only a file past both limits is refused.
MOST_BYTES, MOST_SWELLING = 1_000_000_000, 100
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, AttributeError, RuntimeError)


def save(result: Record | JointRecord, path: FilePath) -> None:
    arrays: dict[int, tuple[str, Any]] = {}
    index: dict[str, Any] = {"format": FORMAT, "version": VERSION, "written_by": tmlekit.__version__}
    if isinstance(result, JointRecord):
        index["joint"] = _plain(joint.write(result), arrays)
    else:
        index["result"] = _plain(current.write(result), arrays)
    with replacing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(INDEX, json.dumps(index, allow_nan=False))
        for name, array in arrays.values():
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: FilePath) -> Record | JointRecord:
    """Open a file that ``Result.save`` wrote, in this release or any earlier one."""
    foreign = FileError(f"{path} is not a saved tmlekit result. Give a file that result.save() wrote.")
    try:
        with Path(path).expanduser().open("rb") as file:
            if file.read(2) not in (b"PK", b"P", b""):
                raise foreign
            with zipfile.ZipFile(file) as archive:
                _check_size(path, archive)
                index = json.loads(archive.read(INDEX)) if INDEX in archive.namelist() else None
                if not isinstance(index, dict) or index.get("format") != FORMAT:
                    raise foreign
                if index["version"] > VERSION:
                    raise FileError(
                        f"{path} has format version {index['version']}, from tmlekit {index.get('written_by')}, but "
                        f"tmlekit {tmlekit.__version__} reads only up to version {VERSION}. Upgrade tmlekit."
                    )
                read = partial(_record, version=index["version"])
                if "joint" in index:
                    return joint.read(_restored(index["joint"], archive), read)
                return read(_restored(index["result"], archive))
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise FileError(f"There is not enough memory to open {path}.") from error
    except DAMAGE as error:
        raise FileError(f"{path} is incomplete or damaged ({error}). Copy it again, or fit and save again.") from error


def _record(stored: Any, version: int) -> Record:
    for earlier in range(version, VERSION):
        stored = MIGRATIONS[earlier](stored)
    return current.read(stored)


def _check_size(path: FilePath, archive: zipfile.ZipFile) -> None:
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > max(MOST_BYTES, MOST_SWELLING * Path(path).expanduser().stat().st_size):
        raise FileError(
            f"{path} unpacks to {unpacked:,} bytes. The limit is {MOST_BYTES:,}, or {MOST_SWELLING} times the "
            "file's size if that is more. It is probably damaged: copy it again, or fit and save again."
        )


def _plain(value: Any, arrays: dict[int, tuple[str, Any]]) -> Any:
    """Strict JSON. An array is stored once however often it is used, and an unusual name or level as its text."""
    if isinstance(value, np.ndarray):
        return {"$array": arrays.setdefault(id(value), (f"arrays/{len(arrays)}.npy", value))[0]}
    if isinstance(value, Mapping):
        return {str(key): _plain(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, arrays) for item in value]
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, float) and not isfinite(value):
        return {"$float": str(value)}
    return value if isinstance(value, str | int | float | None) else str(value)


def _restored(content: Any, archive: zipfile.ZipFile) -> Any:
    @cache
    def array(name: str) -> Any:
        # Reading the member whole tests its checksum before anything in it is parsed.
        return np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)

    def restore(value: Any) -> Any:
        if isinstance(value, list):
            return [restore(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value.keys() == {"$array"}:
            return array(value["$array"])
        return float(value["$float"]) if value.keys() == {"$float"} else {k: restore(v) for k, v in value.items()}

    return restore(content)
