"""The smooth local displacement that an editing model leaves after an affine registration.

Images are (height, width, 3) uint8 RGB, and the two of a pair have the same size.
"""

from typing import NamedTuple

import cv2
import numpy as np
import scipy

from ..schemas.vision import Box, Floats, Mask, Pixels, Size, get_size
from .operations import blur_image, limit_size, resize_image, to_grayscale, to_uint8

TRACKING_SIDE = 1024
WINDOW_SIDE = 21
MAX_TRACKS = 500
MIN_TRACKS = 20
MIN_CORRELATION = 0.6
"""Of a tracked window with its match. Below it, the window was redrawn or is covered by a person."""
MAX_DISPLACEMENT = 0.035
"""Fraction of the long side."""
BASIS_CELL_COUNTS = (2, 10)
"""The number of basis functions along the long side, less one, at each scale."""
RIDGES = (0.004, 0.04, 0.4)
"""Tried in order, until the field is within MAX_STRAIN."""
MIN_CORRECTED_DRIFT = 0.5
"""In pixels. A smaller drift does not justify resampling the target."""
MAX_STATIONARY_DRIFT = 0.15
"""In pixels."""
MAX_STRAIN = 0.1
"""The largest local stretch or shear of a correction. More would visibly distort the people."""
MIN_IDENTICAL_FRACTION = 0.75
GRID_SIDE = 64
MIN_TILES = 3


class Tracks(NamedTuple):
    points: Floats
    """(n, 2) float: x and y in the background."""
    displacements: Floats
    """(n, 2) float: the offset of each point in the target."""


def track_corners(background: Pixels, target: Pixels) -> Tracks:
    """Return the corners of `background` that `target` still shows, by pyramidal Lucas-Kanade tracking."""
    first, second = (_normalize_contrast(limit_size(image, TRACKING_SIDE)) for image in (background, target))
    side = max(first.shape)
    luma = to_grayscale(limit_size(background, TRACKING_SIDE))
    corners = cv2.goodFeaturesToTrack(luma, 2 * MAX_TRACKS, 0.002, side / 40, blockSize=7)
    if corners is None:
        return Tracks(np.empty((0, 2)), np.empty((0, 2)))
    matches, is_found, _ = cv2.calcOpticalFlowPyrLK(first, second, corners, corners.copy(), winSize=(WINDOW_SIDE,) * 2)
    points, matches = corners[:, 0], matches[:, 0]
    is_valid = (is_found[:, 0] == 1) & (np.linalg.norm(matches - points, axis=1) < MAX_DISPLACEMENT * side)
    eigenvalues = cv2.cornerEigenValsAndVecs(first, WINDOW_SIDE, 3)[(*points[:, ::-1].astype(int).T,)][:, :2]
    is_valid &= eigenvalues.min(1) > 0.02 * eigenvalues.max(1)  # a point on an edge slides along it
    is_valid &= _correlate_windows(first, points, second, matches) > MIN_CORRELATION
    scale = background.shape[1] / first.shape[1]
    return Tracks(scale * points[is_valid][:MAX_TRACKS], scale * (matches - points)[is_valid][:MAX_TRACKS])


def is_stationary(background: Pixels, target: Pixels) -> bool:
    """Return whether many corners, spread over most of the image, are within MAX_STATIONARY_DRIFT of their position."""
    if _has_identical_detail(background, target):
        return True
    points, displacements = track_corners(background, target)
    if len(points) < 5 * MIN_TRACKS:
        return False
    extents = np.ptp(np.quantile(points, (0.1, 0.9), axis=0), axis=0) / get_size(background)
    return bool(extents.min() > 0.35 and np.quantile(np.linalg.norm(displacements, axis=1), 0.9) < MAX_STATIONARY_DRIFT)


def _has_identical_detail(background: Pixels, target: Pixels) -> bool:
    """Return whether most textured pixels are unchanged, as after a paste or a masked edit."""
    first, second = map(to_grayscale, (background, target))
    centre = first[1:, 1:]
    is_textured = (centre != first[1:, :-1]) & (centre != first[:-1, 1:])
    identical_count = np.count_nonzero(is_textured & (centre == second[1:, 1:]))
    return bool(identical_count > MIN_IDENTICAL_FRACTION * np.count_nonzero(is_textured))


def estimate_drift_field(background: Pixels, target: Pixels) -> Floats | None:
    """Return the offset in `target` of each pixel of `background`, (height, width, 2) float32.

    The field is a sum of Gaussians, so it is smooth across the people and 0 far from any track. Return None if there
    are too few tracks, the drift is negligible, or even the stiffest fit exceeds MAX_STRAIN.
    """
    points, displacements = track_corners(background, target)
    if len(points) < MIN_TRACKS:
        return None
    size = get_size(background)
    track_basis = _evaluate_basis(points, size)
    columns, rows = ((np.arange(GRID_SIDE) + 0.5) * length / GRID_SIDE - 0.5 for length in size)
    grid_basis = _evaluate_basis(np.stack(np.meshgrid(columns, rows), -1).reshape(-1, 2), size)
    for ridge in RIDGES:
        coefficients = _fit_coefficients(track_basis, displacements, ridge)
        if np.quantile(np.linalg.norm(track_basis @ coefficients, axis=1), 0.9) < MIN_CORRECTED_DRIFT:
            return None
        field = (grid_basis @ coefficients).reshape(GRID_SIDE, GRID_SIDE, 2)
        gradients = np.array(np.gradient(field, rows, columns, axis=(0, 1)))
        # The mean gradient only undoes an affine registration that was fitted to one part of the warp.
        if np.abs(gradients - gradients.mean((1, 2), keepdims=True)).max() <= MAX_STRAIN:
            return resize_image(field.astype(np.float32), size)
    return None


