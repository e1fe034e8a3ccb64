"""Registers another view of a scene to a region of the target, and estimates where the result can be trusted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import cv2
import numpy as np

from ...schemas.vision import Box, Floats, Mask, Pixels, Size, get_size
from ...vision.analyzed_image import AnalyzedImage
from ...vision.operations import (
    average_channels,
    blur_image,
    dilate_mask,
    limit_size,
    resize_image,
    resize_mask,
    to_grayscale,
)
from .filters import compute_local_contrast, extrapolate_values

ANALYSIS_PERSON_HEIGHT = 180
FEATURE_SIDE = 600
MIN_INLIERS = 12
MAX_SCALE_CHANGE = 1.8
"""A donor that is magnified more than this would blur the background."""
STATIC_ERROR = 1.5
"""In 8-bit levels. A smaller error without any warp means that the camera has not moved."""
MAX_STATIC_SHIFT = 1
MAX_UNWARPED_DIFFERENCE = 12
"""In 8-bit levels, over four fifths of a region, for a donor that no feature matches support."""
MAX_REFINABLE_ERROR = 16
MIN_COMPARED_FRACTION = 0.1
MIN_OBJECT_AREA = 100
CORE_MARGIN = 8
"""Both in pixels of a `Region`."""


@dataclass(frozen=True, eq=False)
class Donor:
    """An image that may show what the target's people occlude."""

    image: AnalyzedImage
    occupied: Mask
    """Its own people, which must not be copied."""
    is_clean_plate: bool = False


@dataclass(frozen=True, eq=False)
class Region:
    """The part of the target around its people, downscaled for analysis."""

    target: AnalyzedImage
    box: Box
    pixels: Pixels
    hole: Mask
    excluded: Mask
    """The hole and the bystanders."""
    ring: Mask
    """The pixels next to the hole, on which a registration is verified."""
    person_height: float
    objects: list[Box]
    """The detected scenery that has a part outside the hole. It may move, as a car does."""

    @property
    def size(self) -> Size:
        return get_size(self.pixels)

    @cached_property
    def core(self) -> Region:
        """The crop to the hole and the ring, which suffices to compute a `ring_error`."""
        crop = Box.from_mask(self.hole | self.ring).expand(CORE_MARGIN).clip(self.size)
        box = crop.scale(self.box.width / self.size[0], self.box.height / self.size[1]).translate(*self.box[:2])
        arrays = (array[crop.slices] for array in (self.pixels, self.hole, self.excluded, self.ring))
        return Region(self.target, box, *arrays, person_height=self.person_height, objects=[])


class Registration(NamedTuple):
    """A donor in the coordinates of a `Region`."""

    donor: Donor
    coordinates: Floats
    """The donor's x and y for each pixel, (height, width, 2) float32."""
    gain: Floats
    """The exposure correction of each channel."""
    pixels: Floats
    is_visible: Mask
    """False outside the donor's frame and on its people."""
    is_occupied: Mask
    errors: Floats
    """The absolute difference in local contrast to the target, in 8-bit levels. Soft shadows do not affect it."""
    ring_error: float
    """The root mean square of `errors` on the ring. The mean would hide a misplaced edge on a plain wall."""
    is_static: bool = False
    """True if the camera has not moved, so that no difference is due to parallax."""


def register_donor(donor: Donor, region: Region) -> Registration | None:
    """Return the best of no warp, a global and a local homography, refined by smooth flow; None if none fits."""
    scale_x, scale_y = np.divide(donor.image.size, region.target.size)
    no_warp = np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])
    core = region.core
    if _measure_ring_error(donor, core, no_warp) < STATIC_ERROR and (best := _verify_unwarped(donor, region, no_warp)):
        return best._replace(is_static=True)
    if homographies := _estimate_homographies(donor, region):
        shifts = _map_coordinates(core, homographies[0]) - _map_coordinates(core, no_warp)
        is_static = np.abs(shifts[core.ring]).max(initial=0) < MAX_STATIC_SHIFT
        homography = min([no_warp] * int(is_static) + homographies, key=partial(_measure_ring_error, donor, core))
        best = _compare_donor(donor, region, _map_coordinates(region, homography))
        if best and is_static:
            return best._replace(is_static=True)
    else:
        best = _verify_unwarped(donor, region, no_warp)
    if best is None or best.ring_error > MAX_REFINABLE_ERROR:
        return None
    refined = _compare_donor(donor, region, _refine_with_flow(best, region))
    return refined if refined and refined.ring_error < 0.9 * best.ring_error else best


