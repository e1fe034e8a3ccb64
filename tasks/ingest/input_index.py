"""Maps the locations and person_ids that builds were given to photos, including inputs that were not admitted."""

import os
import uuid
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from ...schemas.hashing import compute_stable_hash
from ...schemas.records import InputRecord
from ...storage.journal import Journal
from ...storage.store import Store
from .inputs import File, Url

DRY_RUN_FILE = "dry-run-inputs.json"
MAX_SEARCHES = 100
"""For more records than this, parsing the whole journal is faster than a search for each."""
_RECORD_LIST = TypeAdapter(list[InputRecord])


def compute_location_key(location: File | Url) -> str:
    """Return a hash of the full location. It is never published: a short secret in a URL could be guessed from it."""
    if isinstance(location, Url):
        return compute_stable_hash("url", location.address)
    _, *member_position = vars(location).values()
    return compute_stable_hash("file", os.path.normpath(location.path.absolute()), member_position)


class InputIndex:
    """A build's inputs are in a journal. A dry run's are in the cache, because it writes nothing else."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._journal = Journal(store, "inputs", InputRecord, lambda record: record.key, is_lazy=True)

    def list_records(self) -> list[InputRecord]:
        return self._journal.list_all() + read_dry_run_inputs(self._store)

    def add_records(self, records: Iterable[InputRecord], is_dry_run: bool) -> None:
        """A location's person_ids replace its earlier ones, unless it now has none."""
        merged: dict[tuple[str, str | None], InputRecord] = {}
        for record in records:
            person_keys = {*record.person_keys, *merged.get(record.key, record).person_keys}
            merged[record.key] = replace(record, person_keys=sorted(person_keys))
        cached = {record.key: record for record in read_dry_run_inputs(self._store)}
        changed = []
        is_small = len(merged) <= MAX_SEARCHES
        for key, record in merged.items():
            cached_record = cached.pop(key, None)
            stored_record = self._journal.find(key, record.location_key) if is_small else self._journal.get(key)
            if not record.person_keys:
                record = cached_record or stored_record or record
            if record != stored_record:
                changed.append(record)
        if not is_dry_run:
            self._journal.write(*changed)
        write_dry_run_inputs(self._store, [*cached.values(), *(changed if is_dry_run else ())])

    def filter_journal(self, is_kept: Callable[[InputRecord], bool]) -> None:
        self._journal.retain(is_kept)


def read_dry_run_inputs(store: Store) -> list[InputRecord]:
    try:
        return _RECORD_LIST.validate_json(_get_dry_run_path(store).read_bytes())
    except FileNotFoundError, ValueError:  # like any cache file, it may be missing or corrupt
        return []


def write_dry_run_inputs(store: Store, records: list[InputRecord]) -> None:
    path = _get_dry_run_path(store)
    if not records:
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_suffix(f".{uuid.uuid4().hex}")  # dry runs take no lock
    partial_path.write_bytes(_RECORD_LIST.dump_json(records))
    partial_path.replace(path)


def _get_dry_run_path(store: Store) -> Path:
    return store.cache_directory / DRY_RUN_FILE