def apply_drift_field(target: Pixels, field: Floats) -> tuple[Pixels, Box]:
    """Return `target` resampled by `field`, and the box in which no pixel comes from outside `target`."""
    width, height = get_size(target)
    rows, columns = np.indices((height, width), np.float32)
    corrected = cv2.remap(
        target, columns + field[..., 0], rows + field[..., 1], cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE
    )
    overhangs = [-field[:, 0, 0].min(), -field[0, :, 1].min(), field[:, -1, 0].max(), field[-1, :, 1].max()]
    left, top, right, bottom = (max(round(float(overhang)), 0) for overhang in overhangs)
    return corrected, Box(left, top, width - right, height - bottom)


def measure_drift(background: Pixels, target: Pixels, ignore: Mask | None = None) -> float | None:
    """Return the 80th percentile of the displacement, in pixels, of textured tiles outside `ignore`, or None.

    It matches templates on a fixed grid, so that it does not depend on the tracks to which the field was fitted.
    """
    background_luma = blur_image(to_grayscale(background), 1)
    target_luma = blur_image(to_grayscale(target), 1)
    width, height = get_size(background)
    side = int(np.clip(max(width, height) // 8, 32, 64))
    step = max(side // 2, max(width, height) // 14)
    tiles = [
        Box(x, y, x + side, y + side)
        for y in range(8, height - side - 8, step)
        for x in range(8, width - side - 8, step)
    ]
    shifts = []
    for tile in tiles:
        patch = background_luma[tile.slices]
        if (ignore is not None and ignore[tile.slices].any()) or not _has_corner(patch):
            continue
        scores = cv2.matchTemplate(target_luma[tile.expand(8).slices], patch, cv2.TM_CCOEFF_NORMED)
        if scores.max() > 0.8:  # otherwise the tile was regenerated, which `background_match` measures
            upsampled_scores = cv2.resize(scores, None, fx=9, fy=9, interpolation=cv2.INTER_LANCZOS4)
            peak = np.array(np.unravel_index(upsampled_scores.argmax(), upsampled_scores.shape))
            shifts.append(np.hypot(*(peak - len(upsampled_scores) // 2)) / 9)
    return float(np.quantile(shifts, 0.8)) if len(shifts) >= MIN_TILES else None


def _has_corner(patch: Floats) -> bool:
    """Return whether `patch`, (side, side) float32 luma, has gradients in two directions, and so can be localised."""
    gradients = np.reshape(np.gradient(patch), (2, -1))
    weakest, strongest = np.linalg.eigvalsh(np.cov(gradients))
    return bool(weakest > max(0.25, 0.05 * strongest))


def _evaluate_basis(points: Floats, size: Size) -> Floats:
    """Return (n, functions) float: the value at (n, 2) `points` of Gaussians on square grids over the image."""
    layers = []
    for cell_count in BASIS_CELL_COUNTS:
        spacing = max(size) / cell_count
        axes = (np.arange(0, length + spacing / 2, spacing) for length in size)
        centres = np.stack(np.meshgrid(*axes), -1).reshape(-1, 2)
        amplitude = BASIS_CELL_COUNTS[0] / cell_count  # so that the ridge prefers the coarse functions
        layers.append(amplitude * np.exp(-scipy.spatial.distance.cdist(points, centres, "sqeuclidean") / spacing**2))
    return np.hstack(layers)


def _fit_coefficients(basis: Floats, displacements: Floats, ridge: float) -> Floats:
    """Fit by iteratively reweighted ridge regression, which ignores tracks that disagree with their neighbours."""
    coefficients = np.zeros((basis.shape[1], 2))
    for tolerance in (8, 4, 2, 1, 0.7):  # pixels
        residuals = np.linalg.norm(basis @ coefficients - displacements, axis=1)
        weighted = basis.T / (1 + (residuals / tolerance) ** 2) ** 2
        coefficients = np.linalg.solve(weighted @ basis + ridge * np.eye(basis.shape[1]), weighted @ displacements)
    return coefficients


def _normalize_contrast(image: Pixels) -> Pixels:
    """Return (height, width) uint8 local detail at unit contrast, which tone changes and shadows do not alter."""
    luma = to_grayscale(image)
    detail = blur_image(luma, 1) - blur_image(luma, 6)
    return to_uint8(128 + 45 * detail / np.sqrt(blur_image(detail**2, 8) + 9))


def _correlate_windows(first: Pixels, first_points: Floats, second: Pixels, second_points: Floats) -> Floats:
    """Return the normalised correlation of the windows around each pair of (n, 2) points, (n,) float."""

    def sample_windows(image: Pixels, points: Floats) -> Floats:
        offsets = np.indices((WINDOW_SIDE, WINDOW_SIDE), np.float32).reshape(2, -1) - WINDOW_SIDE // 2
        windows = cv2.remap(
            image,
            points[:, :1] + offsets[1],
            points[:, 1:] + offsets[0],
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REFLECT,
        )
        centred = windows - windows.mean(1, keepdims=True)
        return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1)

    return (sample_windows(first, first_points) * sample_windows(second, second_points)).sum(1)
