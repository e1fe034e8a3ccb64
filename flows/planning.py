"""The free stages that precede the paths: ingest, screen, track, split and match."""

from collections.abc import Sequence

from ..schemas.errors import NoUsableInputError
from ..schemas.inspection import InputRole
from ..schemas.plan import Plan
from ..schemas.records import Match, Role
from ..schemas.results import SkippedInput
from ..tasks.execution.context import StageContext
from ..tasks.forget.new_photos import extend_removals
from ..tasks.forget.removals import RemovalIndex
from ..tasks.generate.requests import list_resolution_warnings
from ..tasks.generators import Generator
from ..tasks.ingest import stage as ingest_stage
from ..tasks.ingest.candidates import Candidate, Outcome
from ..tasks.ingest.inputs import Input
from ..tasks.ingest.known_inputs import KnownInputs
from ..tasks.inspection.outcomes import record_outcomes
from ..tasks.match import captions as caption_stage
from ..tasks.match import stage as match_stage
from ..tasks.real import overrides as overrides_stage
from ..tasks.screen import stage as screen_stage
from ..tasks.split import stage as split_stage
from ..tasks.track import stage as track_stage
from . import stage_tasks
from .orchestration import call_task, map_task
from .session import Sources

PLURALS = {"person": "people", "scene": "scenes"}
NOUNS = {"person": "people photo", "scene": "scene", "clip": "clip"}

type SkipsByRole = dict[InputRole, list[SkippedInput]]


def plan_build(sources: Sources, generator: Generator | None, context: StageContext) -> Plan:
    """Without `generator`, no match is made, and the scenes are only backdrops."""
    skipped: SkipsByRole = {}
    try:
        plan = _run_stages(sources, generator, skipped, context)
    except NoUsableInputError:
        _record_skips(sources, skipped, context)
        raise
    _record_skips(sources, skipped, context)
    for inputs in sources.inputs.values():
        inputs.clear()  # each takes 1 KB, and the caller holds `sources` until the build ends
    return plan


def _record_skips(sources: Sources, skipped: SkipsByRole, context: StageContext) -> None:
    if not context.dry_run:
        record_outcomes(context.store, sources.inputs, skipped)


def _run_stages(sources: Sources, generator: Generator | None, skipped: SkipsByRole, context: StageContext) -> Plan:
    """Add a role to `skipped` when its inputs are reached."""
    initial_photo_count = len(context.records.photos.list_all())
    skipped["person"] = []
    people = _admit_inputs(sources.inputs.get("person", []), "person", generator, skipped["person"], context)
    people, overrides = _read_overrides(people, skipped["person"], context)
    if generator and not people:
        raise NoUsableInputError(NOUNS["person"], skipped["person"])
    skipped["scene"] = []
    scenes = _admit_inputs(sources.inputs.get("scene", []), "scene", generator, skipped["scene"], context)
    if generator and not scenes:
        raise NoUsableInputError(NOUNS["scene"], skipped["scene"])
    skipped["clip"] = []
    clips = _track_clips(sources.inputs.get("clip", []), skipped["clip"], context)
    if not people and not clips:
        role = "clip" if "clip" in sources.inputs else "person"
        raise NoUsableInputError(NOUNS[role], skipped[role])

    split = split_photos(people + [frame for clip in clips for frame in clip.frames], scenes, context)
    usable_ids = {photo.id for photo in split.people}
    split = split._replace(
        people=overrides_stage.record_overrides(
            [photo for photo in split.people if not photo.clip_id], overrides, context
        )
    )
    caption_photos(context)
    matches, unmatched, match_warnings = _match_photos(split, generator, context) if generator else ([], [], [])

    early_skips = [skip for skips in skipped.values() for skip in sorted(skips, key=lambda skip: skip.input)]
    split_skips = {(skip.input, skip.code): skip for skip in split.skipped}  # once for all frames of a clip
    scene_names = {scene.input.name for scene in scenes} - {split.input_names[scene.id] for scene in split.scenes}
    clip_names = {clip.input.name for clip in clips}
    for skip in split_skips.values():
        role = "scene" if skip.input in scene_names else "clip" if skip.input in clip_names else "person"
        skipped[role].append(skip)
    skipped["person"] += unmatched
    return Plan(
        matches=matches,
        skipped=[*early_skips, *split_skips.values(), *unmatched],
        people=split.people,
        scenes=sorted(split.scenes, key=lambda scene: scene.id),
        clip_drafts=[
            [draft for draft in clip.drafts if {draft.source.id, draft.target.id} <= usable_ids]
            for clip in clips
            if context.dry_run or any(frame.metadata.id in usable_ids for frame in clip.frames)
        ],
        admitted_count=len(context.records.photos.list_all()) - initial_photo_count,
        input_counts={role: len(inputs) for role, inputs in sources.inputs.items()},
        source_names=sources.names,
        warnings=sources.warnings + split.warnings + match_warnings,
        clip_ids=tuple(clip.id for clip in clips),
    )


