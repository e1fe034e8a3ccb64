"""Spares a build on a remote store the download of what it has just uploaded."""

import threading

from cachetools import FIFOCache

MAX_RECENT_BYTES = 128 * 2**20


class RecentUploads:
    """Replies and composites that were uploaded a moment ago, and are about to be read once. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._files = FIFOCache[str, bytes](MAX_RECENT_BYTES, len)

    def add_file(self, name: str, data: bytes) -> None:
        if len(data) <= MAX_RECENT_BYTES:
            with self._lock:
                self._files[name] = data

    def pop_file(self, name: str) -> bytes | None:
        with self._lock:
            return self._files.pop(name, None)
