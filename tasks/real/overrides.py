"""The list columns `mask` and `clean_plate`, which replace a photo's segmentation and inpainting."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from copy import replace

from ...schemas.errors import InvalidInputError
from ...schemas.hashing import compute_stable_hash
from ...schemas.reasons import SkipCode
from ...schemas.records import Photo
from ...schemas.results import SkippedInput
from ...schemas.vision import Pixels, Size, get_size
from ...vision.operations import resize_image, to_grayscale
from ..execution.context import StageContext
from ..execution.photo_library import PhotoLibrary
from ..ingest.candidates import Candidate, log_skipped, skip_input
from ..ingest.inputs import Input
from ..ingest.reading import ImageReader, make_read_error
from .views import Overrides

STAGE = "Reading masks and clean plates"
MAX_ASPECT_ERROR = 0.01
MAX_MASK_FRACTION = 0.8


def run_overrides(candidates: Sequence[Candidate], context: StageContext) -> list[dict[str, str] | SkippedInput]:
    """Store each candidate's mask and clean plate. Return the fields of its `Photo` that name them, in order."""

    def store_overrides(candidate: Candidate) -> dict[str, str] | SkippedInput:
        fields = {}
        for column, item in (("mask", candidate.input.mask), ("clean_plate", candidate.input.clean_plate)):
            try:
                if item:
                    fields[f"{column}_image"] = _store_override(column, item, candidate, reader, context)
            except InvalidInputError as error:
                return skip_input(candidate.input, InvalidInputError(error.code, f"its {column} is unusable: {error}"))
        return fields

    with closing(ImageReader(context.settings)) as reader:
        return log_skipped(context.executor.map(STAGE, store_overrides, candidates))


def record_overrides(
    people: list[Photo], fields_by_id: Mapping[str, dict[str, str]], context: StageContext
) -> list[Photo]:
    """Return `people` with the results of `run_overrides`. An empty cell keeps the stored image."""
    if not fields_by_id:
        return people
    updated = [replace(photo, **fields_by_id[photo.id]) if photo.id in fields_by_id else photo for photo in people]
    if not context.dry_run:
        context.records.photos.write(*(new for old, new in zip(people, updated, strict=True) if new != old))
    return updated


def load_overrides(photo: Photo, photos: PhotoLibrary) -> Overrides | None:
    if photo.overrides_key is None:
        return None
    return Overrides(
        mask=photos.open_photo(photo.mask_image).pixels > 0 if photo.mask_image else None,
        clean_plate=photos.open_photo(photo.clean_plate_image).pixels if photo.clean_plate_image else None,
    )


def _store_override(column: str, item: Input, candidate: Candidate, reader: ImageReader, context: StageContext) -> str:
    def read_and_store() -> str:
        pixels = reader.read_pixels(item, context.settings.ingest.max_side)
        pixels = _fit_to_photo(pixels, candidate.metadata.size)
        pixels = _binarize_mask(pixels) if column == "mask" else pixels
        return "" if context.dry_run else context.photos.store_image(pixels)

    try:
        recipe = [column, compute_stable_hash(item.location.get_cache_key()), context.dry_run]
    except (OSError, ValueError) as error:
        raise make_read_error(error) from None
    image_id = context.photos.cache.get_value(candidate.metadata.id, recipe, str, read_and_store)
    return image_id if context.dry_run or image_id in context.photos.stored_ids else read_and_store()


def _fit_to_photo(pixels: Pixels, size: Size) -> Pixels:
    width, height = get_size(pixels)
    if abs(width / height * size[1] / size[0] - 1) > MAX_ASPECT_ERROR:
        reason = f"{width} x {height} does not have the aspect ratio of the photo, {size[0]} x {size[1]}"
        raise InvalidInputError(SkipCode.INVALID_IMAGE, reason)
    return resize_image(pixels, size)


def _binarize_mask(pixels: Pixels) -> Pixels:
    """Return (height, width) uint8 of 0 and 255. The threshold is relative, so that a mask of 0 and 1 is read too."""
    luma = to_grayscale(pixels)
    mask = luma > luma.max() // 2
    if not 0 < mask.mean() < MAX_MASK_FRACTION:
        reason = f"it covers {mask.mean():.0%} of the photo; the people must be white on black"
        raise InvalidInputError(SkipCode.INVALID_IMAGE, reason)
    return mask.astype("uint8") * 255
