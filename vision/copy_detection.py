"""Detects mirrored and cropped copies of a photo, for `forget`. Duplicate detection in builds does not use it.

A photo's center survives a small crop. Its fingerprint is the signs of 120 low DCT coefficients, and a copy is found
by searching the other image for a window with the same signs.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from ..schemas.vision import Floats, Pixels
from .operations import to_grayscale

SIDE = 96
FREQUENCY_COUNT = 11
BIT_COUNT = FREQUENCY_COUNT**2 - 1
CENTER_MARGIN = 0.12
"""The fraction of each side that lies outside the center."""
COARSE_MARGINS = np.linspace(0.035, 0.195, 5)
"""They cover a crop of up to 10% per side, of either image."""
REFINEMENT_STEPS = (0.02, 0.01, 0.01, 0.005, 0.0025, 0.0025, 0.0012, 0.0006)
MAX_COARSE_BITS = 34
MAX_CANDIDATES = 8
CHUNK_ROWS = 1024
MAX_BITS = 8
MAX_WEIGHTED_ERROR = 0.003
"""The fraction of the coefficients' weighted magnitude whose sign differs."""
COMPARISON_SIDE = 32
MAX_CELL_DIFFERENCE = 0.4
"""In standard deviations, between two aligned images of COMPARISON_SIDE x COMPARISON_SIDE cells."""

_WEIGHTS = np.hypot(*np.indices((FREQUENCY_COUNT, FREQUENCY_COUNT), np.float32)).ravel()[1:]


class Window(NamedTuple):
    """The region of an image that best matches the center of another."""

    coefficients: Floats
    is_mirrored: bool
    vertical_margins: Floats
    horizontal_margins: Floats


