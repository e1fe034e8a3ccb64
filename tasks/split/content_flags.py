"""Keeps the content flags in the photos' records current, so that they restrict pairs without any inference."""

from dataclasses import replace

from ...schemas.reasons import SkipCode
from ...schemas.records import Photo
from ..execution.analysis import PhotoAnalysis, analyze_photos
from ..execution.context import StageContext
from ..execution.executor import raise_if_invalid
from ..screen.content import RESTRICTING_CODES, REVISION, UNSAFE_CODES, list_content_flags

STAGE = "Classifying content"


def update_content_flags(photos: list[Photo], context: StageContext) -> list[Photo]:
    """Return `photos`, classified if an earlier release or another model last saw them. New ones are cached."""
    models = context.photos.models
    if not models.has_role("content"):
        return photos
    version = f"{models.versions['content']}, revision {REVISION}"
    stale = [photo for photo in photos if photo.content_version != version]
    context.executor.start_stage(STAGE, len(stale))
    updated = {}
    for role in ("person", "scene"):
        recipe = ["content-flags", role, REVISION]
        arguments = role, RESTRICTING_CODES
        analysis = PhotoAnalysis(list_content_flags, list[SkipCode], recipe, ["content", "people"], arguments)
        role_photos = [photo for photo in stale if photo.role == role]
        results = analyze_photos(STAGE, analysis, [photo.id for photo in role_photos], context)
        for photo in role_photos:
            flags = [code for code in raise_if_invalid(results[photo.id]) if code in UNSAFE_CODES or not photo.clip_id]
            updated[role, photo.id] = replace(photo, content_version=version, content_flags=flags)
    return [photo if photo.content_version == version else updated[photo.role, photo.id] for photo in photos]
