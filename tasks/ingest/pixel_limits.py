"""Process-wide limits on decoded pixels."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image


class PixelBudget:
    """A weighted semaphore. A request above `capacity` waits for all of it, so it runs alone."""

    def __init__(self, capacity: int) -> None:
        self._capacity = self._available = capacity
        self._condition = threading.Condition()
        self._queue_lock = threading.Lock()  # held while waiting, so that small requests cannot starve a large one

    @contextmanager
    def reserve_pixels(self, pixel_count: int) -> Iterator[None]:
        reserved = min(pixel_count, self._capacity)
        with self._queue_lock, self._condition:
            self._condition.wait_for(lambda: self._available >= reserved)
            self._available -= reserved
        try:
            yield
        finally:
            with self._condition:
                self._available += reserved
                self._condition.notify()


class PillowLimit:
    """`Image.MAX_IMAGE_PIXELS` is a global that belongs to the host program, and Pillow has no per-call override."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active_limits: list[int] = []
        self._host_limit: int | None = None

    @contextmanager
    def allow_pixels(self, pixel_count: int) -> Iterator[None]:
        """Raise the global to at least `pixel_count`. The last thread to exit restores the host's value."""
        with self._lock:
            if not self._active_limits:
                self._host_limit = Image.MAX_IMAGE_PIXELS
            self._active_limits.append(pixel_count)
            self._apply_limits()
        try:
            yield
        finally:
            with self._lock:
                self._active_limits.remove(pixel_count)
                self._apply_limits()

    def _apply_limits(self) -> None:
        if self._host_limit is not None:
            Image.MAX_IMAGE_PIXELS = max([self._host_limit, *self._active_limits])
