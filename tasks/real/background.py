"""Removes people from a frame with the pixels of other frames, and inpaints only what none of them shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...schemas.vision import Box, Pixels, get_size
from ...vision.operations import (
    blur_image,
    compute_distance_map,
    dilate_mask,
    reduce_channels,
    resize_image,
    resize_mask,
    scale_size,
    select_seeded_components,
    to_grayscale,
    to_uint8,
)
from ...vision.people import get_longest_side
from ..erase.fill import fill_hole
from .donors import mask_people, register_donors, select_donors
from .filters import extrapolate_values
from .mosaic import Mosaic
from .registration import ANALYSIS_PERSON_HEIGHT, Donor, make_region
from .traces import estimate_shadow_gain, find_traces
from .views import View

MIN_SHADOW_GAIN = 1.04
COPIED = 128
INPAINTED = 255


class Background(NamedTuple):
    pixels: Pixels
    fill_map: Pixels
    """(height, width) uint8: 0 where the target is unchanged, otherwise COPIED or INPAINTED."""
    seam_error: float
    conflict_area: float = 0
    """See `Mosaic.conflict_area`."""

    @property
    def inpainted_fraction(self) -> float:
        return float((self.fill_map == INPAINTED).sum() / max(np.count_nonzero(self.fill_map), 1))


def copy_background(view: View, donors: Sequence[Donor]) -> Background:
    """Fill the hole of `view` from `donors`, or from its clean plate alone. INPAINTED pixels are left as they are."""
    target = view.image
    if (clean_plate := view.overrides.clean_plate) is not None:
        donors = [Donor(target.analyze_other(clean_plate), np.zeros(clean_plate.shape[:2], bool), is_clean_plate=True)]
    fill_map = view.hole * np.uint8(INPAINTED)
    objects = [detection.box for detection in view.scene_objects if detection.label != "person"]
    region = make_region(target, view.hole, mask_people(target, view.people, margin=0.02), view.person_height, objects)
    registrations = register_donors(donors, region)
    if not registrations:
        return Background(target.pixels, fill_map, 0)
    hole = region.hole
    if view.overrides.mask is None:
        # A trace is itself a difference to every donor, so it is found with a wider limit, and then not compared.
        provisional_weights = select_donors(registrations, region, region.excluded, limit_factor=2)
        hole = hole | find_traces(registrations, provisional_weights, region)
    weights = select_donors(registrations, region, region.excluded | hole, limit_factor=1)
    mosaic = Mosaic(registrations, weights, region)
    shadow_gain = estimate_shadow_gain(mosaic.pixels, mosaic.is_covered, mosaic.clearance, region.person_height)
    if view.overrides.mask is None:
        is_shaded = dilate_mask(reduce_channels(np.minimum, shadow_gain) > MIN_SHADOW_GAIN, 0.04 * region.person_height)
        hole = select_seeded_components(hole | (is_shaded & ~region.excluded), hole)

    window = region.box.slices
    original = target.pixels[window]
    size = get_size(original)
    full_hole = view.hole[window] | (resize_mask(hole, size) > 0.5)
    is_copied = full_hole & (resize_mask(hole & ~mosaic.is_covered, size) == 0)
    copied = (mosaic.render(original, hole, full_hole) * resize_image(shadow_gain, size))[is_copied]
    opacity = np.minimum(compute_distance_map(~full_hole)[is_copied] / max(0.005 * view.person_height, 1), 1)[:, None]
    pixels = target.pixels.copy()
    pixels[window][is_copied] = to_uint8(opacity * copied + (1 - opacity) * original[is_copied])
    fill_map[window] = np.where(is_copied, COPIED, full_hole * INPAINTED)
    shares = weights[:, hole].sum(1)
    seam_error = shares @ [registration.ring_error for registration in registrations] / max(shares.sum(), 1)
    return Background(pixels, fill_map, round(float(seam_error), 3), mosaic.conflict_area)


def inpaint_remainder(background: Background, view: View) -> Background:
    """Inpaint the part of a result of `copy_background` that no donor showed."""
    bystanders = mask_people(view.image, view.people, margin=0)
    remainder = background.fill_map == INPAINTED
    if not remainder.any():
        return background
    # The inpainter feathers its result into the pixels under its hole, and those at this edge are the people's.
    window = Box.from_mask(remainder).expand(16).slices
    pixels = background.pixels.copy()
    smooth = to_uint8(extrapolate_values(pixels[window], ~remainder[window], 1))
    pixels[window] = np.where(remainder[window][..., None], smooth, pixels[window])
    return background._replace(pixels=fill_hole(pixels, remainder, bystanders, view.image.models.inpainting))


def estimate_damage(background: Background, view: View) -> float:
    """Predict how visible the flaws of a result of `copy_background` will be, from 0 up.

    An inpainter fails in proportion to the area that it fills and the structure around it. A large seam error
    means that the copied parts do not line up, and a conflict between donors that one of them is not scenery.
    """
    window = Box.from_mask(view.hole).expand(0.3 * view.person_height).slices
    size = scale_size(get_size(background.pixels[window]), ANALYSIS_PERSON_HEIGHT / view.person_height)
    remainder = resize_mask(background.fill_map[window] == INPAINTED, size) > 0
    luma = blur_image(resize_image(to_grayscale(background.pixels[window]), size), 1)
    gradient = np.hypot(*np.gradient(luma))
    structure = extrapolate_values(gradient[..., None], ~dilate_mask(remainder, 3), 4)[..., 0]
    inpainting_damage = (structure * compute_distance_map(~remainder).clip(0, 10))[remainder].sum()
    damage = inpainting_damage / ANALYSIS_PERSON_HEIGHT**2 + 0.3 * max(background.seam_error - 5, 0)
    return float(damage + 200 * background.conflict_area)


def measure_bystander_overlap(view: View) -> float:
    """Return the largest fraction of the people that is in a bystander's box, or of a near bystander in the hole."""
    bystanders = [box for box in view.image.person_boxes if box not in view.people]
    cut_fractions = [
        view.hole[box.slices].mean() for box in bystanders if get_longest_side(box) > 0.3 * view.person_height
    ]
    return float(max([mask_people(view.image, view.people, margin=0)[view.cutout].mean(), *cut_fractions]))