def warp_donor(registration: Registration, size: Size, window: tuple[slice, slice]) -> Floats:
    """Return the donor's pixels for `window` of the region at its full `size`, with the exposure corrected, float32."""
    coordinates = registration.coordinates
    small_size = get_size(coordinates)
    # Resize the displacement, because resizing the coordinates themselves would repeat those at the border.
    displacement = cv2.resize(coordinates - _make_grid(small_size, np.divide(size, small_size)), size)
    coordinates = displacement[window] + _make_grid(size)[window]
    pixels = registration.donor.image.pixels
    full = cv2.remap(pixels, coordinates, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)  # pyright: ignore
    return full * registration.gain


def _make_grid(size: Size, scale: Floats | float = 1) -> Floats:
    """Return the x and y of each pixel centre, (height, width, 2) float32, in an image that is `scale` times larger."""
    x, y = (
        (np.arange(length) + 0.5) * factor - 0.5 for length, factor in zip(size, np.broadcast_to(scale, 2), strict=True)
    )
    planes: Any = np.meshgrid(x.astype(np.float32), y.astype(np.float32))
    return cv2.merge(planes)


def _map_coordinates(region: Region, homography: Floats) -> Floats:
    scale = np.array([region.box.width, region.box.height], np.float32) / np.array(region.size, np.float32)
    translation = np.array([[1, 0, region.box.left], [0, 1, region.box.top], [0, 0, 1]])
    return cv2.perspectiveTransform(_make_grid(region.size, scale), homography @ translation)


