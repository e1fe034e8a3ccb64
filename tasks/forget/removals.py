"""Applies the removals that `forget` has recorded. Every step is idempotent, and every writer runs them first."""

import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...dataset_cards.contact_sheet import SHEETS_DIRECTORY
from ...schemas.hashing import compute_stable_hash, list_person_keys
from ...schemas.pairs import COMPOSITE_PATHS
from ...schemas.reasons import FORGOTTEN
from ...schemas.records import Call, ImageMetadata, InputRecord, RealPair, Removal
from ...schemas.vision import Pixels
from ...storage.garbage import collect_garbage
from ...storage.json_lines import decode_line
from ...storage.manifests import list_expected_versions, list_version_names, open_removals, restore_manifests
from ...storage.migration import migrate_store
from ...storage.photo_files import PhotoFiles, get_photo_path
from ...storage.records import (
    COMPOSITES_DIRECTORY,
    Records,
    get_composite_path,
    get_reply_path,
)
from ...storage.store import REPLIES_DIRECTORY, Store
from ...storage.unpublished import redact_unpublished_pairs
from ...storage.versions import redact_versions
from ...vision.copy_detection import SearchImage, unpack_signs
from ...vision.perceptual_hashes import MAX_FINGERPRINT_DISTANCE, compute_fingerprint, mirror_thumbnail
from ..ingest.input_index import InputIndex, compute_location_key, read_dry_run_inputs, write_dry_run_inputs
from ..ingest.inputs import Input, Url
from ..ingest.origins import make_public_origin
from ..inspection.outcomes import open_outcomes
from .photo_search import Query


def make_removal(photos: Collection[Query], real_pairs: Collection[RealPair] = (), **fields: Any) -> Removal:
    """The derived images of `real_pairs` are listed as photos, because an evaluation's calls refer to them."""
    photo_ids = [photo.metadata.id for photo in photos]
    image_ids = {pair.source_image for pair in real_pairs if pair.source_image != pair.source_photo}
    image_ids |= {pair.background_image for pair in real_pairs if pair.target_photo in photo_ids}
    return Removal(
        id=uuid.uuid4().hex,
        photos=photo_ids + sorted(image_ids),
        real_pair_ids=sorted(pair.pair_id for pair in real_pairs),
        fingerprints=sorted({compute_fingerprint(photo.metadata.thumbnail) for photo in photos}),
        center_fingerprints=sorted({photo.best_image.center_fingerprint for photo in photos}),
        **fields,
    )


class RemovalIndex:
    """Tests whether an input matches a removed person_id, location or photo."""

    def __init__(self, removals: list[Removal]) -> None:
        self._person_keys = {key for removal in removals for key in removal.person_ids}
        fingerprints = b"".join(fingerprint for removal in removals for fingerprint in removal.fingerprints)
        self._fingerprints = np.frombuffer(fingerprints, np.uint8).reshape(-1, len(compute_fingerprint(bytes(256))))
        self._center_signs = unpack_signs([center for removal in removals for center in removal.center_fingerprints])
        self._location_keys = {key for removal in removals for key in removal.location_keys}
        self.clip_ids = {clip_id for removal in removals for clip_id in removal.clip_ids}
        self.photo_ids = {photo_id for removal in removals for photo_id in removal.photos}

    def has_location(self, item: Input) -> bool:
        return compute_location_key(item.location) in self._location_keys

    def has_person(self, person_id: str | None) -> bool:
        return person_id is not None and not self._person_keys.isdisjoint(list_person_keys(person_id))

    def has_photo(self, thumbnail: bytes) -> bool:
        """Return whether `thumbnail` is of a removed photo or of its mirror image."""
        queries = [
            np.frombuffer(compute_fingerprint(data), np.uint8) for data in (thumbnail, mirror_thumbnail(thumbnail))
        ]
        distances = np.bitwise_count(self._fingerprints[:, None] ^ np.array(queries)).sum(2)
        return bool((distances <= MAX_FINGERPRINT_DISTANCE).any())

    def has_cropped_photo(self, pixels: Pixels) -> bool:
        """Return whether `pixels`, (height, width, 3) uint8 RGB, is a cropped removed photo, mirrored or not."""
        return len(self._center_signs) > 0 and SearchImage(pixels).contains_any(self._center_signs)

    def has_input(self, record: InputRecord) -> bool:
        if not self._person_keys.isdisjoint(record.person_keys) or record.clip_id in self.clip_ids:
            return True
        return record.metadata.id in self.photo_ids if record.metadata else record.location_key in self._location_keys


