"""A store: its files on a backend, and a local work directory for the cache and temporary files."""

import errno
import json
import os
import shutil
import threading
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from filelock import FileLock, Timeout

from ..schemas.errors import StoreBusyError, UsageError
from ..schemas.manifest import FORMAT, check_format
from .backends import StorageBackend, WriterLease
from .backends.local import LocalBackend
from .backends.overlay import OverlayBackend
from .locations import resolve_location
from .recent_uploads import RecentUploads

DEFAULT_STORE = "inshuman-store"
MARKER_FILE = "inshuman-store.json"
IMAGES_DIRECTORY = "records/images"
COMPOSITES_DIRECTORY = "records/composites"
REPLIES_DIRECTORY = "records/replies"
MAX_CONNECTIONS = 8
MAX_DISCARDED_FILES = 200


class Store:
    def __init__(self, location: str | Path) -> None:
        self.location, self.work_directory, self._backend = resolve_location(str(location))
        self.is_remote = not isinstance(self._backend, LocalBackend)
        self.photo_files: dict[str, tuple[str, int]] = {}
        """The name and size, by SHA-256, of each photo that this writer has read or written through `PhotoFiles`."""
        self._outbox = LocalBackend(self.work_directory / "outbox") if self.is_remote else self._backend
        self._lease: WriterLease | None = None
        self._scratch_directory = self.work_directory / "scratch"
        self._lock = threading.Lock()
        self._discarded_names: list[str] = []
        self._recent_uploads = RecentUploads()
        self.read_marker()

    def __str__(self) -> str:
        return self.location

    @property
    def cache_directory(self) -> Path:
        return self.work_directory / "cache"

    def read_marker(self) -> None:
        """Set `format`, and `is_migrating` if a migration has yet to delete the files of the earlier format."""
        self.format = FORMAT
        self.is_migrating = False
        if self.exists(MARKER_FILE):
            text = self.read_bytes(MARKER_FILE)
            self.format = check_format(text, f"{self.location}/{MARKER_FILE}")
            self.is_migrating = json.loads(text).get("is_migrating", False)

    def write_marker(self, is_migrating: bool) -> None:
        path = self.work_directory / f".{MARKER_FILE}"
        path.write_text(json.dumps({"format": FORMAT} | ({"is_migrating": True} if is_migrating else {})))
        self.commit_file(path, MARKER_FILE)
        self.format = FORMAT
        self.is_migrating = is_migrating

    def exists(self, name: str) -> bool:
        return self._backend.exists(name)

    def read_bytes(self, name: str) -> bytes:
        with self._translate_not_found(name):
            return self._recent_uploads.pop_file(name) or self._backend.read_bytes(name)

    def read_range(self, name: str, start: int, end: int) -> bytes:
        with self._translate_not_found(name):
            return self._backend.read_range(name, start, end)

    def get_size(self, name: str) -> int:
        with self.open(name) as stream:
            return stream.seek(0, os.SEEK_END)

    def open(self, name: str) -> BinaryIO:
        with self._translate_not_found(name):
            return self._backend.open(name)

    def list_files(self, directory: str) -> list[str]:
        return self._backend.list_files(directory)

    def write_bytes(self, name: str, data: bytes, exclusive: bool = False) -> None:
        temporary_path = self.get_scratch_path()
        temporary_path.write_bytes(data)
        self.commit_file(temporary_path, name, exclusive)
        if self.is_remote and name.startswith(COMPOSITES_DIRECTORY):
            self._recent_uploads.add_file(name, data)

    def commit_file(self, file: Path, name: str, exclusive: bool = False) -> None:
        """Move the local `file` to `name`, and return when it is durable."""
        self._check_lease()
        try:
            self._backend.commit_file(file, name, exclusive)
        except FileExistsError:
            raise StoreBusyError(f"Another writer has created {self}/{name}. Retry when it has finished.") from None

    def save_reply(self, name: str, data: bytes) -> None:
        """Save a paid response. If the store is unreachable, it stays in a local outbox, which the next run uploads."""
        temporary_path = self.get_scratch_path()
        temporary_path.write_bytes(data)
        self._outbox.commit_file(temporary_path, name)
        self._upload_replies([name])
        if self.is_remote:
            self._recent_uploads.add_file(name, data)

    @property
    def shared(self) -> StorageBackend:
        """The backend for writes that need no write lock."""
        return self._backend.shared

    def write_shared(self, name: str, data: bytes) -> None:
        self.work_directory.mkdir(parents=True, exist_ok=True)
        temporary_path = self.work_directory / f".{uuid.uuid4().hex}"  # not in scratch, which a build empties
        try:
            temporary_path.write_bytes(data)
            self.shared.commit_file(temporary_path, name)
        finally:
            temporary_path.unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        self._check_lease()
        self._recent_uploads.pop_file(name)
        self._backend.delete(name)

    def delete_files(self, names: Iterable[str]) -> None:
        with ThreadPoolExecutor(MAX_CONNECTIONS if self.is_remote else 1) as pool:
            list(pool.map(self.delete, names))

    def discard(self, name: str) -> None:
        """Delete a file that does no harm if it remains, and whose name is never written again.

        A remote store deletes such files in bulk, at the latest when the write lock is released.
        """
        with self._lock:
            self._discarded_names.append(name)
            is_due = not self.is_remote or len(self._discarded_names) >= MAX_DISCARDED_FILES
        if is_due:
            self.delete_discarded_files()

    def check_space(self, required_bytes: int) -> None:
        if shutil.disk_usage(self.work_directory).free < required_bytes:
            raise OSError(errno.ENOSPC, "Too little space is left on the disk", str(self.work_directory))

    def get_scratch_path(self, name: str | None = None) -> Path:
        """Return a temporary path that is valid until the write lock is released."""
        return self._scratch_directory / (name or uuid.uuid4().hex)

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        """Acquire exclusive write access. The local lock is an OS file lock, which is released if the process dies."""
        if not self.exists(MARKER_FILE) and self._holds_other_files():
            raise UsageError(f"{self} holds other files and is not a store. Use a new or empty location.")
        self.work_directory.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.work_directory / "lock", timeout=0).acquire()
        except Timeout:
            raise StoreBusyError(f"Another build is running on {self}. Retry when it has finished.") from None
        with lock, self._backend.open_session(self.work_directory) as self._lease:
            if not self.exists(MARKER_FILE):
                self.write_marker(is_migrating=False)
            self.read_marker()
            self.photo_files.clear()
            shutil.rmtree(self._scratch_directory, ignore_errors=True)
            self._scratch_directory.mkdir()
            try:
                self._upload_replies(self._outbox.list_files(REPLIES_DIRECTORY))
                yield
                self.delete_discarded_files()
            finally:
                self._recent_uploads = RecentUploads()
                shutil.rmtree(self._scratch_directory, ignore_errors=True)

    @contextmanager
    def open_private_view(self) -> Iterator[None]:
        """Take no lock, and keep every write in a temporary directory, so that no other process sees it."""
        if not self.exists(MARKER_FILE):
            with suppress(StoreBusyError), self.lock_for_writing():  # `forget` must find the cache in a store
                pass
        self.cache_directory.mkdir(parents=True, exist_ok=True)
        previous = self._backend, self._outbox, self._scratch_directory
        with TemporaryDirectory(prefix="private-", dir=self.cache_directory, ignore_cleanup_errors=True) as directory:
            self._scratch_directory = Path(directory)
            self._backend = self._outbox = OverlayBackend(self._backend, Path(directory, "files"))
            try:
                yield
            finally:
                self._backend, self._outbox, self._scratch_directory = previous

    def delete_discarded_files(self) -> None:
        with self._lock:
            names = self._discarded_names
            self._discarded_names = []
        if names:
            self._check_lease()
            self._backend.discard_files(names)

    def _holds_other_files(self) -> bool:
        if self._outbox is self._backend:
            return bool({path.name for path in self.work_directory.glob("[!.]*")} - {"lock", "lost+found"})
        try:
            return bool(self.list_files("objects") or self.list_files("versions"))
        except FileNotFoundError:
            return False  # `open_session` reports the missing repository or branch

    def _upload_replies(self, names: list[str]) -> None:
        if self._outbox is not self._backend:
            for name in names:
                self.commit_file(self.work_directory / "outbox" / name, name)

    def _check_lease(self) -> None:
        if self._lease:
            self._lease.check()

    @contextmanager
    def _translate_not_found(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "Missing from the store", f"{self}/{name}") from None