def _compare_donor(donor: Donor, region: Region, coordinates: Floats) -> Registration | None:
    # Downscale the donor as the region was, so that sampling it does not alias.
    scale = region.size[0] / region.box.width * region.target.size[0] / donor.image.size[0]
    side = 32 * math.ceil(max(donor.image.size) * scale / 32)  # rounded, so that targets share the result
    small = donor.image.cache.memoize(f"pixels {side}", lambda: limit_size(donor.image.pixels, side))
    scales: Floats = np.divide(get_size(small), donor.image.size)
    matrix: Floats = np.column_stack([np.diag(scales), (scales - 1) / 2])
    small_coordinates = cv2.transform(coordinates, matrix)
    pixels = cv2.remap(small, small_coordinates, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # pyright: ignore
    labels = cv2.remap(donor.occupied.view(np.uint8), coordinates, None, cv2.INTER_NEAREST, borderValue=(2,))  # pyright: ignore
    is_visible = ~dilate_mask(labels > 0, 1)
    is_compared = is_visible & ~region.excluded
    ring = is_compared & region.ring
    if ring.sum() <= MIN_COMPARED_FRACTION * region.ring.sum():
        return None
    gain = np.median((region.pixels[ring] + 8.0) / (pixels[ring] + 8.0), axis=0).astype(np.float32)
    pixels = cv2.transform(pixels.astype(np.float32), np.diag(gain))
    errors = compute_local_contrast(region.pixels - pixels, is_compared)
    return Registration(
        donor, coordinates, gain, pixels, is_visible, labels == 1, errors, float(np.sqrt(np.mean(errors[ring] ** 2)))
    )


def _verify_unwarped(donor: Donor, region: Region, no_warp: Floats) -> Registration | None:
    """Return None unless all of the region matches. On the ring alone, any plain sky matches any plain floor."""
    registration = _compare_donor(donor, region, _map_coordinates(region, no_warp))
    if registration is None or donor.is_clean_plate:
        return registration
    is_compared = registration.is_visible & ~region.excluded
    differences = average_channels(np.abs(blur_image(region.pixels - registration.pixels, 2)))[is_compared]
    return registration if np.quantile(differences, 0.8) < MAX_UNWARPED_DIFFERENCE else None


def _measure_ring_error(donor: Donor, region: Region, homography: Floats) -> float:
    registration = _compare_donor(donor, region, _map_coordinates(region, homography))
    return registration.ring_error if registration else math.inf


def _estimate_homographies(donor: Donor, region: Region) -> list[Floats]:
    """Return transforms from the target to the donor: for all matches, and for those near the people."""
    target_points, target_features = _detect_features(region.target)
    donor_points, donor_features = _detect_features(donor.image)
    if min(len(target_points), len(donor_points)) < MIN_INLIERS:
        return []
    target_indices, donor_indices = _match_features(target_features, donor_features)
    target_points, donor_points = target_points[target_indices], donor_points[donor_indices]
    hole_box = Box.from_mask(region.hole).scale(*[region.box.width / region.size[0]] * 2).translate(*region.box[:2])
    nearby = hole_box.expand(0.4 * max(hole_box.width, hole_box.height))
    is_near = ((target_points > nearby[:2]) & (target_points < nearby[2:])).all(1)
    homographies = []
    for selected in (slice(None), is_near):
        if len(target_points[selected]) >= MIN_INLIERS:
            tolerance = 2 * max(donor.image.size) / FEATURE_SIDE
            homography, inliers = cv2.findHomography(
                target_points[selected], donor_points[selected], cv2.USAC_MAGSAC, tolerance
            )
            if homography is not None and inliers.sum() >= MIN_INLIERS and _is_plausible(homography, hole_box):
                homographies.append(homography)
    return homographies


def _match_features(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Return the indices of the unit vectors that pass Lowe's ratio test. This is much faster than cv2.BFMatcher."""
    cosines = first @ second.T
    rows = np.arange(len(first))
    nearest = cosines.argmax(1)
    best_cosines = cosines[rows, nearest]
    cosines[rows, nearest] = -1
    is_distinct = 1 - best_cosines < 0.8**2 * (1 - cosines.max(1))
    return rows[is_distinct], nearest[is_distinct]


def _is_plausible(homography: Floats, box: Box) -> bool:
    corners = np.array([[box[:2], (box.right, box.top), box[2:], (box.left, box.bottom)]], np.float32)
    warped = cv2.perspectiveTransform(corners, homography)
    return cv2.isContourConvex(warped) and cv2.contourArea(warped, oriented=True) > box.area / MAX_SCALE_CHANGE**2


def _detect_features(image: AnalyzedImage) -> tuple[Floats, Floats]:
    """Return SIFT points, (n, 2) in pixels of `image`, and unit descriptors, outside the boxes of its people."""

    def detect() -> tuple[Floats, Floats]:
        small = limit_size(to_grayscale(image.pixels), FEATURE_SIDE)
        scale = image.size[0] / small.shape[1]
        mask = np.ones(small.shape, np.uint8)
        for box in image.person_boxes:
            mask[box.scale(1 / scale, 1 / scale).slices] = 0
        points, features = cv2.SIFT.create(1500, contrastThreshold=0.015).detectAndCompute(small, mask)
        features = np.empty((0, 128)) if features is None else features / np.linalg.norm(features, axis=1)[:, None]
        return (np.array([point.pt for point in points]).reshape(-1, 2) + 0.5) * scale - 0.5, features

    return image.cache.memoize("background features", detect)


def _refine_with_flow(registration: Registration, region: Region) -> Floats:
    """Return coordinates that also correct mild parallax. The flow is measured around the hole and extended into it."""
    is_compared = registration.is_visible & ~region.excluded
    target_luma = to_grayscale(region.pixels)
    donor_luma = to_grayscale(registration.pixels).clip(0, 255).astype(np.uint8)
    smooth = extrapolate_values(target_luma[..., None], is_compared, 2)[..., 0].clip(0, 255).astype(np.uint8)
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(
        np.where(is_compared, target_luma, smooth),
        np.where(is_compared, donor_luma, smooth),
        None,  # pyright: ignore
    )
    flow = extrapolate_values(flow, ~dilate_mask(~is_compared, 4), 0.08 * region.person_height)
    grid = _make_grid(region.size) + flow
    return cv2.remap(registration.coordinates, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # pyright: ignore


def make_region(
    target: AnalyzedImage, hole: Mask, bystanders: Mask, person_height: float, objects: Sequence[Box] = ()
) -> Region:
    """Return the surroundings of `hole`, wide enough to contain a long shadow, a reflection or a rope."""
    extent = Box.from_mask(hole)
    margins = np.array([-1.2, -1.2, 1.2, 0.7]) * person_height
    box = Box(*map(round, Box(*np.add(extent, margins)).clip(target.size)))
    scale = min(ANALYSIS_PERSON_HEIGHT / person_height, 1)
    size = max(round(box.width * scale), 32), max(round(box.height * scale), 32)
    small_hole = resize_mask(hole[box.slices], size) > 0
    excluded = small_hole | (resize_mask(bystanders[box.slices], size) > 0)
    ring = dilate_mask(small_hole, 0.1 * person_height * scale) & ~excluded
    pixels = resize_image(target.pixels[box.slices], size)
    small_objects = [
        item.translate(-box.left, -box.top).scale(size[0] / box.width, size[1] / box.height).clip(size)
        for item in objects
    ]
    small_objects = [item for item in small_objects if np.count_nonzero(~excluded[item.slices]) >= MIN_OBJECT_AREA]
    return Region(target, box, pixels, small_hole, excluded, ring, person_height * scale, small_objects)
