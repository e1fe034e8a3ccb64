"""The inpainting mask of a photo."""

import numpy as np

from ...schemas.vision import Box, Detection, Mask
from ...vision.analyzed_image import AnalyzedImage
from ...vision.operations import dilate_mask, select_seeded_components, select_small_components
from ...vision.people import get_longest_side, select_belongings
from .protrusions import find_protrusions
from .reflections import find_reflection
from .shadows import find_cast_shadow

MARGIN = 0.017
CLOSING_RADIUS = 0.03
"""Fractions of the person's height. Closing takes the gaps between limbs, which the person shades."""
MAX_ENCLOSED_AREA = 0.003
"""Fraction of the square of the person's height. A larger background region enclosed by the mask is kept."""


def compute_inpainting_mask(photo: AnalyzedImage, people: list[Box]) -> Mask:
    """Return a (height, width) bool mask of `people`, their belongings, shadows and reflections, with a margin."""
    cutout = photo.get_label_map(people) > 0
    if not cutout.any():
        return cutout
    person_height = max(map(get_longest_side, people))
    scenery = np.zeros_like(cutout)
    for detection in list_scene_objects(photo, people):
        scenery[detection.box.slices] = True
    hole = cutout | (find_protrusions(photo.pixels, cutout, person_height) & ~scenery)
    for person in people:
        if get_longest_side(person) > 0.3 * person_height:
            hole |= find_cast_shadow(photo.pixels, cutout | scenery, person)
            hole |= find_reflection(photo.pixels, cutout, person)
    return add_margin(hole, person_height)


def add_margin(hole: Mask, person_height: float) -> Mask:
    """Dilate `hole`, and close its narrow gaps and small enclosed regions."""
    margin = max(MARGIN * person_height, 3)
    closing_radius = CLOSING_RADIUS * person_height
    closed = ~dilate_mask(~dilate_mask(hole, margin + closing_radius), closing_radius)
    is_border = np.ones_like(hole)
    is_border[1:-1, 1:-1] = False
    enclosed = ~closed & ~select_seeded_components(~closed, is_border)
    return closed | select_small_components(enclosed, MAX_ENCLOSED_AREA * person_height**2)


def list_scene_objects(photo: AnalyzedImage, people: list[Box]) -> list[Detection]:
    """Return the confident detections that must stay in the background: all but `people` and what they carry."""
    cutout = photo.get_label_map(people) > 0
    belongings = select_belongings(photo.detections, people, photo.confidence_threshold)

    def is_scene_object(label: str, box: Box) -> bool:
        if label == "person":
            return box in photo.person_boxes and box not in people
        is_belonging = any(box.compute_iou(other) > 0.6 for other in belongings)
        # An object that mostly lies on the people, such as a ball on a racket, is in the source too.
        return int(cutout[box.slices].sum()) <= (0 if is_belonging else 0.75 * box.area)

    confident = [detection for detection in photo.detections if detection.score >= photo.confidence_threshold]
    return [detection for detection in confident if is_scene_object(detection.label, detection.box)]
