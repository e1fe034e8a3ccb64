"""Assigns admitted candidates to train or test, and records them as photos."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from ...schemas.errors import InvalidInputError
from ...schemas.reasons import SkipCode
from ...schemas.records import Photo, Role
from ...schemas.results import SkippedInput
from ...schemas.text import format_count
from ...vision.analyzed_image import AnalyzedImage
from ..execution.analysis import PhotoAnalysis, analyze_photos
from ..execution.context import StageContext
from ..ingest.candidates import Candidate, log_skipped
from ..pairs.exclusions import find_photo_exclusions
from ..pairs.restrictions import find_photo_errors
from .assignment import assign_splits, merge_metadata
from .content_flags import update_content_flags
from .neighbours import select_neighbours
from .outfits import SAME_OUTFIT_COSINES, describe_outfit
from .vector_packs import VectorPacks

FACES_STAGE = "Comparing faces"
OUTFITS_STAGE = "Comparing outfits"

Key = tuple[Role, str]


def _embed_faces(photo: AnalyzedImage) -> list[list[float]]:
    return photo.get_face_embeddings(photo.subjects).tolist()


FACES = PhotoAnalysis(_embed_faces, list[list[float]], ["subject-faces"], ["people", "faces"])
OUTFITS = PhotoAnalysis(describe_outfit, list[float], ["outfit"], ["people", "masks"])


class SplitResult(NamedTuple):
    people: list[Photo]
    scenes: list[Photo]
    skipped: list[SkippedInput]
    restricted_ids: set[str]
    """Of all the store's photos, those that may not be used."""
    input_names: dict[str, str]
    """By photo id."""
    warnings: list[str]


def list_photos_to_compare(people: Sequence[Candidate], context: StageContext) -> list[str]:
    """If there is a face model and a new people photo, return the people photos whose faces are not yet packed."""
    if not context.photos.models.has_role("faces"):
        return []
    new_ids = {candidate.metadata.id for candidate in people if _is_new(candidate, "person", context)}
    if not new_ids:
        return []
    stored_ids = {photo.id for photo in context.records.photos.list_all() if photo.role == "person"}
    return VectorPacks(FACES_STAGE, FACES, context).list_missing_ids(stored_ids | new_ids)


def run_faces(photo_ids: Sequence[str], context: StageContext) -> list[str]:
    """Embed the faces for `run_split`. They identify people, so they are only cached."""
    return list(analyze_photos(FACES_STAGE, FACES, photo_ids, context))


def run_split(
    people: list[Candidate], scenes: list[Candidate], context: StageContext, ties: Sequence[tuple[str, str]] = ()
) -> SplitResult:
    """Each of `ties` is the id of a people photo and of a scene that must share a split."""
    journal = context.records.photos
    candidates: dict[Key, Candidate] = {("person", person.metadata.id): person for person in people}
    candidates |= {("scene", scene.metadata.id): scene for scene in scenes}
    stored_photos = journal.list_all()
    photos_by_key: dict[Key, Photo] = {(photo.role, photo.id): photo for photo in stored_photos}
    new: dict[Key, Candidate] = {}
    for key, candidate in candidates.items():
        if photo := photos_by_key.get(key):
            photos_by_key[key] = merge_metadata(photo, candidate)
        else:
            new[key] = candidate
    new_photos, skipped = _assign_new_photos(new, candidates, list(photos_by_key.values()), ties, context)
    photos_by_key |= {(photo.role, photo.id): photo for photo in new_photos}
    photos = list(filter(None, map(photos_by_key.get, candidates)))
    person_photos = [photo for photo in photos if photo.role == "person"]
    scene_photos = [photo for photo in photos if photo.role == "scene"]
    current_photos = update_content_flags(list(photos_by_key.values()), context)
    if not context.dry_run:
        versions = zip_longest(current_photos, stored_photos)
        journal.write(*(photo for photo, stored in versions if photo is not stored and photo != stored))

    input_names = {candidate.metadata.id: candidate.input.name for candidate in people + scenes}
    restrictions = find_photo_errors(current_photos, context.settings)
    for photo_id, gate in find_photo_exclusions(current_photos, context.records).items():
        restrictions[photo_id] = InvalidInputError(SkipCode.EXCLUDED, gate.reason)
    for photo in photos:
        if error := restrictions.get(photo.id):
            skipped.append(candidates[photo.role, photo.id].skip(error.code, str(error)))
    return SplitResult(
        people=[photo for photo in person_photos if photo.id not in restrictions],
        scenes=[photo for photo in scene_photos if photo.id not in restrictions],
        skipped=log_skipped(skipped),
        restricted_ids=set(restrictions),
        input_names=input_names,
        warnings=_list_warnings(person_photos, context),
    )


def _is_new(candidate: Candidate, role: Role, context: StageContext) -> bool:
    return context.records.photos.get((role, candidate.metadata.id)) is None


def _assign_new_photos(
    new: dict[Key, Candidate],
    candidates: dict[Key, Candidate],
    stored: list[Photo],
    ties: Sequence[tuple[str, str]],
    context: StageContext,
) -> tuple[list[Photo], list[SkippedInput]]:
    if not new:
        return [], []
    new_person_ids = {photo_id: item.input.person_id for (role, photo_id), item in new.items() if role == "person"}
    stored_person_ids = {photo.id: photo.person_id for photo in stored if photo.role == "person"}
    has_test_split = context.settings.test_fraction > 0 or any(photo.side == "test" for photo in stored)
    has_unnamed_person = not all(new_person_ids.values()) or not all(stored_person_ids.values())
    faces = None
    outfits = {}
    if new_person_ids and context.photos.models.has_role("faces"):
        packs = VectorPacks(FACES_STAGE, FACES, context)
        faces = packs.find_similar(list(new_person_ids), stored_person_ids, context.settings.same_face)
    elif new_person_ids and has_test_split and has_unnamed_person:
        packs = VectorPacks(OUTFITS_STAGE, OUTFITS, context)
        vectors = packs.find_similar(list(new_person_ids), stored_person_ids, min(SAME_OUTFIT_COSINES))
        outfits = {photo_id: rows[0] for photo_id, rows in vectors.items() if len(rows)}
    linked_ids = {*(faces or ()), *outfits, *(photo_id for tie in ties for photo_id in tie)}
    neighbours = select_neighbours(stored, list(new.values()), candidates.keys(), linked_ids)
    keys = [*(key for photo in neighbours if (key := (photo.role, photo.id)) in candidates), *new]
    people, scenes = ([candidates[key] for key in keys if key[0] == role] for role in ("person", "scene"))
    *photos, skipped = assign_splits(people, scenes, neighbours, context.settings, faces, ties, outfits)
    return [photo for photo in chain(*photos) if (photo.role, photo.id) in new], skipped


def _list_warnings(people: list[Photo], context: StageContext) -> list[str]:
    warnings = []
    count = sum(not photo.faces_compared and not photo.person_id for photo in people)
    if count and len(people) > 1 and 0 < context.settings.test_fraction < 1:
        warnings.append(
            f"Faces were not compared for {format_count(count, 'people photo')} with no person_id, so one person in "
            "other clothes or surroundings may be in both train and test. Add a person_id column, or set models.faces."
        )
    if not context.photos.models.has_role("content"):
        warnings.append("models.content is none, so nothing was screened for explicit content, children or junk.")
    return warnings
