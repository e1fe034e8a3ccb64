"""Cast shadow segmentation: a bounded region of darker ground that starts at a person's feet."""

import cv2
import numpy as np

from ...schemas.vision import Box, Floats, Mask, Pixels, Size, get_size
from ...vision.operations import (
    average_channels,
    blur_image,
    dilate_mask,
    open_mask,
    reduce_channels,
    resize_image,
    resize_mask,
    scale_size,
    select_seeded_components,
)
from ...vision.people import get_longest_side

WORKING_PERSON_HEIGHT = 120
"""The search runs at the scale where the person has this height in pixels. The lengths below are at that scale."""
MAX_REACH = 200
MAX_RISE = 65
"""How far above the feet a shadow may end, when it points away from the camera."""
MAX_COUNTER_REACH = 35
"""A shadow extends to one side of the person. A region that passes the feet by more on both sides is scenery."""
MAX_AREA = 0.25 * WORKING_PERSON_HEIGHT**2
MIN_DARKNESS = 0.07
MIN_UMBRA_DARKNESS = 0.3
MIN_UMBRA_AREA = 12
MAX_JUMP_HEIGHT = 25
MIN_POST_HEIGHT = 25
MIN_REMAINING_DARKNESS = 0.18


def find_cast_shadow(image: Pixels, occupied: Mask, person: Box) -> Mask:
    """Return the shadow of `person` in `image`. `occupied` masks the people and objects, which are not ground."""
    mask = np.zeros(image.shape[:2], bool)
    if person.bottom > 0.995 * len(image):  # the feet are outside the image
        return mask
    scale = WORKING_PERSON_HEIGHT / get_longest_side(person)
    size = scale_size(get_size(image), scale)
    box = person.scale(scale, scale)
    occluded = resize_mask(occupied, size) > 0.05
    pixels = resize_image(image, size)
    darkness = _compute_darkness(pixels, occluded)

    ground_box = Box(box.left - MAX_REACH, box.bottom - MAX_RISE, box.right + MAX_REACH, box.bottom + 80)
    ground = _rasterise_box(size, ground_box) & ~occluded
    feet = _rasterise_box(size, Box(box.left - 4, box.bottom - 18, box.right + 4, box.bottom + 12))
    nearby_ground = ground & _rasterise_box(size, Box(box.left - 45, box.bottom - 15, box.right + 45, box.bottom + 45))
    if not nearby_ground.any():
        return mask
    noise_sigma = 1.48 * np.median(np.abs(darkness[nearby_ground]))

    def is_plausible(shadow: Mask) -> bool:
        is_on_ground = Box.from_mask(shadow).top > ground_box.top + 1
        return _is_one_sided(shadow, box) and is_on_ground and shadow.sum() < MAX_AREA

    # Use the lowest threshold at which the region does not merge with other dark regions.
    shadow = np.zeros_like(ground)
    for threshold in max(MIN_DARKNESS, 2.5 * noise_sigma) * np.array([1, 1.5, 2.2, 3.3]):
        dark = ground & (darkness > threshold)
        core = open_mask(dark & (darkness > 1.3 * threshold), 1)
        candidate = select_seeded_components(dilate_mask(dark, 1.5), feet & core)
        if not candidate.any() or is_plausible(candidate):
            shadow = candidate
            break

    # A hard shadow may be detached from a jumping person, and may be too wide for the median to show.
    umbra = ground & (darkness > max(MIN_UMBRA_DARKNESS, 5 * noise_sigma))
    below_feet = _rasterise_box(size, Box(box.left - 20, box.bottom - 5, box.right + 20, box.bottom + MAX_JUMP_HEIGHT))
    # Lettering is dark too, but it is not uniform at three times the resolution.
    fine = reduce_channels(np.maximum, resize_image(image, scale_size(size, 3)))
    brightest = resize_image(cv2.dilate(fine, np.ones((3, 3), np.uint8)), size)
    is_solid = brightest < 1.3 * reduce_channels(np.maximum, pixels) + 8
    seeds = umbra & (shadow | below_feet & is_solid)
    if seeds.sum() >= MIN_UMBRA_AREA:
        log_colours = np.log(pixels + 12.0)
        deviations = reduce_channels(np.maximum, np.abs(log_colours - np.median(log_colours[seeds], 0)))
        same_colour = ground & (deviations < 0.4 * np.median(darkness[seeds]))
        candidate = select_seeded_components(dilate_mask(umbra | same_colour, 1.5), seeds)
        if is_plausible(candidate):
            shadow |= candidate
    shadow = select_seeded_components(shadow & ~_find_posts(shadow, box), feet | below_feet)
    return resize_mask(shadow, get_size(image)) > 0.5