def split_photos(
    people: list[Candidate], scenes: list[Candidate], context: StageContext, ties: Sequence[tuple[str, str]] = ()
) -> split_stage.SplitResult:
    photo_ids = split_stage.list_photos_to_compare(people, context)
    map_task(stage_tasks.faces, split_stage.FACES_STAGE, photo_ids, context)
    return call_task(stage_tasks.split, people, scenes, context, ties)


def caption_photos(context: StageContext) -> None:
    map_task(stage_tasks.caption, caption_stage.STAGE, caption_stage.list_missing_captions(context), context)


def drop_skipped[T](outcomes: Sequence[T | SkippedInput], skipped: list[SkippedInput]) -> list[T]:
    """Append the skipped inputs among `outcomes` to `skipped`, and return the others."""
    skipped.extend(outcome for outcome in outcomes if isinstance(outcome, SkippedInput))
    return [outcome for outcome in outcomes if not isinstance(outcome, SkippedInput)]


def ingest_inputs(inputs: list[Input], role: Role, context: StageContext) -> list[Outcome]:
    removals = extend_removals(inputs, context)
    outcomes = map_task(stage_tasks.ingest, ingest_stage.STAGE, inputs, role, removals, context, label=PLURALS[role])
    ingest_stage.record_inputs(inputs, outcomes, context)
    return outcomes


def _admit_inputs(
    inputs: list[Input], role: Role, generator: Generator | None, skipped: list[SkippedInput], context: StageContext
) -> list[Candidate]:
    if not inputs:
        return []
    label = PLURALS[role]
    known = KnownInputs(inputs, role, generator, context)
    candidates = drop_skipped(ingest_inputs(known.new_inputs, role, context), skipped)
    screened = map_task(stage_tasks.screen, screen_stage.STAGE, candidates, role, context, label=label)
    skipped += known.skipped
    candidates = drop_skipped(screened, skipped)
    outcomes = call_task(stage_tasks.deduplicate, candidates, known.candidates, role, context, detail=label)
    known.remove_displaced(outcomes)
    new = [candidate for candidate in drop_skipped(outcomes, skipped) if known.is_new(candidate.input)]
    outcomes = map_task(stage_tasks.admit, screen_stage.ADMIT_STAGE, new, role, generator, context, label=label)
    admitted = drop_skipped(outcomes, skipped)
    known.save(admitted, [outcome for outcome in screened if isinstance(outcome, SkippedInput)])
    return [*known.candidates.values(), *admitted]


def _read_overrides(
    people: list[Candidate], skipped: list[SkippedInput], context: StageContext
) -> tuple[list[Candidate], dict[str, dict[str, str]]]:
    """Return `people` without those whose mask or clean plate is unusable, and the others' new fields by photo id."""
    annotated = [candidate for candidate in people if candidate.input.mask or candidate.input.clean_plate]
    if not annotated:
        return people, {}
    outcomes = map_task(stage_tasks.overrides, overrides_stage.STAGE, annotated, context)
    by_id = {candidate.metadata.id: outcome for candidate, outcome in zip(annotated, outcomes, strict=True)}
    skipped += (
        skip.model_copy(update={"photo_id": photo_id})
        for photo_id, skip in by_id.items()
        if isinstance(skip, SkippedInput)
    )
    usable = [candidate for candidate in people if not isinstance(by_id.get(candidate.metadata.id), SkippedInput)]
    return usable, {photo_id: fields for photo_id, fields in by_id.items() if isinstance(fields, dict)}


def _track_clips(
    inputs: list[Input], skipped: list[SkippedInput], context: StageContext
) -> list[track_stage.TrackedClip]:
    removals = RemovalIndex(context.records.removals.list_all())
    clips = drop_skipped(map_task(stage_tasks.track, track_stage.STAGE, inputs, removals, context), skipped)
    return drop_skipped(track_stage.skip_duplicates(clips), skipped)


def _match_photos(
    split: split_stage.SplitResult, generator: Generator, context: StageContext
) -> tuple[list[Match], list[SkippedInput], list[str]]:
    """Return the matches, the people photos that have none, and warnings."""
    slots = match_stage.list_slots(split, context)
    photo_ids = match_stage.list_photos_to_describe(split, slots, context)
    features = dict(map_task(stage_tasks.features, match_stage.STAGE, photo_ids, context))
    matches, unmatched = call_task(stage_tasks.match, split, slots, features, context)
    warnings = match_stage.list_suitability_warnings(matches, features, split.input_names)
    return matches, unmatched, warnings + list_resolution_warnings(split.scenes, generator)
