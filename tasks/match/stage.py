"""Keeps the stored matches that still hold, and records new ones for the remaining slots."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from ...schemas.allocation import pause_garbage_collection
from ...schemas.reasons import SkipCode
from ...schemas.records import Match, Photo
from ...schemas.results import SkippedInput
from ...schemas.text import format_count
from ..execution.analysis import PhotoAnalysis, analyze_photos
from ..execution.context import StageContext
from ..execution.executor import raise_if_invalid
from ..ingest.candidates import log_skipped
from ..split.stage import SplitResult
from .assignment import assign_scenes, is_allowed_by_tags
from .features import SceneFeatures, compute_scene_features, compute_suitability

STAGE = "Matching"
FEATURES = PhotoAnalysis(compute_scene_features, SceneFeatures, ["scene-features"], ["people", "probes", "content"])
MIN_DESCRIBED_SCENES = 1000
SCENES_PER_SLOT = 50
WARNING_SUITABILITY = 0.15


class Slots(NamedTuple):
    """Each people photo has `scenes_per_person` slots."""

    filled: list[Match]
    empty: list[tuple[Photo, int]]


def list_slots(split: SplitResult, context: StageContext) -> Slots:
    """A stored match holds unless its scene is restricted, or it no longer fits the inputs and was not billed."""
    settings = context.settings
    scenes = {scene.id: scene for scene in split.scenes}

    @cache
    def list_billed_generators() -> dict[tuple[str, str], set[str]]:
        generators = defaultdict(set)
        for call in context.records.calls.list_all():
            if call.outcome != "unbilled":
                generators[call.job.person, call.job.scene].add(call.job.generator)
        return generators

    def is_kept(match: Match, person: Photo) -> bool:
        if match.scene in split.restricted_ids:
            return False
        scene = scenes.get(match.scene) or context.records.photos.get(("scene", match.scene))
        if scene and not is_allowed_by_tags(person, scene):  # another generator would pay for the mismatch again
            return settings.generator in list_billed_generators()[match.person, match.scene]
        return match.scene in scenes or bool(list_billed_generators()[match.person, match.scene])

    slots = Slots([], [])
    for person in split.people:
        for slot in range(settings.scenes_per_person):
            match = context.records.matches.get((person.id, settings.seed, slot))
            if match and is_kept(match, person):
                slots.filled.append(match)
            else:
                slots.empty.append((person, slot))
    return slots


@pause_garbage_collection()
def list_photos_to_describe(split: SplitResult, slots: Slots, context: StageContext) -> list[str]:
    """Return the people with an empty slot, and the least used scenes of each side and tag that they may get."""
    people = {person.id: person for person, _ in slots.empty}
    if not people:
        return []
    use_counts = Counter(match.scene for match in context.records.matches.list_all())
    scene_limit = max(MIN_DESCRIBED_SCENES, SCENES_PER_SLOT * len(slots.empty))
    remaining = {(person.side, tag): scene_limit for person in people.values() for tag in person.tags or [None]}
    scene_ids = set()
    for scene in sorted(split.scenes, key=lambda scene: (use_counts[scene.id], scene.id)):
        for tag in (None, *scene.tags):
            if remaining.get((scene.side, tag)):
                remaining[scene.side, tag] -= 1
                scene_ids.add(scene.id)
    return sorted(people.keys() | scene_ids)


def run_features(photo_ids: Sequence[str], context: StageContext) -> list[tuple[str, SceneFeatures]]:
    results = analyze_photos(STAGE, FEATURES, photo_ids, context)
    return [(photo_id, raise_if_invalid(results[photo_id])) for photo_id in photo_ids]


def run_match(
    split: SplitResult, slots: Slots, features: Mapping[str, SceneFeatures], context: StageContext
) -> tuple[list[Match], list[SkippedInput]]:
    """Return the matches of `split.people`, and the people photos that have none."""
    stored = context.records.matches
    new_matches = []
    if slots.empty:
        seed = context.settings.seed
        scenes = [scene for scene in split.scenes if scene.id in features]
        new_matches = assign_scenes(slots.empty, scenes, stored.list_all(), features.__getitem__, seed)
    if not context.dry_run:
        stored.write(*new_matches)
    matches = slots.filled + new_matches
    matched_ids = {match.person for match in matches}
    skipped = [_skip_photo(photo, split.input_names[photo.id]) for photo in split.people if photo.id not in matched_ids]
    return matches, log_skipped(skipped)


def list_suitability_warnings(
    matches: list[Match], features: Mapping[str, SceneFeatures], input_names: Mapping[str, str]
) -> list[str]:
    """Return a warning if a match between photos in `features` puts people in a place that does not suit them."""
    unsuitable = [
        match
        for match in matches
        if match.person in features and match.scene in features
        if compute_suitability(features[match.person], features[match.scene]) < WARNING_SUITABILITY
    ]
    if not unsuitable:
        return []
    example = f"{input_names[unsuitable[0].person]} in {input_names[unsuitable[0].scene]}"
    count = format_count(len(unsuitable), "match", "matches")
    return [f"The scene does not suit the outfit or activity in {count}, such as {example}. Add scenes, or use tags."]


def _skip_photo(photo: Photo, name: str) -> SkippedInput:
    if photo.tags:
        reason = f"no usable scene in its split ({photo.side}) shares one of its tags: {', '.join(photo.tags)}"
        return SkippedInput(input=name, code=SkipCode.NO_SHARED_TAG, reason=reason, photo_id=photo.id)
    reason = f"no usable scene is in its split ({photo.side})"
    return SkippedInput(input=name, code=SkipCode.NO_SCENE, reason=reason, photo_id=photo.id)