class SearchImage:
    """A downscaled grayscale image that can be searched for the center of another."""

    def __init__(self, pixels: Pixels) -> None:
        """`pixels` is (height, width, 3) uint8 RGB or (height, width) uint8 grayscale."""
        gray = to_grayscale(pixels) if pixels.ndim == 3 else pixels
        self._gray = cv2.resize(gray, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)

    @cached_property
    def center_fingerprint(self) -> bytes:
        return np.packbits(self._center_coefficients > 0).tobytes()

    def find_candidates(self, signs: Floats) -> Floats:
        """Return the indices of the rows of `signs` that a coarse window resembles, the closest first."""
        chunks = np.array_split(signs, len(signs) // CHUNK_ROWS + 1)
        agreements = np.concatenate([(chunk @ self._coarse_signs.T).max(1) for chunk in chunks])
        distances = (BIT_COUNT - agreements) / 2
        order = np.argsort(distances)
        return order[distances[order] <= MAX_COARSE_BITS]

    def contains_any(self, signs: Floats) -> bool:
        """Return whether a window matches one of the center fingerprints in `signs`."""
        return any(map(self._contains_center, signs[self.find_candidates(signs)[:MAX_CANDIDATES]]))

    def is_copy_of(self, other: SearchImage) -> bool:
        """Compare the pixels of the whole overlap, which distinguishes different people on the same background."""
        if _compute_difference(self._gray, other._gray) < MAX_CELL_DIFFERENCE:
            return True
        window = self._locate_window(partial(_compute_cosine_distances, other._center_coefficients))
        if _count_differing_signs(other._center_coefficients, window.coefficients) > MAX_COARSE_BITS:
            return False
        rows, other_rows = _compute_overlap(window.vertical_margins)
        columns, other_columns = _compute_overlap(window.horizontal_margins)
        overlap = _sample_region(self._orient(window.is_mirrored), rows, columns)
        other_overlap = _sample_region(other._gray, other_rows, other_columns)
        return _compute_difference(overlap, other_overlap) < MAX_CELL_DIFFERENCE

    def _contains_center(self, signs: Floats) -> bool:
        coefficients = self._locate_window(partial(_compute_sign_errors, signs)).coefficients
        if _count_differing_signs(signs, coefficients) > MAX_BITS:
            return False
        return bool(_compute_sign_errors(signs, coefficients) <= MAX_WEIGHTED_ERROR)

    @cached_property
    def _center_coefficients(self) -> Floats:
        return _transform_windows(self._gray, _CENTER_BASIS, _CENTER_BASIS)[0]

    def _orient(self, is_mirrored: bool) -> Floats:
        return np.ascontiguousarray(self._gray[:, ::-1]) if is_mirrored else self._gray

    @cached_property
    def _coarse_coefficients(self) -> Floats:
        orientations = (self._orient(is_mirrored) for is_mirrored in (False, True))
        return np.concatenate([_transform_windows(gray, _COARSE_BASIS, _COARSE_BASIS) for gray in orientations])

    @cached_property
    def _coarse_signs(self) -> Floats:
        return np.sign(self._coarse_coefficients)

    def _locate_window(self, compute_errors: Callable[[Floats], Floats]) -> Window:
        """Return the window that minimizes `compute_errors`, by a grid search and then local refinement."""
        best = compute_errors(self._coarse_coefficients).argmin()
        mirror_index, row, column = np.unravel_index(best, (2, len(_COARSE_GRID), len(_COARSE_GRID)))
        gray = self._orient(bool(mirror_index))
        vertical = _COARSE_GRID[row]
        horizontal = _COARSE_GRID[column]
        coefficients = self._coarse_coefficients
        for step in REFINEMENT_STEPS:
            verticals = vertical + step * _NEIGHBORS
            horizontals = horizontal + step * _NEIGHBORS
            coefficients = _transform_windows(gray, _build_basis(verticals), _build_basis(horizontals))
            best = compute_errors(coefficients).argmin()
            row, column = divmod(best, len(_NEIGHBORS))
            vertical = verticals[row]
            horizontal = horizontals[column]
        return Window(coefficients[best], bool(mirror_index), vertical, horizontal)


def unpack_signs(fingerprints: Sequence[bytes]) -> Floats:
    """Return the bits of `fingerprints` as (n, BIT_COUNT) float32 signs, -1 or 1."""
    bits = np.unpackbits(np.frombuffer(b"".join(fingerprints), np.uint8))
    return bits.reshape(-1, BIT_COUNT).astype(np.float32) * 2 - 1


def _build_basis(margins: Floats) -> Floats:
    """Return FREQUENCY_COUNT DCT rows per (start, end) pair of `margins`, each integrated over every pixel."""
    start, end = margins[:, :1], margins[:, 1:]
    edges = ((np.linspace(0, 1, SIDE + 1) - start) / (1 - start - end)).clip(0, 1)[:, None].astype(np.float32)
    frequencies = np.arange(FREQUENCY_COUNT, dtype=np.float32)[:, None]
    return np.diff(edges * np.sinc(frequencies * edges)).reshape(-1, SIDE)


def _transform_windows(gray: Floats, vertical_basis: Floats, horizontal_basis: Floats) -> Floats:
    """Return the coefficients, without the mean, of each combination of vertical and horizontal margins."""
    products = vertical_basis @ gray @ horizontal_basis.T
    blocks = products.reshape(len(products) // FREQUENCY_COUNT, FREQUENCY_COUNT, -1, FREQUENCY_COUNT)
    return blocks.transpose(0, 2, 1, 3).reshape(-1, FREQUENCY_COUNT**2)[:, 1:]


def _count_differing_signs(first: Floats, second: Floats) -> int:
    return int((first * second <= 0).sum())


def _compute_cosine_distances(target: Floats, coefficients: Floats) -> Floats:
    weighted, weighted_target = coefficients * _WEIGHTS, target * _WEIGHTS
    norms = np.linalg.norm(weighted, axis=1) * np.linalg.norm(weighted_target)
    return 1 - weighted @ weighted_target / (norms + 1e-6)


def _compute_sign_errors(signs: Floats, coefficients: Floats) -> Floats:
    """Weight by magnitude: compression flips the signs of small coefficients only."""
    agreement = coefficients @ (signs * _WEIGHTS)
    return (1 - agreement / (np.abs(coefficients) @ _WEIGHTS + 1e-6)) / 2


def _compute_overlap(margins: Floats) -> tuple[Floats, Floats]:
    """Return the shared interval on one axis, as fractions of the searched image and of the other image."""
    scale = (1 - margins.sum()) / (1 - 2 * CENTER_MARGIN)
    offset = margins[0] - CENTER_MARGIN * scale
    interval = np.array([offset, offset + scale]).clip(0, 1)
    return interval, (interval - offset) / scale


def _sample_region(gray: Floats, rows: Floats, columns: Floats) -> Floats:
    positions = (np.arange(SIDE) + 0.5) / SIDE
    x, y = np.meshgrid(*((start + positions * (end - start)) * SIDE - 0.5 for start, end in (columns, rows)))
    return cv2.remap(gray, x.astype(np.float32), y.astype(np.float32), cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)


def _compute_difference(first: Floats, second: Floats) -> float:
    return float(np.abs(_standardize_cells(first) - _standardize_cells(second)).max())


def _standardize_cells(gray: Floats) -> Floats:
    cells = cv2.resize(gray, (COMPARISON_SIDE, COMPARISON_SIDE), interpolation=cv2.INTER_AREA)
    return (cells - cells.mean()) / (cells.std() + 1)


_NEIGHBORS = np.array(list(product((0, -1, 1), repeat=2)))
_COARSE_GRID = np.array(list(product(COARSE_MARGINS, repeat=2)))
_COARSE_BASIS = _build_basis(_COARSE_GRID)
_CENTER_BASIS = _build_basis(np.array([[CENTER_MARGIN, CENTER_MARGIN]]))
