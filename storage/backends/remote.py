"""The base of the object store and lakeFS backends: range reads, and idempotent exclusive writes."""

import io
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

from . import StorageBackend


class RemoteBackend(StorageBackend):
    @abstractmethod
    def get_size(self, name: str) -> int: ...

    @abstractmethod
    def read_range(self, name: str, start: int, end: int) -> bytes: ...

    @abstractmethod
    def upload(self, file: Path, name: str, exclusive: bool) -> None: ...

    def exists(self, name: str) -> bool:
        with suppress(FileNotFoundError):
            return self.get_size(name) >= 0
        return False

    def open(self, name: str) -> BinaryIO:
        return cast(BinaryIO, _RangeReader(self, name))

    def commit_file(self, file: Path, name: str, exclusive: bool = False) -> None:
        try:
            self.upload(file, name, exclusive)
        except OSError:
            if not exclusive or not self.exists(name):
                raise
            if self.read_bytes(name) != file.read_bytes():  # equal content means a retry after a lost response
                raise FileExistsError(name) from None
        file.unlink()


class _RangeReader(io.RawIOBase):
    def __init__(self, backend: RemoteBackend, name: str) -> None:
        self._backend = backend
        self._name = name
        self._size = backend.get_size(name)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = (0, self._position, self._size)[whence] + offset
        return self._position

    def read(self, size: Any = -1) -> bytes:
        end = self._size if size < 0 else min(self._position + size, self._size)
        data = self._backend.read_range(self._name, self._position, end) if end > self._position else b""
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
