"""Screens candidates, drops the duplicates among them, and stores the pixels of the rest."""

from collections.abc import Sequence
from copy import replace

from ...schemas.allocation import pause_garbage_collection
from ...schemas.errors import InvalidInputError
from ...schemas.reasons import SkipCode
from ...schemas.records import ImageMetadata, Photo, Role
from ...schemas.results import SkippedInput
from ...vision.blas_threads import use_one_blas_thread
from ...vision.perceptual_hashes import NearDuplicateIndex
from ..execution.analysis import PhotoAnalysis, analyze_photos
from ..execution.context import StageContext
from ..generators import Generator
from ..ingest.candidates import Candidate, Outcome, log_skipped
from ..ingest.rights import NO_CONSENT, check_rights, find_rights_error
from .checks import ScreeningResult, check_dimensions, screen_image
from .content import RESTRICTING_CODES, REVISION

STAGE = "Screening"
ADMIT_STAGE = "Storing"
MODEL_ROLES = ("people", "masks", "keypoints", "content")


def run_screen(candidates: Sequence[Candidate], role: Role, context: StageContext) -> list[Outcome]:
    """Return one outcome for each candidate, in order. Results are saved in the cache.

    A stored photo that is now barred passes, so that `split` records the cause and restricts its pairs. So does any
    photo without consent, so that `run_deduplicate` finds its copies.
    """
    limits = context.settings.screening
    outcomes: list[Outcome] = list(candidates)
    pending_indices = []
    for index, candidate in enumerate(candidates):
        try:
            check_rights(candidate.input, limits)
            check_dimensions(candidate.metadata.size, limits)
            pending_indices.append(index)
        except InvalidInputError as error:
            is_stored_licence = error.code == SkipCode.LICENCE and _is_stored(candidate, role, context)
            if error.code != SkipCode.CONSENT and not is_stored_licence:
                outcomes[index] = candidate.skip(error.code, str(error))
    if len(pending_indices) < len(candidates):
        context.executor.progress(STAGE, len(candidates) - len(pending_indices), 0)
    recipe = ["screening-result", role, REVISION, limits.model_dump(exclude={"licences", "allow_no_derivatives"})]
    analysis = PhotoAnalysis(screen_image, ScreeningResult, recipe, MODEL_ROLES, [role, limits])
    results = analyze_photos(STAGE, analysis, [candidates[index].metadata.id for index in pending_indices], context)
    for index in pending_indices:
        candidate = candidates[index]
        result = results[candidate.metadata.id]
        if result.code and not (result.code in RESTRICTING_CODES and _is_stored(candidate, role, context)):
            reason = str(result) if isinstance(result, InvalidInputError) else result.reason
            outcomes[index] = candidate.skip(result.code, reason)
    for candidate, outcome in zip(candidates, outcomes, strict=True):
        if isinstance(outcome, SkippedInput):
            context.photos.discard_pixels(candidate.metadata.id)
    return log_skipped(outcomes)


@pause_garbage_collection()
def run_deduplicate(
    new: Sequence[Candidate], known: dict[str, Candidate], role: Role, context: StageContext
) -> list[Outcome]:
    """Keep the largest copy of each photo. A copy of a stored photo takes its id, so it is not paid for again.

    A copy without consent bars the others, and is kept only if the store has the photo. `known` has the unchanged
    inputs by photo id. Return an outcome for each of `new`, and for each of `known` that one of them copies.
    """

    def get_stored(photo_id: str) -> Photo | None:
        return context.records.photos.get((role, photo_id))

    photos = context.records.photos.list_all() if not all(get_stored(item.metadata.id) for item in new) else []
    with use_one_blas_thread():
        index = NearDuplicateIndex[ImageMetadata]([(photo.thumbnail, photo) for photo in photos if photo.role == role])

    def find_original(metadata: ImageMetadata) -> ImageMetadata | None:
        return get_stored(metadata.id) or index.find_duplicate(metadata.thumbnail)

    originals = filter(None, (find_original(candidate.metadata) for candidate in new if known))
    candidates = [*new, *map(known.__getitem__, known.keys() & {original.id for original in originals})]

    def get_priority(candidate: Candidate) -> tuple[bool | int | str, ...]:
        is_barred = candidate.input.has_consent is False
        if not is_barred and get_stored(candidate.metadata.id):  # it competes only with files of the same pixels
            return True, False, candidate.input.name
        width, height = candidate.metadata.size
        return (
            not is_barred,
            not get_stored(candidate.metadata.id),
            -width * height,
            candidate.metadata.id,
            candidate.input.name,
        )

    kept: dict[str, Candidate] = {}
    skipped: list[SkippedInput] = []
    for candidate in sorted(candidates, key=get_priority):
        original = find_original(candidate.metadata)
        if original is None:
            original = candidate.metadata
            index.add(original.thumbnail, original)
        is_original = candidate.metadata is original
        first = kept.setdefault(original.id, candidate if is_original else replace(candidate, metadata=original))
        if first.input.has_consent is False and (first.input is not candidate.input or not get_stored(original.id)):
            reason = (
                NO_CONSENT if candidate.input.has_consent is False else f"a copy of {first.input.name}: {NO_CONSENT}"
            )
            skipped.append(candidate.skip(SkipCode.CONSENT, reason))
            context.photos.discard_pixels(candidate.metadata.id)
        elif first.input is not candidate.input:
            reason = f"duplicate of {first.input.name}"
            skipped.append(candidate.skip(SkipCode.DUPLICATE, reason))
    usable = [first for photo_id, first in kept.items() if first.input.has_consent is not False or get_stored(photo_id)]
    return log_skipped([*usable, *skipped])


def run_admit(
    candidates: Sequence[Candidate], role: Role, generator: Generator | None, context: StageContext
) -> list[Outcome]:
    """Store the pixels of the candidates that `generator` can use, unless this is a dry run."""

    def admit(candidate: Candidate) -> Outcome:
        if find_rights_error(candidate.input.has_consent, candidate.provenance.licence, context.settings.screening):
            return candidate  # it is stored, and `split` restricts it
        try:
            photo = context.photos.open_photo(candidate.metadata.id)
            if generator and role == "person" and (reason := generator.check_photo(photo)):
                raise InvalidInputError(SkipCode.GENERATOR, reason)
            if not context.dry_run:
                context.photos.store_pixels(candidate.metadata.id)
        except InvalidInputError as error:
            return candidate.skip(error.code, str(error))
        return candidate

    return log_skipped(context.executor.map(ADMIT_STAGE, admit, candidates))


def _is_stored(candidate: Candidate, role: Role, context: StageContext) -> bool:
    return context.records.photos.get((role, candidate.metadata.id)) is not None
