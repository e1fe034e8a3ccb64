"""An adaptive limit on the number of calls in flight."""

import threading
import time


class ConcurrencyLimiter:
    """`limit` halves on HTTP 429, and grows by 1 for every `limit` successes, up to `max_limit`."""

    def __init__(self, max_limit: int, stopping: threading.Event) -> None:
        self._max_limit = max_limit
        self._stopping = stopping
        self._limit = float(max_limit)
        self._active_count = 0
        self._paused_until = 0.0
        self._last_decrease_time = 0.0
        self._changed = threading.Condition()

    @property
    def limit(self) -> int:
        return int(self._limit)

    def acquire(self) -> bool:
        """Wait for a free slot. Return False, without a slot, once `stopping` is set."""
        with self._changed:
            while not self._stopping.is_set():
                if self._active_count < self.limit and time.monotonic() >= self._paused_until:
                    self._active_count += 1
                    return True
                self._changed.wait(0.05)
            return False

    def release(self) -> None:
        with self._changed:
            self._active_count -= 1
            self._changed.notify()

    def record_success(self) -> None:
        with self._changed:
            self._limit = min(self._limit + 1 / self._limit, self._max_limit)

    def record_throttling(self, sent_at: float, pause_seconds: float) -> None:
        with self._changed:
            now = time.monotonic()
            if sent_at >= self._last_decrease_time:  # a call sent before the last decrease reflects the old limit
                self._limit = max(self._limit / 2, 1)
                self._last_decrease_time = now
            self._paused_until = max(self._paused_until, now + pause_seconds)
