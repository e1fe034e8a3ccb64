"""Retries of requests to a remote store during an outage."""

import logging
import math
import time
from collections.abc import Callable

from tenacity import RetryCallState, Retrying, wait_exponential

from ...schemas.errors import get_first_line

OUTAGE_TIMEOUT_SECONDS = 120.0
"""Under half of the lease's duration, which is the least that remains of it when a write starts."""


class OutageRetrier:
    """All requests to one store share the timeout, so that the cleanup after a failure does not wait for it again."""

    def __init__(self, url: str, is_transient: Callable[[BaseException], bool]) -> None:
        self._url = url
        self._is_transient = is_transient
        self._outage_start = self._last_failure = -math.inf

    def call_with_retries[R](self, request: Callable[[], R]) -> R:
        """`request` must be idempotent. Its last exception is raised when the timeout expires."""
        retrying = Retrying(
            retry=self._record_outcome,
            stop=self._has_timed_out,
            wait=wait_exponential(0.25, max=5),
            reraise=True,
        )
        return retrying(request)

    def _record_outcome(self, state: RetryCallState) -> bool:
        """Return whether the attempt failed with a transient error. Any other outcome ends the outage."""
        error = state.outcome.exception() if state.outcome else None
        if error is None or not self._is_transient(error):
            self._last_failure = -math.inf
            return False
        now = time.monotonic()
        if now - self._last_failure > OUTAGE_TIMEOUT_SECONDS:
            self._outage_start = now
            message = "A request to %s failed (%s). Retrying for up to %.0f s."
            logging.getLogger(__name__).warning(message, self._url, get_first_line(error), OUTAGE_TIMEOUT_SECONDS)
        self._last_failure = now
        return True

    def _has_timed_out(self, state: RetryCallState) -> bool:
        return time.monotonic() - min(self._outage_start, state.start_time) > OUTAGE_TIMEOUT_SECONDS
