"""The entries of the decision log in memory, and their effect on a pair."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from operator import attrgetter

from ..schemas.decisions import Decision, DecisionState, PairSnapshot
from ..schemas.exclusions import EXCLUSION_GATE, Exclusion, ExclusionKind, get_pair_values, hash_value
from ..schemas.hashing import compute_stable_hash
from ..schemas.pairs import GateResult, Pair

LogEntry = Decision | Exclusion
get_sort_key = attrgetter("at", "recorded")


class DecisionHistory:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._clear_entries()

    def compute_hash(self) -> str:
        """Return a value that identifies the set of entries."""
        with self._lock:
            return compute_stable_hash(sorted(self._keys))

    def list_decisions(self, pair_id: str) -> list[Decision]:
        """Return every decision on `pair_id`, oldest first, including those that were undone."""
        with self._lock:
            decisions = [entry for entry in self._by_pair.get(pair_id, ()) if entry.verdict != "undone"]
        return sorted(decisions, key=get_sort_key)

    def has_decisions(self, pair_id: str, composite: str) -> bool:
        return pair_id in self._by_pair or composite in self._by_composite

    def is_undone(self, decision: Decision) -> bool:
        return (decision.pair_id, decision.action, "undone") in self._keys

    def list_history(self, pair_id: str, ignored_action: str | None = None) -> list[Decision]:
        """Return the decisions on `pair_id` that were not undone, oldest first."""
        decisions = self.list_decisions(pair_id)
        return [entry for entry in decisions if entry.action != ignored_action and not self.is_undone(entry)]

    def list_sibling_ids(self, snapshot: PairSnapshot) -> list[str]:
        """Return the other pairs from the same composite that have an entry."""
        with self._lock:
            return sorted(self._by_composite.get(snapshot.composite, set()) - {snapshot.pair_id})

    def get_latest_decision(self, snapshot: PairSnapshot, ignored_action: str | None = None) -> Decision | None:
        """Return the latest decision on these pixels, or on this composite's people. It may be `undecided`."""
        history = self.list_history(snapshot.pair_id, ignored_action)
        candidates = [decision for decision in history if decision.pixels == snapshot.pixels]
        for sibling_id in self.list_sibling_ids(snapshot):
            rejection = _find_people_rejection(self.list_history(sibling_id, ignored_action))
            if rejection and rejection.composite == snapshot.composite:
                candidates.append(rejection)
        return max(candidates, key=get_sort_key, default=None)

    def get_state(self, snapshot: PairSnapshot, ignored_action: str | None = None) -> DecisionState:
        if latest := self.get_latest_decision(snapshot, ignored_action):
            return DecisionState(current=None if latest.verdict == "undecided" else latest)
        history = self.list_history(snapshot.pair_id, ignored_action)
        return DecisionState(earlier=history[-1] if history and history[-1].verdict != "undecided" else None)

    def resolve_decision(self, snapshot: PairSnapshot, published_decision: str | None) -> str | None:
        """Return the value of `Pair.decision`. `outdated` lasts until there is a decision on the new pixels."""
        if published_decision == "outdated" and not self.get_latest_decision(snapshot):
            return published_decision
        return self.get_state(snapshot).decision

    def is_sampled(self, snapshot: PairSnapshot) -> bool:
        """A later decision does not remove a pair from the random sample; new pixels do."""
        history = self.list_history(snapshot.pair_id)
        return any(decision.sampled and decision.pixels == snapshot.pixels for decision in history)

    def get_next_time(self, snapshot: PairSnapshot, now: datetime) -> datetime:
        """Return the time for a new decision on `snapshot`."""
        pair_ids = [snapshot.pair_id, *self.list_sibling_ids(snapshot)]
        return get_time_after((entry for pair_id in pair_ids for entry in self.list_decisions(pair_id)), now)

    def list_exclusions(self) -> list[Exclusion]:
        """Return the latest entry for each value, whether its verdict is `excluded` or `included`."""
        with self._lock:
            return list(self._exclusions.values())

    def find_excluded_kind(self, values: Mapping[ExclusionKind, str | None]) -> ExclusionKind | None:
        """Return the first kind whose value is excluded."""
        for kind, value in values.items() if self._exclusions else ():
            exclusion = self._exclusions.get(hash_value(kind, value)) if value else None
            if exclusion and exclusion.verdict == "excluded":
                return kind
        return None

    def apply_decisions(self, pair: Pair, previous: Pair | None = None) -> Pair:
        """Return `pair` with its current decision and, if it is excluded, the exclusion gate as its first gate.

        `previous` is the pair before it was scored again. The log links siblings by their composite's hash, so only
        `previous` shows that a pair with a changed composite was rejected through its sibling.
        """
        if not self.entries:
            return pair
        gates = [gate for gate in pair.gates if gate.name != EXCLUSION_GATE]
        if kind := self.find_excluded_kind(get_pair_values(pair)):
            reason = f"Its {kind} is excluded; `inshuman include` reverses that."
            gates.insert(0, GateResult(name=EXCLUSION_GATE, status="fail", score=None, reason=reason))
        decision = pair.decision
        if previous and previous.decision in ("rejected", "outdated"):
            decision = "outdated" if previous.image_sha256 != pair.image_sha256 else previous.decision
        changes: dict[str, object] = {"gates": gates, "decision": decision}
        snapshot = PairSnapshot.from_row(pair.pair_id, pair.path, pair.image_sha256)
        if self.has_decisions(pair.pair_id, snapshot.composite):
            changes |= {"decision": self.resolve_decision(snapshot, decision), "sampled": self.is_sampled(snapshot)}
        return pair.model_copy(update=changes)

    def _clear_entries(self) -> None:
        self.entries: list[LogEntry] = []
        """In the order in which this instance read or appended them."""
        self._keys: set[tuple[str, str, str]] = set()
        self._by_pair: dict[str, list[Decision]] = defaultdict(list)
        self._by_composite: dict[str, set[str]] = defaultdict(set)
        self._exclusions: dict[str, Exclusion] = {}

    def _add_entries(self, entries: Iterable[LogEntry]) -> None:
        for entry in entries:
            if entry.key in self._keys:
                continue
            self._keys.add(entry.key)
            self.entries.append(entry)
            if isinstance(entry, Decision):
                self._by_pair[entry.pair_id].append(entry)
                self._by_composite[entry.composite].add(entry.pair_id)
            else:
                previous = self._exclusions.get(entry.value_hash, entry)
                self._exclusions[entry.value_hash] = max(previous, entry, key=attrgetter("at", "verdict"))


def get_time_after(entries: Iterable[LogEntry], now: datetime) -> datetime:
    """Return `now`, or a later time if `entries` came from a machine whose clock is ahead."""
    return max([now, *(entry.at + timedelta(microseconds=1) for entry in entries)])


def _find_people_rejection(history: list[Decision]) -> Decision | None:
    """Return the rejection in one pair's `history` that still applies to its sibling."""
    for decision in reversed(history):
        if decision.is_about_people:
            return decision
        if not decision.is_additional:
            break
    return None
