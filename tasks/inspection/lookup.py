"""Resolves the argument of `explain` to inputs and their records."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from ...schemas.hashing import list_person_keys
from ...schemas.inspection import InputOutcome
from ...schemas.pairs import Pair
from ...schemas.paths import get_url_scheme, parse_local_path
from ...schemas.person_ids import list_normal_forms
from ...schemas.records import InputRecord, Photo
from ..ingest.input_index import compute_location_key
from ..ingest.inputs import File, Url
from ..ingest.origins import redact_url
from .snapshot import StoreSnapshot

ID_PREFIX = re.compile(r"[0-9a-f]{8,32}")
"""Contact sheets show the first 8 digits of a pair_id."""


@dataclass
class InputHistory:
    """The records of one location, or of one photo if no build recorded its location."""

    name: str
    records: list[InputRecord] = field(default_factory=list)
    outcomes: list[InputOutcome] = field(default_factory=list)
    photos: list[Photo] = field(default_factory=list)
    """Several for a clip, or for a location whose content has changed."""


def get_location_key(target: str) -> str:
    is_file = get_url_scheme(target) in (None, "file")
    return compute_location_key(File(parse_local_path(target, "INPUT")) if is_file else Url(target))


def find_pairs(snapshot: StoreSnapshot, target: str) -> list[Pair]:
    """Return the pairs whose id starts with `target`."""
    return snapshot.index.find_pairs(target.lower()) if ID_PREFIX.fullmatch(target.lower()) else []


def find_inputs(snapshot: StoreSnapshot, target: str) -> list[InputHistory]:
    """Try `target` as a location, as an id, as an origin, and as the end of either path, in that order."""
    if histories := _collect_histories(snapshot, {get_location_key(target)}, []):
        return histories
    location_keys = {record.location_key for record in snapshot.inputs.find_records(list_person_keys(target))}
    forms = list_normal_forms(target)
    photos = [
        photo for photo in snapshot.photos.find_records(forms) if forms & {photo.person_id, photo.group, photo.id}
    ]
    if location_keys or photos:
        return _collect_histories(snapshot, location_keys, photos)
    name = redact_url(target)
    return find_inputs_by_origin(snapshot, name) or _find_by_name(
        snapshot,
        PurePosixPath(name).name or name,
        lambda origin: origin.endswith(f"/{name}") or name.endswith(f"/{origin}"),
    )


def find_inputs_by_origin(snapshot: StoreSnapshot, origin: str) -> list[InputHistory]:
    """The suffix that tells redacted URLs apart may be omitted."""
    return _find_by_name(snapshot, origin, lambda name: origin in (name, name.partition("#")[0]))


def _find_by_name(snapshot: StoreSnapshot, text: str, is_match: Callable[[str], bool]) -> list[InputHistory]:
    """Every name that `is_match` accepts contains `text`."""
    keys = {record.location_key for record in snapshot.inputs.find_containing(text) if is_match(record.origin)}
    keys |= {outcome.location_key for outcome in snapshot.outcomes.find_containing(text) if is_match(outcome.name)}
    photos = [photo for photo in snapshot.photos.find_containing(text) if is_match(photo.provenance.origin)]
    return _collect_histories(snapshot, keys, photos)


def _collect_histories(snapshot: StoreSnapshot, location_keys: set[str], photos: list[Photo]) -> list[InputHistory]:
    """Return a history for each location, and one for each of `photos` that none of them held."""
    histories: dict[str, InputHistory] = {}
    for record in snapshot.inputs.find_records(location_keys):
        histories.setdefault(record.location_key, InputHistory(record.origin)).records.append(record)
    for outcome in snapshot.outcomes.find_records(location_keys):
        histories.setdefault(outcome.location_key, InputHistory(outcome.name)).outcomes.append(outcome)

    def list_content_ids(history: InputHistory) -> set[str]:
        return set(filter(None, (record.key[1] for record in history.records)))

    selected_ids = {photo.id for photo in photos}
    content_ids = {content_id for history in histories.values() for content_id in list_content_ids(history)}
    current_photos = snapshot.photos.find_records(content_ids | selected_ids)
    for history in histories.values():
        history.photos = [photo for photo in current_photos if {photo.id, photo.clip_id} & list_content_ids(history)]
    for photo in current_photos:
        if photo.id in selected_ids and not {photo.id, photo.clip_id} & content_ids:
            histories.setdefault(photo.clip_id or photo.id, InputHistory(photo.provenance.origin)).photos.append(photo)
    return sorted(histories.values(), key=lambda history: history.name)
