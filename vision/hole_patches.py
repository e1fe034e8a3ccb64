"""DINOv2 patches of a crop around a hole, which has more detail than the whole image for the same time."""

from dataclasses import dataclass
from math import sqrt
from typing import Self

import numpy as np
import scipy

from ..models.probes import apply_probe
from ..models.protocols import Embedder
from ..schemas.vision import Box, Floats, Mask, Pixels, get_size
from .analyzed_image import AnalyzedImage
from .operations import blur_image, compute_content_id, compute_distance_map, resize_mask

CONTEXT = 0.15
"""The margin around the hole, as a fraction of its longer side."""
INPUT_AREA = 336 * 252
MAX_INPUT_SIDE = 672
"""In pixels."""
VICINITY_RADIUS = 3
"""In patches. Traces are searched within it, and the patches beyond it are the scene."""


@dataclass(frozen=True)
class HolePatches:
    """`coverage` arguments are results of `compute_coverage`."""

    window: tuple[slice, slice]
    """The crop of the image that the patches cover."""
    features: Floats
    """(rows, columns, channels) float32 unit vectors."""

    @classmethod
    def from_image(cls, image: Pixels, hole: Mask, embedder: Embedder) -> Self:
        extent = Box.from_mask(hole)
        window = extent.expand(CONTEXT * max(extent.width, extent.height)).slices
        size = get_size(image[window])
        side = min(round(sqrt(INPUT_AREA * max(size) / min(size))), MAX_INPUT_SIDE)
        return cls(window, embedder.embed(image[window], side)[1])

    def compute_coverage(self, mask: Mask) -> Floats:
        """Return the fraction of each patch that `mask`, at the size of the image, covers."""
        return resize_mask(mask[self.window], get_size(self.features))

    def compute_novelty(self, coverage: Floats) -> Floats:
        """Return each patch's cosine distance to its three nearest neighbours among the patches away from the hole."""
        distances = _compute_hole_distances(coverage)
        scene = self.features[distances >= np.quantile(distances, 0.7)]
        return 1 - np.sort(self.features @ scene.T)[..., -3:].mean(2)

    def describe_vicinity(self, coverage: Floats) -> tuple[Mask, Floats]:
        """Return the mask of the patches in and next to the hole, and their (count, channels) input for `traces`."""
        distances = _compute_hole_distances(coverage)
        novelty = self.compute_novelty(coverage)
        roughness = 1 - np.vecdot(self.features, scipy.ndimage.uniform_filter(self.features, 3, axes=(0, 1)))
        maps = [coverage, distances, novelty, roughness, blur_image(novelty, 1.5), blur_image(roughness, 1.5)]
        vicinity = distances < VICINITY_RADIUS
        return vicinity, np.dstack([self.features, *maps])[vicinity]

    def compute_trace_probabilities(self, hole: Mask) -> Floats:
        """Return the probability that each patch shows a fragment or a shadow of what was erased in `hole`."""
        vicinity, descriptions = self.describe_vicinity(self.compute_coverage(hole))
        probabilities = np.zeros(vicinity.shape, np.float32)
        probabilities[vicinity] = apply_probe("traces", descriptions)[:, 1]
        return probabilities


def get_hole_patches(photo: AnalyzedImage, background: Pixels, hole: Mask) -> HolePatches:
    """Return the patches of `background`, which is `photo` with `hole` replaced. They stay in memory with `photo`."""
    key = f"patches of {compute_content_id(background)} around {Box.from_mask(hole)}"
    return photo.cache.memoize(key, lambda: HolePatches.from_image(background, hole, photo.models.probes))


def _compute_hole_distances(coverage: Floats) -> Floats:
    return np.minimum(compute_distance_map(coverage > 0.3), VICINITY_RADIUS)
