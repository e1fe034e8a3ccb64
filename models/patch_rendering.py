"""Copies the patches of a `PatchGrid` at full resolution, and matches their tones."""

from itertools import product
from typing import Any

import cv2
import numpy as np
import scipy

from ..schemas.vision import Floats, Pixels
from .belief_propagation import Indices
from .patch_grid import CELL_SIDE, PatchGrid, get_overlaps, sample_patches

BLEND_EXPONENT = 3
TONE_ERROR_SCALE = 40
"""In grey levels. A larger difference is another object rather than another tone, and must not spread."""
TONE_PENALTY = 0.01


def render_patches(grid: PatchGrid, offsets: Indices, image: Pixels) -> Pixels:
    """Return `image`, which may have any resolution, with the cells of `grid` copied from their `offsets`.

    Other pixels in the bounding box of the cells are undefined.
    """
    scale = np.divide(image.shape[:2], grid.shape)
    top, left = (grid.cells.min(0) * CELL_SIDE * scale).astype(int)
    bottom, right = np.minimum(np.ceil((grid.cells.max(0) + 1) * CELL_SIDE * scale).astype(int), image.shape[:2])
    rows, columns = np.arange(top, bottom), np.arange(left, right)
    positions = np.stack(np.meshgrid(columns, rows), 2, dtype=np.int16)
    shifts = np.rint(offsets * scale)[:, ::-1].astype(np.int16)
    tones = _solve_tones(grid, offsets)
    sums = np.zeros((len(rows), len(columns), 3), np.float32)
    total_weights = np.full(sums.shape[:2], 1e-20, np.float32)
    # Each pixel lies in the patches of four cells.
    layers = product(_compute_blend_weights(rows, scale[0]), _compute_blend_weights(columns, scale[1]))
    for (cell_rows, row_weights), (cell_columns, column_weights) in layers:
        nodes = grid.node_indices[cell_rows].take(cell_columns, 1)
        weights: Floats = np.outer(row_weights, column_weights) * (nodes >= 0)
        sources = positions + shifts.take(nodes, 0)
        copied = cv2.remap(image, sources, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
        cv2.accumulateProduct(copied + tones.take(nodes, 0), cv2.merge([weights] * 3), sums)
        total_weights += weights
    rendered = image.copy()
    rendered[top:bottom, left:right] = cv2.divide(sums, cv2.merge([total_weights] * 3), dtype=cv2.CV_8U)
    return rendered


def _solve_tones(grid: PatchGrid, offsets: Indices) -> Floats:
    """Return the (nodes, 3) colour to add to each patch, so that it matches its neighbours and the visible image."""
    patches = sample_patches(grid.channels, grid.centres + offsets)[..., :3]
    targets = sample_patches(grid.channels, grid.centres)[..., :3]
    identity: Any = scipy.sparse.eye_array(len(patches), format="csr")
    terms: list[Any] = [(identity, targets - patches, 2 * sample_patches(grid.known, grid.centres))]
    for axis in (0, 1):
        first, second = grid.list_neighbours(axis)
        first_overlaps, second_overlaps = get_overlaps(patches, first, second, axis)
        terms.append((identity[first] - identity[second], second_overlaps - first_overlaps, 1))
    matrix, right_side = TONE_PENALTY * identity, np.zeros((len(patches), 3))
    for incidence, differences, prior_weights in terms:
        squares = np.einsum("...i,...i", differences, differences)[..., None] / 3
        weights = prior_weights / (1 + squares / TONE_ERROR_SCALE**2) ** 2
        matrix += incidence.T @ (incidence * weights.mean((1, 2)))
        right_side += incidence.T @ (weights * differences).mean((1, 2))
    return scipy.sparse.linalg.splu(matrix.tocsc()).solve(right_side).astype(np.float32)


def _compute_blend_weights(pixels: Indices, scale: float) -> list[tuple[Indices, Floats]]:
    """Return the previous and the next cell of each row or column in `pixels`, each with its weight."""
    cells, fractions = np.divmod((pixels + 0.5) / scale / CELL_SIDE - 0.5, 1)
    cells, angles = cells.astype(int), (np.pi / 2 * fractions).astype(np.float32)
    return [(cells, np.cos(angles) ** BLEND_EXPONENT), (cells + 1, np.sin(angles) ** BLEND_EXPONENT)]
