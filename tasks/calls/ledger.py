"""The store's spending ledger. Every call is recorded at its maximum price before it is sent."""

import math
import threading
import uuid
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import Any

from ...schemas.allocation import pause_garbage_collection
from ...schemas.records import MAX_CALL_USD, Call, Job, Purpose
from ...schemas.settings import Settings
from ...schemas.text import replace_surrogates
from ...schemas.vision import Size
from ...storage.journal import Journal

TOLERANCE_USD = 1e-9
MAX_OVERRUN_FACTOR, MAX_OVERRUN_USD = 10, 2
"""A reported cost is implausible if it is above both: this multiple of the reservation, and this amount."""
MAX_REASON_LENGTH = 500


class BudgetExceededError(Exception):
    """A reservation would exceed `budget` or `daily_budget`."""


class Ledger:
    @pause_garbage_collection()
    def __init__(self, journal: Journal[Call], settings: Settings) -> None:
        self._journal = journal
        self._settings = settings
        self._changed = threading.Condition()
        self._usd_by_day: dict[date, float] = defaultdict(float)
        self._calls_by_job: dict[Job, dict[str, Call]] = defaultdict(dict)
        self._in_flight_ids: set[str] = set()
        self._run_call_ids: list[str] = []
        self._max_overrun_usd: dict[Purpose, float] = defaultdict(float)
        for call in journal.list_all():
            self._index_call(call)

    @property
    def spent_usd(self) -> float:
        """The store's total over all runs. A call whose outcome is unknown counts at its reservation."""
        with self._changed:
            return sum(self._usd_by_day.values())

    @property
    def spent_today_usd(self) -> float:
        with self._changed:
            return self._usd_by_day[datetime.now(UTC).date()]

    def count_affordable_calls(self, usd_per_call: float) -> float:
        """Return how many more such calls the caps allow, rounded up; infinite if they are free or there is no cap."""
        caps = (self._settings.budget, self.spent_usd), (self._settings.daily_budget, self.spent_today_usd)
        remaining = [max(cap - spent_usd, 0) for cap, spent_usd in caps if cap is not None]
        return math.ceil(min(remaining) / usd_per_call) if remaining and usd_per_call else math.inf

    def list_run_calls(self) -> list[Call]:
        """Return the calls that this run made and that may have been billed."""
        return [call for call in self._list_reserved_calls() if call.outcome != "unbilled"]

    def get_total_failure(self) -> str | None:
        """Return the last call's `reason`, if this run made calls and every one of them failed."""
        calls = self._list_reserved_calls()
        all_failed = all(call.outcome in ("unknown", "unbilled") and call.reason for call in calls)
        return calls[-1].reason if calls and all_failed else None

    def list_job_calls(self, job: Job) -> list[Call]:
        with self._changed:
            return list(self._calls_by_job.get(job, {}).values())

    def get_answer(self, job: Job) -> Call | None:
        """Return the call that gave `job` a final outcome, if there is one."""
        return next((call for call in self.list_job_calls(job) if call.outcome not in ("unknown", "unbilled")), None)

    def reserve(
        self, job: Job, frame: Size, usd: float, batch: str | None = None, purpose: Purpose = "dataset"
    ) -> Call:
        """Record a call at `usd`, or raise BudgetExceededError.

        Near a cap, first wait for the calls in flight, which usually settle below their reservations.
        """
        with self._changed:
            while message := self._describe_exceeded_cap(max(usd, self._max_overrun_usd[purpose])):
                if not self._in_flight_ids:
                    raise BudgetExceededError(message)
                self._changed.wait()
            usd = max(usd, self._max_overrun_usd[purpose])
            call = Call(
                id=uuid.uuid4().hex, job=job, frame=frame, sent=datetime.now(UTC), usd=usd, batch=batch, purpose=purpose
            )
            self._journal.write(call)
            self._index_call(call)
            self._run_call_ids.append(call.id)
            if batch is None:
                self._in_flight_ids.add(call.id)
            return call

    def settle(self, call: Call, **outcome: Any) -> Call:
        """Record `outcome`. An implausible `usd` leaves the call at its reservation."""
        usd = outcome.get("usd", call.usd)
        max_usd = min(max(MAX_OVERRUN_FACTOR * call.usd, MAX_OVERRUN_USD), MAX_CALL_USD)
        outcome["usd"] = float(usd) if 0 <= usd <= max_usd else call.usd
        outcome["reason"] = replace_surrogates(str(outcome.get("reason", call.reason))[:MAX_REASON_LENGTH])
        settled = replace(call, **outcome)
        self._journal.write(settled)
        with self._changed:
            self._index_call(settled)
            if settled.usd > call.usd + TOLERANCE_USD:  # the price list is out of date, so reserve more from now on
                self._max_overrun_usd[call.purpose] = max(self._max_overrun_usd[call.purpose], settled.usd)
        return settled

    def mark_call_finished(self, call: Call) -> None:
        """Remove `call` from the calls in flight, whether or not it was settled."""
        with self._changed:
            self._in_flight_ids.discard(call.id)
            self._changed.notify_all()

    def _list_reserved_calls(self) -> list[Call]:
        return list(filter(None, map(self._journal.get, list(self._run_call_ids))))

    def _index_call(self, call: Call) -> None:
        calls = self._calls_by_job[call.job]
        previous_usd = calls[call.id].usd if call.id in calls else 0
        self._usd_by_day[call.sent.date()] += call.usd - previous_usd
        calls[call.id] = call

    def _describe_exceeded_cap(self, usd: float) -> str | None:
        caps = (
            ("--budget", self._settings.budget, self.spent_usd),
            ("--daily-budget", self._settings.daily_budget, self.spent_today_usd),
        )
        for flag, cap, spent in caps:
            if usd and cap is not None and spent + usd > cap + TOLERANCE_USD:
                return f"{flag} ${cap:.2f} is reached: ${spent:.2f} is spent, and one more call could cost ${usd:.3f}"
        return None
