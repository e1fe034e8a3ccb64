"""Sends a job, and retries it until it has an answer or is deferred to the next run."""

import random
import threading
import time
from dataclasses import dataclass
from typing import Any, Protocol

from ...schemas.errors import InshumanError, get_first_line
from ...schemas.progress import EVENT_LOG
from ...schemas.records import Call, Job, Purpose
from ...schemas.settings import ServiceSettings, Settings
from ...schemas.vision import Size
from ...storage.records import get_reply_path
from ...storage.store import Store
from ..generators import CallError, Fatal, QuotaSpent, Refused, Throttled, Transient
from .ledger import Ledger
from .limiter import ConcurrencyLimiter

DISK_BYTES_PER_REPLY = 8 * 2**20
"""Free disk space required for each concurrent call: a paid reply that cannot be saved is lost."""
MAX_BILLED_RETRIES = 1
"""Retries after a failure with `maybe_billed`. Each may pay for the job again."""


class BillableClient(Protocol):
    """A generator or the judge."""

    @property
    def max_price(self) -> float: ...

    def send(self, request: Any) -> bytes: ...

    def settle(self, call: Call, seconds: float | None = None) -> Call:
        """Read the call's saved reply, and record its cost and outcome."""
        ...

    def recover(self, call: Call) -> None:
        """Read a reply that an earlier run saved, if it may still change the call's outcome."""
        ...


@dataclass
class RetryState:
    """The retries and waiting time that a job has consumed."""

    policy: ServiceSettings
    failure_count: int = 0
    billed_failure_count: int = 0
    throttled_count: int = 0
    waited_seconds: float = 0

    def record_failure(self, error: CallError) -> float | None:
        """Count `error`. Return the seconds until the retry, or None if the job is not retried in this run."""
        if isinstance(error, Throttled):
            exponent = self.throttled_count
            self.throttled_count += 1
        else:
            exponent = self.failure_count
            self.failure_count += 1
        if error.maybe_billed:
            self.billed_failure_count += 1
        backoff = min(self.policy.backoff_seconds * 2 ** min(exponent, 20), 60) * random.uniform(0.75, 1.25)
        delay_seconds = backoff if error.wait is None else max(error.wait, backoff / 4)
        self.waited_seconds += delay_seconds
        is_exhausted = (
            self.failure_count > self.policy.retries
            or self.billed_failure_count > MAX_BILLED_RETRIES
            or self.waited_seconds > self.policy.max_wait_seconds
        )
        return delay_seconds if isinstance(error, Transient) and not is_exhausted else None


class CallExecutor:
    def __init__(
        self, store: Store, ledger: Ledger, settings: Settings, client: BillableClient, purpose: Purpose = "dataset"
    ) -> None:
        self._store = store
        self._ledger = ledger
        self._client = client
        self._purpose: Purpose = purpose
        self._policy = settings.service
        self._concurrency = settings.concurrency
        self.stopping = threading.Event()
        self._limiter = ConcurrencyLimiter(settings.concurrency, self.stopping)
        self._consecutive_errors = 0

    def reserve_call(self, job: Job, frame: Size) -> Call | None:
        """Acquire a concurrency slot and reserve `max_price`. Return None if `stopping` is set."""
        self._store.check_space(DISK_BYTES_PER_REPLY * self._concurrency)
        if not self._limiter.acquire():
            return None
        try:
            call = self._ledger.reserve(job, frame, self._client.max_price, purpose=self._purpose)
        except BaseException:
            self._limiter.release()
            raise
        if not self.stopping.is_set():
            return call
        self._limiter.release()
        self._ledger.mark_call_finished(self._ledger.settle(call, usd=0, outcome="unbilled"))
        return None

    def get_or_send(self, job: Job, frame: Size, request: Any) -> Call | None:
        """Return the recorded answer to `job`, or else send `request`. Return None if `stopping` is set."""
        for call in self._ledger.list_job_calls(job):
            if call.outcome in ("unknown", "no_image") and self._store.exists(get_reply_path(call)):
                self._client.recover(call)
        if answer := self._ledger.get_answer(job):
            return answer
        call = self.reserve_call(job, frame)
        return call and self.complete_call(call, request)

    def complete_call(self, call: Call, request: Any) -> Call:
        """Send the reserved `call`, with a new reservation for each retry. Return the last call."""
        retry_state = RetryState(self._policy)
        while True:
            call, error = self._try_call(call, request)
            name = f"{call.job.generator} job {call.job.key[:8]}"
            if error is None:
                if call.reason:
                    EVENT_LOG.warning("%s [%s]: %s", name, call.outcome, call.reason)
                return call
            delay_seconds = retry_state.record_failure(error)
            if delay_seconds is None:
                EVENT_LOG.warning("%s failed, and is left for the next run: %s", name, error)
                self._raise_if_unrecoverable(error)
                return call
            EVENT_LOG.warning("%s failed, and is retried in %.1f s: %s", name, delay_seconds, error)
            retry_call = None if self.stopping.wait(delay_seconds) else self.reserve_call(call.job, call.frame)
            if retry_call is None:
                return call
            call = retry_call

    def _try_call(self, call: Call, request: Any) -> tuple[Call, CallError | None]:
        start_time = time.monotonic()
        try:
            return self._send_and_settle(call, request, start_time), None
        except Refused as refusal:
            return self._ledger.settle(call, usd=0, outcome="refused", reason=str(refusal)), None
        except CallError as error:
            if not isinstance(error, Throttled):
                self._consecutive_errors += 1
            unbilled = {} if error.maybe_billed else {"usd": 0, "outcome": "unbilled"}
            return self._ledger.settle(call, reason=str(error), **unbilled), error
        except BaseException:
            self.stopping.set()
            raise
        finally:
            self._ledger.mark_call_finished(call)

    def _send_and_settle(self, call: Call, request: Any, start_time: float) -> Call:
        """Hold the slot until settled: at most `concurrency` replies are unsaved, and no call follows a fatal error."""
        try:
            self._store.save_reply(get_reply_path(call), self._send_request(request))
            settled = self._client.settle(call, round(time.monotonic() - start_time, 2))
        except Throttled as error:
            self._limiter.record_throttling(start_time, min(error.wait or 0, self._policy.max_wait_seconds))
            raise
        except Exception as error:
            if isinstance(error, Fatal | QuotaSpent) or not isinstance(error, CallError):
                self.stopping.set()
            raise
        else:
            self._limiter.record_success()
            self._consecutive_errors = 0
            return settled
        finally:
            self._limiter.release()

    def _send_request(self, request: Any) -> bytes:
        try:
            return self._client.send(request)
        except CallError, InshumanError:
            raise
        except Exception as error:  # possibly from a plug-in; after a Fatal, the build still publishes its pairs
            message = f"The generator crashed ({type(error).__name__}: {get_first_line(error)})"
            raise Fatal(message, maybe_billed=True) from error

    def _raise_if_unrecoverable(self, error: CallError) -> None:
        if isinstance(error, Fatal | QuotaSpent):
            raise error
        if isinstance(error, Throttled):
            raise QuotaSpent(f"The service asks for a longer wait than service.max_wait_seconds ({error})")
        if self._consecutive_errors >= self._policy.max_failures_in_a_row:
            raise Fatal(f"{self._consecutive_errors} calls in a row failed; the last: {error}")
