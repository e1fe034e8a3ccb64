"""Segmentation of ski poles and walking sticks, which have no detector class and are too thin for SAM."""

import cv2
import numpy as np

from ..schemas.vision import Box, Floats, Mask, Pixels, get_size
from .operations import dilate_mask, reduce_channels, resize_image, resize_mask, scale_size
from .people import get_longest_side

WORKING_PERSON_HEIGHT = 300
"""The search runs at the scale where the person has this height in pixels. The lengths below are at that scale."""
MIN_VISIBLE_LENGTH = 40
MAX_GAP = 9
SIDE_OFFSET = 4
MIN_CONTRAST = 14
"""In grey levels, against the pixels at `SIDE_OFFSET` on both sides."""
HAND_ROWS = (0.1, 0.7)
TIP_ROWS = (0.68, 1.2)
"""The ranges of a pole's two ends, as fractions of the person's height from the top."""


def find_poles(image: Pixels, person_mask: Mask, person: Box) -> Mask:
    """Return the thin straight lines that start at hand height on `person_mask` and end near the ground.

    A line of the scene differs in that it reappears on the other side of the person, or has no such free end.
    """
    window = person.expand(0.5 * get_longest_side(person)).clip(get_size(image))
    crop = image[window.slices]
    scale = WORKING_PERSON_HEIGHT / get_longest_side(person)
    size = scale_size(get_size(crop), scale)
    box = person.translate(-window.left, -window.top).scale(scale, scale)
    pixels = resize_image(crop, size)
    body = dilate_mask(resize_mask(person_mask[window.slices], size) > 0.5, 2)
    contrast = reduce_channels(np.maximum, cv2.absdiff(pixels, cv2.medianBlur(pixels, 9)))
    ridges = (contrast > np.maximum(MIN_CONTRAST, 4.0 * cv2.medianBlur(contrast, 25))) & ~body
    segments = cv2.HoughLinesP(ridges.astype(np.uint8), 1, np.pi / 360, 25, minLineLength=30, maxLineGap=4)

    poles = np.zeros(body.shape, np.uint8)
    for segment in [] if segments is None else segments.reshape(-1, 2, 2):
        if (ends := _trace_pole(pixels, body, segment)) is not None:
            hand_row, tip_row = (ends[:, 1] - box.top) / box.height
            if HAND_ROWS[0] < hand_row < HAND_ROWS[1] and TIP_ROWS[0] < tip_row < TIP_ROWS[1]:
                cv2.polylines(poles, [ends.round().astype(np.int32)], False, 1, 2 * SIDE_OFFSET)
    poles = (poles > 0) & dilate_mask((contrast > MIN_CONTRAST) & (poles > 0), 1)
    mask = np.zeros_like(person_mask)
    mask[window.slices] = resize_mask(poles, get_size(crop)) > 0.5
    return mask


def _trace_pole(pixels: Pixels, body: Mask, segment: Floats) -> Floats | None:
    """Extend `segment`, (2, 2) x and y. Return its upper and lower end if it stops in `body` going up."""
    top, bottom = segment[segment[:, 1].argsort()]
    direction = (bottom - top) / np.linalg.norm(bottom - top)
    if direction[1] < 0.5:
        return None
    steps = np.arange(-WORKING_PERSON_HEIGHT, WORKING_PERSON_HEIGHT)
    points = (top + bottom) / 2 + steps[:, None] * direction
    offsets = np.arange(-SIDE_OFFSET - 1, SIDE_OFFSET + 2)[:, None] * direction[::-1] * (1, -1)
    grid = (points[:, None] + offsets).astype(np.float32)
    strip = cv2.blur(cv2.remap(pixels, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), (1, 3))
    centre, left, right = strip[:, 3:-3].astype(int), strip[:, :1], strip[:, -1:]
    is_ridge = np.maximum(np.minimum(left, right) - centre, centre - np.maximum(left, right)).max((1, 2)) > MIN_CONTRAST
    is_hidden = cv2.remap(body.astype(np.uint8), grid, None, cv2.INTER_NEAREST)[:, SIDE_OFFSET + 1] > 0

    is_ridge &= ~is_hidden

    indices = np.flatnonzero(is_ridge | is_hidden)
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > MAX_GAP) + 1)
    run = next((run for run in runs if len(run) and run[0] <= WORKING_PERSON_HEIGHT <= run[-1]), None)
    if run is None or is_ridge[run].sum() < MIN_VISIBLE_LENGTH or not is_hidden[run].any():
        return None
    if run[is_hidden[run]][0] - run[0] > MAX_GAP + SIDE_OFFSET:  # it reappears above the person
        return None
    visible = run[is_ridge[run]]
    # The scene is the same on both sides of a pole, unlike at the dark gap between two objects.
    if np.median(np.abs(left.astype(int) - right).max((1, 2))[visible]) > MIN_CONTRAST:
        return None
    return points[visible[[0, -1]]] + np.outer((-MAX_GAP, SIDE_OFFSET), direction)
