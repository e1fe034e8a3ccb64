"""Turns each clip into frames for the split and drafts of pairs. A clip whose pairs are recorded is not decoded."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import cache
from typing import IO, TYPE_CHECKING, NamedTuple

from ...schemas.errors import InvalidInputError
from ...schemas.hashing import compute_file_id, compute_stable_hash, hash_person_id
from ...schemas.plan import PairDraft
from ...schemas.reasons import FORGOTTEN, SkipCode
from ...schemas.records import ImageMetadata, InputRecord, RealPair, Record
from ...schemas.results import SkippedInput
from ...schemas.settings import ScreeningSettings
from ...schemas.vision import Pixels, get_size
from ...vision.analyzed_image import AnalyzedImage
from .. import gates
from ..execution.context import StageContext
from ..execution.executor import InferenceRequest, raise_if_invalid
from ..forget.removals import RemovalIndex
from ..ingest.candidates import Candidate, log_skipped, skip_input
from ..ingest.input_index import InputIndex, compute_location_key
from ..ingest.inputs import Input
from ..ingest.origins import redact_url
from ..ingest.reading import ImageReader, make_read_error
from ..ingest.rights import check_rights
from ..real.drafts import SelectedPair, store_draft
from ..screen.checks import check_dimensions
from ..screen.content import find_content_error
from .selection import FAILURES, SegmentRequest, select_segment_pairs
from .shots import MIN_SEGMENT_SECONDS, plan_segments

if TYPE_CHECKING:
    from .decode import VideoDecoder

STAGE = "Tracking"
REVISION = 4
"""Increment when the selection changes, so that clips that gave no pair are tried again."""
MIN_CHILD_FRACTION = 1 / 3

type FileOpener = Callable[[], IO[bytes]]
"""Opens or downloads a clip on its first call."""


class TrackedClip(NamedTuple):
    input: Input
    id: str
    frames: list[Candidate]
    """Of its recorded pairs and of `drafts`."""
    drafts: list[PairDraft]


class TrackingResult(Record):
    drafts: list[PairDraft]
    code: SkipCode | None = None
    reason: str = ""


def run_track(
    inputs: Sequence[Input], removals: RemovalIndex, context: StageContext
) -> list[TrackedClip | SkippedInput]:
    """Return one outcome for each input, in order. A dry run reads only a clip's header."""
    records_by_clip: dict[str | None, list[RealPair]] = defaultdict(list)
    for record in context.records.real_pairs.list_all():
        if photos := context.records.get_real_inputs(record):
            records_by_clip[photos["scene"].clip_id].append(record)
    clip_ids: dict[Input, str] = {}

    def track(item: Input) -> TrackedClip | SkippedInput:
        with ExitStack() as stack:

            @cache
            def open_file() -> IO[bytes]:
                return stack.enter_context(reader.open_file(item, context.settings.video.max_megabytes))

            try:
                if removals.has_person(item.person_id) or removals.has_location(item):
                    raise InvalidInputError(SkipCode.FORGOTTEN, FORGOTTEN)
                clip_id = _get_clip_id(item, open_file, context)
                if clip_id in removals.clip_ids:
                    raise InvalidInputError(SkipCode.FORGOTTEN, FORGOTTEN)
                clip_ids[item] = clip_id
                return _track_clip(item, clip_id, open_file, records_by_clip[clip_id], removals, context)
            except InvalidInputError as error:
                return skip_input(item, error)

    with closing(ImageReader(context.settings, is_for_dataset=True)) as reader:
        outcomes = context.executor.map(STAGE, track, inputs)
    _record_inputs(clip_ids, context)
    return log_skipped(outcomes)


def skip_duplicates(clips: Sequence[TrackedClip]) -> list[TrackedClip | SkippedInput]:
    """Keep the first input of each file."""
    first_clips = {clip.id: clip for clip in reversed(clips)}
    return [
        clip
        if clip is first_clips[clip.id]
        else SkippedInput(
            input=clip.input.name, code=SkipCode.DUPLICATE, reason=f"duplicate of {first_clips[clip.id].input.name}"
        )
        for clip in clips
    ]


def _get_clip_id(item: Input, open_file: FileOpener, context: StageContext) -> str:
    try:
        stamp = compute_stable_hash(item.location.get_cache_key())
    except (OSError, ValueError) as error:
        raise make_read_error(error) from None
    return context.photos.cache.get_value(stamp, ["clip-id"], str, lambda: compute_file_id(open_file()))


def _track_clip(
    item: Input,
    clip_id: str,
    open_file: FileOpener,
    records: list[RealPair],
    removals: RemovalIndex,
    context: StageContext,
) -> TrackedClip:
    settings = context.settings
    photo_ids = {photo_id for record in records for photo_id in (record.source_photo, record.target_photo)}
    photos = filter(None, (context.records.photos.get(("person", photo_id)) for photo_id in sorted(photo_ids)))
    frames = {photo.id: ImageMetadata(id=photo.id, size=photo.size, thumbnail=photo.thumbnail) for photo in photos}
    drafts: list[PairDraft] = []
    try:
        check_rights(item, settings.screening)
        if max((record.pair_limit or 0 for record in records), default=0) < settings.video.pairs_per_clip:
            drafts = _drop_forgotten(_get_drafts(clip_id, open_file, context), removals)
    except InvalidInputError:
        if not records:  # a recorded clip passes, so that its new licence or consent restricts its pairs
            raise
    target_ids = {record.target_photo for record in records}
    drafts = [draft for draft in drafts if draft.target.id not in target_ids]
    drafts = drafts[: max(settings.video.pairs_per_clip - len(records), 0)]
    frames |= {frame.id: frame for draft in drafts for frame in (draft.source, draft.target)}
    return TrackedClip(item, clip_id, [Candidate(item, frame, clip_id=clip_id) for frame in frames.values()], drafts)


