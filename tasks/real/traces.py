"""Finds what the people add to a frame beyond their mask, from its differences to the registered donors."""

import cv2
import numpy as np

from ...schemas.vision import Box, Floats, Mask
from ...vision.operations import (
    average_channels,
    blur_image,
    dilate_mask,
    open_mask,
    reduce_channels,
    select_seeded_components,
    to_uint8,
)
from .filters import extrapolate_values
from .registration import Region, Registration

MIN_DIFFERENCE = 5
"""In 8-bit levels, for a shadow or a reflection."""
MIN_OBJECT_DIFFERENCE = 10
MIN_MOVED_FRACTION = 0.12
"""Of a detected object's box. A smaller difference may be a part of the people in front of it."""
SHADOW_CLEARANCES = (0.1, 0.18)
"""Fractions of the person's height. A pixel that is this far from the people in some donor may be, or is, unshaded."""
MAX_SHADOW_DARKNESS = 0.5
"""The natural logarithm of a brightness ratio. A greater contrast is taken for scenery."""
MAX_OBJECT_GAP = 0.16
"""Fraction of the person's height, between the visible parts of an attached object."""
MIN_QUORUM = 3
"""The fewest donors that can outvote one with an undetected object."""


def find_traces(registrations: list[Registration], weights: Floats, region: Region) -> Mask:
    """Return the shadows, reflections, attached objects and unsegmented parts of the people, with a margin.

    `weights`, (donors, height, width), blend `registrations` into a provisional background.
    """
    mosaic = np.einsum("dhw,dhwc->hwc", weights, np.array([registration.pixels for registration in registrations]))
    is_compared = (weights.sum(0) > 0.99) & ~region.excluded
    if not is_compared.any():
        return is_compared
    magnitude = reduce_channels(np.maximum, np.abs(blur_image((region.pixels - mosaic) * is_compared[..., None], 1.5)))
    threshold = max(MIN_DIFFERENCE, 3 * float(np.median(magnitude[is_compared])))
    # With a moving camera, most differences are parallax, so a difference alone is not evidence.
    is_static = np.tensordot([registration.is_static for registration in registrations], weights, 1) > 0.5
    is_shadow = _find_shaded_ground(mosaic, region)
    is_changed = open_mask((magnitude > threshold) & is_compared & (is_static | is_shadow), 1.5)
    is_moving = _find_moving_objects(registrations, region)
    is_changed |= is_moving
    others = region.excluded & ~region.hole
    for box in region.objects:
        if (is_changed & ~is_shadow)[box.slices][~region.excluded[box.slices]].mean() > MIN_MOVED_FRACTION:
            others[box.slices] = True
    # A bystander or a moving object may extend beyond its box.
    is_changed &= ~select_seeded_components(is_changed & ~is_shadow, dilate_mask(others, 2))
    reach = dilate_mask(is_changed, 3) | dilate_mask(is_changed & is_moving, MAX_OBJECT_GAP / 2 * region.person_height)
    traces = select_seeded_components(reach | region.hole, region.hole) & is_changed
    return dilate_mask(traces, 0.04 * region.person_height) & ~region.hole & ~others


def estimate_shadow_gain(mosaic: Floats, is_covered: Mask, clearance: Floats, person_height: float) -> Floats:
    """Return the gain, (height, width, 3), that removes the soft shadow that every donor has next to its people.

    Where the people never move away, no frame shows the scene unshaded, so the surrounding level is the reference.
    """
    zone = np.interp(clearance / person_height, SHADOW_CLEARANCES, (1, 0))
    mosaic = extrapolate_values(mosaic, is_covered, 1)
    reference = cv2.medianBlur(to_uint8(mosaic), 2 * round(0.25 * person_height) + 1)
    darkness = np.log((reference + 8.0) / (mosaic.clip(0) + 8))
    is_object = dilate_mask(reduce_channels(np.maximum, np.abs(darkness)) > MAX_SHADOW_DARKNESS, 4)
    darkness = blur_image(darkness * (zone * ~is_object)[..., None], 2)
    limit = 1.5 * reduce_channels(np.minimum, darkness).clip(0)  # a shadow darkens every channel
    return np.exp(darkness.clip(0, limit[..., None]))


def _find_shaded_ground(mosaic: Floats, region: Region) -> Mask:
    """Return the pixels below the people's waist where the target is a neutral darkening of `mosaic`."""
    log_ratios = np.log((blur_image(region.pixels, 1.5) + 8) / (blur_image(mosaic, 1.5) + 8))
    highest, lowest = reduce_channels(np.maximum, log_ratios), reduce_channels(np.minimum, log_ratios)
    is_shadow = (highest < 0) & (highest - lowest < -0.7 * average_channels(log_ratios))
    extent = Box.from_mask(region.hole)
    is_shadow[: round(extent.top + 0.5 * extent.height)] = False
    return is_shadow


def _find_moving_objects(registrations: list[Registration], region: Region) -> Mask:
    """Return the pixels where the donors agree with each other and not with the target, such as a rope or a leash.

    Parallax does not qualify, because it makes the donors disagree.
    """
    is_visible = np.array([registration.is_visible for registration in registrations])
    stack = np.array([blur_image(registration.pixels, 0.7) for registration in registrations])
    consensus = compute_quantile(stack, is_visible[..., None], 0.5)
    spread = compute_quantile(reduce_channels(np.maximum, np.abs(stack - consensus)), is_visible, 0.5)
    gradient = np.hypot(
        *np.gradient(average_channels(consensus))
    )  # the error of a registration that is off by one pixel
    tolerance = MIN_OBJECT_DIFFERENCE + blur_image(2 * spread + gradient, 1)
    difference = reduce_channels(np.maximum, np.abs(blur_image(region.pixels, 0.7) - consensus))
    ratios = difference / tolerance * (is_visible.any(0) & ~region.excluded)
    has_quorum = is_visible.sum(0) >= MIN_QUORUM
    return select_seeded_components(ratios > np.where(has_quorum, 0.6, 1), has_quorum & (ratios > 1))  # hysteresis


def compute_quantile(stack: Floats, is_valid: Mask, quantile: float) -> Floats:
    """Return the `quantile` of the valid values along the first axis, or 0 where there is none."""
    ordered = np.sort(np.where(is_valid, stack, np.inf), axis=0)
    ranks = np.rint((is_valid.sum(0, keepdims=True) - 1).clip(0) * quantile).astype(int)
    return np.where(is_valid.any(0), np.take_along_axis(ordered, ranks, axis=0)[0], 0)
