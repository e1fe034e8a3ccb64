"""Decides when a build makes no further call."""

import math
import threading

from ...schemas.pairs import Pair
from ...schemas.records import Call
from ..generators import Fatal, Generator
from ..judge import Judge
from ..publish.version_builder import VersionBuilder


class StopPolicy:
    def __init__(self, generator: Generator, version: VersionBuilder, judge: Judge | None) -> None:
        self.stop_error: Exception | None = None
        """The cap, quota or failure that ended the calls early."""
        self._generator = generator
        self._settings = generator.settings
        self._version = version
        self._judge = judge
        self._lock = threading.Lock()
        self._consecutive_failures = 0

    @property
    def accepted_count(self) -> int:
        """The version's accepted pairs from this generator and model."""
        return self._version.count_accepted(self._settings.generator or "", self._generator.model)

    @property
    def remaining_calls(self) -> float:
        """The fewest further calls that could reach the setting `pairs`; infinite without it."""
        if self._settings.pairs is None:
            return math.inf
        return max(math.ceil((self._settings.pairs - self.accepted_count) / len(self._version.paths)), 0)

    @property
    def should_stop(self) -> bool:
        return self.stop_error is not None or not self.remaining_calls

    def check_judge(self) -> None:
        """Raise the error that stopped the judge: no composite is bought that it could not see."""
        if self._judge and self._judge.stop_error:
            raise self._judge.stop_error

    def record_result(self, call: Call, pairs: list[Pair]) -> None:
        """Raise `Fatal` once `max_failures_in_a_row` paid calls have given no accepted pair."""
        if call.outcome in ("unknown", "unbilled"):
            return
        self.check_judge()
        with self._lock:
            has_accepted_pair = any(pair.status == "accepted" for pair in pairs)
            self._consecutive_failures = 0 if has_accepted_pair else self._consecutive_failures + 1
            failure_count = self._consecutive_failures
        if self._generator.max_price and failure_count >= self._settings.service.max_failures_in_a_row:
            gate_reasons = (gate.reason for pair in pairs for gate in pair.gates if gate.status != "pass")
            reason = call.reason or next(gate_reasons, "a curator rejected it")
            raise Fatal(f"{failure_count} calls in a row gave no accepted pair; the last: {reason.rstrip('.')}")