def _drop_forgotten(drafts: list[PairDraft], removals: RemovalIndex) -> list[PairDraft]:
    """A clip in which most frames match removed ones is a copy. A single match may only be the same fixed camera."""
    frames = {frame.id: frame for draft in drafts for frame in (draft.source, draft.target)}
    removed_ids = {frame.id for frame in frames.values() if removals.has_photo(frame.thumbnail)}
    kept = [draft for draft in drafts if not draft.image_ids & removed_ids]
    if removed_ids and (2 * len(removed_ids) >= len(frames) or not kept):
        raise InvalidInputError(SkipCode.FORGOTTEN, FORGOTTEN)
    return kept


def _get_drafts(clip_id: str, open_file: FileOpener, context: StageContext) -> list[PairDraft]:
    """The result is cached, whether it is a skip or not, so that an interrupted build resumes after this clip."""
    settings = context.settings
    recipe = ["tracking", REVISION, gates.REVISION, settings.ingest.max_side]
    recipe += [section.model_dump(mode="json") for section in (settings.video, settings.screening, settings.gates)]
    recipe.append(context.photos.models.pair_versions)
    result = context.photos.cache.find_value(clip_id, recipe, TrackingResult)
    if result is None or not all(draft.image_ids <= context.photos.stored_ids for draft in result.drafts):
        from .decode import open_video  # PyAV is slow to import

        file = open_file()
        try:
            with open_video(file, settings.video) as decoder:
                if context.dry_run:
                    return []
                result = TrackingResult(drafts=_select_pairs(decoder, context))
        except InvalidInputError as error:
            result = TrackingResult(drafts=[], code=error.code, reason=str(error))
        context.photos.cache.put_value(clip_id, recipe, result)
    if result.code:
        raise InvalidInputError(result.code, result.reason)
    return result.drafts


def _select_pairs(decoder: VideoDecoder, context: StageContext) -> list[PairDraft]:
    """Hold the frames of one segment at a time, so that memory does not depend on the clip's length."""
    settings = context.settings
    pair_limit = settings.video.pairs_per_clip
    segments = plan_segments(decoder, pair_limit)
    if not segments:
        raise InvalidInputError(SkipCode.NO_POSE_CHANGE, f"too short: no shot lasts {MIN_SEGMENT_SECONDS} s")
    selected: list[tuple[SelectedPair, dict[int, Pixels]]] = []
    failures: list[SkipCode] = []
    content_flags: list[SkipCode | None] = []
    for index, segment in enumerate(segments):
        pair_count = math.ceil((pair_limit - len(selected)) / (len(segments) - index))
        if not pair_count:
            break
        frames: list[AnalyzedImage] = []
        for pixels in decoder.read_frames(segment.sample_times + segment.context_times, settings.ingest.max_side):
            check_dimensions(get_size(pixels), settings.screening)
            frames.append(AnalyzedImage.from_pixels(pixels, context.photos.models, context.photos.cache))
        request = SegmentRequest(
            len(segment.sample_times), pair_count, settings.video.min_pose_change, settings.screening, settings.gates
        )
        (result,) = context.executor.run_inference(select_segment_pairs, [InferenceRequest(frames, [request])])
        result = raise_if_invalid(result)
        failures.append(result.failure)
        content_flags += result.content_flags
        selected += [(pair, {number: frames[number].pixels for number in pair[:2]}) for pair in result.pairs]
    _check_content_flags(content_flags, bool(selected), settings.screening)
    if not selected:
        code = max(failures, key=list(FAILURES).index)
        raise InvalidInputError(code, FAILURES[code])
    return [
        store_draft(pair, pixels[pair.source_index], pixels[pair.target_index], context.photos)
        for pair, pixels in selected
    ]


def _check_content_flags(flags: list[SkipCode | None], has_pairs: bool, limits: ScreeningSettings) -> None:
    """Skip a clip for one explicit frame. `child` needs several, since the classifier errs on single frames."""
    child_count = flags.count(SkipCode.CHILD)
    is_child = child_count >= 2 and (child_count >= MIN_CHILD_FRACTION * len(flags) or not has_pairs)
    if error := find_content_error((flag for flag in flags if flag and (flag != SkipCode.CHILD or is_child)), limits):
        raise error


def _record_inputs(clip_ids: dict[Input, str], context: StageContext) -> None:
    """Record which clip each location held, so that `forget` can select it."""
    records = [
        InputRecord(
            location_key=compute_location_key(item.location),
            origin=redact_url(item.provenance.origin),
            person_keys=[hash_person_id(item.person_id)] if item.person_id else [],
            metadata=None,
            clip_id=clip_id,
        )
        for item, clip_id in sorted(clip_ids.items(), key=lambda entry: entry[0].name)
    ]
    InputIndex(context.store).add_records(records, is_dry_run=context.dry_run)
