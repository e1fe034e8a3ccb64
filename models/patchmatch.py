"""Exemplar inpainting, which needs no weights.

Straight edges are continued first. Each cell of the hole is then copied from the visible image, at offsets that are
chosen together. Large regions therefore come from one source, and only the seams between them are blended.
"""

import cv2
import numpy as np

from ..schemas.vision import Floats, Mask, Pixels, Size, get_size
from .edge_completion import EdgeCompletion
from .interpolation import interpolate_harmonically, interpolate_scattered
from .patch_grid import PatchGrid
from .patch_rendering import render_patches
from .patch_search import find_offsets, refine_offsets

COARSE_SIDE = 288
"""The longer side, in pixels, at which offsets are searched. They are refined at twice this size."""
SOURCE_MARGIN = 3
"""In pixels at the finer size. Next to the hole are the person's shade and whatever the hole has missed."""
EDGE_WEIGHT = 0.6
"""Of a pixel on a continued edge. A visible pixel has 1."""


class PatchMatch:
    side = 1536

    def __init__(self, name: str) -> None:
        pass

    def fill(self, image: Pixels, hole: Mask, avoid: Mask) -> Pixels:
        edge_colours, edge_weights, edge_opacity = EdgeCompletion(image, hole).render(hole)
        coarse_size = _scale_size(get_size(image), min(COARSE_SIDE / max(hole.shape), 1))
        size = _scale_size(coarse_size, 2)
        colours = _resize(_merge(image, edge_colours, hole), size)
        is_known = _resize(~hole | (edge_weights > 0.5), size) > 0.99
        fine_hole = _resize(hole, size) > 0
        fine_avoid = (_resize(avoid, size) > 0) | _dilate_mask(fine_hole, SOURCE_MARGIN)
        slope = _estimate_horizon_slope(_resize(colours, coarse_size), _resize(fine_hole, coarse_size) > 0)
        channels = _interpolate(np.dstack([colours, _compute_texture_channel(colours, fine_hole)]), is_known, slope)
        weights = is_known * np.where(fine_hole, np.float32(EDGE_WEIGHT), np.float32(1))

        coarse_hole, coarse_avoid = (_resize(mask, coarse_size) > 0 for mask in (fine_hole, fine_avoid))
        coarse_grid = PatchGrid(
            _resize(channels, coarse_size), _resize(weights, coarse_size), coarse_hole, coarse_avoid, slope
        )
        if coarse_grid.is_source.any() and coarse_hole.any():
            grid = PatchGrid(channels, weights, fine_hole, fine_avoid, slope)
            filled = render_patches(grid, refine_offsets(grid, coarse_grid, find_offsets(coarse_grid)), image)
        else:
            filled = cv2.convertScaleAbs(cv2.resize(channels[..., :3], get_size(image)))
        return _merge(image, cv2.blendLinear(edge_colours, filled, edge_opacity, 1 - edge_opacity), hole)


def _interpolate(channels: Floats, is_known: Mask, slope: float) -> Floats:
    """Return (height, width, 4) float32 `channels`, interpolated smoothly outside `is_known`."""
    size = _scale_size(get_size(channels), 1 / 6)
    known = _resize(is_known, size)
    means = _resize(channels * is_known[..., None], size) / np.maximum(known, 1e-3)[..., None]
    smooth = interpolate_harmonically(means, known < min(0.3, known.max()), slope)
    return _merge(cv2.resize(smooth, get_size(channels)), channels, is_known)


def _merge(outside: Floats, inside: Floats, mask: Mask) -> Floats:
    return cv2.copyTo(inside, mask.astype(np.uint8), outside.copy())


def _scale_size(size: Size, scale: float) -> Size:
    return max(int(size[0] * scale), 1), max(int(size[1] * scale), 1)


def _resize(image: Pixels | Floats | Mask, size: Size) -> Floats:
    """Resize an image or a mask to `size`, as float32."""
    return cv2.resize(image.astype(np.float32, copy=False), size, interpolation=cv2.INTER_AREA)


def _dilate_mask(mask: Mask, radius: int) -> Mask:
    kernel = np.ones((2 * radius + 1,) * 2, np.uint8)
    return cv2.dilate(mask.astype(np.uint8), kernel) > 0


def _compute_texture_channel(image: Floats, hole: Mask) -> Floats:
    """Return (height, width) float32 local contrast. Without it, the search converges to the smoothest region."""
    luma: Floats = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    known: Floats = (~_dilate_mask(hole, 1)).astype(np.float32)
    contrast: Floats = cv2.absdiff(luma, cv2.blur(luma, (3, 3)))
    detail: Floats = 14 * np.sqrt(2 * contrast) * known
    weights = cv2.blur(known, (5, 5))
    return interpolate_scattered(cv2.blur(detail, (5, 5)), weights)


def _estimate_horizon_slope(image: Floats, hole: Mask) -> float:
    """Return dy/dx of the dominant long edges outside `hole`, in [-0.7, 0.7] and biased towards 0."""
    luma: Floats = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    blurred: Floats = cv2.GaussianBlur(luma, (0, 0), 1)
    is_sampled = ~_dilate_mask(hole, 3) & (np.arange(hole.shape[1]) % 3 == 0)  # every third column is enough
    gradients: Floats = np.diff(blurred, axis=0, append=blurred[-1:])[is_sampled]
    y, x = np.nonzero(is_sampled)

    def compute_edge_strength(slope: float) -> float:
        line_indices = (y - slope * x + hole.shape[1]).astype(int)
        line_sums = np.bincount(line_indices, gradients)
        return (line_sums**2).sum() * (1 - abs(slope))

    slopes = np.linspace(-0.7, 0.7, 41) * np.abs(np.linspace(-1, 1, 41))
    return float(max(slopes, key=compute_edge_strength))
