"""The gates of a real pair, whose background has pixels of other views."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from ...schemas.vision import Box, Detection, Pixels
from ...vision.analyzed_image import PATCH_INPUT_SIDE, AnalyzedImage
from ...vision.operations import open_mask
from ...vision.people import get_longest_side
from ..gates import ERASURE, Gate, Triplet, copy, identity, person_count
from ..gates.base import GateMeasurement, compute_limit_score
from ..gates.erasure import RULES, damage, traces
from ..gates.erasure.comparison import Comparison
from .background import INPAINTED
from .views import View

PEOPLE_GATES = (person_count.GATE, identity.GATE, copy.GATE)
"""The target is a photograph, so its anatomy, support, light and scale are right, and it is aligned by construction."""
MAX_SEAM_ERROR = 8
"""In 8-bit levels."""
SLIVER_RADIUS = 0.025
"""Fraction of the person's height. On a thinner inpainted strip, the rules would measure the scenery beside it."""
PATCH_SIDE = 14 / PATCH_INPUT_SIDE
"""Of a feature patch, as a fraction of the image's longer side."""
MIN_NEAR_SIZE = 0.3
"""Fraction of the person's height. A smaller person or object is far behind them."""
CONTOUR_RULES = (traces.measure_silhouette, traces.measure_shadows, traces.measure_fragments)
"""They assume an inpainted body. On true pixels they would reject a plain floor, or the scene's shadows and clutter."""


class RealComparison(Comparison):
    @cached_property
    def scene_objects(self) -> list[Detection]:
        """Without the mounts, which the source shows."""
        return View(self.photo, self.people).scene_objects


def make_triplet(source: AnalyzedImage, background: AnalyzedImage, target: AnalyzedImage, people: list[Box]) -> Triplet:
    """`people` are those of `target` that `background` lacks."""
    triplet = Triplet(source, background, target)
    triplet.inserted = people
    return triplet


def make_erasure_gate(people: list[Box], fill_map: Pixels, seam_error: float) -> Gate:
    """`fill_map` and `seam_error` are those of the triplet's `Background`."""

    def measure_erasure(triplet: Triplet) -> GateMeasurement:
        seam = GateMeasurement(
            compute_limit_score(seam_error, MAX_SEAM_ERROR),
            f"Difference to the other views around the removed area: {seam_error:.1f} levels of 255.",
        )
        inpainted = open_mask(fill_map == INPAINTED, SLIVER_RADIUS * max(map(get_longest_side, people)))
        return min(
            seam, *_apply_rules(RealComparison(triplet.target, triplet.background, people, fill_map > 0, inpainted))
        )

    return Gate(ERASURE.name, measure_erasure)


def _apply_rules(comparison: Comparison) -> Iterator[GateMeasurement]:
    yield from _measure_remaining_people(comparison)
    yield from _measure_lost_objects(comparison)
    is_mostly_inpainted = 2 * comparison.inpainted[comparison.cutout].sum() > comparison.cutout.sum()
    # A thinner area shares its patches and boxes with true pixels, which may be novel or show a distant person.
    core = open_mask(comparison.inpainted, PATCH_SIDE * max(comparison.photo.size))
    for rule in RULES:
        if is_mostly_inpainted:
            yield from rule(comparison)
        elif rule is traces.measure_detections:
            yield from rule(replace(comparison, hole=core))
        elif rule is damage.measure_novelty:
            yield from rule(replace(comparison, inpainted=core))
        elif rule not in CONTOUR_RULES:
            yield from rule(comparison)


def _measure_remaining_people(comparison: Comparison) -> Iterator[GateMeasurement]:
    """Measure the near people in the replaced area, whom a donor's detections may have missed."""
    photo = comparison.photo
    bystanders = [box for box in photo.person_boxes if box not in comparison.people]
    for label, score, box in comparison.background.detections:
        is_new = label == "person" and all(box.compute_iou(other) < 0.5 for other in bystanders)
        if is_new and _is_near_and_replaced(box, comparison):
            reason = f"Detector confidence for 'person' in the replaced area: {score:.2f}."
            yield GateMeasurement(compute_limit_score(score, 0.65 * photo.confidence_threshold), reason)


def _measure_lost_objects(comparison: Comparison) -> Iterator[GateMeasurement]:
    """Measure whether the near objects are still detected. One that moves, such as a car, is not in the donors."""
    for label, _, box in comparison.scene_objects:
        if _is_near_and_replaced(box, comparison):
            scores = [other.score for other in comparison.background.detections if box.compute_iou(other.box) > 0.4]
            score = max(scores, default=0)
            yield GateMeasurement(float(bool(scores)), f"Detector confidence for the scene's '{label}': {score:.2f}.")


def _is_near_and_replaced(box: Box, comparison: Comparison) -> bool:
    is_near = get_longest_side(box) > MIN_NEAR_SIZE * comparison.person_height
    return is_near and bool(comparison.hole[box.slices].mean() > 0.3)
