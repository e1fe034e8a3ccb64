"""Batch calls. A batch created twice is billed twice, so its label is recorded first and looked up after a crash."""

import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from ...schemas.records import Batch, Call, Job
from ...storage.records import Records, get_reply_path
from ...storage.store import Store
from ..generators import CallError, Fatal, Generator, Request, Throttled, Transient
from ..generators.base import BatchStatus
from .ledger import BudgetExceededError, Ledger
from .replies import BATCH_DISCOUNT, PaidGenerator

MAX_BYTES = 1_500_000_000
SERVICE_RETENTION = timedelta(days=7)
"""A younger batch that the service does not know is assumed to belong to another key."""


class BatchManager:
    def __init__(self, store: Store, records: Records, ledger: Ledger, generator: Generator) -> None:
        assert generator.batches
        self._store = store
        self._records = records
        self._ledger = ledger
        self._generator = generator
        self._service = generator.batches
        self._policy = generator.settings.service
        self._retrying = Retrying(
            retry=retry_if_exception_type(Transient),
            stop=stop_after_attempt(self._policy.retries + 1),
            wait=wait_exponential(self._policy.backoff_seconds, 60),
            reraise=True,
        )

    def submit_batch(self, requests: Iterable[tuple[Job, Request]]) -> int:
        """Submit as many of `requests` as fit in MAX_BYTES and the budget, and return their count."""
        settings = self._generator.settings
        lines_path = self._store.get_scratch_path()
        batch = Batch(
            label=f"inshuman-{uuid.uuid4().hex}", generator=settings.generator or "", model=self._generator.model
        )
        self._records.batches.write(batch)
        line_count = 0
        is_create_sent = False
        try:
            with lines_path.open("wb") as stream:
                for job, request in requests:
                    try:
                        usd = self._generator.max_price * BATCH_DISCOUNT
                        call = self._ledger.reserve(job, request.frame, usd, batch.label)
                    except BudgetExceededError:
                        if line_count:
                            break
                        raise
                    stream.write(self._service.encode_line(call.id, request))
                    line_count += 1
                    if stream.tell() > MAX_BYTES:
                        break
            file_name = self._retrying(self._service.upload_file, batch.label, lines_path)
            is_create_sent = True
            name = self._service.create_batch(batch.label, file_name)
            self._records.batches.write(batch.model_copy(update={"name": name}))
        except (CallError, BudgetExceededError) as error:
            # Only a rejection proves that no batch exists. After a timeout or HTTP 500, `collect_batches` looks it up.
            is_transient = isinstance(error, Transient) and not isinstance(error, Throttled)
            may_exist = is_create_sent and isinstance(error, CallError) and (is_transient or error.maybe_billed)
            if not may_exist:
                self._close_batch(batch, str(error), unbilled=True, has_uploads=line_count > 0)
            if not (may_exist and is_transient):
                raise
        finally:
            lines_path.unlink(missing_ok=True)
        return line_count

    def collect_batches(self, wait_hours: float) -> list[Call]:
        """Settle the batches that end within `wait_hours`, and return their answered calls."""
        deadline = time.monotonic() + wait_hours * 3600
        answered_calls = []
        while True:
            for batch in self.list_open():
                try:
                    answered_calls += self._collect_batch(batch)
                except Transient:
                    continue  # the batch stays open and is polled again
            if not self.list_open() or time.monotonic() >= deadline:
                return answered_calls
            time.sleep(min(self._policy.batch_poll_seconds, max(deadline - time.monotonic(), 0)))

    def list_open(self) -> list[Batch]:
        generator_id = self._generator.settings.generator, self._generator.model
        batches = self._records.batches.list_all()
        return [batch for batch in batches if not batch.closed and (batch.generator, batch.model) == generator_id]

    def _collect_batch(self, batch: Batch) -> list[Call]:
        name = batch.name or self._find_batch_name(batch)
        if name is None:
            self._close_batch(batch, "the batch was never created", unbilled=True)
            return []
        if batch.name is None:
            batch = batch.model_copy(update={"name": name})
            self._records.batches.write(batch)
        status = self._service.get_status(name)
        if status is None:
            if any(datetime.now(UTC) - call.sent < SERVICE_RETENTION for call in self._list_unsettled_calls(batch)):
                raise Fatal(f"The service does not know the paid batch {name}. Use the key that it was created with")
            status = BatchStatus(True, None, "the service no longer has the batch")
        if not status.ended:
            return []
        unsettled_calls = {call.id: call for call in self._list_unsettled_calls(batch)}
        download_path = self._store.get_scratch_path()
        answered_calls = []
        fatal_error = None
        results = (
            self._service.iterate_results(status.results_file, download_path, len(unsettled_calls))
            if status.results_file and unsettled_calls
            else ()
        )
        for key, answer in results:
            call = unsettled_calls.pop(key, None)
            if call is None:
                continue
            if isinstance(answer, str):
                self._ledger.settle(call, usd=0, outcome="unbilled", reason=answer)
                continue
            if self._records.get_call_inputs(call) is None:
                self._ledger.settle(call, outcome="no_image")  # `forget` removed an input while the batch was open
                continue
            self._store.write_bytes(get_reply_path(call), answer)
            try:
                answered_calls.append(PaidGenerator(self._store, self._ledger, self._generator).settle(call))
            except Fatal as error:
                fatal_error = error  # the other replies are paid for, so they are saved before this is raised
        download_path.unlink(missing_ok=True)
        self._close_batch(batch, status.reason, status.unbilled)
        if fatal_error:
            raise fatal_error
        return answered_calls

    def _find_batch_name(self, batch: Batch) -> str | None:
        if name := self._service.find_batch(batch.label):
            return name
        time.sleep(min(self._policy.batch_poll_seconds, 10))  # a request to create it may still be in flight
        return self._service.find_batch(batch.label)

    def _list_unsettled_calls(self, batch: Batch) -> list[Call]:
        return [
            call for call in self._records.calls.list_all() if call.batch == batch.label and call.outcome == "unknown"
        ]

    def _close_batch(self, batch: Batch, reason: str, unbilled: bool, has_uploads: bool = True) -> None:
        if has_uploads:
            with suppress(CallError):  # the service deletes them itself after 48 hours
                self._retrying(self._service.delete_uploads, batch.label)
        outcome = {"usd": 0, "outcome": "unbilled"} if unbilled else {}
        for call in self._list_unsettled_calls(batch):
            self._ledger.settle(call, reason=reason, **outcome)
        self._records.batches.write(batch.model_copy(update={"closed": True}))
