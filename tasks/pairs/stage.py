"""Turns stored composites into the pairs of the next version."""

from collections.abc import Sequence
from functools import partial

from ...schemas.errors import InvalidInputError
from ...schemas.pairs import Pair
from ...schemas.records import Call
from ...storage.catalog import stage_image
from ...storage.records import get_composite_path
from ..execution.context import StageContext
from ..execution.executor import InferenceRequest, raise_if_invalid
from ..gates import REVISION
from ..judge.carry_over import get_initial_judge_result
from ..publish.version_builder import VersionBuilder
from ..real.overrides import load_overrides
from .scoring import ScoredTriplet, score_composite

STAGE = "Scoring"


def run_gates(calls: Sequence[Call], version: VersionBuilder, context: StageContext) -> list[list[Pair]]:
    """Score each call's composite, on all workers. Its pairs are added to `version`, and returned."""
    make_request = partial(_make_request, version, context)
    add_pairs = partial(_add_pairs, version, context)
    return context.executor.map_inference(STAGE, score_composite, calls, make_request, add_pairs)


def score_batch(calls: Sequence[Call], version: VersionBuilder, context: StageContext) -> list[list[Pair]]:
    """As `run_gates`, on one worker."""
    make_request = partial(_make_request, version, context)
    add_pairs = partial(_add_pairs, version, context)
    return context.executor.infer_batch(score_composite, calls, make_request, add_pairs)


def list_model_names(context: StageContext, overrides_key: str | None = None) -> list[str]:
    """Return what a pair's images and scores depend on. When it changes, the composite is scored again."""
    versions: dict[str, str | int] = {**context.photos.models.pair_versions}
    if context.settings.judge.model:
        versions["judge"] = context.settings.judge.model
    if overrides_key:
        versions["overrides"] = overrides_key
    versions["gates"] = REVISION
    return [f"{role}: {name}" for role, name in versions.items()]


def _make_request(version: VersionBuilder, context: StageContext, call: Call) -> InferenceRequest:
    images = [context.photos.open_photo(call.job.person), context.photos.open_photo(call.job.scene)]
    composite_file = context.store.read_bytes(get_composite_path(call))
    overrides = load_overrides(version.get_photos(call)[0], context.photos)
    return InferenceRequest(
        images, [composite_file, call, context.settings.gates, version.paths, overrides, context.settings.screening]
    )


def _add_pairs(
    version: VersionBuilder, context: StageContext, call: Call, triplets: list[ScoredTriplet] | InvalidInputError
) -> list[Pair]:
    pairs = [_make_pair(call, triplet, version, context) for triplet in raise_if_invalid(triplets)]
    version.add_pairs(pairs)
    return version.refresh_pairs(call)


def _make_pair(call: Call, triplet: ScoredTriplet, version: VersionBuilder, context: StageContext) -> Pair:
    job = call.job
    person, scene = version.get_photos(call)
    pair_id = job.get_pair_id(triplet.path)
    model_names = list_model_names(context, person.overrides_key)
    judge_result = get_initial_judge_result(version.pairs.get(pair_id), model_names)
    return Pair(
        pair_id=pair_id,
        path=triplet.path,
        person_id=person.group,
        scene_id=scene.group,
        side=person.side,
        generator=job.generator,
        generator_model=job.model,
        attempt=job.attempt,
        gates=triplet.gates + ([judge_result] if context.settings.judge.model else []),
        models=model_names,
        image_sha256=[stage_image(context.store, png) for png in triplet.pngs],
        size=list(triplet.size),
        person_boxes=triplet.person_boxes,
        source_faces=triplet.source_faces,
        target_faces=triplet.target_faces,
        **version.get_recorded_fields(call, triplet.path),
    )
