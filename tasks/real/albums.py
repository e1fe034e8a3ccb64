"""The `albums` stage: pairs the photos of one person_id that show the same outfit in different poses."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...schemas.errors import InvalidInputError
from ...schemas.person_ids import normalize_person_id
from ...schemas.plan import PairDraft
from ...schemas.records import Photo
from ...schemas.vision import Floats
from ...vision.alignment import register_images
from ...vision.analyzed_image import AnalyzedImage
from ...vision.operations import resize_mask
from ...vision.perceptual_hashes import compute_view_vectors
from ..execution.context import StageContext
from ..execution.executor import InferenceRequest, raise_if_invalid
from .background import copy_background, inpaint_remainder
from .donors import make_donor
from .drafts import SelectedPair, store_draft
from .overrides import load_overrides
from .views import Overrides, PersonDescriptor, View, measure_outfit_distance, measure_pose_change

STAGE = "Pairing album photos"
MAX_OUTFIT_DISTANCE = 10
MAX_SOURCES = 12
"""Of the photos with the nearest outfits, which are compared in pose."""
MAX_DONORS = 6
SURROUNDINGS_SIDE = 224
SAME_PLACE_COSINE = 0.5
"""Between the mean DINOv2 patch features outside the people."""


def list_albums(people: Sequence[Photo]) -> list[list[Photo]]:
    """Return each set of two or more photos with one person_id."""
    albums: dict[tuple[str, str], list[Photo]] = defaultdict(list)
    for photo in sorted(people, key=lambda photo: photo.id):
        if photo.person_id:
            albums[normalize_person_id(photo.person_id), photo.side].append(photo)
    return [album for album in albums.values() if len(album) > 1]


def run_albums(albums: Sequence[list[Photo]], context: StageContext) -> list[list[PairDraft]]:
    """Return the new pairs of each album. A photo is the target of at most one pair."""
    records = {record.target_photo: record for record in context.records.real_pairs.list_all()}

    def pair_album(album: list[Photo]) -> list[PairDraft]:
        photos = {photo.id: photo for photo in album}
        # A new mask or clean plate replaces the background of a recorded pair, which keeps its source and its id.
        sources = {
            photo.id: context.records.photos.get(("person", records[photo.id].source_photo))
            for photo in album
            if photo.id in records and records[photo.id].overrides_key != photo.overrides_key
        }
        if photos.keys() - records.keys():
            descriptors = _describe_photos(album, context)
            for target_id in sorted(descriptors.keys() - records.keys()):
                sources[target_id] = photos.get(_select_source(target_id, descriptors, context) or "")
        return [
            _make_draft(source, photos[target_id], album, context) for target_id, source in sources.items() if source
        ]

    return context.executor.map(STAGE, pair_album, albums)


def describe_subject(
    photo: AnalyzedImage, overrides: Overrides | None, overrides_key: str | None
) -> list[PersonDescriptor]:
    """Return one descriptor, or none for a rider, or for a group, in which the person_id does not say who is meant."""

    def describe() -> list[PersonDescriptor]:
        view = View(photo, photo.subjects, overrides or Overrides())
        return view.descriptors if len(photo.subjects) == 1 and not view.mounts and view.person_masks[0].any() else []

    return photo.cache.get_value(["descriptor", overrides_key], ["people", "masks"], list[PersonDescriptor], describe)


def erase_album_photo(*arguments: Any) -> SelectedPair:
    """`arguments` are the source, the target and the donors, then the target's `Overrides` or None."""
    source, target, *donors, overrides = arguments
    view = View(target, target.subjects, overrides or Overrides())
    donors = [
        make_donor(donor, View(donor, donor.subjects) if donor.subjects else None)
        for donor in donors
        if _is_same_view(donor, target)
    ]
    background = inpaint_remainder(copy_background(view, donors), view)
    return SelectedPair(0, 1, source.subjects, target.subjects, background, _is_same_place(source, target))


def _describe_photos(album: list[Photo], context: StageContext) -> dict[str, PersonDescriptor]:
    def make_request(photo: Photo) -> InferenceRequest:
        arguments = [load_overrides(photo, context.photos), photo.overrides_key]
        return InferenceRequest([context.photos.open_photo(photo.id)], arguments)

    def save_result(photo: Photo, result: list[PersonDescriptor] | InvalidInputError) -> list[tuple[str, Any]]:
        return [(photo.id, descriptor) for descriptor in raise_if_invalid(result)]

    batches = (context.executor.infer_batch(describe_subject, [photo], make_request, save_result) for photo in album)
    return dict(item for (items,) in batches for item in items)


def _select_source(target_id: str, descriptors: dict[str, PersonDescriptor], context: StageContext) -> str | None:
    target = descriptors[target_id]
    distances = {photo_id: measure_outfit_distance(source, target) for photo_id, source in descriptors.items()}
    for photo_id in sorted(distances.keys() - {target_id}, key=lambda key: (distances[key], key))[:MAX_SOURCES]:
        is_new_pose = measure_pose_change(descriptors[photo_id], target) >= context.settings.video.min_pose_change
        if is_new_pose and distances[photo_id] <= MAX_OUTFIT_DISTANCE:
            return photo_id
    return None


def _make_draft(source: Photo, target: Photo, album: list[Photo], context: StageContext) -> PairDraft:
    view = compute_view_vectors(target.thumbnail)[0]
    others = sorted(
        (photo for photo in album if photo != target),
        key=lambda photo: -compute_view_vectors(photo.thumbnail)[0] @ view,
    )
    images = [context.photos.open_photo(photo.id) for photo in (source, target, *others[:MAX_DONORS])]
    request = InferenceRequest(images, [load_overrides(target, context.photos)])
    (pair,) = context.executor.run_inference(erase_album_photo, [request])
    return store_draft(raise_if_invalid(pair), images[0].pixels, images[1].pixels, context.photos)


def _is_same_place(source: AnalyzedImage, target: AnalyzedImage) -> bool:
    """Local features find the same view, and semantic ones the same place from another side."""
    return (
        _is_same_view(source, target)
        or float(_embed_surroundings(source) @ _embed_surroundings(target)) > SAME_PLACE_COSINE
    )


def _is_same_view(photo: AnalyzedImage, target: AnalyzedImage) -> bool:
    return register_images(photo.pixels, target.pixels, photo.get_label_map(photo.subjects) > 0) is not None


def _embed_surroundings(photo: AnalyzedImage) -> Floats:
    features = photo.get_patch_features(SURROUNDINGS_SIDE)
    weights = 1 - resize_mask(photo.get_label_map(photo.subjects) > 0, (features.shape[1], features.shape[0]))
    embedding = np.tensordot(weights**4, features, 2)
    return embedding / max(float(np.linalg.norm(embedding)), 1e-6)
