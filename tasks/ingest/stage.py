"""The `ingest` stage: decodes each input once, and caches its pixels and metadata."""

from collections.abc import Sequence
from contextlib import closing
from copy import replace
from functools import lru_cache

from ...schemas.errors import InvalidInputError
from ...schemas.hashing import compute_stable_hash, hash_person_id
from ...schemas.reasons import FORGOTTEN, SkipCode
from ...schemas.records import ImageMetadata, InputRecord, Photo, Role
from ...schemas.results import SkippedInput
from ...schemas.vision import Pixels
from ...storage.records import Records
from ...storage.store import Store
from ...vision.borders import trim_borders
from ...vision.perceptual_hashes import NearDuplicateIndex
from ..execution.context import StageContext
from ..forget.photo_search import make_image_metadata
from ..forget.removals import RemovalIndex
from .candidates import Candidate, Outcome, log_skipped, skip_input
from .input_index import InputIndex, compute_location_key
from .inputs import Input
from .origins import redact_url
from .reading import ImageReader, make_read_error
from .rights import find_rights_error

STAGE = "Reading"


def run_ingest(inputs: Sequence[Input], role: Role, removals: RemovalIndex, context: StageContext) -> list[Outcome]:
    """Return one outcome for each input, in order."""

    def ingest(item: Input) -> Outcome:
        try:
            candidate = Candidate(item, _read_metadata(item, role, reader, removals, context))
        except InvalidInputError as error:
            photo = _find_stored_photo(item, role, context)
            if photo and (barred_item := _find_barred_input(item, error, context)):
                return Candidate(barred_item, photo)
            return skip_input(item, error, photo.id if photo else None)
        context.photos.inputs[candidate.metadata.id] = item
        return candidate

    with closing(ImageReader(context.settings, is_for_dataset=True)) as reader:
        return log_skipped(context.executor.map(STAGE, ingest, inputs, context.settings.ingest.connections))


def record_inputs(inputs: Sequence[Input], outcomes: Sequence[Outcome], context: StageContext) -> None:
    """Record what each location held, readable or not, so that `forget` can select it."""
    records = []
    for item, outcome in zip(inputs, outcomes, strict=True):
        if isinstance(outcome, SkippedInput) and outcome.code == SkipCode.FORGOTTEN:
            continue
        candidate = outcome if isinstance(outcome, Candidate) else None
        record = InputRecord(
            location_key=compute_location_key(item.location),
            origin=candidate.provenance.origin if candidate else redact_url(item.provenance.origin),
            person_keys=[hash_person_id(item.person_id)] if item.person_id else [],
            metadata=candidate.metadata if candidate else None,
        )
        records.append(record)
    if records:
        InputIndex(context.store).add_records(records, is_dry_run=context.dry_run)


def _find_barred_input(item: Input, error: InvalidInputError, context: StageContext) -> Input | None:
    """Return `item` if it is now barred, so that its stored photo is restricted although its file may be deleted."""
    if error.code == SkipCode.OPT_OUT:
        item = replace(item, provenance=replace(item.provenance, licence="no AI training"))
    return item if find_rights_error(item.has_consent, item.provenance.licence, context.settings.screening) else None


def _find_stored_photo(item: Input, role: Role, context: StageContext) -> Photo | None:
    """Return the photo that the location of `item` held when it was last readable."""
    metadata = _index_locations(context.records, context.store).get(compute_location_key(item.location))
    if metadata is None:
        return None
    photo = context.records.photos.get((role, metadata.id))
    return photo or _index_stored_photos(context.records, role).find_duplicate(metadata.thumbnail)


@lru_cache(1)
def _index_locations(_records: Records, store: Store) -> dict[str, ImageMetadata]:
    """`_records` limits the cached result to one write transaction."""
    return {record.location_key: record.metadata for record in InputIndex(store).list_records() if record.metadata}


@lru_cache(1)
def _index_stored_photos(records: Records, role: Role) -> NearDuplicateIndex[Photo]:
    return NearDuplicateIndex([(photo.thumbnail, photo) for photo in records.photos.list_all() if photo.role == role])


def _read_metadata(
    item: Input, role: Role, reader: ImageReader, removals: RemovalIndex, context: StageContext
) -> ImageMetadata:
    limits = context.settings.ingest
    forgotten_error = InvalidInputError(SkipCode.FORGOTTEN, FORGOTTEN)
    if removals.has_person(item.person_id) or removals.has_location(item):
        raise forgotten_error

    may_trim = not item.mask and not item.clean_plate  # they have the size of the whole photo

    def is_new(metadata: ImageMetadata) -> bool:
        return context.records.photos.get((role, metadata.id)) is None

    def describe_pixels(pixels: Pixels) -> ImageMetadata:
        metadata = make_image_metadata(pixels)
        if is_new(metadata) and (removals.has_photo(metadata.thumbnail) or removals.has_cropped_photo(pixels)):
            raise forgotten_error  # before anything of it is cached
        return metadata

    def decode_input() -> ImageMetadata:
        pixels = reader.read_pixels(item, limits.max_side)
        metadata = describe_pixels(pixels)
        trimmed = trim_borders(pixels) if may_trim and is_new(metadata) else pixels
        # Earlier releases stored photos with their borders, and a new id would be paid for again.
        if trimmed is not pixels and not _index_stored_photos(context.records, role).find_duplicate(metadata.thumbnail):
            pixels = trimmed
            metadata = describe_pixels(pixels)
        context.photos.cache_pixels(metadata.id, pixels)
        return metadata

    try:
        stamp = compute_stable_hash(item.location.get_cache_key())
    except (OSError, ValueError) as error:
        raise make_read_error(error) from None
    recipe = ["glance", limits.max_side, limits.max_megapixels, limits.max_megabytes]  # existing caches use this key
    if not may_trim:
        recipe.append("untrimmed")
    metadata = context.photos.cache.get_value(stamp, recipe, ImageMetadata, decode_input)
    if is_new(metadata) and removals.has_photo(metadata.thumbnail):
        raise forgotten_error  # it was cached before the removal
    return metadata
