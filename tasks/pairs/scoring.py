"""Aligns a composite and runs the gates on its two pairs. This is the part of the stage that a Ray worker runs."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from ...schemas.pairs import GateResult, PathName
from ...schemas.records import Call
from ...schemas.settings import ScreeningSettings, Thresholds
from ...schemas.vision import Box, Mask, Size
from ...storage.png import encode_png
from ...vision.alignment import crop_to_shape
from ...vision.analyzed_image import AnalyzedImage
from ..calls.answers import MAX_MEGAPIXELS
from ..erase.stage import get_erased_background, get_erasure_result
from ..gates import SCENE_GATES, Triplet, list_people_gates, run_gate
from ..gates.restoration import restore_scene
from ..ingest.decode import decode_image
from ..real.background import copy_background, inpaint_remainder
from ..real.gates import make_erasure_gate
from ..real.views import Overrides, View
from ..screen.checks import screen_image
from ..screen.content import list_explicit_gates


@dataclass(frozen=True)
class ScoredTriplet:
    """The part of a pair that comes from its images."""

    path: PathName
    gates: list[GateResult]
    pngs: list[bytes]
    """In the order of `IMAGE_COLUMNS`."""
    size: Size
    person_boxes: list[list[float]]
    source_faces: list[list[float]] | None
    target_faces: list[list[float]] | None


def score_composite(
    photo: AnalyzedImage,
    scene: AnalyzedImage,
    composite_file: bytes,
    call: Call,
    thresholds: Thresholds,
    paths: Collection[PathName],
    overrides: Overrides | None,
    limits: ScreeningSettings,
) -> list[ScoredTriplet]:
    """Return a triplet for each of `paths`. The gates on the composite's people count for both."""
    composite = decode_image(composite_file, MAX_MEGAPIXELS)
    forward = Triplet.from_unaligned(photo, crop_to_shape(scene.pixels, call.frame), composite)
    people_results = [run_gate(gate, forward, thresholds) for gate in list_people_gates(call.job.generator)]
    if call.job.generator != "cutout":  # its pixels have been screened
        people_results += list_explicit_gates(forward.target)

    @cache  # the two pairs share the photo and the composite
    def encode_once(image: AnalyzedImage) -> bytes:
        if image is forward.target:
            return encode_png(restore_scene(forward))
        return (scene if image.id == scene.id else image).encode_png()

    def make_result(
        path: PathName, triplet: Triplet, boxes: list[Box], results: list[GateResult], mask: Mask | None = None
    ) -> ScoredTriplet:
        images = triplet.source, triplet.background, triplet.target
        return ScoredTriplet(
            path=path,
            gates=people_results + results,
            pngs=[
                *map(encode_once, images),
                encode_png(triplet.target.get_person_mask(boxes) if mask is None else mask),
            ],
            size=triplet.target.size,
            person_boxes=round_boxes(boxes),
            source_faces=list_face_boxes(triplet.source),
            target_faces=list_face_boxes(triplet.target),
        )

    triplets = []
    if "forward" in paths:
        scene_results = [run_gate(gate, forward, thresholds) for gate in SCENE_GATES]
        triplets.append(make_result("forward", forward, forward.inserted, scene_results))
    if "reverse" in paths:
        background, erasure_result = _erase_photo(photo, overrides, thresholds)
        results = [erasure_result]
        if call.job.is_imported and (screening := screen_image(photo, "person", limits)).code:
            reason = f"The source photo is unfit as a target: {screening.reason}."
            results.append(GateResult(name="screening", status="fail", score=None, reason=reason))
        reverse = Triplet(forward.target, background, photo)
        triplets.append(make_result("reverse", reverse, photo.subjects, results, overrides.mask if overrides else None))
    return triplets


def _erase_photo(
    photo: AnalyzedImage, overrides: Overrides | None, thresholds: Thresholds
) -> tuple[AnalyzedImage, GateResult]:
    if not overrides or not photo.subjects:
        return get_erased_background(photo), get_erasure_result(photo, thresholds)
    view = View(photo, photo.subjects, overrides)
    filled = inpaint_remainder(copy_background(view, []), view)
    background = photo.analyze_other(filled.pixels)
    gate = make_erasure_gate(view.people, filled.fill_map, filled.seam_error)
    return background, run_gate(gate, Triplet(photo, background, photo), thresholds)


def list_face_boxes(image: AnalyzedImage) -> list[list[float]] | None:
    return round_boxes([face.box for face in image.faces]) if image.models.has_role("faces") else None


def round_boxes(boxes: list[Box]) -> list[list[float]]:
    return [[round(coordinate, 1) for coordinate in box] for box in boxes]
