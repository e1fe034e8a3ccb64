"""The pairs of the next version: its parent's, under the current thresholds and restrictions, plus the new ones."""

import threading
from collections import Counter
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from ...schemas.allocation import pause_garbage_collection
from ...schemas.pairs import COMPOSITE_PATHS, Pair, PathName
from ...schemas.prompts import make_training_prompt
from ...schemas.records import Call, Job, Photo, RealPair
from ...schemas.results import Flips
from ...storage.categories import count_combinations
from ...storage.pair_queries import find_pairs_with_values, find_threshold_changes
from ...storage.pair_table import PairTable
from ...storage.unpublished import UnpublishedPairs
from ...storage.versions import Version, read_latest_version
from ..calls.ledger import Ledger
from ..execution.context import StageContext
from ..pairs.restrictions import Restrictions, reject_pasted_pairs
from .stale_pairs import PairColumns, find_decision_changes


class VersionBuilder:
    @pause_garbage_collection()
    def __init__(
        self, paths: Collection[PathName], ledger: Ledger, context: StageContext, parent: Version | None = None
    ) -> None:
        self.paths = paths
        """Those for which this run makes pairs."""
        self.parent = parent or read_latest_version(context.store)
        self.pairs = self.parent.pairs.copy()
        self.unpublished = UnpublishedPairs(context.store)
        self._context = context
        self._records = context.records
        self._decisions = context.records.decisions
        self._ledger = ledger
        self.restrictions = Restrictions(context.records, context.settings)
        self._accepted_counts = _count_accepted_pairs(self.pairs)
        self.decision_log_hash = self._decisions.compute_hash()
        """Of the entries that all pairs reflect."""
        self._lock = threading.Lock()
        thresholds = context.settings.gates
        for pair in self.parent.pairs.select(self._find_stale_ids()):
            self._put_pair(pair.apply_thresholds(thresholds), pair)
        for pair in self.unpublished.pairs:
            pair = pair.apply_thresholds(thresholds).model_copy(update={"run": None})
            self._put_pair(pair, self.pairs.get(pair.pair_id))

    def count_accepted(self, generator: str, model: str | None) -> int:
        return self._accepted_counts[generator, model]

    def list_job_pairs(self, job: Job, paths: Collection[PathName] | None = None) -> list[Pair]:
        return list(filter(None, (self.pairs.get(job.get_pair_id(path)) for path in paths or self.paths)))

    def get_photos(self, call: Call) -> tuple[Photo, Photo]:
        photos = self._records.get_call_inputs(call)
        assert photos, "photos are recorded before any call about them"
        return photos

    def get_recorded_fields(self, call: Call, path: PathName) -> dict[str, Any]:
        """Return the fields of a pair that come from the records, and so can change after it is scored."""
        person, scene = self.get_photos(call)
        background = scene if path == "forward" else person
        prompt = make_training_prompt(call.job, path, person, background, self._context.settings)
        billed_calls = self._ledger.list_job_calls(call.job) if path == "forward" else []
        return {
            "person_origin": person.provenance.origin,
            "person_licence": person.provenance.licence,
            "person_credit": person.provenance.credit,
            "scene_origin": scene.provenance.origin,
            "scene_licence": scene.provenance.licence,
            "scene_credit": scene.provenance.credit,
            "cost_usd": round(sum(billed_call.usd for billed_call in billed_calls), 6),
            "prompt": prompt,
        }

    def add_pairs(self, pairs: list[Pair]) -> list[Pair]:
        """Add or replace `pairs`, which have new scores. Return them with the curators' decisions applied."""
        pairs = [self._put_pair(pair, self.pairs.get(pair.pair_id)) for pair in pairs]
        self.unpublished.add_pairs(pairs)
        return pairs

    def refresh_pairs(self, call: Call) -> list[Pair]:
        """Update the recorded fields and restrictions of the call's pairs. Return those of this run's `paths`."""
        pairs = []
        for pair in self.list_job_pairs(call.job, COMPOSITE_PATHS):
            gates = self.restrictions.replace_gates(pair.gates, call.job)
            changes = self.get_recorded_fields(call, pair.path) | {"gates": gates}
            pairs.append(self._put_pair(pair.model_copy(update=changes), pair))
        return [pair for pair in pairs if pair.path in self.paths]

    def get_real_fields(self, record: RealPair) -> dict[str, Any] | None:
        """As `get_recorded_fields`, for a real pair. Return None if one of its photos has no record."""
        photos = self._records.get_real_inputs(record)
        if photos is None:
            return None
        fields = {
            f"{prefix}_{name}": value
            for prefix, photo in photos.items()
            for name, value in asdict(photo.provenance).items()
        }
        return fields | {
            "person_id": photos["person"].group,
            "scene_id": photos["scene"].group,
            "side": photos["scene"].side,
            "prompt": make_training_prompt(
                record.job, "real", photos["person"], photos["scene"], self._context.settings
            ),
        }

    def refresh_real_pair(self, record: RealPair) -> Pair | None:
        """As `refresh_pairs`. Return None if the pair has not been scored."""
        pair = self.pairs.get(record.pair_id)
        if pair is None:
            return None
        gates = self.restrictions.replace_gates(pair.gates, record.job, record.photo_ids)
        return self._put_pair(pair.model_copy(update=(self.get_real_fields(record) or {}) | {"gates": gates}), pair)

    def is_real_pair_current(self, record: RealPair, columns: PairColumns) -> bool:
        """Return whether the pair is in `columns`, and `refresh_real_pair` would leave it as it is there."""
        restrictions = self.restrictions.list_gates(record.job, record.photo_ids)
        return columns.is_current(record.pair_id, self.get_real_fields(record) or {}, restrictions)

    def finalize(self) -> None:
        """Apply what has happened during the run: curators' decisions, safety blocks, and a first unpasted pair."""
        self._decisions.refresh()
        log_hash = self._decisions.compute_hash()
        if log_hash != self.decision_log_hash:
            for pair in self.pairs.select(find_decision_changes(self.pairs, self._decisions)):
                self._put_pair(pair, pair)
            self.decision_log_hash = log_hash
        earlier_blocked_ids = self.restrictions.blocked_ids
        self.restrictions = Restrictions(self._records, self._context.settings)
        newly_blocked_ids = self.restrictions.blocked_ids - earlier_blocked_ids
        for call in self._records.calls.list_all():
            if call.job.person in newly_blocked_ids and self._records.get_call_inputs(call):
                self.refresh_pairs(call)
        if real_pairs := self._records.real_pairs.list_all():
            columns = PairColumns(self.pairs)
            for record in real_pairs:
                if not self.is_real_pair_current(record, columns):
                    self.refresh_real_pair(record)
        for pair in reject_pasted_pairs(self.pairs):
            self._put_pair(pair, self.pairs.get(pair.pair_id))

    def count_flips(self) -> Flips:
        """Count the parent's pairs that this version newly accepts, or no longer accepts."""
        pair_ids = self.pairs.changed_ids & self.parent.pairs.pair_ids
        if not pair_ids:
            return Flips()
        before, after = (
            find_pairs_with_values(pairs, "status", ["accepted"]) for pairs in (self.parent.pairs, self.pairs)
        )
        return Flips(accepted=len((pair_ids & after) - before), rejected=len((pair_ids & before) - after))

    def _find_stale_ids(self) -> set[str]:
        """Return the parent's pairs that another threshold or a later decision changes."""
        manifest = self.parent.manifest
        settings = self._context.settings
        stale_ids = set()
        if manifest and manifest.decision_log_hash != self.decision_log_hash:
            stale_ids |= find_decision_changes(self.pairs, self._decisions)
        if manifest and manifest.settings.get("gates") != settings.dump_publishable()["gates"]:
            stale_ids |= find_threshold_changes(self.pairs, settings.gates)
        return stale_ids

    def _put_pair(self, pair: Pair, previous: Pair | None) -> Pair:
        """Replace `previous` with `pair`. A pair that is scored again keeps the run that first published it."""
        if not pair.run:
            pair = pair.model_copy(update={"run": previous.run if previous else self.parent.next_name})
        pair = self._decisions.apply_decisions(pair, previous)
        with self._lock:
            if previous and previous.status == "accepted":
                self._accepted_counts[pair.generator, pair.generator_model] -= 1
            if pair.status == "accepted":
                self._accepted_counts[pair.generator, pair.generator_model] += 1
            if pair != previous:
                self.pairs.put(pair)
        return pair


def _count_accepted_pairs(pairs: PairTable) -> Counter[tuple[str, str | None]]:
    """The keys are (generator, model)."""
    table = pairs.read_columns(["status", "generator", "generator_model"])
    counts = count_combinations(table["status"], table["generator"], table["generator_model"])
    return Counter({key[1:]: count for key, count in counts.items() if key[0] == "accepted"})
