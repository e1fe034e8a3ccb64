"""Shared operations on images and masks.

Unless stated otherwise, an image is (height, width, 3) uint8 RGB and a mask is (height, width) bool.
"""

from functools import reduce

import cv2
import numpy as np

from ..models.resampling import downscale_image
from ..schemas.hashing import compute_sha256, compute_stable_hash
from ..schemas.vision import Floats, Mask, Pixels, Size, get_size


def compute_content_id(image: Pixels) -> str:
    return compute_stable_hash(image.shape, compute_sha256(np.ascontiguousarray(image)))


def resize_image(image: Pixels | Floats, size: Size) -> Pixels:
    """Resize a (height, width) or (height, width, channels) array to `size`, preserving its dtype."""
    is_downscale = size[0] < image.shape[1]
    return downscale_image(image, size) if is_downscale else cv2.resize(image, size, interpolation=cv2.INTER_CUBIC)


def scale_size(size: Size, scale: float) -> Size:
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def limit_size(image: Pixels, max_side: int) -> Pixels:
    """Downscale `image` to a long side of `max_side`, or return the same array if it is no larger."""
    scale = max_side / max(get_size(image))
    return resize_image(image, scale_size(get_size(image), scale)) if scale < 1 else image


def resize_mask(mask: Mask, size: Size) -> Floats:
    """Resize `mask` to `size`. Return the covered fraction of each pixel, float32 from 0 to 1."""
    is_downscale = size[0] < mask.shape[1]
    return cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA if is_downscale else cv2.INTER_LINEAR)


def compute_distance_map(mask: Mask) -> Floats:
    """Return each pixel's distance to the nearest true pixel of `mask`, (height, width) float32 in pixels."""
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 5)


def dilate_mask(mask: Mask, radius: float) -> Mask:
    """Dilate `mask` by a disc of `radius` pixels."""
    return compute_distance_map(mask) <= radius


def open_mask(mask: Mask, radius: float) -> Mask:
    """Apply a morphological opening with a disc of `radius` pixels."""
    return dilate_mask(~dilate_mask(~mask, radius), radius) & mask


def select_largest_component(mask: Mask) -> Mask:
    """Return the largest connected component of `mask`."""
    label_count, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    if label_count <= 1:  # only the background label
        return mask
    largest_label = 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()
    return labels == largest_label


def select_small_components(mask: Mask, area: float) -> Mask:
    """Return the connected components of `mask` that have fewer than `area` pixels."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    return mask & (statistics[:, cv2.CC_STAT_AREA] < area)[labels.astype(int)]


def select_seeded_components(candidates: Mask, seeds: Mask) -> Mask:
    """Return the connected components of `candidates` that contain a pixel of `seeds`."""
    label_count, labels = cv2.connectedComponents(candidates.astype(np.uint8))
    indices = labels.astype(int)
    return (np.bincount(indices[seeds & candidates], minlength=label_count) > 0)[indices]


def blur_image(image: Floats, sigma: float) -> Floats:
    """Apply a Gaussian blur of `sigma` pixels to an image, a mask or a float array. Return float32."""
    return cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma)


def reduce_channels(operation: np.ufunc, values: Floats) -> Floats:
    """As `operation.reduce` along the last axis, which is ten times slower for an axis as short as the channels."""
    return reduce(operation, np.moveaxis(values, -1, 0))


def average_channels(values: Floats) -> Floats:
    return reduce_channels(np.add, values) / values.shape[-1]


def to_grayscale(image: Pixels) -> Pixels:
    """Return the luma of `image`, (height, width) uint8."""
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def to_lab(image: Pixels) -> Floats:
    """Convert `image` to (height, width, 3) float32 CIELAB, with lightness from 0 to 100."""
    return cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)


def to_uint8(image: Floats) -> Pixels:
    """Round a float array of any shape, clip it to the range from 0 to 255, and convert it to uint8."""
    return image.round().clip(0, 255).astype(np.uint8)
