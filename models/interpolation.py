"""Smooth interpolation of the unknown pixels of an image."""

from typing import Any

import cv2
import numpy as np
import scipy

from ..schemas.vision import Floats, Mask

VERTICAL_WEIGHT = 0.15
"""Scenes are layered, so a pixel resembles its neighbours along the horizon more than those above and below."""


def interpolate_scattered(sums: Floats, weights: Floats) -> Floats:
    """Push-pull interpolation of 2-D or 3-D float32 `sums`, premultiplied by 2-D `weights`."""
    if min(weights.shape) <= 2:
        mean = sums.sum((0, 1)) / max(weights.sum(), 1e-6)
        return np.broadcast_to(mean, sums.shape).copy()
    coarse = interpolate_scattered(2 * cv2.pyrDown(sums), 2 * cv2.pyrDown(weights))
    upsampled = cv2.pyrUp(coarse, dstsize=weights.shape[::-1])
    missing_weights = np.maximum(1 - weights, 0)
    return cv2.blendLinear((sums.T / (weights.T + 1e-9)).T, upsampled, weights, missing_weights)


def interpolate_harmonically(image: Floats, hole: Mask, slope: float) -> Floats:
    """Solve Laplace's equation in `hole`. `image` is (height, width, channels); `slope` is dy/dx of the horizon.

    Unlike `interpolate_scattered`, it carries no colour across a line of known pixels.
    """
    indices = np.arange(hole.size).reshape(hole.shape)
    rows = indices if slope > 0 else indices[::-1]
    links = [
        (indices[:, :-1], indices[:, 1:], 1 - abs(slope)),
        (indices[:-1], indices[1:], VERTICAL_WEIGHT),
        (rows[:-1, :-1], rows[1:, 1:], abs(slope)),
    ]
    starts, stops, weights = np.hstack([np.reshape(np.broadcast_arrays(*link), (3, -1)) for link in links])
    adjacency: Any = scipy.sparse.csr_array(
        (weights, (starts.astype(int), stops.astype(int))), shape=(hole.size, hole.size)
    )
    unknown = hole.ravel()
    adjacency = (adjacency + adjacency.T)[unknown]
    diagonal = np.arange(unknown.sum())
    degrees: Any = scipy.sparse.csr_array((adjacency.sum(1) + 1e-9, (diagonal, diagonal)), shape=(len(diagonal),) * 2)
    laplacian = degrees - adjacency[:, unknown]
    values = image.reshape(hole.size, -1) * ~unknown[:, None]
    values[unknown] = scipy.sparse.linalg.splu(laplacian.tocsc()).solve(adjacency @ values)
    return values.reshape(image.shape)
