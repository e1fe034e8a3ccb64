"""Settles a call from its saved reply. Every step is idempotent, so a crash is repaired by running it again."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from numbers import Real

from ...schemas.hashing import compute_sha256
from ...schemas.records import Call, Job
from ...storage.records import get_composite_path, get_reply_path
from ...storage.store import REPLIES_DIRECTORY, Store
from ..execution.executor import map_in_threads
from ..generators import CallError, Generator, Reply, Request
from ..generators.payloads import MAX_REPLY_BYTES
from .answers import MAX_MEGAPIXELS as MAX_MEGAPIXELS
from .answers import read_answer, send_request
from .ledger import Ledger

BATCH_DISCOUNT = 0.5
MIN_PRICE_FRACTION = 0.01
"""An image reported to cost less than this fraction of the usual price counts at its reservation."""
DOWNLOAD_GRACE_PERIOD = timedelta(days=1)
"""For this long after a call whose download failed, the next attempt at its match is not paid for."""
MAX_URL_AGE = timedelta(days=7)


@dataclass(frozen=True)
class PaidGenerator:
    """Adapts a generator to `BillableClient`."""

    store: Store
    ledger: Ledger
    generator: Generator

    @property
    def max_price(self) -> float:
        return self.generator.max_price

    def send(self, request: Request) -> bytes:
        return send_request(self.generator, request)

    def settle(self, call: Call, seconds: float | None = None) -> Call:
        try:
            reply = read_answer(self.generator, self.store.read_bytes(get_reply_path(call)))
        except CallError as error:
            error.maybe_billed = True
            self.store.delete(get_reply_path(call))  # not an answer to this job, so a later run sends the job again
            raise
        return self._record_reply(call, reply, self._compute_cost(call, reply), seconds)

    def recover(self, call: Call) -> None:
        """Read the saved reply of a call that an earlier run left unsettled or without an image."""
        if call.outcome == "composite":
            self.store.discard(get_reply_path(call))  # the run ended before it deleted the reply
        is_expired = call.download_failed and datetime.now(UTC) - call.sent > MAX_URL_AGE
        if call.outcome not in ("unknown", "no_image") or is_expired:
            return
        answer = self.store.read_bytes(get_reply_path(call))
        try:
            reply = read_answer(self.generator, answer)
        except CallError as error:
            if not self._has_later_answer(call.job):
                self.ledger.settle(call, outcome="unknown", reason=str(error))
                self.store.delete(get_reply_path(call))
            return
        if call.outcome == "unknown":
            self._record_reply(call, reply, self._compute_cost(call, reply), call.seconds)
        elif reply.image is not None:
            self._record_reply(call, reply, max(call.usd, self._compute_cost(call, reply)), call.seconds)
        elif reply.reason != call.reason or bool(reply.image_url) != call.download_failed:
            self._record_reply(call, reply, call.usd, call.seconds)
        if reply.image is None and len(answer) > MAX_REPLY_BYTES:  # saved by a release that had no size limit
            self.store.delete(get_reply_path(call))

    def recover_saved_replies(self, calls: list[Call]) -> None:
        """Apply `recover` to those of `calls` that this generator and model made."""
        settings = self.generator.settings
        saved_files = set(self.store.list_files(REPLIES_DIRECTORY))
        own_calls = [
            call
            for call in calls
            if (call.job.generator, call.job.model) == (settings.generator, self.generator.model)
            and get_reply_path(call) in saved_files
        ]
        # Later attempts go first: whether an earlier one is sent again depends on their outcomes.
        for attempt in sorted({call.job.attempt for call in own_calls}, reverse=True):
            map_in_threads(
                settings.concurrency, self.recover, [call for call in own_calls if call.job.attempt == attempt]
            )

    def is_awaiting_download(self, job: Job) -> bool:
        """Whether the attempt before `job` has a paid image whose download may still succeed."""
        previous = self.ledger.get_answer(replace(job, attempt=job.attempt - 1))
        if previous is None or not previous.download_failed:
            return False
        return datetime.now(UTC) - previous.sent < DOWNLOAD_GRACE_PERIOD

    def _has_later_answer(self, job: Job) -> bool:
        """Whether a later attempt has a composite, a refusal or a pending batch line, so `job` must not be resent."""
        later_job = replace(job, attempt=job.attempt + 1)
        calls = self.ledger.list_job_calls(later_job)
        if any(call.outcome in ("composite", "refused") or (call.batch and not call.reason) for call in calls):
            return True
        return bool(calls) and self._has_later_answer(later_job)

    def _compute_cost(self, call: Call, reply: Reply) -> float:
        """Return `reply.usd` after the batch discount, or `call.usd` if it is unknown or implausible."""
        has_image = reply.image is not None or reply.image_url
        minimum = MIN_PRICE_FRACTION * (self.generator.price or 0) if has_image else 0
        if not isinstance(reply.usd, Real) or reply.usd < minimum:
            return call.usd
        return round(reply.usd * (BATCH_DISCOUNT if call.batch else 1), 8)

    def _record_reply(self, call: Call, reply: Reply, usd: float, seconds: float | None) -> Call:
        if reply.image is None:
            outcome = "refused" if reply.refused else "no_image"
            return self.ledger.settle(
                call,
                usd=usd,
                seconds=seconds,
                outcome=outcome,
                reason=reply.reason,
                download_failed=bool(reply.image_url),
            )
        self.store.write_bytes(get_composite_path(call), reply.image)
        settled = self.ledger.settle(
            call,
            usd=usd,
            seconds=seconds,
            outcome="composite",
            reason="",
            sha256=compute_sha256(reply.image),
            download_failed=False,
        )
        self.store.discard(get_reply_path(call))
        return settled
