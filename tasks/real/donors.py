"""Chooses the donor of each pixel of a hole."""

from collections.abc import Sequence

import numpy as np

from ...schemas.vision import Box, Floats, Mask
from ...vision.analyzed_image import AnalyzedImage
from ...vision.operations import (
    average_channels,
    blur_image,
    compute_distance_map,
    dilate_mask,
    open_mask,
)
from ...vision.people import get_longest_side, select_belongings, select_foreground, select_person_boxes
from ..erase.shadows import find_cast_shadow
from .filters import compute_local_contrast, extrapolate_values
from .registration import Donor, Region, Registration, register_donor
from .traces import MIN_QUORUM, compute_quantile
from .views import View, select_mounts

MAX_LOCAL_ERROR = 7
"""In 8-bit levels. A donor is not used where the nearest visible pixels differ from the target by more."""
MAX_RELATIVE_ERROR = 0.7
"""Of the target's local contrast. On a strong texture it replaces MAX_LOCAL_ERROR; unrelated pixels give 1.4."""
PROXIMITY_COST = 6
"""Added to a donor's error next to its own people, where their shadows fall."""
SHADOW_MARGIN = 0.03
"""Fraction of the person's height."""


def make_donor(image: AnalyzedImage, view: View | None = None) -> Donor:
    """`view` holds the image's segmented people. The others are excluded by their boxes, with their cast shadows."""
    segmented = view.people if view else []
    occupied = mask_people(image, segmented, margin=0.06)
    shadows = [
        dilate_mask(find_cast_shadow(image.pixels, occupied, box), SHADOW_MARGIN * get_longest_side(box))
        for box in select_foreground(image.person_boxes, image.size)
        if box not in segmented
    ]
    return Donor(image, np.any([occupied, *shadows, *([view.hole] if view else [])], axis=0))


def register_donors(donors: Sequence[Donor], region: Region) -> list[Registration]:
    """Register the donors with the fewest people in the region first, until enough show all of the hole exactly."""
    registrations = []
    complete_count = 0
    for donor in sorted(donors, key=lambda donor: np.count_nonzero(donor.occupied[region.box.slices])):
        if complete_count < MIN_QUORUM and (registration := register_donor(donor, region)):
            registrations.append(registration)
            complete_count += registration.is_static and bool(registration.is_visible[region.hole | region.ring].all())
    return registrations


def mask_people(image: AnalyzedImage, ignored: list[Box], margin: float) -> Mask:
    """Return the boxes of all people but `ignored`, their belongings and mounts, expanded by `margin` of each."""
    candidates = select_person_boxes(image.detections, 0.7 * image.confidence_threshold)
    people = [box for box in candidates if all(box.compute_fraction_inside(other.expand(2)) < 0.9 for other in ignored)]
    mask = np.zeros(image.size[::-1], bool)
    for box in (
        people + select_belongings(image.detections, people, image.confidence_threshold) + select_mounts(image, people)
    ):
        mask[box.expand(margin * get_longest_side(box)).slices] = True
    return mask


def _estimate_costs(registration: Registration, region: Region, excluded: Mask, limits: Floats) -> Floats:
    """Return the expected error of each of the donor's pixels, or infinity where it exceeds `limits`."""
    errors = _compute_local_rms(registration.errors, registration.is_visible & ~excluded, region)
    is_usable = registration.is_visible & (errors < limits)
    if registration.donor.is_clean_plate or registration.is_static:
        is_usable = registration.is_visible.copy()
    for box in region.objects:
        object_errors = registration.errors[box.slices][(registration.is_visible & ~excluded)[box.slices]]
        if object_errors.size and np.sqrt(np.mean(object_errors**2)) > MAX_LOCAL_ERROR:  # it is elsewhere in the donor
            vicinity = box.expand(0.5 * get_longest_side(box)).slices
            is_usable[vicinity] &= errors[vicinity] < MAX_LOCAL_ERROR
            is_usable[box.slices] = False
    proximity = np.exp(-compute_distance_map(registration.is_occupied) / (0.2 * region.person_height))
    costs = (errors + registration.ring_error) / 2 + PROXIMITY_COST * proximity
    return np.where(open_mask(is_usable, 2), costs, np.inf)


def _compute_local_rms(values: Floats, is_known: Mask, region: Region) -> Floats:
    return np.sqrt(extrapolate_values(values[..., None] ** 2, is_known, 0.05 * region.person_height)[..., 0].clip(0))


def _measure_disagreement(registrations: list[Registration], is_usable: Mask) -> Floats:
    """Return a cost for differing from the other donors, as an undetected object or a shadow does."""
    luma = np.array([average_channels(registration.pixels) for registration in registrations])
    # Far above the median, because the donors' own shadows are the most common outliers.
    deviations = np.where(is_usable, np.abs(luma - compute_quantile(luma, is_usable, 0.82)), 0)
    return np.array([0.3 * blur_image(deviation, 3) for deviation in deviations])


def select_donors(registrations: list[Registration], region: Region, excluded: Mask, limit_factor: float) -> Floats:
    """Return blending weights, (donors, height, width), that sum to 1, or to 0 where no donor is usable.

    Donors are verified against the target outside `excluded`. `limit_factor` scales the permitted error.
    """
    contrast = _compute_local_rms(compute_local_contrast(region.pixels, ~excluded), ~excluded, region)
    limits = limit_factor * np.maximum(MAX_LOCAL_ERROR, MAX_RELATIVE_ERROR * contrast)
    costs = np.array([_estimate_costs(registration, region, excluded, limits) for registration in registrations])
    is_usable = np.isfinite(costs)
    costs += _measure_disagreement(registrations, is_usable)
    coverage = is_usable[:, region.hole].mean(1)
    best = (costs - 2 * coverage[:, None, None]).argmin(0)  # fewer donors give fewer seams
    weights = np.array(
        [
            blur_image(best == index, 2) * np.minimum(compute_distance_map(~usable) / 4, 1)
            for index, usable in enumerate(is_usable)
        ]
    )
    return weights / np.maximum(weights.sum(0), 1e-6)
