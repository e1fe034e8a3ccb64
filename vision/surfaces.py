"""Where a person can stand or sit in a scene, and how large they would appear there."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from ..models.probes import apply_probe, compute_logits
from ..schemas.vision import Box, Floats, Size
from .analyzed_image import AnalyzedImage

SURFACES = ("other", "ground", "seat")


@dataclass(frozen=True)
class SurfaceMap:
    """The arrays are (rows, columns) float on the patch grid of an image of `image_size`."""

    image_size: Size
    ground: Floats
    """The probability of a floor, a road, steps or other ground."""
    seat: Floats
    person_height: Floats
    """The expected height, in pixels, of an adult whose feet are in each patch."""

    @classmethod
    def from_image(cls, image: AnalyzedImage) -> Self:
        def compute_map() -> Self:
            features = image.patch_features
            _, ground, seat = np.moveaxis(apply_probe("surfaces", features), 2, 0)
            log_heights = compute_logits("scale", build_scale_features(features))[..., 0]
            return cls(image.size, ground, seat, np.exp(log_heights) * max(image.size))

        return image.cache.memoize("surfaces", compute_map)

    def sample_region(self, layer: Floats, region: Box) -> Floats:
        """Return the values of `layer` in the patches that `region`, in pixels, touches. There is at least one."""
        grid_size = np.array(layer.shape[::-1])
        corners = np.reshape(region, (2, 2)) / self.image_size * grid_size
        (left, top), (right, bottom) = corners.astype(int).clip(0, grid_size - 1)
        return layer[top : bottom + 1, left : right + 1]


def build_scale_features(features: Floats) -> Floats:
    """Describe each patch of (rows, columns, channels) `features` by its neighbourhood, the image and its row."""
    row_count, column_count, _ = features.shape
    rows = np.broadcast_to((np.arange(row_count)[:, None] + 0.5) / max(row_count, column_count), features.shape[:2])
    neighbourhood = scipy.ndimage.gaussian_filter(features, (1.5, 1.5, 0))
    return np.dstack([neighbourhood, np.broadcast_to(features.mean((0, 1)), features.shape), np.log(rows)])