def _is_one_sided(region: Mask, person: Box) -> bool:
    extent = Box.from_mask(region)
    return min(person.left - extent.left, extent.right - person.right) < MAX_COUNTER_REACH


def _find_posts(dark: Mask, person: Box) -> Mask:
    """Return the tall, narrow parts of `dark` above the feet of `person`. A shadow on the ground is foreshortened."""
    above_feet = dark & (np.arange(len(dark)) < person.bottom)[:, None]
    columns = cv2.morphologyEx(above_feet.astype(np.uint8), cv2.MORPH_OPEN, np.ones((MIN_POST_HEIGHT, 1), np.uint8))
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(columns)
    is_narrow = statistics[:, cv2.CC_STAT_HEIGHT] > 1.8 * statistics[:, cv2.CC_STAT_WIDTH]
    return dilate_mask((columns > 0) & is_narrow[labels.astype(int)], 2)


def find_remaining_shadow(background: Pixels, occupied: Mask, person: Box) -> Mask:
    """Return the distinctly dark ground on one side of the erased `person`, even if it merges with other shade."""
    scale = WORKING_PERSON_HEIGHT / get_longest_side(person)
    size = scale_size(get_size(background), scale)
    box = person.scale(scale, scale)
    occluded = resize_mask(occupied, size) > 0.05
    darkness = average_channels(_compute_log_ratios(resize_image(background, size), occluded))
    ground = (
        _rasterise_box(size, Box(box.left - 90, box.bottom - MAX_RISE, box.right + 90, box.bottom + 50)) & ~occluded
    )
    feet = _rasterise_box(size, Box(box.left - 10, box.bottom - 16, box.right + 10, box.bottom + 12))
    shadow = select_seeded_components(open_mask(ground & (darkness > MIN_REMAINING_DARKNESS), 1), feet)
    return resize_mask(shadow & (shadow.any() and _is_one_sided(shadow, box)), get_size(background)) > 0.5


def _compute_darkness(image: Pixels, occluded: Mask) -> Floats:
    """Return how much darker each pixel is than its surroundings, in the channel where the difference is least.

    A shadow darkens all three channels and is no warmer in colour, unlike a darker material such as wood.
    """
    ratios = _compute_log_ratios(image, occluded)
    warming = (ratios[..., 2] - ratios[..., 0] - 0.1).clip(0)
    return (reduce_channels(np.minimum, ratios) - warming).clip(0) + reduce_channels(np.maximum, ratios).clip(max=0)


def _compute_log_ratios(image: Pixels, occluded: Mask) -> Floats:
    """Return the log ratio of the surrounding median to each pixel, (height, width, 3) float."""
    visible = (~occluded).astype(np.float32)[..., None]

    def blur_visible(sigma: float) -> Floats:
        return blur_image(image * visible, sigma) / np.maximum(blur_image(visible, sigma), 1e-6)[..., None]

    # Replicating the border, as medianBlur does, would let a thin white frame dominate the median.
    padded = np.pad(np.where(occluded[..., None], blur_visible(12), image), [(25, 25), (25, 25), (0, 0)], "symmetric")
    median = cv2.medianBlur(padded.astype(np.uint8), 51)[25:-25, 25:-25]
    return np.log((median + 12.0) / (blur_visible(0.8) + 12))


def _rasterise_box(size: Size, box: Box) -> Mask:
    mask = np.zeros(size[::-1], bool)
    mask[box.slices] = True
    return mask
