"""Segmentation of what a first fill left of the people: a fingertip, the end of a pole, a piece of shadow."""

import cv2
import numpy as np

from ...models.edge_completion import EdgeCompletion
from ...schemas.vision import Box, Mask, Pixels, get_size
from ...vision.analyzed_image import AnalyzedImage
from ...vision.hole_patches import get_hole_patches
from ...vision.operations import blur_image, dilate_mask, resize_mask, select_seeded_components
from ...vision.people import get_longest_side
from .hole import MARGIN
from .protrusions import find_protrusions

MIN_SEED_PROBABILITY = 0.4
MIN_PROBABILITY = 0.15
"""A trace starts at a patch above the first, and extends over the nearby patches above the second."""
MIN_LINE_LENGTH = 20
"""At the scale of `EdgeCompletion`."""
MIN_LINE_SINE = 0.5
"""Of the angle to the horizontal."""
LINE_REACH = 0.3
"""Fraction of the hole's longer side. The detector splits a faint line, so its own length is too short."""
MIN_OBJECT_SCORE = 0.5
MAX_OBJECT_AREA = 0.2
"""Fraction of the hole's bounding box. A larger object, such as a bench, may have a trace on it."""


def find_remnants(photo: AnalyzedImage, background: Pixels, hole: Mask) -> Mask:
    """Return the regions of `background`, which is `photo` with `hole` filled, that the `traces` probe marks.

    They are extended over attached protrusions and steep thin lines, and exclude small detected objects.
    """
    patches = get_hole_patches(photo, background, hole)
    probabilities = patches.compute_trace_probabilities(hole)
    candidates = probabilities > MIN_PROBABILITY
    marked = candidates & select_seeded_components(dilate_mask(candidates, 1.5), probabilities > MIN_SEED_PROBABILITY)
    traces = np.zeros_like(hole)
    traces[patches.window] = blur_image(resize_mask(marked, get_size(hole[patches.window])), 1) > 0.3
    extent = Box.from_mask(hole)
    if traces.any():  # the end of a strap or a pole may lie beyond the patches that the probe sees
        length = get_longest_side(extent)
        ends = find_protrusions(background, traces, length) | _find_cut_lines(background, traces, LINE_REACH * length)
        traces |= dilate_mask(ends, MARGIN * extent.height)
    max_area = MAX_OBJECT_AREA * extent.area
    for _, score, box in photo.detections:
        if score > MIN_OBJECT_SCORE and box.area < max_area and hole[box.slices].mean() < 0.3:
            traces[box.slices] = False
    return traces


def _find_cut_lines(image: Pixels, region: Mask, reach: float) -> Mask:
    """Return `reach` pixels of each thin straight line that enters `region` from below and does not leave it.

    A pole hangs steeply from the hand, whereas a marking on the ground is foreshortened.
    """
    completion = EdgeCompletion(image, region, MIN_LINE_LENGTH)
    lines = np.zeros(region.shape, np.uint8)
    for end in completion.unresolved:
        if end.is_thin_line and end.is_clean and -end.direction[1] > MIN_LINE_SINE:
            points = end.point / completion.scale - np.outer((0, reach), end.direction)
            cv2.polylines(lines, [np.rint(points).astype(np.int32)], False, 1)
    return lines > 0
