"""Resolves the argument of `forget` to photos, and rejects an ambiguous argument."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ...schemas.errors import InvalidInputError, UsageError
from ...schemas.hashing import compute_file_id, compute_stable_hash, hash_person_id, list_person_keys
from ...schemas.records import ImageMetadata
from ...schemas.settings import Settings
from ...storage.cache import Cache
from ...storage.json_lines import decode_line
from ...storage.records import Records
from ...storage.store import Store
from ...vision.borders import trim_borders
from ..ingest.input_index import InputIndex, compute_location_key
from ..ingest.inputs import Input, Url
from ..ingest.lists import resolve_input
from ..ingest.origins import make_public_origin, redact_url
from ..ingest.reading import ImageReader
from .photo_search import PhotoSearch, Query, make_query

MAX_LISTED_ENTRIES = 20


@dataclass
class Selection:
    photos: dict[str, Query] = field(default_factory=dict)
    """By id. A photo may have no record: it was given only to `insert` or `check`, or never."""
    origins: list[str] = field(default_factory=list)
    person_keys: list[str] = field(default_factory=list)
    location_keys: list[str] = field(default_factory=list)
    clip_ids: list[str] = field(default_factory=list)
    is_unmatched: bool = False


class Entry(NamedTuple):
    """A recorded photo, or an input that a build or a dry run was given."""

    origin: str
    metadata: ImageMetadata | None
    location_key: str | None
    person_keys: list[str]
    clip_id: str | None

    @property
    def public_origin(self) -> str:
        return make_public_origin(self.origin, self.metadata.id) if self.metadata else self.origin


class Selector:
    def __init__(self, store: Store, records: Records, settings: Settings) -> None:
        self._store = store
        self._records = records
        self._settings = settings
        photos = records.photos.list_all()
        inputs = InputIndex(store).list_records()
        decoded_locations = {record.location_key for record in inputs if record.metadata}
        self._entries = [
            Entry(record.origin, record.metadata, record.location_key, record.person_keys, record.clip_id)
            for record in inputs
            if record.metadata or record.location_key not in decoded_locations
        ]
        for photo in photos:
            person_keys = [hash_person_id(name) for name in (photo.group, photo.person_id) if name]
            self._entries.append(Entry(photo.provenance.origin, photo, None, person_keys, photo.clip_id))
        self._search = PhotoSearch(store, photos, (record.metadata for record in inputs if record.metadata))

    def select_photos(self, target: str) -> Selection:
        """Try `target` as a person_id, a photo id, a file, a recorded location, an origin and a URL, in that order."""
        keys = list_person_keys(target)
        person_entries = [entry for entry in self._entries if not keys.isdisjoint(entry.person_keys)]
        removals = (removal for removal in self._records.removals.list_all() if not removal.is_unmatched)
        if person_entries or any(keys.intersection(removal.person_ids) for removal in removals):
            selection = self._expand_entries(person_entries)
            selection.person_keys += sorted(keys)
            return selection
        identified = [entry for entry in self._entries if entry.metadata and entry.metadata.id == target]
        if identified:
            return self._expand_entries(identified)

        item = resolve_input(target, Path.cwd())
        location_key = compute_location_key(item.location)
        at_location = [entry for entry in self._entries if entry.location_key == location_key]
        if isinstance(item.location, Url):
            selection = self._select_url(target, item, at_location)
            selection.location_keys.append(location_key)
            return selection
        if item.location.path.is_file():
            return self._select_file(target, item.location.path, item, at_location)
        matches = at_location + self._find_by_origin(target)
        if matches:
            return self._select_single_photo(target, matches)
        similar_entries = [entry for entry in self._entries if PurePosixPath(entry.origin).name == Path(target).name]
        if similar_entries:
            raise _make_selection_error(
                f"{item.name} is not a file or an origin, but these photos have its file name", similar_entries
            )
        return Selection(person_keys=sorted(keys), is_unmatched=True)

    def _select_url(self, url: str, item: Input, at_location: list[Entry]) -> Selection:
        matches = at_location or self._find_by_origin(url)
        if matches:
            return self._select_single_photo(url, matches)
        # A store without an input index may still have what the URL served in its cache.
        cached = Cache(self._store.cache_directory).read_entries([compute_stable_hash(item.location.get_cache_key())])
        metadata_list = list(filter(None, (decode_line(data, ImageMetadata) for data in cached.values())))
        if metadata_list:
            return self._expand_queries(map(self._search.load_query, metadata_list))
        try:
            return self._expand_queries([self._read_query(item)])
        except InvalidInputError as error:
            similar_entries = [entry for entry in self._entries if redact_url(entry.origin) == item.name]
            if similar_entries:
                raise _make_selection_error(
                    f"{item.name}: {error}. It may be one of these photos", similar_entries
                ) from None
            raise UsageError(f"{item.name}: {error}.") from None

    def _select_file(self, path: str, file_path: Path, item: Input, at_location: list[Entry]) -> Selection:
        try:
            query = self._read_query(item)
        except InvalidInputError as error:
            with file_path.open("rb") as file:
                clip_id = compute_file_id(file)
            if copies := [entry for entry in self._entries if entry.clip_id == clip_id]:
                return self._expand_entries(copies)
            if at_location:
                return self._select_single_photo(path, at_location)
            raise UsageError(f"{item.name}: {error}.") from None
        earlier_entries = [entry for entry in at_location if entry.metadata]
        if earlier_entries and not self._search.find_copies(query):
            raise _make_selection_error(
                f"{item.name} has changed since a build read these photos from it", earlier_entries
            )
        return self._expand_queries([query], [entry for entry in at_location if not entry.metadata])

    def _find_by_origin(self, origin: str) -> list[Entry]:
        return [
            entry for entry in self._entries if origin in (entry.origin, entry.public_origin, redact_url(entry.origin))
        ]

    def _select_single_photo(self, target: str, matches: list[Entry]) -> Selection:
        clip_ids = {entry.clip_id for entry in matches}
        if len(clip_ids) == 1 and None not in clip_ids:
            return self._expand_entries(matches)
        metadata_list = [entry.metadata for entry in matches if entry.metadata]
        unread_locations = {entry.location_key for entry in matches if not entry.metadata}
        is_ambiguous = len(unread_locations) > 1
        if metadata_list:
            copies = self._search.find_copies(self._search.load_query(metadata_list[-1]))
            is_ambiguous = bool(unread_locations) or any(metadata.id not in copies for metadata in metadata_list)
        if is_ambiguous or len(clip_ids) > 1:
            raise _make_selection_error(f"{redact_url(target)} is ambiguous: it matches different photos", matches)
        return self._expand_entries(matches)

    def _read_query(self, item: Input) -> Query:
        with closing(ImageReader(self._settings)) as reader:
            pixels = reader.read_pixels(item, self._settings.ingest.max_side)
        query = make_query(pixels)  # a store may hold the photo with its borders or without
        return query if self._search.find_copies(query) else make_query(trim_borders(pixels))

    def _expand_entries(self, entries: list[Entry]) -> Selection:
        metadata_by_id = {entry.metadata.id: entry.metadata for entry in entries if entry.metadata}
        unread = [entry for entry in entries if not entry.metadata]
        return self._expand_queries(map(self._search.load_query, metadata_by_id.values()), unread)

    def _expand_queries(self, queries: Iterable[Query], unread: Sequence[Entry] = ()) -> Selection:
        """Select `queries` with their copies. An `unread` input has no fingerprint, so its location is selected."""
        photos: dict[str, Query] = {}
        for query in queries:
            photos |= self._search.find_copies(query) | {query.metadata.id: query}
        selected = {
            entry.clip_id or entry.metadata.id: entry
            for entry in self._entries
            if entry.metadata and entry.metadata.id in photos
        }
        selected |= {entry.clip_id: entry for entry in unread if entry.clip_id}
        clip_ids = {entry.clip_id for entry in selected.values() if entry.clip_id}
        for entry in self._entries:  # one frame selects its whole clip, whose other frames show the same people
            if entry.metadata and entry.clip_id in clip_ids:
                photos[entry.metadata.id] = self._search.load_query(entry.metadata)
        locations = {entry.location_key: entry for entry in unread if entry.location_key and not entry.clip_id}
        origins = sorted(entry.public_origin for entry in (*selected.values(), *locations.values()))
        return Selection(photos, origins, location_keys=sorted(locations), clip_ids=sorted(clip_ids))


def _make_selection_error(message: str, entries: list[Entry]) -> UsageError:
    unique_entries = {
        entry.clip_id or (entry.metadata.id if entry.metadata else entry.location_key): entry for entry in entries
    }
    lines = sorted(
        f"  {entry.public_origin} ({f'id {entry.metadata.id}' if entry.metadata else 'never read'})"
        for entry in unique_entries.values()
    )
    if len(lines) > MAX_LISTED_ENTRIES:
        lines[MAX_LISTED_ENTRIES:] = [f"  and {len(lines) - MAX_LISTED_ENTRIES:,} more"]
    advice = "Nothing was removed. Name a photo by its id, its full path or URL, or a copy of it."
    return UsageError("\n".join([f"{message}:", *lines, advice]))
