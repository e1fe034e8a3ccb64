"""Connects `generate` to the gates, which run at the same time."""

import threading
from collections import deque
from collections.abc import Callable

from ...schemas.progress import ProgressCallback
from ...schemas.records import Call
from ..calls.ledger import BudgetExceededError
from ..generators import Fatal, QuotaSpent

STAGE = "Generating"


class ReplyQueue:
    """Counts each call from its reservation until its pairs are scored, and holds it while it waits for a worker."""

    def __init__(self, stopping: threading.Event, progress: ProgressCallback) -> None:
        self.is_cancelled = False
        self._stopping = stopping
        self._progress = progress
        self._changed = threading.Condition()
        self._calls: deque[Call] = deque()
        self._errors: list[BaseException] = []
        self._unfinished_count = 0
        self._is_closed = False

    def mark_started(self) -> None:
        with self._changed:
            self._unfinished_count += 1

    def put(self, call: Call) -> None:
        with self._changed:
            self._calls.append(call)
            self._changed.notify_all()

    def take(self, max_count: int) -> list[Call]:
        """Wait for settled calls. Return none once the queue is cancelled, or closed and empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._calls or self._is_closed or self.is_cancelled)
            count = 0 if self.is_cancelled else min(max_count, len(self._calls))
            return [self._calls.popleft() for _ in range(count)]

    def mark_finished(self, count: int = 1) -> None:
        self._progress(STAGE, count, 0)
        with self._changed:
            self._unfinished_count -= count
            self._changed.notify_all()

    def wait_until_below(self, get_limit: Callable[[], float]) -> None:
        """Wait until fewer than `get_limit()` calls are unfinished, or the queue is cancelled."""
        with self._changed:
            self._changed.wait_for(lambda: self._unfinished_count < get_limit() or self.is_cancelled)

    def add_error(self, error: BaseException) -> None:
        self._errors.append(error)

    def stop(self, error: BaseException) -> None:
        """Start no further call. Those in flight are still saved and scored."""
        self.add_error(error)
        self._stopping.set()

    def cancel(self) -> None:
        """Start no further call, and leave the unscored composites to the next run."""
        self._stopping.set()
        with self._changed:
            self.is_cancelled = True
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def drain(self) -> None:
        """Wait until every call is finished, then raise the most severe error, if there is one."""
        self.wait_until_below(lambda: 1)
        if self._errors:
            raise max(self._errors, key=_get_severity)


def _get_severity(error: BaseException) -> int:
    """A reached cap must not hide a bad key, nor a bad key a full disk."""
    if isinstance(error, BudgetExceededError | QuotaSpent):
        return 0
    return 1 if isinstance(error, Fatal) else 2
