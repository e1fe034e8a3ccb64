"""Segmentation of the small parts of a person that SAM omits: fingers, straps and the tips of poles."""

import cv2
import numpy as np
import scipy

from ...schemas.vision import Box, Floats, Mask, Pixels, get_size
from ...vision.operations import (
    compute_distance_map,
    dilate_mask,
    reduce_channels,
    resize_image,
    resize_mask,
    scale_size,
)

WORKING_PERSON_HEIGHT = 240
"""The search runs at the scale where the person has this height in pixels. The lengths below are at that scale."""
MAX_GAP = 5
MAX_REACH = 32
MAX_AREA = 130
MAX_STRAP_WIDTH = 4
"""A region of more than `MAX_AREA` pixels must be this thin."""
MIN_CONTRAST = 30
"""In grey levels."""
CLUTTER_FACTOR = 3.5
MIN_COLOUR_RATIO = 0.6
"""The frequency of a protrusion's colours in the person, divided by that in the scene."""


def find_protrusions(image: Pixels, cutout: Mask, person_height: float) -> Mask:
    """Return the small regions that touch `cutout`, contrast with their surroundings and end near it."""
    scale = WORKING_PERSON_HEIGHT / person_height
    window = Box.from_mask(cutout).expand(2 * MAX_REACH / scale).slices
    size = scale_size(get_size(image[window]), scale)
    pixels = resize_image(image[window], size)
    distances = compute_distance_map(resize_mask(cutout[window], size) > 0.5)
    visible = distances > 2

    def compute_visible_median(values: Pixels, side: int) -> Pixels:
        # A checkerboard of extreme values does not move the median.
        checkerboard = np.where(np.indices(visible.shape).sum(0) % 2, np.uint8(255), np.uint8(0))
        return cv2.medianBlur(np.where(visible[..., None], values, checkerboard[..., None]), side)

    contrast = reduce_channels(np.maximum, cv2.absdiff(pixels, compute_visible_median(pixels, 25)))
    clutter = compute_visible_median(contrast[..., None], 41)
    salience = visible * contrast / np.maximum(MIN_CONTRAST, CLUTTER_FACTOR * clutter)
    outliers = salience > 0.6  # a lower threshold for the extent, so that a line of the scene is not split into pieces
    distances[[0, -1]] = distances[:, [0, -1]] = np.inf  # the extent of what leaves the image is unknown
    _, labels = cv2.connectedComponents(dilate_mask(outliers, 1.5).astype(np.uint8))
    colour_ratios = _compute_colour_ratios(pixels, distances == 0, distances > MAX_GAP)
    protrusions = np.zeros_like(visible)
    for label, extent in enumerate(scipy.ndimage.find_objects(labels), 1):
        component = (labels[extent] == label) & outliers[extent]
        reach = distances[extent][component]
        is_small = len(reach) <= max(MAX_AREA, MAX_STRAP_WIDTH * np.hypot(*component.shape))
        is_attached = is_small and reach.min() <= MAX_GAP and reach.max() <= MAX_REACH
        core = component & (salience[extent] > 1)
        if is_attached and core.sum() > 3 and np.median(colour_ratios[extent][core]) > MIN_COLOUR_RATIO:
            protrusions[extent] |= component
    mask = np.zeros_like(cutout)
    mask[window] = resize_mask(protrusions, get_size(image[window])) > 0.5
    return mask


def _compute_colour_ratios(pixels: Pixels, person: Mask, scene: Mask) -> Floats:
    """Return, for each pixel, the frequency of its colour in `person` divided by that in `scene`."""
    bins = (pixels // 32) @ np.array([64, 8, 1])
    person_frequencies, scene_frequencies = (
        np.bincount(bins[mask], minlength=512) / max(mask.sum(), 1) + 1e-3 for mask in (person, scene)
    )
    return (person_frequencies / scene_frequencies)[bins]