@contextmanager
def open_write_transaction(store: Store) -> Iterator[Records]:
    """Lock `store` for writing, migrate it, apply pending removals to it and its cache, and yield its records."""
    with store.lock_for_writing():
        records = Records(store)
        if set(list_expected_versions(store)) - set(list_version_names(store)):
            restore_manifests(store)  # or the name of a lost version would be used again
        migrate_store(store)
        apply_pending_removals(store, records)
        _redact_origins(store, records)
        records.compact_segments()
        yield records


@contextmanager
def open_private_transaction(store: Store) -> Iterator[Records]:
    """As `open_write_transaction`, with no lock and no effect on the store: what is written is discarded at the end."""
    with store.open_private_view():
        records = Records(store)
        sweep_cache(store, records)
        _redact_origins(store, records)
        yield records


def _redact_origins(store: Store, records: Records) -> None:
    """Rewrite the origins that were recorded with a secret. `forget` can still select a photo by its earlier origin."""
    photos = []
    inputs = []
    for photo in records.photos.list_all():
        origin = make_public_origin(photo.provenance.origin, photo.id)
        if origin != photo.provenance.origin:
            provenance = replace(photo.provenance, origin=origin)
            photos.append(replace(photo, provenance=provenance))
            location_key = compute_location_key(Url(photo.provenance.origin))
            metadata = ImageMetadata(id=photo.id, size=photo.size, thumbnail=photo.thumbnail)
            inputs.append(InputRecord(location_key=location_key, origin=origin, person_keys=[], metadata=metadata))
    if photos:
        InputIndex(store).add_records(inputs, is_dry_run=False)
        records.photos.write(*photos)
        records.photos.retain(lambda _: True)


def list_calls_for_photos(records: Records, photo_ids: set[str]) -> list[Call]:
    return [call for call in records.calls.list_all() if {call.job.person, call.job.scene} & photo_ids]


def list_real_pairs_for_photos(records: Records, photo_ids: Collection[str]) -> list[RealPair]:
    return [record for record in records.real_pairs.list_all() if not record.photo_ids.isdisjoint(photo_ids)]


def list_pair_ids(calls: list[Call]) -> set[str]:
    return {call.job.get_pair_id(path) for call in calls for path in COMPOSITE_PATHS}


def apply_pending_removals(store: Store, records: Records) -> None:
    removals = records.removals.list_all()
    unfinished = [removal for removal in removals if not removal.finished]
    if not removals:
        return
    removed_ids = {photo_id for removal in removals for photo_id in removal.photos}
    if unfinished:
        real_pair_ids = {pair_id for removal in unfinished for pair_id in removal.real_pair_ids}
        if real_pair_ids:
            records.real_pairs.retain(lambda record: record.pair_id not in real_pair_ids)
            records.decisions.retain(lambda decision: decision.pair_id not in real_pair_ids)
        unattributed_files = _list_unattributed_images(store, records, RemovalIndex(unfinished))
        _clear_inputs(store, RemovalIndex(unfinished))
        _clear_records(store, records, {photo_id for removal in unfinished for photo_id in removal.photos})
        remove_pairs(store, list_pair_ids(list_calls_for_photos(records, removed_ids)) | real_pair_ids)
        collect_garbage(store, unattributed_files | set(map(get_photo_path, removed_ids)))
        PhotoFiles(store).delete_photos(unattributed_files)
    _delete_files(store, records, removed_ids)
    sweep_cache(store, records)
    records.removals.write(*(removal.model_copy(update={"finished": True}) for removal in unfinished))


def remove_pairs(store: Store, pair_ids: set[str]) -> None:
    """Remove the pairs from every index. Their images stay until `collect_garbage`."""
    restore_manifests(store)
    redact_versions(store, pair_ids)
    redact_unpublished_pairs(store, pair_ids)


