"""The calls whose pairs the last build found up to date, so that the next examines only what has changed since.

The checkpoint names the journal segments and index parts that this build saw. They are immutable, so every change is
in another file. It is in the cache: without it, a build examines every call.
"""

from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version as installed_version

import pyarrow as pa

from ...schemas.errors import CorruptFileError
from ...schemas.records import Record
from ...storage.manifests import read_manifest
from ...storage.objects import read_replicated
from ...storage.parts import open_part
from ..execution.context import StageContext
from ..publish.version_builder import VersionBuilder
from .stage import list_model_names

SUBJECT = "current-calls"

CurrentCalls = dict[str, bool]
"""By the id of each call whose pairs are up to date: whether its forward pair is accepted."""


class _Entry(Record):
    version: str
    part_hashes: list[str]
    segment_checksums: list[str]
    calls: CurrentCalls


class Checkpoint:
    def __init__(self, version: VersionBuilder, context: StageContext) -> None:
        self._context = context
        self._records = context.records
        self._manifest = version.parent.manifest
        self._parts = self._manifest.index_parts if self._manifest else []
        self._recipe = [
            "checkpoint",
            context.store.location,
            installed_version("inshuman"),
            sorted(version.paths),
            list_model_names(context),
            context.settings.prompts.training,
        ]
        self._entry = context.photos.cache.find_value(SUBJECT, self._recipe, _Entry)
        unpublished_tables = version.pairs.iterate_tables(version.pairs.changed_ids)
        self._volatile_ids = version.restrictions.photo_ids | self._list_people_photos(unpublished_tables)
        """Photos whose pairs depend on more than the files: on restrictions, or on a change that is not published."""

    def load_calls(self) -> CurrentCalls:
        """Return the saved calls whose photos, calls and pairs have not changed."""
        entry = self._entry
        if not entry or not self._is_ancestor(entry):
            return {}
        new_parts = (part for part in self._parts if part.sha256 not in entry.part_hashes)
        tables = (open_part(read_replicated(self._context.store, part)).read(["person_id"]) for part in new_parts)
        changed_ids = {
            *(photo.id for photo in self._records.photos.list_changed(entry.segment_checksums)),
            *(call.job.person for call in self._records.calls.list_changed(entry.segment_checksums)),
            *self._list_people_photos(tables),
        }
        return self._omit_photos(entry.calls, changed_ids | self._volatile_ids)

    def save_calls(self, calls: CurrentCalls) -> None:
        if self._manifest and not self._context.dry_run:
            entry = _Entry(
                version=self._manifest.version,
                part_hashes=[part.sha256 for part in self._parts],
                segment_checksums=self._records.photos.list_checksums() + self._records.calls.list_checksums(),
                calls=self._omit_photos(calls, self._volatile_ids),
            )
            if entry != self._entry:
                self._context.photos.cache.put_value(SUBJECT, self._recipe, entry)

    def _is_ancestor(self, entry: _Entry) -> bool:
        """False if pairs may have been dropped or reverted since: by `forget`, `repair`, or a restored backup."""
        with suppress(FileNotFoundError, CorruptFileError):
            parts = read_manifest(self._context.store, entry.version).index_parts
            return [part.sha256 for part in parts] == entry.part_hashes and parts[:1] == self._parts[:1]
        return False

    def _list_people_photos(self, tables: Iterable[pa.Table]) -> set[str]:
        """Return a superset of the people photos of the pairs in `tables`, whose `person_id` is the photo's group."""
        groups = {group for table in tables for group in table["person_id"].to_pylist()}
        return {photo.id for photo in self._records.photos.list_all() if photo.group in groups} if groups else set()

    def _omit_photos(self, calls: CurrentCalls, photo_ids: set[str]) -> CurrentCalls:
        remaining = dict(calls)
        for call in self._records.calls.list_all() if photo_ids else ():
            if call.job.person in photo_ids or call.job.scene in photo_ids:
                remaining.pop(call.id, None)
        return remaining
