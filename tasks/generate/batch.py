"""Sends jobs through a provider's batch service."""

import sys
import threading
from collections import deque
from collections.abc import Sequence
from itertools import islice

from ...schemas.progress import EVENT_LOG
from ...schemas.records import Job
from ..calls.batches import BatchManager
from ..calls.ledger import BudgetExceededError, Ledger
from ..execution.context import StageContext
from ..generators import CallError, Fatal, Generator, QuotaSpent, Throttled
from .job_queue import GenerationJobQueue
from .reply_queue import ReplyQueue
from .stop_policy import StopPolicy

MAX_BATCH_CALLS = 1400
"""At about 1,300 input tokens a call, this fits Gemini's lowest limit on enqueued tokens, 2 million."""


class BatchDispatcher:
    task_size = sys.maxsize
    """All jobs are submitted in one Prefect task, since each wait for a batch can take a day."""

    def __init__(
        self, generator: Generator, queue: GenerationJobQueue, policy: StopPolicy, ledger: Ledger, context: StageContext
    ) -> None:
        self.stopping = threading.Event()
        self._queue = queue
        self._policy = policy
        self._settings = context.settings
        self._progress = context.executor.progress
        self._batches = BatchManager(context.store, context.records, ledger, generator)
        self._max_batch_calls = MAX_BATCH_CALLS

    def has_open_batches(self) -> bool:
        return bool(self._batches.list_open())

    def send_jobs(self, jobs: Sequence[Job], replies: ReplyQueue) -> None:
        """Collect the open batches, then submit `jobs` and collect those, for as long as the settings allow waiting."""
        self._collect_batches(replies)
        trial_size = self._settings.service.max_failures_in_a_row
        is_large_build = bool(jobs) and len(self._queue.list_pending_jobs()) > 2 * trial_size
        remaining_jobs = (job for job in jobs if not self._queue.is_obsolete(job))
        unsent: deque[Job] = deque()
        while not self.has_open_batches():
            # A batch cannot be stopped halfway, so a generator with no accepted pair yet gets a small one first.
            size = trial_size if is_large_build and not self._policy.accepted_count else len(jobs)
            size = int(min(size, self._policy.remaining_calls))
            unsent.extend(islice(remaining_jobs, max(size - len(unsent), 0)))
            if not unsent or not self._policy.remaining_calls:
                return
            error = self._submit_all(unsent)
            # An open batch frees budget when it settles below its reservation, and quota when it ends.
            may_clear = self.has_open_batches() and isinstance(error, BudgetExceededError | QuotaSpent)
            if error and not may_clear:
                raise error
            if not self._collect_batches(replies):
                return

    def _collect_batches(self, replies: ReplyQueue) -> bool:
        """Pass the replies of finished batches to the gates, and return whether there were any."""
        if not self.has_open_batches():
            return False
        wait_hours = self._settings.service.batch_wait_hours if self._settings.batch else 0
        if wait_hours:
            self._progress("Waiting for the batch; it goes on if you stop, and the same command collects it", 0, 0)
        calls = self._batches.collect_batches(wait_hours)
        for call in calls:
            if call.reason:
                EVENT_LOG.warning("Job %s: %s", call.job.key[:8], call.reason)
            replies.mark_started()
            replies.put(call)
        replies.drain()
        return bool(calls)

    def _submit_all(self, unsent: deque[Job]) -> Exception | None:
        """Submit batches until `unsent` is empty. Return the error that prevents it."""
        try:
            while unsent:
                for _ in range(self._submit_batch(unsent)):
                    unsent.popleft()
        except (BudgetExceededError, QuotaSpent, Fatal) as error:
            return error
        except CallError as error:
            error_type = QuotaSpent if isinstance(error, Throttled) else Fatal
            return error_type(f"The batch was not accepted ({error})")
        return None

    def _submit_batch(self, unsent: deque[Job]) -> int:
        """Submit jobs from the start of `unsent` and return their count, halving it while the service refuses it."""
        while True:
            jobs = list(islice(unsent, self._max_batch_calls))
            try:
                return self._batches.submit_batch((job, self._queue.make_request(job)) for job in jobs)
            except Throttled:
                if len(jobs) == 1 or self.has_open_batches():  # open batches count towards the token limit
                    raise
                self._max_batch_calls = len(jobs) // 2
