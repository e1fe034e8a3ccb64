"""Filters for images of which only some pixels are known."""

from typing import Any

import cv2
import numpy as np

from ...schemas.vision import Floats, Mask, get_size
from ...vision.operations import average_channels, blur_image

MAX_CONTRAST = 30
"""In 8-bit levels."""


def extrapolate_values(values: Floats, is_known: Mask, sigma: float) -> Floats:
    """Smooth `values`, (height, width, channels), by `sigma` pixels over `is_known`, and extend them to all pixels."""
    # `Any` keeps pyright from resolving the overloads in these loops, which takes it half a minute.
    known_values: Any = cv2.copyTo(values.astype(np.float32, copy=False), is_known.astype(np.uint8))
    pyramid: list[Any] = [(np.atleast_3d(known_values), is_known[..., None].astype(np.float32))]
    while max(pyramid[-1][0].shape[:2]) > 2:
        pyramid.append([np.atleast_3d(cv2.pyrDown(array)) for array in pyramid[-1]])
    first_level = min(max(round(np.log2(max(sigma, 1))), 0), len(pyramid) - 1)
    result: Any = pyramid[-1][0] / np.maximum(pyramid[-1][1], 1e-6)
    for level in reversed(range(len(pyramid) - 1)):
        sums, weights = pyramid[level]
        result = cv2.pyrUp(result, dstsize=get_size(sums)).reshape(sums.shape)
        if level >= first_level:
            confidence = np.minimum(2 * weights, 1)
            result += confidence * (sums / np.maximum(weights, 1e-6) - result)
    return result


def compute_local_contrast(values: Floats, is_known: Mask) -> Floats:
    """Return the band-pass magnitude of `values`, (height, width, 3), in 8-bit levels up to MAX_CONTRAST."""
    smooth = blur_image(values, 0.8)
    return average_channels(np.abs(smooth - extrapolate_values(smooth, is_known, 4))).clip(0, MAX_CONTRAST)
