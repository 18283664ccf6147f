"""Turns the INPUT of a command into a list of files."""

import glob
import hashlib
import io
import logging
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import fsspec

from loopcost.errors import LoopcostError
from loopcost.pipeline.storage import Location, address, is_local, locate, redact

_RECORD_FILE = re.compile(r"\.jsonl(\.gz|\.zst)?$", re.IGNORECASE)
_BUFFER_BYTES = 256 << 10

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InputFile:
    filesystem: fsspec.AbstractFileSystem
    path: str
    size: int
    tag: str | None = None  # an object store's name for the content

    @cached_property
    def name(self) -> str:
        """An absolute path or a URL, which identifies the file from run to run."""
        return _name(self.filesystem, self.path)

    def fingerprint(self) -> str | None:
        """Changes with the content. A pipe, which has no size, can be read only once."""
        if self.tag or not self.size:
            return self.tag
        with self.open() as stored:
            return hashlib.file_digest(stored, "sha256").hexdigest()[:32]

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """It ends at `size`, whatever has been appended since."""
        with self.filesystem.open(self.path, "rb") as stored:
            yield io.BufferedReader(_Prefix(stored, self.size or sys.maxsize), _BUFFER_BYTES)


class _Prefix(io.RawIOBase):
    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream, self._size, self._position = stream, size, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(min(len(buffer), self._size - self._position))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def tell(self) -> int:
        return self._position


def _name(filesystem: fsspec.AbstractFileSystem, path: str) -> str:
    if is_local(filesystem):
        path = str(Path(path).parent.resolve() / Path(path).name)
    return address(filesystem, path).encode(errors="backslashreplace").decode()


def find_files(
    inputs: Location | Iterable[Location], known: Collection[str] = ()
) -> list[InputFile]:
    """Every file once, sorted by name, so that the order of the arguments changes nothing.

    Beside the `known` files of a dataset, no input is needed, and those may be gone.
    """
    locations = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not locations and not known:
        raise LoopcostError("no input was given: name files, folders, globs or URLs of records")
    files: dict[str, InputFile] = {}
    for location in locations:
        try:
            files |= {file.name: file for file in _expand(location)}
        except _Nothing as nothing:
            if not (known and (nothing.exists or _covers(location, known))):
                raise
            log.warning("%s has no logs today. The dataset keeps its records.", _shown(location))
    return [files[name] for name in sorted(files)]


class _Nothing(LoopcostError):
    def __init__(self, message: str, exists: bool = False) -> None:
        super().__init__(message)
        self.exists = exists


def _covers(location: Location, names: Iterable[str]) -> bool:
    place = _name(*locate(location))
    return any(
        name == place
        or name.startswith(f"{place}/")
        or fnmatchcase(name, place.replace("**/", "*"))
        for name in names
    )


def _shown(location: Location) -> str:
    return redact(os.fspath(location))


def _expand(location: Location) -> list[InputFile]:
    filesystem, path = locate(location)
    if filesystem.exists(path):
        matches = [path]
    elif not glob.has_magic(path):
        raise _Nothing(f"{_shown(location)} does not exist: check the path")
    elif not (matches := filesystem.glob(path)):
        raise _Nothing(f"nothing matches {_shown(location)}: check the pattern")
    paths, passed_over = [], 0
    for match in matches:
        if filesystem.isdir(match):
            inside = filesystem.find(match)
            records = list(filter(_RECORD_FILE.search, inside))
            paths += records
            passed_over += len(inside) - len(records)
        else:
            paths.append(match)
    if not paths:
        raise _Nothing(
            f"{_shown(location)} holds no .jsonl, .jsonl.gz or .jsonl.zst file "
            f"({passed_over} other files): name a file to read it whatever its suffix",
            exists=True,
        )
    if passed_over:
        log.warning("%s: passed over %d files that are not .jsonl", _shown(location), passed_over)
    details = ((path, filesystem.info(path)) for path in paths)
    return [InputFile(filesystem, path, its["size"] or 0, its.get("ETag")) for path, its in details]
