"""Admits the sources and backgrounds of imported rows, and records their outputs as composites."""

from collections.abc import Sequence
from contextlib import closing
from copy import replace
from datetime import UTC, datetime
from typing import NamedTuple

from ...schemas.errors import InvalidInputError
from ...schemas.hashing import compute_sha256
from ...schemas.reasons import SkipCode
from ...schemas.records import Call, Job, Match, Photo, Role
from ...schemas.results import SkippedInput
from ...schemas.settings import ScreeningSettings
from ...schemas.vision import get_size
from ...storage.png import encode_png
from ...storage.records import get_composite_path
from ...vision.analyzed_image import AnalyzedImage
from ...vision.operations import compute_content_id
from ..execution.analysis import PhotoAnalysis, analyze_photos
from ..execution.context import StageContext
from ..ingest.candidates import Candidate, Outcome, log_skipped, skip_input
from ..ingest.reading import ImageReader
from ..ingest.rights import check_rights
from ..screen.checks import ScreeningResult, check_dimensions
from ..screen.content import REVISION, check_content
from .triplets import TripletRow

SCREEN_STAGE = "Screening"
STAGE = "Importing"


class AdmittedRow(NamedTuple):
    row: TripletRow
    person: Photo
    scene: Photo


def run_import_screen(candidates: Sequence[Candidate], role: Role, context: StageContext) -> list[Outcome]:
    """Screen for rights, size and content only. The other screens save paid calls, and these composites exist."""
    limits = context.settings.screening
    recipe = ["import-screening", role, REVISION, limits.model_dump(mode="json")]
    analysis = PhotoAnalysis(screen_content, ScreeningResult, recipe, ["people", "content"], [role, limits])
    results = analyze_photos(SCREEN_STAGE, analysis, [candidate.metadata.id for candidate in candidates], context)

    def admit(candidate: Candidate) -> Outcome:
        photo_id = candidate.metadata.id
        if context.records.photos.get((role, photo_id)):  # `split` restricts the pairs of a stored photo
            return candidate
        try:
            check_rights(candidate.input, limits)
            check_dimensions(candidate.metadata.size, limits)
            result = results[photo_id]
            if result.code:
                raise result if isinstance(result, InvalidInputError) else InvalidInputError(result.code, result.reason)
            context.photos.store_pixels(photo_id)
        except InvalidInputError as error:
            context.photos.discard_pixels(photo_id)
            return skip_input(candidate.input, error)
        return candidate

    return list(map(admit, candidates))


def screen_content(image: AnalyzedImage, role: Role, limits: ScreeningSettings) -> ScreeningResult:
    _ = image.pixels  # a read error is no result to cache
    try:
        check_content(image, role, limits)
    except InvalidInputError as error:
        return ScreeningResult(code=error.code, reason=str(error))
    return ScreeningResult()


def merge_candidates(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return one candidate for each photo. Each field takes its first value, and any refused consent counts."""
    merged: dict[str, Candidate] = {}
    for candidate in candidates:
        first, other = merged.get(candidate.metadata.id, candidate).input, candidate.input
        missing = {
            name: getattr(other.provenance, name)
            for name in ("licence", "credit")
            if getattr(first.provenance, name) is None
        }
        item = replace(
            first,
            provenance=replace(first.provenance, **missing),
            person_id=first.person_id or other.person_id,
            has_consent=min({first.has_consent, other.has_consent} & {False, True}, key=bool, default=None),
        )
        merged[candidate.metadata.id] = replace(candidate, input=item)
    return list(merged.values())


def run_import(rows: Sequence[AdmittedRow], context: StageContext) -> list[Call | SkippedInput]:
    """Return the call of each row. Its id comes from the three images, so importing a row again changes nothing."""
    records = context.records

    def import_row(admitted: AdmittedRow) -> Call | SkippedInput:
        row, person, scene = admitted
        try:
            pixels = reader.read_pixels(row.output, context.settings.ingest.max_side)
            check_dimensions(get_size(pixels), context.settings.screening)
        except InvalidInputError as error:
            return SkippedInput(input=row.name, code=error.code, reason=f"output {row.output.name}: {error}")
        if person.side != scene.side:
            reason = f"would link the splits: its source is in {person.side} and its background in {scene.side}"
            return SkippedInput(input=row.name, code=SkipCode.SPLIT, reason=reason)
        seed = int(compute_content_id(pixels)[:8], 16) // 2  # distinguishes several outputs for the same inputs
        if call := imported.get((person.id, scene.id, seed)):
            return call
        job = Job(person=person.id, scene=scene.id, generator=row.generator, model=row.model, seed=seed, attempt=1)
        png = encode_png(pixels)
        # As for a paid call, a composite's file must not exist without its call, nor a settled call without its file.
        call = Call(id=job.key, job=job, frame=scene.size, sent=datetime.now(UTC), usd=0, outcome="unbilled")
        settled = replace(call, outcome="composite", sha256=compute_sha256(png))
        if imported.setdefault((person.id, scene.id, seed), settled) is settled:
            records.matches.write(Match(person=person.id, seed=seed, slot=-1, scene=scene.id))
            records.calls.write(call)
            context.store.write_bytes(get_composite_path(call), png)
            records.calls.write(settled)
        return settled

    imported = {
        (call.job.person, call.job.scene, call.job.seed): call
        for call in records.calls.list_all()
        if call.job.is_imported and call.outcome == "composite"
    }
    with closing(ImageReader(context.settings, is_for_dataset=True)) as reader:
        return log_skipped(context.executor.map(STAGE, import_row, rows))
