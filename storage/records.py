"""The journals and files of a store that cannot be recomputed."""

import re
from collections.abc import Collection
from operator import attrgetter
from typing import Any

from pydantic import ConfigDict

from ..schemas.allocation import pause_garbage_collection
from ..schemas.errors import IncompleteRecordsError
from ..schemas.pairs import COMPOSITE_PATHS
from ..schemas.records import Batch, Call, Match, Photo, RealPair, Record, SkipRecord
from .cross_checks import find_contradictions, read_evidence
from .decisions import DecisionLog
from .journal import Journal
from .manifests import open_removals
from .numbering import find_numbering_problems
from .segments import HEADS, Summary
from .store import COMPOSITES_DIRECTORY, REPLIES_DIRECTORY, Store

LOSS_ACCEPTED = f"{HEADS}/loss-accepted"
"""Once this file exists, contradictions are expected, and only the heads are checked."""
OTHER_JOURNALS = ("settings", "inputs")
"""Any journal with a head is checked. These are checked without one too."""


class UntypedRecord(Record):
    model_config = ConfigDict(extra="allow")


class _TotalCost(Summary[Call]):
    """The sum of `Call.usd`. It is kept as an integer, so that replacing a call accumulates no rounding error."""

    def __init__(self) -> None:
        self._nanodollars = 0

    def add_record(self, record: Call, replaced: Call | None) -> None:
        self._nanodollars += round(record.usd * 1e9) - (round(replaced.usd * 1e9) if replaced else 0)

    def dump_value(self) -> float:
        return self._nanodollars / 1e9


class Records:
    """Opening raises `IncompleteRecordsError` if any record is lost; with `strict=False` it fills `problems`."""

    @pause_garbage_collection()
    def __init__(self, store: Store, strict: bool = True) -> None:
        # A writer may be running, so each record is read before those that it refers to, which were written earlier.
        evidence = read_evidence(store)
        head_files = store.list_files(HEADS)
        self.decisions = DecisionLog(store, strict=False)
        self.calls = Journal(store, "calls", Call, lambda call: call.id, _TotalCost, strict=False)
        self.batches = Journal(store, "batches", Batch, lambda batch: batch.label, strict=False)
        self.real_pairs = Journal(store, "real_pairs", RealPair, attrgetter("pair_id"), strict=False)
        self.matches = Journal(store, "matches", Match, attrgetter("person", "seed", "slot"), strict=False)
        self.photos = Journal(store, "photos", Photo, attrgetter("role", "id"), strict=False)
        self.skips = Journal(store, "skips", SkipRecord, lambda skip: skip.input, strict=False)
        self.removals = open_removals(store, strict=False)
        self._journals = [
            self.calls,
            self.batches,
            self.matches,
            self.photos,
            self.skips,
            self.removals,
            self.real_pairs,
        ]
        head_matches = (re.fullmatch(rf"{HEADS}/(\w+)\.json", file) for file in head_files)
        names = {match[1] for match in head_matches if match}
        other_journals = (
            Journal(store, name, UntypedRecord, lambda _: object(), strict=False, is_lazy=True)
            for name in sorted({*names, *OTHER_JOURNALS} - {journal.name for journal in self._journals})
        )
        self._other_journals = [journal for journal in other_journals if journal.problems]
        """The incomplete journals that other modules own, with every record that their segments hold."""

        problems: dict[str, str] = {}
        for journal in self._journals:
            journal.problems |= find_numbering_problems(journal, self.removals.list_all())
        for journal in self.list_journals():
            problems |= journal.problems
        problems |= self.decisions.find_problems(self._get_removed_pair_ids())
        if LOSS_ACCEPTED not in head_files:
            problems |= find_contradictions(store, self, evidence)
        self.problems = problems
        """The problem of each missing or damaged file."""
        if strict and problems:
            raise IncompleteRecordsError(store.location, problems)

    def list_journals(self) -> list[Journal[Any]]:
        return [*self._journals, *self._other_journals]

    def _get_removed_pair_ids(self) -> set[str]:
        removed_ids = {photo_id for removal in self.removals.list_all() for photo_id in removal.photos}
        jobs = (
            call.job
            for call in self.calls.list_all()
            if call.job.person in removed_ids or call.job.scene in removed_ids
        )
        real_pair_ids = {pair_id for removal in self.removals.list_all() for pair_id in removal.real_pair_ids}
        return real_pair_ids | {job.get_pair_id(path) for job in jobs for path in COMPOSITE_PATHS}

    def compact_segments(self) -> None:
        for journal in (*self._journals, self.decisions):
            journal.compact_segments()

    def get_call_inputs(self, call: Call) -> tuple[Photo, Photo] | None:
        """Return the person and scene photos of `call`, or None if either has been removed."""
        person = self.photos.get(("person", call.job.person))
        scene = self.photos.get(("scene", call.job.scene))
        return (person, scene) if person and scene else None

    def get_real_inputs(self, pair: RealPair) -> dict[str, Photo] | None:
        """Return the photos of `pair` by the prefix of their columns, or None if one has been removed."""
        keys = {"person": ("person", pair.source_photo), "scene": ("person", pair.target_photo)}
        if pair.backdrop_photo:
            keys["backdrop"] = "scene", pair.backdrop_photo
        photos = {prefix: photo for prefix, key in keys.items() if (photo := self.photos.get(key))}
        return photos if len(photos) == len(keys) else None

    def list_image_ids(self, removed_ids: Collection[str] = ()) -> set[str]:
        """Return the ids of the files in IMAGES_DIRECTORY that the records require, without `removed_ids`."""
        records = [
            *(photo for photo in self.photos.list_all() if photo.id not in removed_ids),
            *self.real_pairs.list_all(),
        ]
        return {image_id for record in records for image_id in record.image_ids}


def sum_usd(calls: list[Call]) -> float:
    return sum(call.usd for call in calls)


def get_reply_path(call: Call) -> str:
    """Return the path of the raw response, which is deleted once its composite has been saved."""
    return f"{REPLIES_DIRECTORY}/{call.id}"


def get_composite_path(call: Call) -> str:
    return f"{COMPOSITES_DIRECTORY}/{call.id}"
