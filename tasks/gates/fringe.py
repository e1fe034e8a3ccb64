"""Colours of the source's surroundings on and around the target's people.

Colour distributions are compared instead of positions, so the result does not depend on the pose or the view.
"""

from functools import cached_property

import numpy as np
import scipy

from ...schemas.vision import Box, Floats, Mask, get_size
from ...vision.analyzed_image import AnalyzedImage
from ...vision.operations import (
    blur_image,
    compute_distance_map,
    dilate_mask,
    open_mask,
    resize_image,
    resize_mask,
    scale_size,
    select_seeded_components,
    to_lab,
    to_uint8,
)
from ...vision.people import get_longest_side
from .triplet import Triplet

PERSON_LENGTH = 160
"""In pixels. Crops are scaled to it, and the distances in this module are at that scale."""
BIN_SIZES = (4, 2, 2)
"""In CIELAB units."""
HISTOGRAM_SHAPE = (25, 64, 64)
MIN_DENSITY = 2e-5
"""A colour with a lower share of a histogram is absent from it."""


class _Surroundings:
    """A crop around `people`, with a margin of half their length."""

    def __init__(self, image: AnalyzedImage, people: list[Box]) -> None:
        length = max(map(get_longest_side, people))
        self._image_size = image.size
        self._window = Box.enclose(people).expand(length / 2).slices
        self._size = scale_size(get_size(image.pixels[self._window]), PERSON_LENGTH / length)
        self.colours = to_lab(self.crop_layer(image.pixels))
        self.mask = resize_mask(image.get_label_map(people)[self._window] > 0, self._size) > 0.5

    def crop_layer(self, layer: Floats) -> Floats:
        """Crop a uint8 or float32 array that covers the whole image, at any resolution."""
        return resize_image(resize_image(layer, self._image_size)[self._window], self._size)


class Fringe:
    """The triplet must have people in its source and in its target."""

    def __init__(self, triplet: Triplet) -> None:
        change_map = triplet.change_map
        source = _Surroundings(triplet.source, triplet.source.subjects)
        self._target = target = _Surroundings(triplet.target, triplet.inserted)
        self._distances = compute_distance_map(target.mask)
        small_background = resize_image(triplet.background.pixels, change_map.size)
        tone_offsets = change_map.background.astype(np.float32) - small_background
        scene = to_lab(to_uint8(target.crop_layer(triplet.background.pixels) + target.crop_layer(tone_offsets)))
        source_density = _estimate_density(source.colours[~dilate_mask(source.mask, 2)], target.colours)
        scene_density = _estimate_density(scene[self._distances < PERSON_LENGTH / 4], target.colours)
        person_density = _estimate_density(source.colours[~dilate_mask(~source.mask, 1)], target.colours)
        self._changed = np.linalg.norm(blur_image(target.colours - scene, 1), axis=2) > 7
        self._shaded = target.crop_layer(change_map.shaded.astype(np.float32)) > 0.5
        self._foreign = self._changed & (source_density > np.maximum(MIN_DENSITY, 2 * scene_density))
        self._unlike_person = source_density > 3 * person_density

    def measure_attached_area(self, allowed: Mask | None = None) -> float:
        """Return the area in the source's background colours that is joined to the people, over their area.

        Only pixels in `allowed` count. It covers the whole target, at any resolution.
        """
        region = self._attached
        if allowed is not None:
            region = region & (self._target.crop_layer(allowed.astype(np.float32)) > 0.5)
        return float(region.sum() / max(self._target.mask.sum(), 1))

    def measure_outline_fraction(self) -> float:
        """Return the fraction of the mask's inner rim in those colours: the segmenter takes a halo for clothing.

        It is the lower of the whole rim's and the top quarter's, since the source may not show the lower clothes.
        """
        depths = compute_distance_map(~self._target.mask)
        rim = (depths > 1.3) & (depths < 5.6)
        if not rim.any():
            return 0
        rows = np.nonzero(rim)[0]
        is_foreign = (self._foreign & self._unlike_person)[rim]
        return float(min(is_foreign.mean(), is_foreign[rows <= rows.min() + np.ptp(rows) / 4].mean()))

    @cached_property
    def _attached(self) -> Mask:
        outside = self._changed & ~self._shaded & (self._distances > 2)
        joined = select_seeded_components(open_mask(outside, 1.5) | (self._distances <= 3.2), self._target.mask)
        return joined & outside & self._foreign


def _estimate_density(samples: Floats, colours: Floats) -> Floats:
    """Return the smoothed share of `samples`, (n, 3) CIELAB, in the bin of each of `colours`, (..., 3) CIELAB."""

    def get_bins(values: Floats) -> tuple[Floats, ...]:
        indices = ((values + np.array([0, 64, 64])) / BIN_SIZES).clip(0, np.subtract(HISTOGRAM_SHAPE, 1))
        return tuple(np.moveaxis(indices.astype(int), -1, 0))

    counts = np.zeros(HISTOGRAM_SHAPE, np.float32)
    np.add.at(counts, get_bins(samples), 1)
    return scipy.ndimage.gaussian_filter(counts, 1.2, mode="nearest")[get_bins(colours)] / max(len(samples), 1)