def sweep_cache(store: Store, records: Records | None = None) -> None:
    """Delete removed data from the local cache, once per set of removals. The writer lock is not required."""
    removals = (records.removals if records else open_removals(store)).list_all()
    marker_path = store.cache_directory / f"swept-{compute_stable_hash(sorted(removal.id for removal in removals))}"
    if removals and not marker_path.exists():
        shutil.rmtree(store.work_directory / SHEETS_DIRECTORY, ignore_errors=True)
        write_dry_run_inputs(store, _exclude_inputs(read_dry_run_inputs(store), RemovalIndex(removals)))
        _clear_cache(store.cache_directory, {photo.id for photo in (records or Records(store)).photos.list_all()})
        marker_path.parent.mkdir(parents=True, exist_ok=True)
        marker_path.touch()


def _clear_records(store: Store, records: Records, removed_ids: set[str]) -> None:
    """Calls are kept, with only their hashes and prices, because they count against the budget."""
    people_ids = {call.job.person for call in list_calls_for_photos(records, removed_ids)} | removed_ids
    judge_calls = [
        call for call in records.calls.list_all() if call.purpose == "judge" and call.job.person in people_ids
    ]
    records.calls.write(*(replace(call, outcome="unknown") for call in judge_calls))
    for call in judge_calls:
        store.delete(get_reply_path(call))
    removed_calls = list_calls_for_photos(records, removed_ids)
    records.calls.write(*(replace(call, reason=FORGOTTEN) for call in removed_calls))
    records.calls.retain(lambda _: True)  # drop superseded records: a refusal's reason may describe the image
    pair_ids = list_pair_ids(removed_calls)
    records.decisions.retain(lambda decision: decision.pair_id not in pair_ids)
    records.matches.retain(lambda match: not {match.person, match.scene} & removed_ids)
    records.photos.retain(lambda photo: photo.id not in removed_ids)


def _list_unattributed_images(store: Store, records: Records, removal_index: RemovalIndex) -> set[str]:
    """Return the stored images that nothing attributes to an input. They may show the person."""
    inputs = InputIndex(store).list_records()
    attributed_ids = records.list_image_ids(removal_index.photo_ids)
    attributed_ids |= {record.metadata.id for record in inputs if record.metadata}
    attributed_ids |= {photo_id for call in records.calls.list_all() for photo_id in (call.job.person, call.job.scene)}
    return PhotoFiles(store).list_names() - set(map(get_photo_path, attributed_ids))


def _clear_inputs(store: Store, removal_index: RemovalIndex) -> None:
    index = InputIndex(store)
    kept_keys = {record.key for record in _exclude_inputs(index.list_records(), removal_index)}
    index.filter_journal(lambda record: record.key in kept_keys)
    kept_locations = {location_key for location_key, _ in kept_keys}
    open_outcomes(store).retain(lambda outcome: outcome.location_key in kept_locations)


def _exclude_inputs(inputs: list[InputRecord], removal_index: RemovalIndex) -> list[InputRecord]:
    """Return `inputs` without the forgotten ones, and without failed reads of their locations."""
    locations = {record.location_key for record in inputs if removal_index.has_input(record)}
    return [
        record
        for record in inputs
        if not removal_index.has_input(record) and (record.metadata or record.location_key not in locations)
    ]


def _delete_files(store: Store, records: Records, photo_ids: set[str]) -> None:
    names = {
        name
        for call in list_calls_for_photos(records, photo_ids)
        for name in (get_reply_path(call), get_composite_path(call))
    }
    PhotoFiles(store).delete_photos(set(map(get_photo_path, photo_ids)))
    directories = REPLIES_DIRECTORY, COMPOSITES_DIRECTORY
    stored_names = {name for directory in directories for name in store.list_files(directory)}
    for name in names & stored_names:
        store.delete(name)


def _clear_cache(directory: Path, kept_ids: set[str]) -> None:
    """Delete each entry that is not provably of a photo in `kept_ids`: crops, composites and copies have own hashes."""
    for entry in directory.glob("*/*"):
        if _read_subject_ids(entry) <= kept_ids:
            continue
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()


def _read_subject_ids(entry: Path) -> set[str]:
    """Return the photo ids in the cached metadata under `entry`, or the name of `entry` if there is none."""
    cached = [decode_line(path.read_bytes(), ImageMetadata) for path in entry.glob("glance-*")]
    return {metadata.id if metadata else entry.name for metadata in cached} or {entry.name}
