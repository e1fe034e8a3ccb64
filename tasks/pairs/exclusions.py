"""Exclusions as they apply to photos and jobs, so that a build pays for nothing that is excluded."""

from collections.abc import Iterable

from ...schemas.exclusions import EXCLUSION_GATE, ExclusionKind
from ...schemas.pairs import GateResult
from ...schemas.records import Job, Photo
from ...storage.records import Records


def find_photo_exclusions(photos: Iterable[Photo], records: Records) -> dict[str, GateResult]:
    """Return a failed gate for each photo of an excluded person or scene, by photo id."""
    if not records.decisions.list_exclusions():
        return {}
    return {
        photo.id: GateResult(name=EXCLUSION_GATE, status="fail", score=None, reason=f"its {photo.role} is excluded")
        for photo in photos
        if records.decisions.find_excluded_kind({photo.role: photo.group})
    }


def find_job_exclusion(job: Job, records: Records) -> ExclusionKind | None:
    """Return which of the generator, person and scene of `job` is excluded."""
    photos = filter(None, (records.photos.get(("person", job.person)), records.photos.get(("scene", job.scene))))
    values: dict[ExclusionKind, str] = {photo.role: photo.group for photo in photos}
    return records.decisions.find_excluded_kind({"generator": job.generator, **values})
