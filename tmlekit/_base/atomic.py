"""Writing a file so that it is either whole or untouched, and finding out beforehand that it can be."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tmlekit._base.errors import FileError

FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` only once it is complete.

    Parameters
    ----------
    path
        The file to write.
    """
    target = Path(path).expanduser().resolve()
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        _check_replaceable(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        file = partial.open("xb")
        try:
            with file:
                if target.exists():
                    shutil.copymode(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror or error}. Any earlier file is unchanged.") from error


def check_outputs(
    files: Mapping[str, FilePath | None],
    *,
    folders: Mapping[str, FilePath | None] | None = None,
    inputs: Iterable[FilePath | None] = (),
) -> None:
    """Raise ``FileError`` unless a command can write all its outputs without harm to its inputs or to each other.

    Call it before the work starts. It leaves nothing behind. A folder that does not exist passes if it can be made.

    Parameters
    ----------
    files
        The files to write, by the option that names each, as in ``{"--report": report}``. None is skipped.
    folders
        The folders to write into, likewise.
    inputs
        Every file that the command reads.
    """
    taken = [Path(path).expanduser().resolve() for path in inputs if path is not None]
    for option, path in [*(folders or {}).items(), *files.items()]:
        if path is None:
            continue
        target = Path(path).expanduser().resolve()
        try:
            if any(_is_same(target, other) or (option in files and _clash(target, other)) for other in taken):
                raise OSError("this command already uses that name")
            if option in files:
                _check_replaceable(target)
                taken.append(target)
            elif not target.exists():
                taken.append(target / "*")  # stands for the files in it, so that two outputs can share the folder
            folder = target.parent if option in files else target
            nearest = next(place for place in (folder, *folder.parents) if place.exists())
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            cause = error.strerror or error
            raise FileError(f"Cannot write {path} ({option}): {cause}. Choose another name.") from error


def _check_replaceable(target: Path) -> None:
    if target.exists() and not target.is_file():
        raise OSError("it is a folder or a device, not a file")
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError("it is read-only")


def _is_same(first: Path, second: Path) -> bool:
    return first.samefile(second) if first.exists() and second.exists() else first == second


def _clash(file: Path, other: Path) -> bool:
    """Whether one would have to be a folder for the other to be written."""
    return file in other.parents or other in file.parents
