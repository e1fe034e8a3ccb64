"""An input: the location of its bytes, and the metadata that the user supplied.

The names of the location classes, and the names and order of their fields, are part of cache keys and location keys.
"""

import lzma
import shutil
import tarfile
import tempfile
import threading
import zipfile
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import msgspec
import pyarrow.parquet as pq

from ...schemas.errors import InvalidInputError, get_first_line
from ...schemas.reasons import SkipCode
from ...schemas.records import Provenance
from ...schemas.settings import IngestSettings
from ...schemas.text import replace_surrogates

_archive_lock = threading.Lock()


@dataclass(frozen=True)
class File:
    path: Path

    def get_cache_key(self) -> list[Any]:
        """Return a cache key that changes whenever the content may have changed."""
        status = self.path.stat()
        return [repr(self), status.st_size, status.st_mtime_ns, status.st_ctime_ns]

    def read_bytes(self, limits: IngestSettings) -> bytes:
        with self.open_stream(limits) as stream:
            return stream.read()

    def open_stream(self, limits: IngestSettings) -> IO[bytes]:
        """Open the whole of `path`."""
        if not self.path.is_file():
            raise InvalidInputError(SkipCode.UNREADABLE, "not a regular file" if self.path.exists() else "no such file")
        check_size(self.path.stat().st_size, limits)
        return self.path.open("rb")


@dataclass(frozen=True)
class TarMember(File):
    offset: int
    length: int

    def read_bytes(self, limits: IngestSettings) -> bytes:
        check_size(self.length, limits)
        with self.path.open("rb") as archive:
            archive.seek(self.offset)
            return archive.read(self.length)


@dataclass(frozen=True)
class CompressedTarMember(TarMember):
    def read_bytes(self, limits: IngestSettings) -> bytes:
        check_size(self.length, limits)
        with _archive_lock:
            archive = _decompress_tar(self.path, self.path.stat().st_mtime_ns)
            archive.seek(self.offset)
            return archive.read(self.length)


@dataclass(frozen=True)
class ZipMember(File):
    member: str

    def read_bytes(self, limits: IngestSettings) -> bytes:
        try:
            with _archive_lock:
                archive = _open_zip(self.path, self.path.stat().st_mtime_ns)
                size = archive.getinfo(self.member).file_size
                check_size(size, limits)
                with archive.open(self.member) as stream:
                    return stream.read(size)
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, KeyError, RuntimeError) as error:
            raise InvalidInputError(SkipCode.UNREADABLE, f"cannot be read: {get_first_line(error)}") from None


@dataclass(frozen=True)
class InvalidEntry(File):
    """A row or a member of `path` that cannot be used. It is an input, so that it is counted and reported."""

    entry: int | str
    reason: str

    def read_bytes(self, limits: IngestSettings) -> bytes:
        raise InvalidInputError(SkipCode.INVALID_ENTRY, replace_surrogates(self.reason))


@dataclass(frozen=True)
class ParquetCell(File):
    column: str
    group: int
    row: int

    def read_bytes(self, limits: IngestSettings) -> bytes:
        cells = _read_column(self.path, self.path.stat().st_mtime_ns, self.column, self.group)
        data = cells[self.row].as_py() or b""
        check_size(len(data), limits)
        return data


@dataclass(frozen=True)
class Url:
    address: str

    def get_cache_key(self) -> list[Any]:
        return [self.address]


class Input(msgspec.Struct, frozen=True, gc=False):
    """A build makes one for every listed file, and a dataclass would take ten times as long."""

    name: str
    """Identifies the input in messages and results."""
    location: File | Url
    provenance: Provenance
    person_id: str | None = None
    has_consent: bool | None = None
    """None if the list does not say."""
    mask: Input | None = None
    clean_plate: Input | None = None
    tags: tuple[str, ...] = ()
    caption: str | None = None
    scene_caption: str | None = None
    """Of a people photo's surroundings."""


def check_size(size: int, limits: IngestSettings) -> None:
    if size > limits.max_megabytes * 2**20:
        raise InvalidInputError(SkipCode.TOO_LARGE, f"too large: over {limits.max_megabytes:g} MB")


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


@lru_cache(4)
def _read_column(path: Path, mtime_ns: int, name: str, group_index: int) -> Any:
    """`mtime_ns` is only part of the cache key."""
    with pq.ParquetFile(path) as parquet:
        table = parquet.read_row_group(group_index, [name])
    while name not in table.column_names:  # a field of a struct
        table = table.flatten()
    return table[name]


@lru_cache(4)
def _open_zip(path: Path, mtime_ns: int) -> zipfile.ZipFile:
    """Opening parses the entry of every member, so it is done once."""
    return zipfile.ZipFile(path)


@lru_cache(2)
def _decompress_tar(path: Path, mtime_ns: int) -> IO[bytes]:
    """Return an anonymous temporary file, because each seek in a compressed stream may start from its beginning."""
    output = tempfile.TemporaryFile()  # noqa: SIM115 (the cache owns it)
    with tarfile.open(path) as archive:
        stream: Any = archive.fileobj
        stream.seek(0)
        shutil.copyfileobj(stream, output)
    return output
